"""From draws to a result: identification, diagnostics, comparison and storage."""
