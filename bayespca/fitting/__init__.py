"""From a panel to a `Fit`, and a fit to a file and back. `steps.py` is the place to start."""
