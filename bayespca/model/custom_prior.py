"""A prior that PyMC defines, compiled alone. The likelihood, which is most of the work, is compiled once for all."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import graph_replace, vectorize_graph
from pytensor.graph.traversal import graph_inputs

from bayespca._utils.arrays import Array
from bayespca.model.problem import Problem
from bayespca.model.pymc_model import prior_model


class CompiledPrior:
    """A prior's log density in its unconstrained values: W transposed if it is free, and a vector of the others.

    `function(W, others, slope_W, slope_sigma)` gives the log prior; the W transposed and log sigma that the likelihood
    takes; and the gradients in W and the others of the log prior plus the likelihood, given its slopes. Reshaping is
    kept out of it, since each such step takes longer to compile than a whole prior.
    """

    def __init__(self, problem: Problem) -> None:
        model = prior_model(replace(problem, constraints=[]))
        if taken := {"loadings", "components", "eigenvalues"} & set(model.named_vars):
            raise ValueError(f"The prior function creates {taken.pop()!r}, a name that the fit needs. Rename it.")
        if model.discrete_value_vars:
            raise ValueError("The prior function has discrete variables, which NUTS cannot sample. Marginalise them.")
        self.has_free_W = model["W"] in model.free_RVs and model.rvs_to_transforms[model["W"]] is None
        self.dims = {name: tuple(dims) for name, dims in model.named_vars_to_dims.items() if all(dims) and name != "W"}
        start, W = model.initial_point(0), model.rvs_to_values.get(model["W"]) if self.has_free_W else None
        others = [value for value in model.value_vars if value is not W]
        edges = np.cumsum([0, *(start[value.name].size for value in others)])
        self.free_shape = (problem.k if self.has_free_W else 0, problem.size)
        self.start = np.concatenate(
            [start["W"].T.ravel() if self.has_free_W else [], *(start[value.name].ravel() for value in others)]
        )
        self._inputs = [pt.dmatrix("free_W"), pt.dvector("others")]
        parts = {W: pt.specify_shape(self._inputs[0], self.free_shape).T} if self.has_free_W else {}
        for value, first, last in zip(others, edges.tolist(), edges[1:].tolist(), strict=False):
            shape = start[value.name].shape
            parts[value] = (self._inputs[1][first:last].reshape(shape) if shape else self._inputs[1][first]).astype(
                value.dtype
            )

        named = [*model.free_RVs, *model.deterministics]
        outputs = graph_replace([model.logp(), *model.replace_rvs_by_values(named)], parts, strict=False)
        shared = {
            node: pt.constant(node.get_value()) for node in graph_inputs(outputs) if isinstance(node, SharedVariable)
        }
        log_prior, *variables = graph_replace(outputs, shared) if shared else outputs
        self._variables = {variable.name: found for variable, found in zip(named, variables, strict=True)}
        point = [self._variables["W"].T, pt.atleast_1d(pt.log(self._variables["sigma"]))]
        log_prior, *point = rewrite_pregrad([log_prior, *point])
        slopes = [part.type() for part in point]
        total = log_prior + sum((part * slope).sum() for part, slope in zip(point, slopes, strict=True))
        gradients = pt.grad(total, self._inputs, disconnected_inputs="ignore")
        compiled = pm.compile(
            [*self._inputs, *slopes], [log_prior, *point, *gradients], mode="NUMBA", on_unused_input="ignore"
        )
        self.function: Any = compiled.vm.jit_fn

    def variables(self, values: Array) -> dict[str, Array]:
        """Every named variable, for draws (draw, value). NumPy takes all at once, so nothing is compiled."""
        draws, (W, others) = [pt.dtensor3(), pt.dmatrix()], np.split(values, [np.prod(self.free_shape)], axis=1)
        outputs = vectorize_graph(list(self._variables.values()), dict(zip(self._inputs, draws, strict=True)))
        function = pytensor.function(draws, outputs, mode="FAST_COMPILE", on_unused_input="ignore")
        found = function(W.reshape(len(values), *self.free_shape), others)
        return {
            name: np.broadcast_to(part, (len(values), *part.shape[part.ndim - variable.ndim :]))
            for (name, variable), part in zip(self._variables.items(), found, strict=True)
        }
