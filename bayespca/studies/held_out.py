"""Comparing models by how well they predict rows that they have not seen."""

from collections.abc import Mapping
from concurrent.futures import Executor

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_integer, format_list, warn
from bayespca._utils.findings import DiagnosticsWarning
from bayespca._utils.intervals import standard_error_of_mean
from bayespca._utils.parallel import in_order, task_seed
from bayespca._utils.progress import shows_progress
from bayespca.classical.pca import ClassicalPCA
from bayespca.fitting.result import Fit, model_of
from bayespca.fitting.steps import estimate
from bayespca.model.models import Latent, Model
from bayespca.panel.columns import Maturities
from bayespca.panel.overlap import variance_inflation
from bayespca.panel.panel import Panel
from bayespca.posterior.scores import MAX_DRAWS


@shows_progress("Scoring held-out blocks")
def held_out(
    models: Mapping[str, Fit | ClassicalPCA],
    *,
    folds: int = 5,
    maturities: Maturities | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Rank models of one panel by held-out log score.

    Each model is fitted again without one block of consecutive rows, and without every row that overlaps the block,
    and then scores the block under its own residual. A conditional model learns its scale inside each refit.

    Parameters
    ----------
    models : dict
        Results of `fit`, `fit_bolt_on` or `classical_pca`, by name.
    folds : int, default 5
        The number of blocks.
    maturities : sequence of float, optional
        Score only these, in years. By default all, but on a dense grid of fitted curves that score is mostly about
        how smooth the curves are.
    executor : concurrent.futures.Executor, optional
        Where to run the refits. By default on two threads.

    Returns
    -------
    pandas.DataFrame
        The mean `log_score` of a row, its `difference` from the best, the standard error `se` of that difference
        allowing for overlap, and the number of `failed_folds` whose fit failed its diagnostics. The `chosen` model
        comes first: of those within two standard errors of the best, it has the fewest components, and then the
        highest score. The rest follow by score.

    Examples
    --------
    >>> import bayespca as bp
    >>> panel = bp.changes(bp.example_curves())
    >>> bp.held_out({k: bp.fit(panel, n_components=k, random_seed=1) for k in (1, 3)}).index[0].item()
    3
    """
    if not isinstance(models, Mapping) or not models:
        raise ValueError("held_out takes a dictionary from names to results of fit, fit_bolt_on or classical_pca.")
    settings, panels = zip(*(model_of(result, "held_out") for result in models.values()), strict=True)
    for model, panel in zip(settings, panels, strict=True):
        if isinstance(model, Latent):
            model.prior.check(panel.columns)
    if not all(panel.data.equals(panels[0].data) for panel in panels):
        # Models that take no gaps left out the few rows that have one, so all are scored without those.
        panels = tuple(panel.complete_rows or panel for panel in panels)
    if not all(panel.data.equals(panels[0].data) for panel in panels):
        raise ValueError("Log scores compare only models of one and the same panel.")
    spans = panels[0].spans
    columns = slice(None) if maturities is None else panels[0].columns.find(maturities)
    blocks = np.array_split(np.arange(len(spans)), check_integer("folds", folds, 2, min(len(spans), 1_000)))
    tasks = [
        (name, model, panel, block, columns)
        for name, model, panel in zip(models, settings, panels, strict=True)
        for block in blocks
    ]
    scored = in_order(_score_block, tasks, executor, thread_safe=all(model.is_thread_safe for model in settings))
    scores = np.concatenate([block for block, _ in scored]).reshape(len(models), -1)
    failed = np.reshape([not ok for _, ok in scored], (len(models), -1)).sum(axis=1)
    table = pd.DataFrame({"log_score": scores.mean(axis=1)}, pd.Index(models, name="model"))
    finite = np.isfinite(table["log_score"].to_numpy())
    gaps = scores[finite] - scores[table["log_score"].argmax()]
    table[["difference", "se", "failed_folds"]] = -np.inf, np.nan, 0
    table.loc[finite, "difference"] = gaps.mean(axis=1)
    table.loc[finite, "se"] = [standard_error_of_mean(gap, variance_inflation(spans)[0]) for gap in gaps]
    if not finite.all():
        warn(
            f"The covariance of {format_list(table.index[~finite])} is singular at so many maturities, so new rows "
            "have no density under it. To compare it, score a few: maturities=[2, 5, 10]."
        )
    if failed.any():
        names = format_list(table.index[failed > 0])
        warn(f"Some refits of {names} failed their diagnostics, so those scores are rough.", DiagnosticsWarning)
    table = table.assign(failed_folds=failed, chosen=_chosen(table, [model.k for model in settings]))
    return table.sort_values(["chosen", "log_score"], ascending=False)


def _chosen(table: pd.DataFrame, counts: list[int]) -> Array:
    """A spare component shrinks to nothing and costs almost no score, so the top score alone would toss a coin."""
    as_good = (table["difference"] >= -2 * table["se"]).to_numpy()
    first = np.lexsort((-table["log_score"], counts, ~as_good))[0]
    return as_good & (np.arange(len(table)) == first)


def purged(spans: Array, block: Array) -> Array:
    """The rows that share no step with a block of consecutive rows."""
    return np.flatnonzero((spans[:, 1] <= spans[block, 0].min()) | (spans[:, 0] >= spans[block, 1].max()))


def _score_block(name: str, model: Model, panel: Panel, block: Array, columns: list[int] | slice) -> tuple[Array, bool]:
    seed = task_seed(model.random_seed, int(block[0]))
    try:
        training = panel.select(purged(panel.spans, block))
        fit = estimate(model.seeded(seed), training)
        forecast = fit.forecast_from(fit.covariances("model" if fit.has_noise else "observed")).thinned(MAX_DRAWS)
    except ValueError as error:
        rows = f"rows {block[0] + 1} to {block[-1] + 1}"
        raise ValueError(f"{name} cannot be fitted without {rows} (more folds leave more rows). {error}") from None
    changes, log_derivatives = fit.scaling.scaled(panel)
    unseen = np.full((len(block), len(panel.columns)), np.nan)
    unseen[:, columns] = (changes[block] - fit.rows.mean.values)[:, columns]
    # With the Jacobian, every model scores the same changes.
    jacobian = np.where(np.isnan(unseen), 0, log_derivatives[block]).sum(axis=1)
    return forecast.row_log_densities(unseen, np.random.default_rng(seed)) + jacobian, not fit.failures
