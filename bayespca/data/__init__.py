"""From publishers' files to a panel of demeaned yield changes."""
