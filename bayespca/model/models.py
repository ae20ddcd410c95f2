"""The latent, bolt-on and classical models, as settings with one interface. `fitting.steps.estimate` fits any."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from bayespca._utils.checks import check_choice, check_integer, check_number, format_count, resolve_seed
from bayespca.classical.moments import MAX_COMPONENTS
from bayespca.model.noise import NOISES
from bayespca.model.priors import CustomPrior, Neutral, Normal, Prior, Scores, Smooth, as_prior
from bayespca.model.scaling import Scaling, scale
from bayespca.model.views import Correlation, History, Stress, View, Volatility
from bayespca.model.volatility import Constant, VolatilityModel, as_volatility
from bayespca.panel.panel import Panel

# Level, slope and curvature.
PER_CURVE = 3


@dataclass(frozen=True, kw_only=True)
class Model:
    """A model's options, checked as far as they can be without the data, with the seed that is used."""

    # None leaves it to the panel.
    n_components: int | None = None
    random_seed: int = 0

    track: ClassVar[str]
    takes_gaps: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.n_components is not None:
            self._set("n_components", check_integer("n_components", self.n_components, 1, MAX_COMPONENTS))
        self._set("random_seed", resolve_seed(self.random_seed))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    @property
    def k(self) -> int:
        return self.n_components or PER_CURVE

    @property
    def _components(self) -> str:
        return "the default number of components" if self.n_components is None else f"{self.n_components} components"

    def sized(self, panel: Panel) -> Self:
        """This model, with its number of components settled for a panel.

        Several curves take fewer than three each: more would be inflated by a short history, and the observed residual
        carries what they leave.
        """
        if self.n_components is not None or not panel.columns.is_joint:
            return replace(self, n_components=self.k)
        k = min(len(panel.curves) + 2, int(panel.effective_rows / 3), len(panel.columns) - 1)
        return replace(self, n_components=max(k, 1))

    @property
    def name(self) -> str:
        """The model's label in a table of several."""
        return self.track

    @property
    def description(self) -> str:
        raise NotImplementedError

    @property
    def is_thread_safe(self) -> bool:
        return True

    @property
    def is_reproducible(self) -> bool:
        """Whether the settings say all that the results depend on. A function's behaviour can change unseen."""
        return True

    def scale(self, panel: Panel) -> Scaling:
        return Scaling(panel)

    def seeded(self, random_seed: int) -> Self:
        return replace(self, random_seed=random_seed)

    def alternatives(self, panel: Panel, k: int) -> dict[tuple[str, str], Self]:
        """The models that differ in one choice from this one, which has k components; by choice and setting."""
        counts = (count for count in (k - 1, k + 1) if 0 < count < len(panel.columns))
        return {("k", str(count)): replace(self, n_components=count) for count in counts}


@dataclass(frozen=True, kw_only=True)
class Classical(Model):
    """The sample covariance, taken as known."""

    track: ClassVar[str] = "classical"

    @property
    def description(self) -> str:
        return "Classical PCA: the sample covariance"


@dataclass(frozen=True, kw_only=True)
class Rolling(Classical):
    """The sample covariance of the latest years alone: by default 20, or 2 for a horizon in days."""

    rolling_years: float | None = None

    track: ClassVar[str] = "rolling"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rolling_years is not None:
            check_number("rolling_years", self.rolling_years, above=0)

    @property
    def description(self) -> str:
        window = (
            "20 years, or 2 for a horizon in days" if self.rolling_years is None else f"{self.rolling_years:g} years"
        )
        return f"Rolling window: the sample covariance of the last {window}"


@dataclass(frozen=True, kw_only=True)
class EWMA(Classical):
    """An exponentially weighted covariance of steps, scaled to the horizon. RiskMetrics' decays are the defaults."""

    ewma_decay: float | None = None

    track: ClassVar[str] = "ewma"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ewma_decay is not None:
            check_number("ewma_decay", self.ewma_decay, above=0, below=1)

    @property
    def description(self) -> str:
        decay = "0.97 a month, or 0.94 a day" if self.ewma_decay is None else f"{self.ewma_decay:g}"
        return f"EWMA: an exponentially weighted covariance with decay {decay}, scaled to the horizon"


@dataclass(frozen=True, kw_only=True)
class Bayesian(Model):
    """A model that is sampled."""

    volatility: VolatilityModel = field(default_factory=Constant)
    views: Sequence[View] = ()
    draws: int = 1000
    chains: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        views = tuple(self.views) if isinstance(self.views, Iterable) else (self.views,)
        if unknown := [view for view in views if not isinstance(view, Volatility | Stress | Correlation | History)]:
            raise ValueError(f"{unknown[0]!r} is not a view. Use bp.views.Volatility, Stress, Correlation or History.")
        self._set("views", views)
        self._set("volatility", as_volatility(self.volatility))
        self._set("draws", check_integer("draws", self.draws, 10))
        self._set("chains", check_integer("chains", self.chains, 1, 256))

    @property
    def name(self) -> str:
        return self.track if isinstance(self.volatility, Constant) else self.volatility.name

    @property
    def _conditional(self) -> str:
        return "" if isinstance(self.volatility, Constant) else ", conditional volatility"

    def scale(self, panel: Panel) -> Scaling:
        return scale(panel, self.volatility, PER_CURVE if panel.columns.is_joint else self.k, self.views)

    def alternatives(self, panel: Panel, k: int) -> dict[tuple[str, str], Self]:
        step_days = panel.levels[0].steps(panel.curves[0].maturities, str(panel.horizon)).days
        others = self.volatility.alternatives(panel.horizon, step_days)
        return super().alternatives(panel, k) | {
            name: replace(self, volatility=other) for name, other in others.items()
        }

    def __str__(self) -> str:
        chains = format_count(self.chains, "chain", "chains")
        return f"{self.description}; {chains} of {self.draws:,} draws, seed {self.random_seed}."


@dataclass(frozen=True, kw_only=True)
class Latent(Bayesian):
    """Rows are Normal(0, W W' + sigma^2 I), with priors on W and sigma."""

    prior: Prior = Neutral()
    noise: str = "isotropic"

    track: ClassVar[str] = "latent"
    takes_gaps: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_choice("noise", self.noise, NOISES)
        self._set("prior", as_prior(self.prior))
        super().__post_init__()

    @property
    def description(self) -> str:
        return f"Latent model, {self._components}, {self.prior.label} prior, {self.noise} noise{self._conditional}"

    @property
    def is_thread_safe(self) -> bool:
        """PyMC, which compiles a prior that has no compiled form, is not."""
        return self.prior.kernel is not None

    @property
    def is_reproducible(self) -> bool:
        return not isinstance(self.prior, CustomPrior)

    def alternatives(self, panel: Panel, k: int) -> dict[tuple[str, str], Self]:
        priors = [prior for prior in (Neutral(), Normal(), Smooth()) if prior != self.prior]
        return {("prior", prior.label): replace(self, prior=prior) for prior in priors} | super().alternatives(panel, k)


@dataclass(frozen=True, kw_only=True)
class Tiered(Latent):
    """The latent model as a forecast needs it: sampled only at the maturities that have the longest history."""


@dataclass(frozen=True, kw_only=True)
class BoltOn(Bayesian):
    """The classical components and residual, held fixed, with a prior on the law of each component's scores."""

    prior: Scores = Scores()
    scores: str = "normal"

    track: ClassVar[str] = "bolt_on"

    def __post_init__(self) -> None:
        check_choice("scores", self.scores, ("normal", "student_t"))
        if not isinstance(self.prior, Scores):
            raise ValueError(f"The bolt-on track's prior is on its scores: bp.priors.Scores(), not {self.prior!r}.")
        super().__post_init__()
        if self.views:
            raise ValueError("The bolt-on track takes no views. Use the latent track.")

    @property
    def is_student(self) -> bool:
        return self.scores == "student_t"

    @property
    def description(self) -> str:
        law = "Student-t" if self.is_student else "Normal"
        return f"Bolt-on model, {self._components} fixed at the classical ones, {law} scores{self._conditional}"


TRACKS: dict[str, type[Latent | BoltOn]] = {model.track: model for model in (Latent, BoltOn)}
