"""The covariance for risk: on ragged real curves, in simulation, with views, across curves and at short horizons."""

import warnings

import numpy as np
from scipy.special import ndtr

import bayespca as bp
from bayespca.panel.positions import positions
from bayespca.views import Correlation, Stress, Volatility
from benchmarks.common import DATA, gilt_curves, markets, verdict
from benchmarks.coverage import covers, monthly_covariance, random_walk

TRIALS = 150
HEDGES = ([2, 5, 10], [2, 5, 10, 15], [2, 3, 5, 7, 10, 15])
# The market, its first year, its maturities, and the longest that is never blanked.
BLANKED = [
    ("UK", "1970", np.arange(1.5, 16.5, 0.5), 10),
    ("UK", "1970", [2, 3, 5, 7, 10, 12, 15], 7),
    ("UK", "1970", range(2, 17), 12),
    ("UK", "1993", range(2, 21), 10),
    ("UK real", "1990", range(5, 21), 10),
    ("US", "1982", [1, 2, 3, 5, 7, 10], 5),
    ("US zero", "1986", range(1, 31), 10),
    ("US zero", "1986", [1, 2, 3, 5, 7, 10, 15, 20, 25, 30], 15),
    ("US zero", "1986", range(1, 31), 20),
    ("US Fama-Bliss", "1970", range(1, 11), 5),
    ("Germany", "1973", range(1, 11), 5),
    ("Japan", "1987", [*range(1, 11), 20], 9),
    ("Japan", "2000", [1, 2, 3, 5, 7, 10, 15, 20, 30], 10),
]


def fit(panel, seed=1, **options):
    return bp.fit(panel, **{"random_seed": seed, "progressbar": False} | options)


def weights_of(panel, legs):
    return positions(panel, [panel.columns.find(list(maturities)) for maturities in legs]).to_numpy()


def rises(risk):
    return risk.stresses()["by_maturity"].sel(direction="up", statistic="predictive").to_series()


def long_ends():
    for name in ("UK", "UK real", "US", "US zero", "Japan"):
        found = rises(bp.risk_model(fit(bp.changes(markets()[name], maturities="all"), volatility="conditional")))
        most, detail = 1.6 if name == "Japan" else 1.25, f"{found.iloc[-1]:.0f} bp at {found.index[-1]:g} years"
        verdict(
            f"{name}: the longest maturity's stress over the 10-year one",
            found.iloc[-1] / found[10],
            0.55,
            most,
            detail,
        )


def simulated(name, monthly, years, legs, hedges=(), hide=None):
    truth, book = 12 * monthly.to_numpy(), bp.KeyRates({4: -1, 8: -1, 12: -1, monthly.columns[-1]: -1})
    exposure = np.isin(monthly.columns, [4, 8, 12, monthly.columns[-1]]) * 1.0
    hits, chances, ratio_hits, hedged_chances = [], [], [], []
    for seed in range(TRIALS):
        curves = random_walk(monthly, years, seed)
        panel = bp.changes(curves if hide is None else curves.mask(hide), maturities="all")
        risk, weights = bp.risk_model(fit(panel, seed, chains=2, draws=500)), weights_of(panel, legs)
        sds = np.sqrt(np.diag(weights @ truth @ weights.T))
        hits.append(covers(risk.forecast.covariances.standard_deviations(weights), sds))
        chances.append(ndtr(-risk.forecast.quantile(0.995, weights) / sds))
        ratio_hits.append([])
        hedged_chances.append([])
        for instruments in hedges:
            columns, hedge = panel.columns.find(instruments), risk.hedge(book, instruments=instruments)
            best = np.linalg.solve(truth[np.ix_(columns, columns)], truth[columns] @ exposure)
            ratio_hits[-1].append(((hedge.ratios["lower"] < best) & (best < hedge.ratios["upper"])).mean())
            left = exposure.copy()
            left[columns] -= hedge.ratios["median"].to_numpy()
            loss = risk.value_at_risk(book + hedge, n=20_000).value_at_risk
            hedged_chances[-1].append(ndtr(-loss / (100 * np.sqrt(left @ truth @ left))))
    for what, found, least in (("positions", hits, 0.83), ("hedge ratios", ratio_hits, 0.78)):
        if len(shares := np.mean(found, axis=0)):
            worst = shares[np.abs(shares - (least + 0.95) / 2).argmax()]
            verdict(f"{name}: coverage of {what}", worst, least, 0.95, shares.round(2))
    for what, found in (("unhedged", chances), ("hedged", hedged_chances)):
        if len(percents := 100 * np.mean(found, axis=0)):
            verdict(f"{name}: % beyond the 99.5% loss, {what}", percents.max(), most=0.8, detail=percents.round(2))


def simulations():
    monthly = monthly_covariance(np.arange(1.5, 16.5, 0.5))
    for years in (38, 10):
        simulated(f"{years} years", monthly, years, [[10], [2, 10], [2, 5, 10], [5, 10, 15], [9, 10, 11]], HEDGES)
    monthly = monthly_covariance(np.arange(2.0, 26))
    late = np.outer(np.arange(480) < 480 - 108, monthly.columns > 15)
    legs = [[25], [10, 25], [20, 25], [10, 20, 25], [19, 20, 21]]
    simulated("16 to 25 years seen in 9 of 40", monthly, 40, legs, ([2, 5, 10], [2, 5, 10, 20]), late)


def blanked():
    errors = []
    for name, first, maturities, longest in BLANKED:
        curves = markets()[name].loc[first:, list(map(float, maturities))].dropna(how="all")
        far, whole = curves.columns[-1], bp.changes(curves, maturities="all")
        weights = weights_of(
            whole, [[far], [curves.columns[1], far], [curves.columns[1], longest, far], [longest, far]]
        )
        truth = np.nanstd(whole.values @ weights.T, axis=0, ddof=1)
        curves.iloc[:-108, curves.columns > longest] = np.nan
        draws = fit(bp.changes(curves, maturities="all")).estimate.covariances("observed")
        errors.append(np.log(np.median(draws.standard_deviations(weights), axis=0) / truth))
    found = np.sqrt(np.mean(np.square(errors), axis=0))
    targets = {
        "far maturity": 0.132,
        "slope": 0.18,
        "wide butterfly": 0.312,
        "spread over the blanked part alone": np.inf,
    }
    for (what, most), error in zip(targets.items(), found, strict=True):
        verdict(f"blanked long ends: root mean square log error, {what}", error, most=most)


def scattered():
    books = bp.KeyRates({10: -1}), bp.KeyRates({2: 1, 10: -1}), bp.KeyRates({2: 1, 5: -2, 10: 1})
    for name, first in (("UK", "1970"), ("US", "1982"), ("Japan", "1987")):
        curves = markets()[name][first:].dropna(how="all").dropna(axis=1)
        holed = curves.mask(np.random.default_rng(0).random(curves.shape) < 0.03)
        for volatility in ("constant", "conditional"):
            risks = [
                bp.risk_model(fit(bp.changes(table, maturities="all"), volatility=volatility))
                for table in (curves, holed)
            ]
            whole, found = (
                np.array([risk.value_at_risk(book, n=10**6).value_at_risk for book in books]) for risk in risks
            )
            moves = 100 * (found / whole - 1)
            verdict(
                f"{name}, {volatility}: % move in value at risk with 3% blank",
                np.abs(moves).max(),
                most=3,
                detail=moves.round(1),
            )


def views():
    def check(name, found, expected, most=4):
        verdict(f"{name}: % from {expected:.0f}", 100 * abs(found / expected - 1), most=most, detail=f"{found:.1f}")

    gilts, long = bp.changes(gilt_curves()), bp.changes(gilt_curves(), maturities=range(1, 41))
    observed = Correlation(10, 10.5, 0.9993, give_or_take=0.0002)
    check("an observed correlation", *(rises(bp.risk_model(fit(gilts, views=own)))[10] for own in ([observed], [])))
    held = [Stress(30, 270, give_or_take=5)]
    draws = fit(long, views=held).idata.copy()
    check("through from_idata", rises(bp.risk_model(bp.Fit.from_idata(draws, long, views=held)))[30], 271)
    risk = bp.risk_model(
        fit(long, volatility="conditional", views=[Stress(20, -200, give_or_take=2)]), state="long_run"
    )
    check("the long-run state", risk.stresses()["by_maturity"].sel(maturity=20)[1, 1].item(), -200)
    logs = bp.changes(bp.example_curves(), transform="log", maturities=[0.5, 1, 2, 5, 10])
    risk = bp.risk_model(fit(logs, volatility="conditional", views=[Volatility(2, 100, give_or_take=1)]))
    check("logs", 100 * risk.scenarios().sel(maturity=2).std().item(), 100)

    short = bp.changes(gilt_curves(), start=2014, maturities=[2, 5, 10, 15, 20])
    for name, panel, maturity in (("complete", gilts, 10), ("ten years", short, 10), ("a late maturity", long, 40)):
        weights = weights_of(panel, [[maturity], [2], [2, 10], [10, panel.maturities[-1]]])
        free = 100 * fit(panel, draws=10_000).estimate.covariances("observed").standard_deviations(weights)
        view = Volatility(maturity, 1.15 * np.median(free[:, 0]), give_or_take=free[:, 0].std())
        chances = np.exp(-(((free[:, 0] - view.bp) / view.give_or_take) ** 2) / 2)
        exact = np.quantile(free, 0.5, axis=0, weights=chances, method="inverted_cdf")
        found = 100 * np.median(
            fit(panel, views=[view]).estimate.covariances("observed").standard_deviations(weights), axis=0
        )
        misses = 100 * (found / exact - 1)
        verdict(f"% from exact reweighting, {name}", np.abs(misses).max(), most=2, detail=misses.round(1))


def several_curves():
    years = [1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 40]
    annuity = bp.CashFlows(dict.fromkeys(range(1, 41), -1.0), curve="UK")

    def figures(*others):
        curves = {name: markets()[name] for name in ("UK", *others)}
        maturities = {
            name: [m for m in years if m in table and table[m].count() > 72] for name, table in curves.items()
        }
        found = fit(bp.changes(curves, maturities=maturities, start=1970, end=2024), volatility="conditional")
        risk = bp.risk_model(found)
        return found, np.append(rises(risk).iloc[: len(years)], risk.value_at_risk(annuity, n=400_000).value_at_risk)

    alone = figures()[1]
    for other in ("Euro area", "UK real", "UK OIS"):
        joint, found = figures(other)
        moves = 100 * (found / alone - 1)
        verdict(
            f"% move in the gilts' stresses and an annuity, adding {other}",
            np.abs(moves).max(),
            most=3,
            detail=moves.round(1),
        )
    shared = fit(bp.changes({name: markets()[name] for name in ("UK", "UK OIS")}), volatility="conditional")
    for name, found in (("whole histories", joint), ("the shared window", shared)):
        basis = found.basis("UK", "UK OIS", maturities=[5]).iloc[0]
        detail = f"{basis['median']:.1f} bp against {basis['classical']:.1f}"
        verdict(
            f"the 5-year basis to OIS over the observed one, {name}",
            basis["median"] / basis["classical"],
            0.85,
            1.15,
            detail,
        )


def short_horizons():
    """Against a bootstrap in blocks of two years."""
    daily = {
        "US": bp.read_curves(DATA / "h15_daily.csv").loc["1983":, [1, 2, 3, 5, 7, 10]],
        "Japan": bp.read_curves(DATA / "jgbcme_all.csv").loc["1987":, [1, 2, 3, 5, 7, 10]],
    }
    rng = np.random.default_rng(0)
    for name, curves in daily.items():
        for horizon in ("1B", "10B", "1M"):
            panel = bp.changes(curves.dropna(), horizon=horizon)
            count, length = len(panel.values), round(2 * panel.rows_per_year)
            starts = rng.integers(count, size=(1000, count // length + 1, 1))
            samples = ((starts + np.arange(length)) % count).reshape(1000, -1)[:, :count]
            bootstrap = [np.linalg.eigvalsh(np.cov(panel.values[rows].T))[:-4:-1] for rows in samples]
            ours, theirs = (
                np.ptp(np.quantile(draws, [0.05, 0.95], axis=0), axis=0)
                for draws in (fit(panel).draws("eigenvalues"), bootstrap)
            )
            detail = f"{(ours / theirs).round(2)}; {count:,} rows count as {panel.effective_rows:.0f}"
            verdict(
                f"{name}, {horizon}: factor between eigenvalues' intervals",
                np.exp(np.abs(np.log(ours / theirs)).max()),
                most=1.6,
                detail=detail,
            )


def main():
    warnings.simplefilter("ignore")
    for part in (long_ends, simulations, blanked, scattered, views, several_curves, short_horizons):
        part()
