"""The result of a fit."""

import json
import os
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.arrays import Array, check_memory, evenly_spaced
from bayespca._utils.checks import CI_PROB, check_integer, resolve_seed
from bayespca._utils.display import Displayed, Section
from bayespca._utils.findings import announce
from bayespca._utils.intervals import STATISTICS, summarise
from bayespca._utils.parallel import map_on_threads
from bayespca._utils.progress import shows_progress
from bayespca.classical.axes import component_names, principal_rotation
from bayespca.classical.pca import ClassicalPCA
from bayespca.fitting import storage, workflow
from bayespca.fitting.sections import basis_section, correlation_section, fit_sections
from bayespca.forecast import view_effects
from bayespca.forecast.tail_check import tail_check
from bayespca.model.models import Classical, Model
from bayespca.model.views import View
from bayespca.model.volatility import Conditional
from bayespca.panel.columns import Maturities, as_years
from bayespca.panel.panel import Panel, PanelLike, as_panel
from bayespca.posterior import across_curves, compare, diagnostics
from bayespca.posterior.estimate import ClassicalEstimate, Estimate
from bayespca.posterior.groups import posterior_group
from bayespca.posterior.latent import Posterior
from bayespca.posterior.scores import missing_summaries
from bayespca.posterior.single_curve import CurvePosterior
from bayespca.reading.frames import When


class Fit(Displayed):
    """A posterior, with the panel and the settings that made it.

    `fit`, `fit_bolt_on`, `load` and `Fit.from_idata` make one. It prints its diagnostics and its comparison with
    classical PCA.

    Attributes
    ----------
    panel : Panel
        The changes, with the overlap that the likelihood used.
    settings : object
        The options of the fit as attributes, with the `random_seed` that was used.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
    >>> fit.idata.posterior["loadings"].dims
    ('chain', 'draw', 'maturity', 'component')
    """

    def __init__(self, estimate: Posterior) -> None:
        self.estimate, self.panel, self.settings = estimate, estimate.panel, estimate.settings
        self._curves: dict[str | None, Fit] = {}

    @classmethod
    @shows_progress("Identifying the draws")
    def from_idata(
        cls,
        idata: xr.DataTree | xr.Dataset,
        panel: PanelLike,
        *,
        volatility: str | Conditional | None = None,
        overlap: float | None = None,
        views: Sequence[View] = (),
        random_seed: int | None = None,
    ) -> "Fit":
        """Make a fit from draws of your own, such as those of `pm.sample` on a model from `build_model`.

        It is identified and diagnosed, and works wherever a fit does, but for studies that would refit it.

        Parameters
        ----------
        idata : xarray.DataTree or xarray.Dataset
            Its posterior has `W` (chain, draw, maturity, component), in any rotation, and `sigma`, which is one number
            or one for each maturity. Its other variables and its `sample_stats` are kept.
        panel : Panel or array_like
            The changes that were fitted.
        volatility : {"constant", "conditional"} or Conditional, optional
            As given to `build_model`. By default whichever of the two made the draws' observed data, or else constant.
        overlap : float, optional
            As given to `build_model`. By default the one that the draws record, or else the panel's own.
        views : sequence of views, optional
            As given to `build_model`. Draws that were made with views are refused without them.
        random_seed : int, optional
            Of the observed residual and the scenarios.

        Returns
        -------
        Fit
            It warns if the draws fail the diagnostics.

        Examples
        --------
        >>> import bayespca as bp
        >>> panel = bp.changes(bp.example_curves())
        >>> draws = bp.fit(panel, random_seed=1).idata.posterior.to_dataset()[["W", "sigma"]]
        >>> bp.Fit.from_idata(draws, panel).diagnose().ok
        True
        """
        # It brings in the samplers, which classical work does without.
        from bayespca.fitting.imported import imported

        if isinstance(idata, Panel):
            raise ValueError("from_idata takes the draws first, and then the panel.")
        posterior = imported(idata, as_panel(panel), volatility, overlap, views, random_seed)
        announce([*posterior.failures, *posterior.contradictions])
        return cls(posterior)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws for ArviZ.

        `posterior` has the identified `eigenvalues`, `sigma`, `loadings` and `components`, and then `W` in an arbitrary
        rotation. `posterior_predictive` has up to 50 simulated panels, with independent rows.
        """
        simulated = workflow.simulated_panels(self.estimate.sampled, self.estimate.rng("predictive"))
        groups, record = self.estimate.groups, workflow.constant_data(self.estimate.sampled)
        return xr.DataTree.from_dict(groups | {"posterior_predictive": simulated, "constant_data": record} | groups)

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the libraries that made the draws."""
        return dict(json.loads(self.estimate.groups["/"].attrs["versions"]))

    @cached_property
    def classical(self) -> ClassicalPCA:
        """Classical PCA of the same panel."""
        return self.estimate.classical

    def draws(self, name: str) -> Array:
        """Get a posterior variable as a plain array.

        Parameters
        ----------
        name : str
            A variable of `idata.posterior`, such as "loadings" or "eigenvalues".

        Returns
        -------
        numpy.ndarray
            With the draws of all chains along the first axis.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> fit.draws("loadings").shape
        (4000, 8, 3)
        """
        return self.estimate.draws(name)

    @shows_progress("Forming covariances")
    def covariance(
        self,
        residual: str = "model",
        *,
        maturities: Maturities | None = None,
        draws: int | None = None,
        date: When = None,
    ) -> xr.DataArray:
        """Form each draw's implied covariance, to set beside the classical A.

        Parameters
        ----------
        residual : {"model", "observed"}, default "model"
            "model" is W W' + sigma^2 I. "observed" gives each draw the residual that the data show, which gets
            butterflies and hedged positions right. It is the covariance that risk figures use.
        maturities : sequence of float, optional
            Only these maturities, in years. By default all. For several curves, like `{"real": [5, 10]}`.
        draws : int, optional
            Only this many evenly spaced draws of each chain, to save memory. By default all.
        date : str or datetime.date, optional
            For a conditional fit, the date whose level and state of volatility to use. By default the latest.

        Returns
        -------
        xarray.DataArray (chain, draw, maturity, maturity_other)
            In the squared units of the changes.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> fit.covariance(maturities=[2, 10]).shape
        (4, 1000, 2, 2)
        """
        chains, count, columns = self.settings.chains, self.settings.draws, self.panel.columns
        kept = evenly_spaced(count, count if draws is None else check_integer("draws", draws))
        wanted = list(range(len(columns))) if maturities is None else columns.find(maturities)
        check_memory(chains * len(kept) * len(wanted) ** 2, "The covariances", "Pass maturities or draws.")
        matrices = self.estimate.covariances(residual)[(count * np.arange(chains)[:, None] + kept).ravel()].dense(
            wanted
        )
        if date is not None:
            factors = self.estimate.scaling.factors(date)[wanted]
            matrices *= np.outer(factors, factors)
        return xr.DataArray(
            matrices.reshape(chains, len(kept), *matrices.shape[1:]),
            {"chain": np.arange(chains), "draw": kept, **columns.matrix_coords(wanted)},
            ("chain", "draw", *columns.matrix_dims),
            "covariance",
        )

    @shows_progress("Finding the loadings")
    def loadings(self, residual: str = "model", *, date: When = None) -> xr.DataArray:
        """Get each draw's identified loadings: the curve's move for one standard deviation of each component.

        Parameters
        ----------
        residual : {"model", "observed"}, default "model"
            As for `covariance`.
        date : str or datetime.date, optional
            For a conditional fit, the date whose level and state of volatility to use. By default the latest.

        Returns
        -------
        xarray.DataArray (chain, draw, maturity, component)
            In the units of the changes.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), volatility="conditional", random_seed=1)
        >>> bool(fit.loadings(date="1985-12")[..., 0].mean() > fit.loadings()[..., 0].mean())
        True
        """
        loadings = self.estimate.loadings(residual)
        if date is not None:
            scaled = loadings * self.estimate.scaling.factors(date)[:, None]
            loadings = scaled @ principal_rotation(scaled, loadings.mean(axis=0))
        return posterior_group({"loadings": loadings}, self.settings.chains, {}, self.panel.columns)["loadings"]

    def volatility(self) -> xr.Dataset:
        """Set the fitted volatility through time beside the changes that followed.

        Returns
        -------
        xarray.Dataset (date, maturity)
            By the date on which each change ended: the `volatility` that the model gave it when it began, and the
            `change` itself, both in the units of the changes.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), volatility="conditional", random_seed=1)
        >>> fit.volatility()["volatility"].shape
        (444, 8)
        """
        latest = np.median(self.estimate.covariances("observed").standard_deviations(), axis=0)
        values = {"volatility": latest * self.estimate.scaling.history(), "change": self.panel.changes}
        return xr.Dataset({name: self.panel.data.copy(data=found) for name, found in values.items()})

    @shows_progress("Comparing with classical PCA")
    def compare(self, residual: str = "model", *, ci_prob: float = CI_PROB) -> xr.Dataset:
        """Set the posterior beside the classical covariance A.

        Parameters
        ----------
        residual : {"model", "observed"}, default "model"
            As for `covariance`.
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        xarray.Dataset
            In the units of the changes. For each entry of the covariance: `classical`, `mean`, `median`, `lower` and
            `upper`; the `percentile`, from 0 to 1, at which the classical one lies in the posterior; the `rows` that it
            rests on, from `first_row` to `last_row`; and the `misfit`, which is A less closed-form PPCA.
            `attrs["centre"]` says why the posterior's centre differs from A. Past 150 maturities, entries and
            correlations are summarised from 1,000 evenly spaced draws.

            With the same five figures along `statistic`: `volatility`, `correlation`, `eigenvalues`,
            `explained_variance_ratio`, `angle` (degrees), and `position_sd` of spreads and butterflies. `classical` is
            always A's figure. `observed_sd` is each position's in the rows that were fitted, which a conditional fit
            rescales. `misstated` flags those that the model gets wrong there, and `attrs["findings"]` says so.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> volatility = fit.compare()["volatility"].sel(maturity=10)
        >>> round(100 * volatility.sel(statistic="classical").item())
        111
        """
        return compare.compare(self.estimate, residual, ci_prob)

    @shows_progress("Identifying the curve's components")
    def curve(self, name: str) -> "Fit":
        """Get one curve of a joint fit, with its own level, slope and curvature in every draw.

        Parameters
        ----------
        name : str
            As given to `changes`.

        Returns
        -------
        Fit
            Of the curve's block of each draw's covariance, with the observed residual. It has the usual tables and
            plots, beside the classical PCA of that curve alone.

        Examples
        --------
        >>> import bayespca as bp
        >>> both = {"nominal": bp.example_curves(), "real": bp.example_curves("real")}
        >>> bp.fit(bp.changes(both), random_seed=1).curve("real").loadings().dims
        ('chain', 'draw', 'maturity', 'component')
        """
        curve = self.panel.columns.curve(name)
        if not self.panel.columns.is_joint:
            return self
        if name not in self._curves:
            self._curves[name] = Fit(CurvePosterior(self.estimate, curve))
        return self._curves[name]

    @shows_progress("Correlating the components")
    def component_correlations(self, *, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Correlate each curve's own level, slope and curvature with the other curves'.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            A matrix by (curve, component) for each of `classical`, `mean`, `median`, `lower` and `upper`, which are the
            first level of the index.

        Examples
        --------
        >>> import bayespca as bp
        >>> both = {"nominal": bp.example_curves(), "real": bp.example_curves("real")}
        >>> bp.fit(bp.changes(both), random_seed=1).component_correlations().loc["median"].shape
        (6, 6)
        """
        if not self.panel.columns.is_joint:
            raise ValueError("One curve's components are uncorrelated. Give bp.changes a dictionary of curves.")
        curves = map_on_threads(lambda curve: self.curve(str(curve.name)).estimate, self.panel.curves)
        return self.estimate.remember(
            ("correlations", ci_prob), lambda: across_curves.component_correlations(self.estimate, curves, ci_prob)
        )

    def basis(
        self, first: str, second: str, *, maturities: Sequence[float] | None = None, ci_prob: float = CI_PROB
    ) -> pd.DataFrame:
        """Find the volatility of the difference between two curves, such as inflation or a swap spread.

        Parameters
        ----------
        first, second : str
            The curves' names.
        maturities : sequence of float, optional
            In years. By default those that the curves share. Others are interpolated linearly on each curve.
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            By maturity, in basis points and with the observed residual: `classical`, `mean`, `median`, `lower` and
            `upper`.

        Examples
        --------
        >>> import bayespca as bp
        >>> both = {"nominal": bp.example_curves(), "real": bp.example_curves("real")}
        >>> bp.fit(bp.changes(both), random_seed=1).basis("nominal", "real", maturities=[10]).shape
        (1, 5)
        """
        one, other = self.panel.columns.curve(first), self.panel.columns.curve(second)
        years = across_curves.shared_maturities(one, other) if maturities is None else as_years(maturities)
        return across_curves.basis(self.estimate, one, other, years, ci_prob)

    @shows_progress("Summarising")
    def summary(self, *, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Tabulate each identified quantity.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            By (quantity, entry): `mean`, `median`, `lower`, `upper`, `r_hat`, `ess_bulk` and `ess_tail`.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> list(fit.summary().loc["eigenvalues"].index)
        ['PC1', 'PC2', 'PC3']
        """
        table = self.diagnose().table
        names = [name for name in ("eigenvalues", "df", "sigma", "loadings") if name in table.index.unique("quantity")]
        draws = np.hstack([self.draws(name).reshape(len(self.estimate.covariances()), -1) for name in names])
        judged = pd.concat({name: table.xs(name) for name in names}, names=["quantity"])
        return pd.concat([pd.DataFrame(summarise(draws, ci_prob), judged.index, STATISTICS), judged], axis=1)

    def diagnose(self) -> diagnostics.Diagnosis:
        """Judge R-hat, ESS and divergences, on identified and on rotation-free quantities.

        Returns
        -------
        Diagnosis
            With the verdict `ok`, the `problems` behind a failure, `notes`, `divergences`, and a `table` of figures.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> fit.diagnose().ok
        True
        """
        return self.estimate.diagnosis

    @shows_progress("Finding the scores")
    def scores(self, *, ci_prob: float = CI_PROB) -> xr.Dataset:
        """Infer each date's scores on the identified loadings.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        xarray.Dataset (date, component)
            `mean`, `median`, `lower` and `upper`, in standard deviations.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> fit.scores()["mean"].shape
        (444, 3)
        """
        found = self.estimate.score_summaries(ci_prob)
        coords = {"date": self.panel.data["date"], "component": component_names(found.shape[1])}
        return xr.Dataset({name: (tuple(coords), found[..., i]) for i, name in enumerate(STATISTICS)}, coords)

    @shows_progress("Reconstructing")
    def reconstruct(self) -> xr.DataArray:
        """Rebuild the changes from the components alone.

        Returns
        -------
        xarray.DataArray (date, maturity)
            The posterior mean of W z with the panel's mean added back, in the units of the changes.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> fit.reconstruct().shape
        (444, 8)
        """
        return self.panel.data.copy(
            data=self.estimate.scaling.unscaled(self.estimate.signal() + self.estimate.rows.mean.values)
        )

    @shows_progress("Completing the gaps")
    def missing(self, *, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Infer each missing change from the rest of its row: the model's own posterior predictive.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            By (date, maturity): `mean`, `median`, `lower` and `upper`, in the units of the changes, with the panel's
            mean added back.

        Examples
        --------
        >>> import bayespca as bp
        >>> curves = bp.example_curves()
        >>> curves.loc[:"1984", 10.0] = float("nan")
        >>> len(bp.fit(bp.changes(curves, maturities="all"), random_seed=1).missing())
        36
        """
        panel, draws = self.panel, self.estimate.scoring()
        gap_rows, gap_columns = np.nonzero(np.isnan(panel.values))
        found = missing_summaries(draws, self.estimate.scaling, ci_prob, self.estimate.rng("missing"))
        cells = panel.columns.index[gap_columns].to_frame(index=False)
        cells.insert(0, "date", panel.data["date"].values[gap_rows])
        return pd.DataFrame(found, pd.MultiIndex.from_frame(cells), STATISTICS)

    def views(self, residual: str = "observed", *, date: When = None, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Show what each view states, what the data alone say, and the posterior.

        Parameters
        ----------
        residual : {"observed", "model"}, default "observed"
            The covariance in which the figures are measured. By default the one that risk figures use.
        date : str or datetime.date, optional
            For a conditional fit, scale the figures to the volatility of this date. Views are stated as of the latest.
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            For each view, in its own units: `prior`, `data` and `posterior`, each with `_lower` and `_upper` ends.
            `p_value` is the two-sided chance of a view so far from the data; below 0.05 it is `contradicted`.

        Examples
        --------
        >>> import bayespca as bp
        >>> view = bp.views.Volatility(10, 130, give_or_take=20)
        >>> fit = bp.fit(bp.changes(bp.example_curves()), views=[view], random_seed=1)
        >>> bool(fit.views()["contradicted"].any())
        False
        """
        if not self.settings.views:
            raise ValueError("This fit has no views. Pass some to fit, from bp.views.")
        table = self.estimate.view_table(residual, ci_prob)
        if date is not None:
            factors = view_effects.figure_factors(self.estimate.scaling, date)
            table[table.columns.drop(["p_value", "contradicted"])] *= factors[:, None]
        return table

    @shows_progress("Checking the tails")
    def tails(self, *, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Check the model's tails against the largest rise, the largest fall and the kurtosis of a few positions.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            By (position, statistic): the `observed` figure, and its `median`, `lower` and `upper` in simulated
            histories that overlap as the real one does. `p_value` is the share of them that are at least as extreme:
            a small one means that the model's tails are too thin.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> list(fit.tails().loc["10Y"].index)
        ['largest rise (bp)', 'largest fall (bp)', 'kurtosis']
        """
        return tail_check(self.estimate.forecast("observed"), ci_prob, self.estimate.rng("tails"))

    def components_in_use(self) -> pd.Series:
        """Count the components that exceed the largest eigenvalue that noise alone would give.

        Returns
        -------
        pandas.Series
            The posterior probability of each count.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> int(fit.components_in_use().idxmax())
        3
        """
        return self.estimate.components_in_use()

    @shows_progress("Computing the log-likelihood")
    def add_log_likelihood(self) -> xr.DataTree:
        """Add each row's log density to `idata`, for `az.loo`.

        Each is a density of the yields' changes in percentage points, whatever the transform or the volatility model,
        so `az.compare` can rank any fits of the same dates and maturities. Overlapping rows carry a weight below 1, as
        in the likelihood. A row left out is still mostly present in its neighbours, and in the bolt-on track's fixed
        components and residual. That flatters the model: prefer `bp.held_out`.

        `az.loo_pit` needs one figure for each term. So `observed_data` and `posterior_predictive` then hold each row's
        average change across maturities, and the changes themselves move to `constant_data`.

        Returns
        -------
        xarray.DataTree
            `idata`, with a `log_likelihood` group.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves(), horizon="1M"), random_seed=1)
        >>> fit.add_log_likelihood().log_likelihood["changes"].shape
        (4, 1000, 455)
        """
        return workflow.add_groups(self.idata, workflow.likelihood_groups(self.estimate))

    @shows_progress("Drawing from the prior")
    def add_prior(self) -> xr.DataTree:
        """Add the prior to `idata`, for ArviZ's prior checks and its power-scaling sensitivity.

        Returns
        -------
        xarray.DataTree
            `idata`, with three more groups. `prior` has the posterior's variables, drawn before any views and
            identified, and `prior_predictive` up to 50 panels simulated from them. `log_prior` has a term for each
            variable and each view at the posterior's draws, up to a constant. It leaves out what states no belief: the
            factor that makes the Neutral prior's directions uniform, and ARD's law of W given its variances.

        Examples
        --------
        >>> import arviz as az
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> sensitivity = az.psense(fit.add_prior(), var_names="eigenvalues")
        >>> sensitivity["eigenvalues"].dims
        ('component',)
        """
        _require_whole(self, "add_prior")
        return workflow.add_groups(self.idata, workflow.prior_groups(self.estimate.sampled))

    @shows_progress("Saving the fit")
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the draws, data, settings and versions to one netCDF file, for `bp.load`.

        Parameters
        ----------
        path : str or pathlib.Path
            The file, which is replaced whole or not at all.

        Examples
        --------
        >>> import bayespca as bp
        >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
        >>> fit.save("posterior.nc")
        """
        _require_whole(self, "save")
        groups = self.estimate.groups
        if "idata" in self.__dict__:
            # With whatever has been added to it.
            groups = {node.path: node.to_dataset(inherit=False) for node in self.idata.subtree}
        storage.write(path, groups, {"panel": self.panel, "settings": self.settings})

    @shows_progress("Summarising")
    def sections(self) -> list[Section]:
        return [*fit_sections(self.estimate), *self.curve_sections(), self.panel.notes_section()]

    def curve_sections(self) -> list[Section]:
        """How the curves of a joint fit move together."""
        if not self.panel.columns.is_joint:
            return []
        correlations = correlation_section(self.component_correlations())
        return [correlations, basis_section(self.estimate)]


def _require_whole(fit: Fit, caller: str) -> None:
    if isinstance(fit.estimate, CurvePosterior):
        raise ValueError(f"{caller} takes the joint fit, and not one of its curves.")


def model_of(result: object, caller: str) -> tuple[Model, Panel]:
    """The model and the panel behind a result of `fit`, `fit_bolt_on` or `classical_pca`."""
    if isinstance(result, Fit):
        _require_whole(result, caller)
        return result.settings, result.panel
    if isinstance(result, ClassicalPCA) and result.panel is not None:
        return Classical(n_components=result.n_components), result.panel
    raise ValueError(f"{caller} takes results of fit, fit_bolt_on or classical_pca that were made from a panel.")


def as_estimate(result: object, caller: str) -> Estimate:
    if isinstance(result, Fit):
        return result.estimate
    model, _ = model_of(result, caller)
    assert isinstance(result, ClassicalPCA) and isinstance(model, Classical)
    return ClassicalEstimate(result, model.seeded(resolve_seed(None)))
