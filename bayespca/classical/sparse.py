"""Sparse PCA by the criterion of Zou, Hastie and Tibshirani (2006), sections 3.2 and 3.4."""

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_integer, check_number, warn
from bayespca._utils.display import Displayed, Section
from bayespca._utils.progress import shows_progress
from bayespca.classical.axes import component_names, label_components, principal_axes, signed
from bayespca.classical.moments import Moments, check_components
from bayespca.panel.panel import PanelLike

_MAX_ITERATIONS = 10_000
_MAX_CYCLE_LENGTH = 200
_UNCONVERGED = f"Sparse PCA did not converge in {_MAX_ITERATIONS:,} iterations. Raise ridge or tolerance."


@dataclass(frozen=True, eq=False, repr=False)
class SparsePCA(Displayed):
    """Unit loadings with exact zeros, and the variance that each adds to those before it."""

    moments: Moments
    components: xr.DataArray
    adjusted_variance: xr.DataArray
    adjusted_variance_ratio: xr.DataArray
    # What each column was divided by: its standard deviation if standardised, else 1.
    scale: Array

    @property
    def n_nonzero(self) -> xr.DataArray:
        return (self.components != 0).sum(self.moments.columns.dim)

    @property
    def scores(self) -> xr.DataArray:
        return self.transform(None)

    def transform(self, changes: PanelLike | None) -> xr.DataArray:
        """Score other changes, measured from the fitted panel's mean.

        Parameters
        ----------
        changes : Panel, pandas.DataFrame, xarray.DataArray or numpy.ndarray
            A panel, or rows of changes as they happened: not demeaned, and in the units of those fitted.

        Returns
        -------
        xarray.DataArray (date, component)
            Each row's projection on the components.

        Examples
        --------
        >>> import bayespca as bp
        >>> curves = bp.example_curves()
        >>> found = bp.sparse_pca(bp.changes(curves, end=2009), n_nonzero=3)
        >>> found.transform(bp.changes(curves, start=2010)).shape
        (108, 3)
        """
        return self.moments.project(self.components.values / self.scale[:, None], changes)

    def sections(self) -> list[Section]:
        table = {"non-zero": self.n_nonzero, "% adjusted variance": 100 * self.adjusted_variance_ratio}
        return [Section("Sparse PCA", table=pd.DataFrame({name: item.to_pandas() for name, item in table.items()}))]


@shows_progress("Finding sparse components")
def sparse_pca(
    panel: PanelLike | None = None,
    *,
    n_components: int = 3,
    l1: float | Sequence[float] | None = None,
    n_nonzero: int | Sequence[int] | None = None,
    ridge: float = 1e-6,
    standardize: bool = False,
    covariance: PanelLike | None = None,
    tolerance: float = 1e-3,
) -> SparsePCA:
    """Find sparse principal components of a complete panel, or of a given covariance A.

    Each loading vector b minimises `(a - b)' A (a - b) + ridge |b|^2 + l1 |b|_1`, for orthonormal directions a that
    are refitted in turn.

    Parameters
    ----------
    panel : Panel, pandas.DataFrame, xarray.DataArray or numpy.ndarray, optional
        From `changes`, or a matrix of changes, rows by maturities, which is demeaned.
    n_components : int, default 3
        The number of components.
    l1 : float or sequence of float, optional
        The L1 penalty, in the units of A: one for all components or one for each. Zero gives ordinary PCA.
    n_nonzero : int or sequence of int, optional
        In place of `l1`, the number of non-zero loadings.
    ridge : float, default 1e-6
        The L2 penalty, in the units of A.
    standardize : bool, default False
        Whether to work on correlations. The penalties weigh all columns alike, so their scale changes the answer.
    covariance : array_like, optional
        A covariance matrix, in place of a panel.
    tolerance : float, default 1e-3
        With `l1`, stop when the criterion's gradient is below this share of the least penalty. With `n_nonzero`, stop
        when an iteration moves no unit loading by more than this.

    Returns
    -------
    SparsePCA
        With `components`, `n_nonzero`, `adjusted_variance`, `adjusted_variance_ratio`, `scores` and
        `transform(changes)`.

    Examples
    --------
    >>> import bayespca as bp
    >>> bp.sparse_pca(bp.changes(bp.example_curves()), n_nonzero=3).n_nonzero.values.tolist()
    [3, 3, 3]
    """
    moments = Moments.of(panel, covariance)
    if moments.panel and moments.panel.has_gaps:
        raise ValueError("Sparse PCA needs a panel without gaps. Choose complete maturities or a later start.")
    size = len(moments.columns)
    k = check_components(n_components, size, spare=0)
    if (l1 is None) == (n_nonzero is None):
        raise ValueError("Give either l1 or n_nonzero, and not both. l1=0 gives ordinary PCA.")
    penalties = [_not_negative("l1", value) for value in _each("l1", l1, k, 0.0)]
    counts = [check_integer("n_nonzero", value, 1, size) for value in _each("n_nonzero", n_nonzero, k, size)]
    scale = np.sqrt(np.diag(moments.covariance)) if standardize else np.ones(size)
    if not scale.all():
        raise ValueError(
            f"Column {moments.columns.labels[scale.argmin()]} has no variance, so it cannot be standardised."
        )
    A = moments.covariance / np.outer(scale, scale)
    gram = A + _not_negative("ridge", ridge) * np.eye(size)
    check_number("tolerance", tolerance, above=0)

    def solve(directions: Array, previous: Array) -> Array:
        targets = zip((A @ directions).T, directions.T, previous.T, penalties, counts, strict=True)
        weights = np.column_stack([_elastic_net(gram, *target) for target in targets])
        if not (filled := weights.any(axis=0)).all():
            empty = int(filled.argmin())
            raise ValueError(
                f"l1={penalties[empty]:g} leaves PC{empty + 1} with no loading. It is in the units of the covariance: "
                "lower it, or give n_nonzero."
            )
        return weights

    start = principal_axes(A)[1][:, :k]
    if any(penalties):
        loadings = _unit(_minimise_criterion(A, gram, np.array(penalties), solve, start, tolerance))
    else:
        loadings = _iterate_with_counts(A, solve, start, tolerance)

    # Adding zero turns -0.0 into 0.0.
    loadings = signed(loadings, moments.columns.curve_numbers) + 0.0
    adjusted = xr.DataArray(adjusted_variance(A, loadings), {"component": component_names(k)})
    return SparsePCA(moments, label_components(loadings, moments.columns), adjusted, adjusted / np.trace(A), scale)


type Solver = Callable[[Array, Array], Array]


def _unit(weights: Array) -> Array:
    return weights / np.linalg.norm(weights, axis=0)


def _nearest_orthonormal(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _minimise_criterion(
    A: Array, gram: Array, penalties: Array, solve: Solver, directions: Array, tolerance: float
) -> Array:
    """Alternate until the gradient in the directions is small beside the penalty.

    A small penalty turns the directions very slowly, so a short step is no sign of a minimum. Momentum hastens
    the turn, and is dropped whenever it makes the criterion worse.
    """
    weights, earlier, best, streak = directions, directions, np.inf, 0
    for _ in range(_MAX_ITERATIONS):
        weights = solve(directions, weights)
        pull = A @ weights
        criterion = np.sum(weights * (gram @ weights) - 2 * directions * pull + penalties * np.abs(weights))
        if criterion > best and streak > 1:
            directions, streak = earlier, 0
            continue
        overlap = directions.T @ pull
        if np.abs(pull - directions @ (overlap + overlap.T) / 2).max() < tolerance * penalties[penalties > 0].min():
            break
        following, best = _nearest_orthonormal(pull), criterion
        momentum = streak / (streak + 3)
        directions = _nearest_orthonormal(following + momentum * (following - earlier))
        earlier, streak = following, streak + 1
    else:
        warn(_UNCONVERGED)
    return weights


def _iterate_with_counts(A: Array, solve: Solver, directions: Array, tolerance: float) -> Array:
    """Fixed counts minimise no criterion, so alternate until the loadings repeat. Of a cycle, take the best member."""
    weights, recent = directions, deque([directions], _MAX_CYCLE_LENGTH)
    for _ in range(_MAX_ITERATIONS):
        weights = solve(directions, weights)
        loadings = _unit(weights)
        if len(repeats := np.flatnonzero(np.abs(np.array(recent) - loadings).max(axis=(1, 2)) < tolerance)):
            cycle = [loadings, *list(recent)[repeats[-1] + 1 :]]
            return max(cycle, key=lambda member: adjusted_variance(A, member).sum())
        recent.append(loadings)
        directions = _nearest_orthonormal(A @ weights)
    warn(_UNCONVERGED)
    return loadings


def adjusted_variance(covariance: Array, loadings: Array) -> Array:
    """The variance of each score that the earlier scores do not explain. Sparse scores are correlated."""
    eigenvalues, axes = np.linalg.eigh(covariance)
    root = np.sqrt(np.maximum(eigenvalues, 0))[:, None] * axes.T
    return np.diag(np.linalg.qr(root @ loadings, mode="r")) ** 2


def _each(name: str, value: object, k: int, default: object = None) -> list[object]:
    values = np.asarray(default if value is None else value, dtype=object)
    if values.shape not in ((), (k,)):
        raise ValueError(f"{name} must be one number or one for each of the {k} components, not {value!r}.")
    return list(np.broadcast_to(values, k))


def _not_negative(name: str, value: object) -> float:
    if (result := check_number(name, value)) < 0:
        raise ValueError(f"{name} cannot be negative, but is {value!r}.")
    return result


def _same_support(gram: Array, target: Array, previous: Array, l1: float, count: int) -> Array | None:
    """The solution, if it keeps the zeros and signs of the previous iteration's. It nearly always does."""
    active = previous != 0
    if not l1 and (active.all() or active.sum() != count):
        return None
    signs = np.sign(previous[active])
    free, shrink = np.linalg.lstsq(gram[np.ix_(active, active)], np.column_stack([target[active], signs]), 1e-13)[0].T
    # At a threshold t the loadings are free - t shrink, and the pull on each zero is pull + t push.
    pull, push = target[~active] - gram[~active][:, active] @ free, gram[~active][:, active] @ shrink
    threshold = l1 / 2 or np.max(np.abs(pull) / np.maximum(1 - np.sign(pull) * push, 1e-300))
    weights = np.zeros(len(gram))
    weights[active] = free - threshold * shrink
    optimal = (np.abs(pull + threshold * push) <= threshold * (1 + 1e-9)).all()
    return weights if optimal and (weights[active] * signs > 0).all() else None


def _elastic_net(gram: Array, target: Array, direction: Array, previous: Array, l1: float, count: int) -> Array:
    """Minimise b' gram b - 2 target' b + l1 |b|_1, stopping early where more than `count` loadings would enter."""
    if not l1 and count == len(gram):
        # Solving for the step from `direction` stays exact where the covariance is singular and there is no ridge.
        return direction + np.linalg.lstsq(gram, target - gram @ direction, rcond=1e-13)[0]
    if (weights := _same_support(gram, target, previous, l1, count)) is not None:
        return weights

    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lars_path_gram

    # LARS has absolute tolerances, so bring the problem to the size that it expects.
    unit = np.trace(gram) / len(gram)
    size = 1e6 / np.abs(target).max()
    steps = 2 * count + 2
    while True:
        with warnings.catch_warnings():
            # Neighbouring maturities are nearly collinear, which LARS remarks on and handles.
            warnings.simplefilter("ignore", ConvergenceWarning)
            # The paper's penalty is twice the soft threshold.
            _, _, path, taken = lars_path_gram(
                size * target, gram / unit, n_samples=1, alpha_min=size * l1 / 2, method="lasso", max_iter=steps,
                return_n_iter=True,
            )  # fmt: skip
        path[np.abs(path) < 1e-12 * np.abs(path).max(axis=0)] = 0
        too_many = np.flatnonzero((path != 0).sum(axis=0) > count)
        if len(too_many) or taken < steps:
            return path[:, too_many[0] - 1 if len(too_many) else -1] / (size * unit)
        steps *= 4
