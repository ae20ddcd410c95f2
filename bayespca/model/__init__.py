"""The model: its evidence, its priors resolved against the data, and its readable PyMC form."""
