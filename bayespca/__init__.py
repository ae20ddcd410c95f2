"""Bayesian principal components of yield curves.

    curves = bp.read_curves("yields.csv")
    fit = bp.fit(bp.changes(curves))
    fit.compare()

Names load on first use, so that importing the package and the classical methods wait for neither PyMC nor matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
