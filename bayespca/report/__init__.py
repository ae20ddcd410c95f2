"""The validation report: a page, a workbook and CSV tables."""
