"""From a panel to a `Fit`: sample, identify, diagnose, and try again if need be."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

from bayespca._utils.arrays import Array, check_memory
from bayespca._utils.findings import announce
from bayespca._utils.parallel import one_blas_thread, task_seed
from bayespca._utils.progress import progress, shows_progress
from bayespca.classical.axes import principal_axes
from bayespca.classical.moments import Moments, check_components
from bayespca.classical.pca import ClassicalPCA, classical_pca
from bayespca.classical.rivals import ewma_covariance, rolling_covariance
from bayespca.fitting.result import Fit
from bayespca.fitting.samplers import LatentSampler, OwnPriorSampler, Sampler, ScoreSampler
from bayespca.model.models import EWMA, Bayesian, BoltOn, Classical, Latent, Model, Rolling
from bayespca.model.priors import Neutral, PriorLike, Scores, as_prior
from bayespca.model.problem import Problem
from bayespca.model.views import View
from bayespca.model.volatility import Conditional
from bayespca.panel.panel import Panel, PanelLike, as_panel
from bayespca.posterior.bolt_on import BoltOnPosterior
from bayespca.posterior.diagnostics import MIN_ESS
from bayespca.posterior.estimate import ClassicalEstimate, Estimate
from bayespca.posterior.groups import Groups, arviz_groups
from bayespca.posterior.latent import Posterior
from bayespca.sampling.runs import NotFinite, Run


@shows_progress("Fitting")
def fit(
    panel: PanelLike,
    *,
    n_components: int | None = None,
    prior: PriorLike = Neutral(),
    noise: str = "isotropic",
    volatility: str | Conditional = "constant",
    overlap: float | None = None,
    views: Sequence[View] = (),
    draws: int = 1000,
    chains: int = 4,
    random_seed: int | None = None,
    progressbar: bool = True,
) -> Fit:
    """Sample the latent model, in which rows are Normal(0, W W' + sigma^2 I), and identify the draws.

    The sampler is NUTS, or a Gibbs sampler where the last component is weak or NUTS does not converge. A fit that
    fails `diagnose()` warns.

    Parameters
    ----------
    panel : Panel, pandas.DataFrame, xarray.DataArray or numpy.ndarray
        From `changes`, with or without gaps; or a matrix of changes, rows by maturities, which is demeaned.
        For views and the Smooth prior, label its columns by maturity and give it in percentage points.
    n_components : int, optional
        The number of columns of W. By default 3. For several curves it is two more than their number,
        and at most a third of the independent rows.
    prior : prior or callable, default Neutral()
        One of `bp.priors`, or a function without arguments that creates the PyMC variables `W`, with dims
        ("maturity", "component"), and `sigma`.
    noise : {"isotropic", "diagonal"}, default "isotropic"
        One sigma, or one for each maturity (factor analysis).
    volatility : {"constant", "conditional"} or Conditional, default "constant"
        "conditional" scales each change by the level of yields and their recent volatility. Results are then as of the
        latest date, and forecasts are skewed and fat-tailed. `Conditional` sets its constants.
    overlap : float, optional
        The horizon divided by the sampling interval: 12 for annual changes observed monthly, 1 for independent rows.
        By default it comes from a panel's dates, or is estimated from a matrix.
    views : sequence of views, optional
        Judgement, from `bp.views`.
    draws : int, default 1000
        The number of draws in each chain.
    chains : int, default 4
        The number of chains.
    random_seed : int, optional
        Repeats a fit exactly. By default a new one, which is recorded in `fit.settings`.
    progressbar : bool, default True
        Whether to show progress, in a terminal or a notebook, once the work has taken a second.

    Returns
    -------
    Fit
        The posterior, with its diagnostics and its comparison with classical PCA.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
    >>> fit.diagnose().ok
    True
    """
    options: dict[str, Any] = {"draws": draws, "chains": chains, "random_seed": random_seed, "volatility": volatility}
    model = Latent(n_components=n_components, prior=as_prior(prior), noise=noise, views=views, **options)
    return announced(_sample_latent(model, as_panel(panel, overlap)))


@shows_progress("Fitting")
def fit_bolt_on(
    panel: PanelLike,
    *,
    n_components: int | None = None,
    scores: str = "normal",
    prior: Scores = Scores(),
    volatility: str | Conditional = "constant",
    overlap: float | None = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: int | None = None,
    progressbar: bool = True,
) -> Fit:
    """Hold the classical components and residual fixed, and infer only the law of each component's scores.

    Parameters
    ----------
    panel : Panel, pandas.DataFrame, xarray.DataArray or numpy.ndarray
        As for `fit`, but without gaps.
    n_components : int, optional
        The number of classical components whose scores are modelled. By default 3. For several curves it is two more
        than their number, and at most a third of the independent rows.
    scores : {"normal", "student_t"}, default "normal"
        The law of the scores. A Student-t has a finite variance.
    prior : Scores, default Scores()
        From `bp.priors`.
    volatility : {"constant", "conditional"} or Conditional, default "constant"
        As for `fit`. The components are then those of the rescaled changes. Student-t scores replace its own tails.
    overlap : float, optional
        As for `fit`.
    draws : int, default 1000
        The number of draws in each chain.
    chains : int, default 4
        The number of chains.
    random_seed : int, optional
        Repeats a fit exactly. By default a new one, which is recorded in `fit.settings`.
    progressbar : bool, default True
        Whether to show progress, in a terminal or a notebook, once the work has taken a second.

    Returns
    -------
    Fit
        Its posterior has `score_sd`, and `df` for Student-t scores, in place of `W` and `sigma`.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit_bolt_on(bp.changes(bp.example_curves()), scores="student_t", random_seed=1)
    >>> fit.draws("df").shape
    (4000, 3)
    """
    options: dict[str, Any] = {"draws": draws, "chains": chains, "random_seed": random_seed, "volatility": volatility}
    model = BoltOn(n_components=n_components, scores=scores, prior=prior, **options)
    return announced(_sample_bolt_on(model, as_panel(panel, overlap)))


def announced(posterior: Posterior) -> Fit:
    """The fit, after warning of its failures and of any view that the data contradict."""
    announce([*posterior.failures, *posterior.contradictions])
    return Fit(posterior)


@singledispatch
def estimate(model: Model, panel: Panel) -> Estimate:
    """Fit any model, without warnings: the caller looks at its `failures`."""
    raise NotImplementedError


@estimate.register
def _estimate_classical(model: Classical, panel: Panel) -> Estimate:
    return ClassicalEstimate(classical_pca(panel, n_components=model.k), model)


@estimate.register
def _estimate_rolling(model: Rolling, panel: Panel) -> Estimate:
    return _known_covariance(
        model, panel, rolling_covariance(panel.without_gaps("A rolling window"), model.rolling_years)
    )


@estimate.register
def _estimate_ewma(model: EWMA, panel: Panel) -> Estimate:
    return _known_covariance(model, panel, ewma_covariance(panel, model.ewma_decay))


def _known_covariance(model: Classical, panel: Panel, covariance: Array) -> Estimate:
    moments = Moments(covariance, panel.columns, panel.without_gaps(model.description))
    k = check_components(model.k, len(panel.columns), spare=0)
    return ClassicalEstimate(ClassicalPCA(moments, k, *principal_axes(covariance)), model)


@estimate.register
def _sample_latent(model: Latent, panel: Panel) -> Posterior:
    model = model.sized(panel)
    _check_size(model, panel)
    with one_blas_thread():
        problem = Problem.of(panel, model)
        sampler, extra = LatentSampler(problem) if model.prior.kernel else OwnPriorSampler(problem), {}
        if model.views:
            alone = _sample_latent(replace(model, views=()), panel)
            extra["without_views"] = alone.as_baseline_for(problem.scaling)
        return _sample_until_converged(
            sampler,
            model,
            panel,
            lambda groups: Posterior(groups | extra, panel, model, problem.scaling, problem.evidence),
        )


@estimate.register
def _sample_bolt_on(model: BoltOn, panel: Panel) -> Posterior:
    model = model.sized(panel)
    _check_size(model, panel)
    panel = panel.without_gaps("The bolt-on track")
    with one_blas_thread():
        scaling = model.scale(panel)
        sampler = ScoreSampler(model, scaling.rows)
        return _sample_until_converged(
            sampler, model, panel, lambda groups: BoltOnPosterior(groups, panel, model, scaling)
        )


def _sample_until_converged(
    sampler: Sampler, model: Bayesian, panel: Panel, as_posterior: Callable[[Groups], Posterior]
) -> Posterior:
    """The first attempt that converges, or else the last."""
    result = None
    for number, attempt in enumerate(sampler.attempts):
        run = Run(attempt, model.draws, model.chains, task_seed(model.random_seed, number))
        try:
            with progress("Sampling again" if number else "Sampling"):
                draws, statistics = sampler.sample(run)
        except NotFinite:
            if result is None and attempt is sampler.attempts[-1]:
                raise
            continue
        notes = [f"Sampled again by {attempt}, as the first attempt did not converge."] if number else []
        result = as_posterior(arviz_groups(draws, statistics, sampler.dims, run, panel.columns, notes))
        # A run made short on purpose is not lengthened.
        if not result.convergence.divergences and (
            result.convergence.mixed or model.draws * model.chains < 2 * MIN_ESS
        ):
            break
    assert result is not None
    return result


def _check_size(model: Bayesian, panel: Panel) -> None:
    k = check_components(model.k, len(panel.columns), spare=1)
    cells = 6 * model.draws * model.chains * len(panel.columns) * k
    check_memory(cells, "Sampling", "Use fewer draws, chains or maturities.")
