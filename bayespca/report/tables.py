"""The tables of a run, unrounded, for CSV files and the workbook."""

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.display import Section
from bayespca._utils.intervals import STATISTICS, summarise
from bayespca._utils.provenance import format_versions
from bayespca.fitting.sections import shown_residual
from bayespca.posterior import across_curves, compare
from bayespca.reading.labels import format_maturity
from bayespca.runs.capital import Capital
from bayespca.runs.figures import Figures


def provenance(results: Figures) -> list[Section]:
    """Where the numbers came from."""
    files = [
        f"{source['name']}: {source['rows']} dates from {source['first']} to {source['last']}, in {source['units']}."
        + (f" SHA-256 {source['sha256']}" if source["sha256"] else "")
        for source in results.fit.panel.sources
    ]
    files.append(f"The curves as read have the fingerprint {results.spec.data.fingerprint}")
    versions = format_versions(results.fit.versions)
    return [Section("Files", files), Section("Versions", [versions])]


def _by_statistic(values: xr.DataArray) -> pd.DataFrame:
    index = _index(values.isel(statistic=0))
    return pd.DataFrame(values.values.reshape(len(index), -1), index, values["statistic"].values)


def _index(values: xr.DataArray) -> pd.MultiIndex:
    """An index of every cell. A column of several curves is given as its curve and its maturity."""
    names = []
    for dim in map(str, values.dims):
        names += [dim.replace("column", part) for part in ("curve", "maturity")] if dim.startswith("column") else [dim]
    return pd.MultiIndex.from_arrays(
        [values[name].broadcast_like(values).values.ravel() for name in names], names=names
    )


def _alike(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Where some hedges have named instruments and others maturities, all are labelled by text."""
    if len({tuple(table.index.names) for table in tables.values()}) == 1:
        return tables
    return {
        name: table.set_axis(
            pd.Index(
                [" ".join(map(format_maturity, key)) for key in table.index.to_frame().values.tolist()],
                name="instrument",
            )
        )
        for name, table in tables.items()
    }


def _reverse_table(capital: Capital) -> pd.DataFrame | None:
    moves = {
        found.loss: found.move.to_frame("move").assign(return_period=found.return_period) for found in capital.reverse
    }
    return pd.concat(moves, names=["loss"]) if moves else None


def path_table(results: Figures) -> pd.DataFrame:
    """Yields in percent, with a row for each scenario and year."""
    assert results.paths is not None
    count, years, size = results.paths.shape
    index = pd.MultiIndex.from_product([range(1, count + 1), range(years)], names=["scenario", "year"])
    return pd.DataFrame(results.paths.values.reshape(-1, size), index, results.risk.panel.labels)


def result_tables(results: Figures) -> dict[str, pd.DataFrame]:
    """The tables by file name. Volatilities and stresses are in the report's units, covariances in the changes'."""
    fit = results.fit
    shown = shown_residual(fit.estimate, results.risk.residual)
    found, (unit, factor) = fit.compare(shown), fit.panel.unit
    suffix = {"bp": "bp", "%": "percent"}.get(unit, "bp_or_percent")
    upper = np.triu(np.ones((len(fit.panel.maturities),) * 2, bool)).ravel()
    entries = ["classical", *STATISTICS, "percentile", "misfit", "rows", "first_row", "last_row"]
    summary = summarise(fit.estimate.loadings(shown))
    columns = fit.panel.columns
    coords = {**columns.coords(), "component": found["component"].values, "statistic": STATISTICS}
    residuals = {residual: factor * compare.checked_table(fit.estimate, residual) for residual in ("model", "observed")}
    tables = {
        "stresses_bp": _by_statistic(results.stresses["by_maturity"]),
        "component_stresses_bp": _by_statistic(results.stresses["by_component"]),
        "component_stresses_wide_bp": results.shape_stresses,
        "volatility_stresses": results.volatility_stresses,
        "base_curve": results.base.to_frame("yield_percent").assign(
            stressed_up=results.stresses["stressed"][0], stressed_down=results.stresses["stressed"][1]
        ),
        "sensitivity": results.sensitivity,
        "views": results.views,
        "partial_moves_bp": pd.concat(results.partial_moves, names=["move"]) if results.partial_moves else None,
        "analysis_of_change": results.change.table if results.change else None,
        "eigenvalues": pd.concat(
            {name: _by_statistic(found[name]) for name in ("eigenvalues", "explained_variance_ratio", "angle")},
            names=["quantity"],
        ),
        "loadings": _by_statistic(xr.DataArray(summary, coords, (columns.dim, "component", "statistic"))),
        f"volatilities_{suffix}": factor * _by_statistic(found["volatility"]),
        f"spreads_{suffix}": pd.concat(residuals, names=["residual"]),
        "tails": results.tails,
        "data_by_maturity": results.coverage(),
        "diagnostics": fit.diagnose().table,
        "forecast_diagnostics": results.forecast_fit.diagnose().table if results.has_two_models else None,
        "scores": fit.scores().to_dataframe(),
        "covariance": pd.DataFrame({name: found[name].values.ravel() for name in entries}, _index(found["classical"]))[
            upper
        ],
        "correlation": _by_statistic(found["correlation"])[upper],
        "missing_changes": fit.missing() if fit.panel.has_gaps else None,
    }
    if columns.is_joint:
        draws_by_curve = {str(curve.name): fit.curve(str(curve.name)).loadings() for curve in columns.curves}
        loadings = {
            name: pd.DataFrame(
                summarise(np.concatenate(draws.values)).reshape(-1, len(STATISTICS)), _index(draws[0, 0]), STATISTICS
            )
            for name, draws in draws_by_curve.items()
        }
        correlations = fit.component_correlations()
        tables |= {
            "curve_loadings": pd.concat(loadings, names=["curve"]),
            "component_correlations": correlations.set_axis([" ".join(name) for name in correlations.columns], axis=1),
            "basis_bp": across_curves.basis_table(fit.estimate),
        }
    if results.projections:
        found_by_name = {
            name: one.quantiles.assign(chance_below=one.chance_below) for name, one in results.projections.items()
        }
        tables["projections"] = pd.concat(found_by_name, names=["portfolio"]).rename(columns=str)
    if record := results.backtest:
        tables["backtest_summary"] = record.summary() if len(record.forecasts) else None
        tables |= {f"backtest_{name}": getattr(record, name).set_index("date") for name in ("forecasts", "failures")}
    if losses := results.losses:
        by_portfolio = {
            "contributions": {name: loss.contributions for name, loss in losses.items()},
            "loss_curves": {name: loss.curve for name, loss in losses.items()},
            "balance_sheets": {name: capital.balance_sheet for name, capital in results.capital.items()},
            "key_rates": {name: capital.key_rates.to_frame() for name, capital in results.capital.items()},
            "reverse_stresses_bp": {name: _reverse_table(capital) for name, capital in results.capital.items()},
            "hedges": _alike({name: hedge.ratios for name, hedge in results.hedges.items()}),
            "hedge_notionals": _alike({name: hedge.notionals for name, hedge in results.hedges.items()}),
            "named_moves": {name: capital.moves for name, capital in results.capital.items()},
            "worst_periods": {name: capital.replay for name, capital in results.capital.items()},
        }
        if columns.is_joint:
            by_portfolio["value_at_risk_by_curve"] = {name: loss.by_curve for name, loss in losses.items()}
        stacked = {
            name: pd.concat(parts, names=["portfolio"])
            for name, parts in by_portfolio.items()
            if any(part is not None for part in parts.values())
        }
        tables = {"capital": results.capital_table(), "value_at_risk": results.loss_table(), **stacked, **tables}
    return {name: table for name, table in tables.items() if table is not None}
