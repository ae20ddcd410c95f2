"""Draws from the latent model's prior, and its log density at other draws."""

import numpy as np
import xarray as xr

from bayespca.model.priors import Variables
from bayespca.model.problem import Problem


def prior_draws(problem: Problem, count: int, rng: np.random.Generator) -> Variables:
    """W (count, N, k), sigma (count, 1 or N) and any other variables of the prior, before any views."""
    if (drawn := problem.prior.draw(problem.context, count, rng)) is not None:
        return drawn | {"sigma": problem.noise.draw(problem.panel.columns, problem.sigma_scale, count, rng)}

    import pymc as pm

    from bayespca.model.pymc_model import prior_model

    model = prior_model(problem)
    variables = [*model.free_RVs, *model.deterministics]
    drawn = {
        variable.name: values
        for variable, values in zip(variables, pm.draw(variables, count, random_seed=rng), strict=True)
    }
    return drawn | {"W": drawn["W"].reshape(count, problem.size, -1), "sigma": drawn["sigma"].reshape(count, -1)}


def log_prior(problem: Problem, posterior: xr.Dataset) -> Variables:
    """For each variable of the prior, its log density (draw,) up to a constant."""
    draws = {str(name): values.values.reshape(-1, *values.shape[2:]) for name, values in posterior.data_vars.items()}
    if (terms := problem.prior.log_densities(problem.context, draws)) is not None:
        sigma = draws["sigma"].reshape(len(draws["W"]), -1)
        return terms | {"sigma": problem.noise.log_density(sigma, problem.sigma_scale)}

    import pymc as pm

    from bayespca.model.pymc_model import prior_model

    found = pm.stats.compute_log_prior(
        xr.DataTree.from_dict({"posterior": posterior}),
        model=prior_model(problem),
        extend_inferencedata=False,
        progressbar=False,
    )
    return {name: values.values.reshape(len(draws["W"]), -1).sum(axis=1) for name, values in found.data_vars.items()}
