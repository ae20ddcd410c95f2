"""From a panel to a `Fit`: sample, identify, diagnose, and try again if need be."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import singledispatch

from bayespca._utils.arrays import Array, check_memory
from bayespca._utils.parallel import one_blas_thread, task_seed
from bayespca._utils.progress import progress
from bayespca.classical.axes import principal_axes
from bayespca.classical.moments import Moments, check_components
from bayespca.classical.pca import ClassicalPCA, classical_pca
from bayespca.classical.rivals import ewma_covariance, rolling_covariance
from bayespca.fitting.samplers import LatentSampler, OwnPriorSampler, Sampler, ScoreSampler
from bayespca.model.models import EWMA, Bayesian, BoltOn, Classical, Latent, Model, Rolling
from bayespca.model.priors import Neutral, Own
from bayespca.model.problem import Problem
from bayespca.model.views import History, View
from bayespca.panel.panel import Panel
from bayespca.posterior.bolt_on import BoltOnPosterior
from bayespca.posterior.diagnostics import MIN_ESS
from bayespca.posterior.estimate import ClassicalEstimate, Estimate
from bayespca.posterior.groups import Groups, arviz_groups
from bayespca.posterior.latent import BEFORE_VIEWS, DATA_ALONE, Posterior
from bayespca.sampling.runs import NotFinite, Run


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
        sampler = LatentSampler(problem) if model.prior.kernel else OwnPriorSampler(problem)
        extra = draws_without_views(model, panel)
        return _sample_until_converged(
            sampler,
            model,
            panel,
            lambda groups: Posterior(groups | extra, panel, model, problem.scaling, problem.evidence),
        )


def draws_without_views(model: Latent, panel: Panel) -> Groups:
    """Risk starts from these, so that it applies each view once. The default prior stands in for an unknown one."""
    stands_in = isinstance(model.prior, Own) and model.prior.function is None
    histories = tuple(view for view in model.views if isinstance(view, History))
    wanted: dict[str, Sequence[View]] = {DATA_ALONE: ()} if model.views else {}
    if 0 < len(histories) < len(model.views):
        wanted[BEFORE_VIEWS] = histories
    groups = {}
    for name, views in wanted.items():
        refit = _sample_latent(replace(model, views=views, prior=Neutral() if stands_in else model.prior), panel)
        groups[name] = refit.groups["posterior"][["loadings", "sigma"]].assign_attrs(stands_in=int(stands_in))
    return groups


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
