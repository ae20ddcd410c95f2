import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client
from scipy import stats
from truth import factor_covariance, fit, random_walk

import bayespca as bp
from bayespca.studies import backtest as backtesting

OPTIONS = {"start": 2000, "every": 36, "portfolio": {5: -100, 10: -100}, "progressbar": False}


@pytest.fixture(scope="module")
def result(curves):
    return bp.backtest(curves, **OPTIONS)


def test_the_classical_forecast_by_hand(curves, result):
    row = result.forecasts.set_index(["date", "model", "position"]).loc["2003-01-31", "classical", "2Y/10Y spread"]
    spread = 100 * (curves[10] - curves[2])
    law, outcome = stats.norm(0, spread[:"2003-01"].diff(12).std()), spread["2004-01-31"] - spread["2003-01-31"]
    expected = [law.ppf(0.005), law.ppf(0.995), outcome, law.cdf(outcome), law.logpdf(outcome)]
    np.testing.assert_allclose(row, expected, rtol=1e-6)


def test_the_latent_forecast_is_the_value_at_risk_of_that_day(curves, result):
    row = result.forecasts.set_index(["date", "model", "position"]).loc["2003-01-31", "latent", "portfolio"]
    loss = bp.risk_model(fit(bp.changes(curves[:"2003-01"]))).value_at_risk(OPTIONS["portfolio"])
    assert row["upper"] == pytest.approx(loss.value_at_risk, rel=0.06)
    later = bp.to_zero(curves.loc["2004-01-31"]) / 100
    assert row["outcome"] == pytest.approx(loss.present_value + 100 * (np.exp(-5 * later[5]) + np.exp(-10 * later[10])))


def test_the_classical_forecast_under_a_log_transform_by_hand(curves):
    options = {"start": "2003-01", "end": "2003-01", "positions": [10], "progressbar": False}
    row = bp.backtest(curves, transform="log", **options).forecasts.set_index("model").loc["classical"]
    today, later = curves.at["2003-01-31", 10], curves.at["2004-01-31", 10]
    law = stats.norm(0, np.log(curves.loc[:"2003-01", 10]).diff(12).std())
    np.testing.assert_allclose(
        row[["lower", "upper"]].tolist(), 100 * today * np.expm1(law.ppf([0.005, 0.995])), rtol=0.04
    )
    assert row["outcome"] == pytest.approx(100 * (later - today))
    assert row["percentile"] == pytest.approx(law.cdf(np.log(later / today)), abs=0.01)
    assert row["log_score"] == pytest.approx(law.logpdf(np.log(later / today)) - np.log(100 * today))


def test_later_data_change_no_earlier_forecast(curves, result):
    altered = curves.copy()
    altered.loc["2009-02":] *= 1.5
    altered.loc["2011", 0.25] = np.nan
    altered[30.0] = altered.loc["2009-02":, 10.0] + 0.1
    other = bp.backtest(altered, **OPTIONS).forecasts
    made, scored = result.forecasts["date"] < "2009-02", result.forecasts["date"] < "2008-02"
    assert other.loc[made, ["lower", "upper"]].equals(result.forecasts.loc[made, ["lower", "upper"]])
    assert other[scored].equals(result.forecasts[scored])
    assert not np.allclose(other.loc[~made, "upper"], result.forecasts.loc[~made, "upper"])


@pytest.mark.slow
def test_a_correct_model_is_calibrated():
    curves = random_walk(factor_covariance(), 14, 0)
    found = bp.backtest(curves, horizon="1M", start=1964, positions=[10, (2, 10)], level=0.95, progressbar=False)
    assert found.overlap == 1
    for _, rows in found.forecasts.groupby(["model", "position"]):
        assert stats.kstest(rows["percentile"], "uniform").pvalue > 0.01
    summary = found.summary()
    assert ((summary["rate_lower"] < 0.14) & (summary["rate_upper"] > 0.08)).all()
    row = summary.iloc[0]
    exact = stats.binomtest(int(row["above"] + row["below"]), int(row["forecasts"])).proportion_ci(0.9)
    assert (row["rate_lower"], row["rate_upper"]) == pytest.approx(tuple(exact))


@pytest.mark.slow
def test_every_executor_gives_the_same_numbers(curves, result):
    with ThreadPoolExecutor(2) as threads:
        assert bp.backtest(curves, executor=threads, **OPTIONS).forecasts.equals(result.forecasts)
    with ProcessPoolExecutor(2, get_context("spawn")) as processes:
        assert bp.backtest(curves, executor=processes, **OPTIONS).forecasts.equals(result.forecasts)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_numbers(curves, result, example_fit):
    models = {"latent": example_fit, "classical": example_fit.classical}
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        executor = client.get_executor()
        assert bp.backtest(curves, executor=executor, **OPTIONS).forecasts.equals(result.forecasts)
        assert bp.held_out(models, executor=executor).equals(bp.held_out(models))
        pd.testing.assert_frame_equal(
            *(bp.sensitivity(curves, random_seed=1, executor=e) for e in (executor, None)), check_exact=True
        )


@pytest.mark.slow
def test_an_interrupted_backtest_keeps_its_dates_and_carries_on(curves, result, tmp_path, monkeypatch):
    forecast, calls = backtesting.score_date, []

    def counted(*arguments):
        calls.append(arguments)
        return forecast(*arguments)

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="holds 2 of 7 dates"):
        patch.setattr(backtesting, "current_task", Mock(side_effect=[Mock(), KeyboardInterrupt]))
        partial = bp.backtest(curves, checkpoint=(path := tmp_path / "dates.jsonl"), **OPTIONS)
    finished = result.forecasts[result.forecasts["date"].isin(partial.forecasts["date"])].reset_index(drop=True)
    assert len(finished) == 72 and partial.forecasts.equals(finished) and "INTERRUPTED" in repr(partial)
    monkeypatch.setattr(backtesting, "score_date", counted)
    path.write_text(path.read_text() + '\n{"key": "cut short')
    assert bp.backtest(curves, checkpoint=path, **OPTIONS).forecasts.equals(result.forecasts)
    assert len(calls) == 5
    bp.backtest(curves, checkpoint=path, **OPTIONS | {"level": 0.99})
    assert len(calls) == 5 + 7
    (other := tmp_path / "thesis.txt").write_text("Chapter one")
    with pytest.raises(ValueError, match="not a backtest's checkpoint"):
        bp.backtest(curves, checkpoint=other, **OPTIONS)


def test_failed_dates_are_listed_in_the_report(curves, tmp_path):
    with pytest.warns(UserWarning, match="failed at 1 of 2 dates"):
        found = bp.backtest(curves, start=1985, end=1995, every=120, progressbar=False)
    assert found.failures["model"].tolist() == ["bolt_on", "latent", "conditional"]
    page = found.write(tmp_path).read_text()
    assert "1985-01-31" in page and "too few rows" in page and "cannot confirm the tail" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "x"}, "noise='x'"),
        ({"windw": 3}, "Unknown option windw"),
        ({"positions": 10}, "positions must be a list"),
        ({"start": pd.NaT}, "is not a date"),
        ({"start": 2030}, "No month-end"),
        ({"portfolio": {30: 1}}, "beyond"),
    ],
)
def test_bad_options_are_refused_at_once(curves, options, message):
    with pytest.raises(ValueError, match=message):
        bp.backtest(curves, **options)


def test_a_damaged_checkpoint_is_refused_and_a_prior_functions_is_never_reused(curves, tmp_path, monkeypatch):
    options = OPTIONS | {"start": 2015, "checkpoint": (path := tmp_path / "dates.jsonl")}
    bp.backtest(curves, **options)
    path.write_text(path.read_text().replace('"upper": 2', '"upper": 3', 1))
    with pytest.raises(ValueError, match="dates.jsonl is damaged in record"):
        bp.backtest(curves, **options)
    path.unlink()
    monkeypatch.setattr(
        backtesting, "score_date", scored := Mock(return_value={"forecasts": [], "failures": [], "skipped": []})
    )
    for _ in range(2):
        bp.backtest(curves, prior=print, **options)
    assert scored.call_count == 4


def test_a_killed_worker_is_named(curves):
    with (
        ProcessPoolExecutor(1, get_context("spawn"), os._exit, (9,)) as pool,
        pytest.raises(ValueError, match="worker process was killed"),
    ):
        bp.backtest(curves, executor=pool, **OPTIONS)


def test_with_gaps_one_line_says_which_models_are_left_out(curves):
    gappy = curves.copy()
    gappy.loc[:"1995", 10.0] = np.nan
    with pytest.warns(
        UserWarning, match="take no gaps, so they are left out at 2 of 2 dates: classical, rolling, ewma, bolt-on"
    ):
        found = bp.backtest(gappy, maturities="all", **OPTIONS | {"start": 2015})
    assert found.failures.empty and "latent" in found.summary().index.unique("model")


def test_held_out_needs_a_maturity(example_fit):
    with pytest.raises(ValueError, match="list of maturities is empty"):
        bp.held_out({"latent": example_fit}, maturities=[])


def test_the_rivals_and_the_pinball_loss_by_hand(curves, result):
    known, key = 100 * curves.loc[:"2009-01", 10], ["date", "position", "model"]
    rows = result.forecasts.merge(result.pinball).set_index(key).sort_index().loc["2009-01-31", "10Y"]
    deviations = {
        "rolling": known.diff(12)[-240:].std(),
        "ewma": np.sqrt(12 * (known.diff() ** 2).ewm(alpha=0.03).mean().iloc[-1]),
    }
    levels = np.arange(1, 20) / 20
    for model, deviation in deviations.items():
        assert rows.at[model, "upper"] == pytest.approx(stats.norm.ppf(0.995) * deviation, rel=1e-5)
        misses = rows.at[model, "outcome"] - stats.norm.ppf(levels) * deviation
        assert rows.at[model, "pinball"] == pytest.approx(np.mean(misses * (levels - (misses < 0))), rel=1e-5)
    stress = bp.risk_model(fit(bp.changes(curves, end="2009-01"), volatility="conditional")).stresses()["by_maturity"]
    np.testing.assert_allclose(rows.loc["conditional", ["upper", "lower"]], stress[:, -1, 1], rtol=0.06)
    means = result.pinball.groupby(["position", "model"])["pinball"].mean().loc["10Y"]
    np.testing.assert_allclose(result.summary().loc["10Y", "pinball_ratio"][means.index], means / means["classical"])


def test_breaches_are_dated_and_tell_losses_from_gains(curves):
    jumped, books = curves.copy(), {"held": bp.CashFlows({10: 100}), "owed": bp.CashFlows({10: -100})}
    jumped.loc["2015-07":] += 6
    found = bp.backtest(jumped, start=2014, end=2015, every=4, positions=[10], portfolio=books, progressbar=False)
    latent = found.breaches[found.breaches["model"] == "latent"]
    assert dict(zip(latent["position"], latent["direction"], strict=True)) == {
        "10Y": "rise",
        "held": "loss",
        "owed": "gain",
    }
    assert set(latent["date"].dt.strftime("%Y-%m")) == {"2014-09", "2015-01", "2015-05"} and "2014-09-30" in repr(found)
