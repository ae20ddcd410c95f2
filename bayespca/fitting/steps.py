"""A fit in four steps: state the model, sample it, identify the draws and diagnose them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import singledispatch

from bayespca._utils.arrays import Array, check_memory
from bayespca._utils.parallel import one_blas_thread, task_seed
from bayespca._utils.progress import progress
from bayespca.classical.axes import principal_axes
from bayespca.classical.moments import Moments, check_components
from bayespca.classical.pca import ClassicalPCA, classical_pca
from bayespca.classical.rivals import ewma_covariance, rolling_covariance
from bayespca.model.evidence import Evidence
from bayespca.model.models import EWMA, Bayesian, BoltOn, Classical, Latent, Model, Rolling, Tiered
from bayespca.model.priors import CustomPrior, Neutral
from bayespca.model.problem import Problem
from bayespca.model.views import History, View, check_reconcilable
from bayespca.panel.panel import Panel
from bayespca.posterior.bolt_on import BoltOnPosterior
from bayespca.posterior.diagnostics import MIN_ESS
from bayespca.posterior.estimate import ClassicalEstimate, Estimate
from bayespca.posterior.groups import Groups, arviz_groups
from bayespca.posterior.identification import identified, on_fixed_axes
from bayespca.posterior.latent import BEFORE_VIEWS, DATA_ALONE, Posterior
from bayespca.posterior.tiered import TieredPosterior, first_tier
from bayespca.sampling.runs import Draws, NotFinite, Run
from bayespca.sampling.samplers import CustomPriorSampler, LatentSampler, Sampler, ScoreSampler


@singledispatch
def estimate(model: Model, panel: Panel) -> Estimate:
    """Fit any model, without warnings: the caller looks at its `failures`."""
    raise NotImplementedError


@estimate.register
def _fit_latent(model: Latent, panel: Panel) -> Posterior:
    model = _sized(model, panel)
    with one_blas_thread():
        # 1. State the model: its rows, its evidence, and its priors' scales.
        problem = Problem.of(panel, model)
        sampler = LatentSampler(problem) if model.prior.kernel else CustomPriorSampler(problem)
        others = draws_without_views(model, panel)
        # 2. Sample it.
        for run, draws, statistics in _attempts(sampler, model):
            # 3. Identify the draws.
            draws = identified(draws, problem.evidence.axes[:, : model.k])
            groups = arviz_groups(draws, statistics, sampler.dims, run, panel.columns)
            posterior = Posterior(groups | others, panel, model, problem.scaling, problem.evidence)
            # 4. Diagnose them, and try a more careful sampler if they fail.
            if _has_converged(posterior):
                break
        return posterior


@estimate.register
def _fit_tiered(model: Tiered, panel: Panel) -> Posterior:
    with one_blas_thread():
        scaling = model.sized(panel).scale(panel)
    if (first := first_tier(model, scaling)) is None:
        return _fit_latent(model, panel)
    check_reconcilable(scaling.figures, scaling.constraints)
    return TieredPosterior(_fit_latent(*first), panel, model, scaling)


@estimate.register
def _fit_bolt_on(model: BoltOn, panel: Panel) -> Posterior:
    model, panel = _sized(model, panel), panel.without_gaps("The bolt-on track")
    with one_blas_thread():
        scaling = model.scale(panel)
        evidence = Evidence.of(scaling.rows, model.k)
        sampler = ScoreSampler(model, scaling.rows, evidence)
        # Its draws are independent, so there is no second attempt.
        run, draws, statistics = next(_attempts(sampler, model))
        groups = arviz_groups(
            on_fixed_axes(draws, evidence.axes[:, : model.k]), statistics, sampler.dims, run, panel.columns
        )
        return BoltOnPosterior(groups, panel, model, scaling, evidence)


def _attempts(sampler: Sampler, model: Bayesian) -> Iterator[tuple[Run, Draws, Draws]]:
    """Each attempt that does not break down, with its draws and their statistics."""
    has_drawn = False
    for number, attempt in enumerate(sampler.attempts):
        run = Run(attempt, model.draws, model.chains, task_seed(model.random_seed, number), is_retry=number > 0)
        try:
            with progress("Sampling again" if number else "Sampling"):
                draws, statistics = sampler.sample(run)
        except NotFinite:
            if not has_drawn and attempt is sampler.attempts[-1]:
                raise
            continue
        has_drawn = True
        yield run, draws, statistics


def _has_converged(posterior: Posterior) -> bool:
    """A run that was made short on purpose is not lengthened."""
    diagnosis, settings = posterior.convergence, posterior.settings
    return not diagnosis.divergences and (diagnosis.mixed or settings.draws * settings.chains < 2 * MIN_ESS)


def draws_without_views(model: Latent, panel: Panel) -> Groups:
    """Risk starts from these, so that it applies each view once. The default prior stands in for an unknown one."""
    stands_in = isinstance(model.prior, CustomPrior) and model.prior.function is None
    histories = tuple(view for view in model.views if isinstance(view, History))
    wanted: dict[str, Sequence[View]] = {DATA_ALONE: ()} if model.views else {}
    if 0 < len(histories) < len(model.views):
        wanted[BEFORE_VIEWS] = histories
    groups = {}
    for name, views in wanted.items():
        refit = _fit_latent(replace(model, views=views, prior=Neutral() if stands_in else model.prior), panel)
        groups[name] = refit.groups["posterior"][["loadings", "sigma"]].assign_attrs(stands_in=int(stands_in))
    return groups


def _sized[Kind: Bayesian](model: Kind, panel: Panel) -> Kind:
    model = model.sized(panel)
    k = check_components(model.k, len(panel.columns), spare=1)
    cells = 6 * model.draws * model.chains * len(panel.columns) * k
    check_memory(cells, "Sampling", "Use fewer draws, chains or maturities.")
    return model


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
