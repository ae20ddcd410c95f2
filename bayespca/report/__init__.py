"""The validation report of a run: its first screen, chapters, findings and tables."""
