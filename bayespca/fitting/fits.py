"""`fit` and `fit_bolt_on`."""

from collections.abc import Sequence
from typing import Any

from bayespca._utils.findings import announce
from bayespca._utils.progress import shows_progress
from bayespca.fitting.result import Fit
from bayespca.fitting.steps import estimate
from bayespca.model.models import BoltOn, Latent
from bayespca.model.priors import Neutral, PriorLike, Scores, as_prior
from bayespca.model.views import View
from bayespca.model.volatility import Conditional
from bayespca.panel.panel import PanelLike, as_panel
from bayespca.posterior.estimate import Estimate
from bayespca.posterior.latent import Posterior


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
    return announced(estimate(model, as_panel(panel, overlap)))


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
    return announced(estimate(model, as_panel(panel, overlap)))


def announced(posterior: Estimate) -> Fit:
    """The fit, after warning of its failures and of any view that the data contradict."""
    assert isinstance(posterior, Posterior)
    announce([*posterior.failures, *posterior.contradictions])
    return Fit(posterior)
