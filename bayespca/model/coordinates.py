"""The coordinates in which PyMC's samplers move W. They change the sampling, and not the posterior.

W's leading directions are about a hundred times wider than the rest, and each lies across all maturities, so no
diagonal mass matrix fits W itself. Along the principal axes of the changes, one does.
"""

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayespca._utils.arrays import Array


class AlongAxes(Transform):
    """W = basis @ Z, for a fixed square basis."""

    name = "axes"
    ndim_supp = 2

    def __init__(self, basis: Array) -> None:
        self.basis = basis

    def forward(self, value: pt.TensorVariable, *_: object) -> pt.TensorVariable:
        return np.linalg.inv(self.basis) @ value

    def backward(self, value: pt.TensorVariable, *_: object) -> pt.TensorVariable:
        return self.basis @ value

    def log_jac_det(self, value: pt.TensorVariable, *_: object) -> pt.TensorVariable:
        return value.shape[-1] * np.linalg.slogdet(self.basis)[1]
