"""Writing results: a folder that is replaced whole, a page, a workbook and CSV tables."""
