"""Priors on the loadings, and on the bolt-on track's scores.

Scales are in the units of the changes. One that is left as None is taken from the data when the model is built. To add
a prior, subclass `Prior` and write `define`: PyMC compiles it unless `kernel` names a compiled form.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_number
from bayespca.panel.columns import Columns

type Tensor = Any
type Variables = dict[str, Array]

ARD_SHAPE = 0.1
# Lets real curves be slightly rough, and keeps the kernel matrix well conditioned.
_NUGGET = 1e-4


class Context(NamedTuple):
    """What a prior on the loadings needs to know of the problem."""

    columns: Columns
    n_components: int
    w_scale: float
    # Loadings of full rank, for a sampler to start from.
    start: Array
    # The principal axes of the changes, each as long as W is uncertain along it.
    basis: Array

    @property
    def options(self) -> dict[str, Any]:
        """Keyword options for PyMC's distribution of W."""
        from bayespca.model.coordinates import AlongAxes

        return {"dims": (self.columns.dim, "component"), "default_transform": AlongAxes(self.basis)}


class Sizes(NamedTuple):
    """What default scales rest on: three standard deviations, and the data's number of independent cells."""

    typical: float
    component: float
    noise: float
    cells: float


def _check_scales(prior: Any) -> None:
    for item in fields(prior):
        value = getattr(prior, item.name)
        if value is not None or item.default is not None:
            object.__setattr__(prior, item.name, check_number(item.name, value, above=0))


@dataclass(frozen=True, kw_only=True)
class Prior:
    """A prior on the loadings W, with the scale of the prior on the noise."""

    w_scale: float | None = None
    sigma_scale: float | None = None

    kernel: ClassVar[str | None] = None
    is_rotation_invariant: ClassVar[bool] = False
    prunes_components: ClassVar[bool] = False
    defines_noise: ClassVar[bool] = False

    def __post_init__(self) -> None:
        _check_scales(self)

    @property
    def label(self) -> str:
        return type(self).__name__

    def check(self, columns: Columns) -> None:
        """Refuse data that the prior cannot be used on."""

    def default_w_scale(self, sizes: Sizes) -> float:
        return sizes.typical

    def correlation(self, columns: Columns) -> Array | None:
        """The correlation across columns that directions are drawn with; None if they are uniform."""
        return None

    def define(self, context: Context) -> None:
        """Create `W` in the current PyMC model."""
        raise NotImplementedError

    def draw(self, context: Context, count: int, rng: np.random.Generator) -> Variables | None:
        """Draws of W (count, N, k) and any other variable, made without compiling; None leaves them to PyMC."""
        return None

    def log_densities(self, context: Context, draws: Variables) -> Variables | None:
        """The terms that a check of sensitivity should raise to a power, at some draws; None leaves them to PyMC."""
        return None


@dataclass(frozen=True, kw_only=True)
class Neutral(Prior):
    """The default prior: uniform over directions, with the matrix form of a half-Cauchy law on sizes.

    It leaves the eigenvalues where the data put them. To state a belief, use `bp.views` and not a small `w_scale`.

    Parameters
    ----------
    w_scale : float, optional
        The scale of the half-Cauchy law, in the units of the changes. By default their root mean square.
    sigma_scale : float, optional
        The scale of the prior on the noise, in the units of the changes. Isotropic noise is HalfNormal(sigma_scale),
        by default with the root mean square of the changes. Diagonal noise has variances InverseGamma(2,
        sigma_scale^2), by default with the sigma of closed-form PPCA.

    Examples
    --------
    >>> import bayespca as bp
    >>> bp.priors.Neutral(sigma_scale=0.1)
    Neutral(w_scale=None, sigma_scale=0.1)
    """

    kernel: ClassVar[str | None] = "neutral"
    is_rotation_invariant: ClassVar[bool] = True

    def default_w_scale(self, sizes: Sizes) -> float:
        return sizes.component

    def _root(self, columns: Columns) -> Array:
        correlation = self.correlation(columns)
        return np.eye(len(columns)) if correlation is None else np.linalg.cholesky(correlation)

    def define(self, context: Context) -> None:
        import pymc as pm

        correlation = self.correlation(context.columns)
        precision = None if correlation is None else np.linalg.inv(correlation)
        pm.CustomDist(
            "W",
            self._root(context.columns),
            np.full(context.n_components, context.w_scale),
            logp=lambda W, *_: _matrix_f_log_density(W, context, precision),
            random=matrix_f_loadings,
            # The density is infinite where W loses rank, so zero is no place to start.
            support_point=lambda *_: pm.math.constant(context.start),
            signature="(n,n),(k)->(n,k)",
            class_name=self.label,
            **context.options,
        )

    def draw(self, context: Context, count: int, rng: np.random.Generator) -> Variables:
        scales = np.full(context.n_components, context.w_scale)
        return {"W": matrix_f_loadings(self._root(context.columns), scales, rng, (count,))}

    def log_densities(self, context: Context, draws: Variables) -> Variables:
        """The joint density of the logs of W'W's eigenvalues. The rest of W's only makes directions uniform."""
        W, k = draws["W"], context.n_components
        sizes, (larger, smaller) = np.linalg.eigvalsh(W.mT @ W), np.tril_indices(k, -1)
        log_det = np.log(sizes).sum(axis=1)
        density = log_det / 2 - k * np.log(sizes + context.w_scale**2).sum(axis=1)
        density += np.log(sizes[:, larger] - sizes[:, smaller]).sum(axis=1)
        if (correlation := self.correlation(context.columns)) is not None:
            density += len(correlation) / 2 * (log_det - np.linalg.slogdet(W.mT @ np.linalg.inv(correlation) @ W)[1])
        return {"W": density}


@dataclass(frozen=True, kw_only=True)
class Smooth(Neutral):
    """The sizes of `Neutral`, with directions that prefer to be smooth across maturity.

    Parameters
    ----------
    w_scale : float, optional
        As for `Neutral`.
    sigma_scale : float, optional
        As for `Neutral`.
    length_scale : float, default 1
        The length scale of a Matern 5/2 process in the logarithm of maturity. At 1, loadings stay alike until the
        maturity has grown by a factor of about e.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), prior=bp.priors.Smooth(length_scale=2), random_seed=1)
    """

    length_scale: float = 1.0

    kernel: ClassVar[str | None] = "smooth"

    def check(self, columns: Columns) -> None:
        columns.require_maturities("The Smooth prior")

    def correlation(self, columns: Columns) -> Array:
        correlation = _NUGGET * np.eye(len(columns))
        for curve in columns.curves:
            place = np.log(curve.maturities)
            distance = np.sqrt(5) * np.abs(place[:, None] - place) / self.length_scale
            correlation[np.ix_(curve.columns, curve.columns)] += (1 + distance + distance**2 / 3) * np.exp(-distance)
        return correlation


@dataclass(frozen=True, kw_only=True)
class Normal(Prior):
    """The textbook prior: independent Normal entries.

    On m independent rows at N maturities it pushes the smaller eigenvalues up by about m / (m - N + k).

    Parameters
    ----------
    w_scale : float, optional
        Each entry's standard deviation, in the units of the changes. By default their root mean square.
    sigma_scale : float, optional
        As for `Neutral`.

    Examples
    --------
    >>> import bayespca as bp
    >>> textbook = bp.fit(bp.changes(bp.example_curves()), prior=bp.priors.Normal(), overlap=1, random_seed=1)
    """

    kernel: ClassVar[str | None] = "normal"
    is_rotation_invariant: ClassVar[bool] = True

    def define(self, context: Context) -> None:
        import pymc as pm

        pm.Normal("W", 0, context.w_scale, **context.options)

    def draw(self, context: Context, count: int, rng: np.random.Generator) -> Variables:
        return {"W": context.w_scale * rng.standard_normal((count, *context.start.shape))}

    def log_densities(self, context: Context, draws: Variables) -> Variables:
        return {"W": -(draws["W"] ** 2).sum(axis=(1, 2)) / (2 * context.w_scale**2)}


@dataclass(frozen=True, kw_only=True)
class ARD(Prior):
    """Automatic relevance determination: each column of W has its own variance, and unneeded ones shrink away.

    `n_components` becomes an upper limit, and `Fit.components_in_use` gives the posterior of the number needed.

    Parameters
    ----------
    w_scale : float, optional
        Each column's variance is InverseGamma(0.1, w_scale^2), so this is about how small an entry can get, in the
        units of the changes. By default far below what the data could detect.
    sigma_scale : float, optional
        As for `Neutral`.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), n_components=4, prior=bp.priors.ARD(), random_seed=1)
    >>> int(fit.components_in_use().idxmax())
    4
    """

    kernel: ClassVar[str | None] = "ard"
    prunes_components: ClassVar[bool] = True

    def default_w_scale(self, sizes: Sizes) -> float:
        return float(sizes.noise * np.sqrt(0.02 / np.sqrt(sizes.cells)))

    def define(self, context: Context) -> None:
        import pymc as pm

        variance = pm.CustomDist(
            "ard_variance",
            dist=lambda size: pm.InverseGamma.dist(ARD_SHAPE, context.w_scale**2, size=size),
            # At the prior's own mode every column is switched off, and a chain would stay there.
            support_point=lambda *_: pm.math.constant((context.start**2).mean(axis=0)),
            # The columns are exchangeable. Largest first, they cannot swap their scales once a sampler is tuned.
            default_transform=pm.distributions.transforms.Ordered(positive=True, ascending=False),
            class_name="InverseGamma",
            dims="component",
        )
        pm.Normal("W", 0, pm.math.sqrt(variance), **context.options)

    def draw(self, context: Context, count: int, rng: np.random.Generator) -> Variables:
        W = rng.standard_normal((count, *context.start.shape))
        variance = context.w_scale**2 / rng.gamma(ARD_SHAPE, size=(count, context.n_components))
        return {"W": W * np.sqrt(variance)[:, None], "ard_variance": variance}

    def log_densities(self, context: Context, draws: Variables) -> Variables:
        """The log densities of the variances alone. As usual in a hierarchy, W's law given them is structure."""
        variance = draws["ard_variance"]
        return {"ard_variance": -((ARD_SHAPE + 1) * np.log(variance) + context.w_scale**2 / variance).sum(axis=1)}


@dataclass(frozen=True, kw_only=True)
class CustomPrior(Prior):
    """A function that creates the PyMC variables W and sigma. A saved fit keeps its name alone."""

    name: str
    function: Callable[[], object] | None = field(default=None, compare=False, metadata={"saved": False})

    defines_noise: ClassVar[bool] = True

    def __post_init__(self) -> None:
        pass

    @property
    def label(self) -> str:
        return self.name

    def check(self, columns: Columns) -> None:
        if self.function is None:
            raise ValueError(
                f"The prior ({self.name}) is not saved with a fit, nor imported with draws, so it cannot be refitted."
            )

    def define(self, context: Context) -> None:
        assert self.function is not None
        self.function()


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The bolt-on track's prior, on the law of each component's scores.

    Parameters
    ----------
    scale : float, optional
        Each score's standard deviation is HalfCauchy(scale), in the units of the changes. By default their root mean
        square.
    df_mean : float, default 22
        The prior mean of Student-t degrees of freedom. They are 2 plus a Gamma of shape 2, so the variance is finite.

    Examples
    --------
    >>> import bayespca as bp
    >>> panel = bp.changes(bp.example_curves())
    >>> fit = bp.fit_bolt_on(panel, scores="student_t", prior=bp.priors.Scores(df_mean=8), random_seed=1)
    """

    scale: float | None = None
    df_mean: float = 22.0

    def __post_init__(self) -> None:
        _check_scales(self)
        check_number("df_mean", self.df_mean, above=2)

    def scale_for(self, eigenvalues: Array) -> float:
        return self.scale or float(np.sqrt(eigenvalues.mean()))

    def draw(self, scale: float, shape: tuple[int, int], rng: np.random.Generator) -> Variables:
        return {
            "score_sd": scale * np.abs(rng.standard_cauchy(shape)),
            "df": 2 + rng.gamma(2, (self.df_mean - 2) / 2, shape),
        }

    def log_densities(self, scale: float, draws: Variables) -> Variables:
        """The log density of each entry of `score_sd` and of any `df`, up to a constant."""
        densities = {"score_sd": -np.log1p((draws["score_sd"] / scale) ** 2)}
        if "df" in draws:
            densities["df"] = np.log(draws["df"] - 2) - 2 * (draws["df"] - 2) / (self.df_mean - 2)
        return densities


type PriorLike = Prior | Callable[[], object]


def as_prior(prior: object) -> Prior:
    if isinstance(prior, Prior):
        return prior
    if callable(prior) and not isinstance(prior, type):
        return CustomPrior(name=getattr(prior, "__name__", type(prior).__name__), function=prior)
    raise ValueError(
        f"prior={prior!r} is unknown. Pass bp.priors.Neutral(), Normal(), Smooth() or ARD(), or a function that "
        "creates W and sigma."
    )


def matrix_f_loadings(
    root: Array, scales: Array, rng: np.random.Generator, size: tuple[int, ...] | None = None
) -> Array:
    """Orthonormal directions of a Gaussian matrix with row correlation root root', times a matrix Cauchy."""
    batch, k = tuple(size or ()), scales.shape[-1]
    directions, _ = np.linalg.qr(root @ rng.standard_normal((*batch, root.shape[-1], k)))
    top, bottom = rng.standard_normal((2, *batch, k, k))
    return directions @ top @ np.linalg.inv(bottom) * scales[..., None, :]


def _matrix_f_log_density(W: Tensor, context: Context, precision: Array | None) -> Tensor:
    """Matrix-F(k, 1) sizes, with directions that are uniform or drawn with some precision. Up to a constant."""
    import pytensor.tensor as pt

    def log_det(matrix: Tensor) -> Tensor:
        return pt.linalg.slogdet(matrix)[1]

    (size, k), gram = context.start.shape, W.T @ W
    tails = -k * log_det(gram + context.w_scale**2 * np.eye(k))
    if precision is None:
        return tails + (k - size) / 2 * log_det(gram)
    return tails + k / 2 * log_det(gram) - size / 2 * log_det(W.T @ precision @ W)
