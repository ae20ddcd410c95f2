"""The model as an ordinary PyMC model. `sampling/` holds the same density with its gradient, and tests tie the two."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayespca._utils.arrays import Array
from bayespca._utils.progress import shows_progress
from bayespca.classical.axes import component_names
from bayespca.model.models import Latent
from bayespca.model.priors import Neutral, PriorLike, Tensor, as_prior
from bayespca.model.problem import Problem
from bayespca.model.views import View
from bayespca.model.volatility import Conditional, as_volatility
from bayespca.panel.panel import PanelLike, as_panel


@shows_progress("Building the model")
def build_model(
    panel: PanelLike,
    *,
    n_components: int | None = None,
    prior: PriorLike = Neutral(),
    noise: str = "isotropic",
    volatility: str | Conditional = "constant",
    overlap: float | None = None,
    views: Sequence[View] = (),
) -> pm.Model:
    """Build the PyMC model that `fit` samples, to read, draw from or extend.

    Parameters
    ----------
    panel : Panel, pandas.DataFrame, xarray.DataArray or numpy.ndarray
        As for `fit`.
    n_components : int, optional
        The number of columns of W. By default 3. For several curves it is two more than their number,
        and at most a third of the independent rows.
    prior : prior or callable, default Neutral()
        As for `fit`.
    noise : {"isotropic", "diagonal"}, default "isotropic"
        One sigma, or one for each maturity.
    volatility : {"constant", "conditional"} or Conditional, default "constant"
        As for `fit`. If conditional, the observed changes are those rescaled to the latest state.
    overlap : float, optional
        As for `fit`.
    views : sequence of views, optional
        From `bp.views`. Each becomes a potential.

    Returns
    -------
    pymc.Model
        It has `W` (maturity, component), `sigma` and the observed `changes` (date, maturity). Their rows are
        Normal(0, W W' + sigma^2 I), each weighted by the share of an independent row that it is worth. Under a built-in
        prior, W has a linear transform with which `pm.sample()` needs no options.

    Examples
    --------
    >>> import bayespca as bp
    >>> model = bp.build_model(bp.changes(bp.example_curves()))
    >>> [variable.name for variable in model.free_RVs]
    ['W', 'sigma']
    """
    settings = Latent(
        n_components=n_components, prior=as_prior(prior), noise=noise, volatility=as_volatility(volatility), views=views
    )
    problem = Problem.of(as_panel(panel, overlap), settings)
    panel = problem.panel
    with prior_model(problem) as model:
        W = pt.specify_shape(model["W"], (problem.size, problem.k))
        sigma = model["sigma"] * np.ones(problem.size)
        model.add_coord("date", panel.data["date"].values)
        record = {name: pm.Data(name, values) for name, values in problem.scaling.record().items()}
        _observe_changes(W, sigma, record["row_weight"], problem)
        for number, history in enumerate(problem.scaling.histories, 1):
            rows = history.rows_beside(panel)
            density = row_log_density(pt.as_tensor(rows), W, sigma, ~np.isnan(rows))
            pm.Potential(f"history_{number}", history.rows(panel) * density.mean())
    return model


def row_log_density(rows: Tensor, W: Tensor, sigma: Tensor, observed: Array) -> Tensor:
    """log Normal(row | 0, W W' + diag(sigma^2)) of the observed entries of each row, factorising only k x k.

    `sigma` has an entry for each column, and `observed` is False where a row has a gap.
    """
    (size, k), precision = W.type.shape, 1 / sigma**2
    weighted = W * precision[:, None]
    if observed.all():
        # The precision of a row's scores.
        M = np.eye(k) + W.T @ weighted
        scores = rows @ (weighted @ pt.linalg.inv(M))
        residual, log_det = rows - scores @ W.T, pt.linalg.slogdet(M)[1] + pt.log(2 * np.pi / precision).sum()
    else:
        masks, which = np.unique(observed.astype(float), axis=0, return_inverse=True)
        rows, products = pt.where(observed, rows, 0), (W[:, :, None] * weighted[:, None]).reshape((size, k * k))
        # The same, once for each pattern of gaps.
        M = np.eye(k) + (masks @ products).reshape((len(masks), k, k))
        scores = (pt.linalg.inv(M)[which] * (rows @ weighted)[:, None]).sum(-1)
        residual = observed * (rows - scores @ W.T)
        log_det = (pt.linalg.slogdet(M)[1] + masks @ pt.log(2 * np.pi / precision))[which]
    # Two sums of squares, where the usual difference of two would cancel on fitted curves.
    return -(log_det + residual**2 @ precision + (scores**2).sum(-1)) / 2


def _observe_changes(W: Tensor, sigma: Tensor, weight: Tensor, problem: Problem) -> None:
    panel, shape = problem.panel, (problem.size, problem.k)
    count, observed, log_jacobian = len(panel.values), ~np.isnan(panel.values), problem.scaling.log_jacobian()

    def logp(rows: Tensor, W: Tensor, sigma: Tensor, weight: Tensor) -> Tensor:
        # PyMC adds a leading axis to each parameter.
        W, sigma = W.reshape(shape), sigma.reshape(shape[:1])
        density = row_log_density(rows * np.sqrt(count / panel.divisor), W, sigma, observed)
        return weight * (density + log_jacobian)

    def draw(W: Tensor, sigma: Tensor, weight: Tensor, size: Tensor) -> Tensor:
        return pm.Normal.dist(size=(count, problem.k)) @ W.T + sigma * pm.Normal.dist(size=observed.shape)

    pm.CustomDist(
        "changes",
        W,
        sigma,
        weight,
        dist=draw,
        logp=logp,
        signature="(n,k),(n),()->(n)",
        class_name="LowRankNormal",
        # As a constant, since PyMC would otherwise impute the gaps, which the likelihood integrates out.
        observed=pt.as_tensor(panel.values),
        dims=("date", panel.columns.dim),
    )


def prior_model(problem: Problem) -> pm.Model:
    """The prior on W and sigma, with any views in the problem."""
    columns = problem.panel.columns
    coords = {columns.dim: columns.coords()[columns.dim], "component": component_names(problem.k)}
    with pm.Model(coords=coords) as model:
        problem.prior.define(problem.context)
        if problem.prior.defines_noise:
            _check_custom_prior(model, problem)
        else:
            problem.noise.define(columns, problem.sigma_scale)
        W, noise = model["W"], pt.broadcast_to(model["sigma"] ** 2, (problem.size,))
        for number, view in enumerate(problem.constraints, 1):
            pair = [view.first, view.second]
            C = W[pair] @ W[pair].T + problem.view_noise * pt.diag(noise[pair]) + problem.view_residual(view)
            figure = pt.sqrt(C[0, 0]) if view.first == view.second else C[0, 1] / pt.sqrt(C[0, 0] * C[1, 1])
            pm.Potential(f"view_{number}", pm.logp(pm.Normal.dist(view.value, view.sd), figure))
    return model


def _check_custom_prior(model: pm.Model, problem: Problem) -> None:
    shapes = {"W": (problem.size, problem.k), "sigma": (problem.size,) if problem.noise_count > 1 else ()}
    for name, shape in shapes.items():
        if name not in model.named_vars:
            raise ValueError(f"The prior function must create a PyMC variable named {name!r}.")
        if (found := tuple(map(int, model[name].shape.eval(mode="FAST_COMPILE")))) != shape:
            raise ValueError(
                f"With {problem.model.noise} noise, the prior's {name} must have shape {shape}, not {found}."
            )
