"""The interface of a response distribution."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from robpen import rowwise
from robpen.arrays import HUGE, Array, Mask, clip, median, spread
from robpen.densities.base import Kink, Moments
from robpen.families.bulk import broad_density
from robpen.families.rows import Rows
from robpen.families.shape import Shape

# Flag a row whose two-sided tail probability is below that of three sigma.
FLAG_PROBABILITY = 0.0027
# A linear predictor beyond this gives a mean that no data support.
ETA_LIMIT = 100.0
#: Columns that fit noise can lower sigma by some tens of percent before the fit starts to shed
#: good rows. This share of an honest sigma is beyond what a sound larger model achieves.
FLOOR = 0.5


class Likelihood(NamedTuple):
    """Each row's log density, and its scores for eta (e) and for the log of a free scale (t)."""

    log_f: Array
    e: Array
    t: Any = None
    #: For the solver: each row's curvature relative to the expected one, and the kink's state.
    stiffness: Any = 1.0
    kink: Kink | None = None


class Coupling(NamedTuple):
    """How the nuisance parameters share their curvature with eta, row by row."""

    #: The step in eta that acts on the row as a unit step in each of them does.
    ratio: Array
    #: Their curvature apart from that. For a scale alone, it is a share of the expected one.
    own: Any
    #: The curvature in eta that goes with these, as a multiple of the one that holds otherwise.
    stiffness: Any = 1.0

    @classmethod
    def of(cls, at: Moments, n: int) -> "Coupling":
        """The expected one of n rows, from the moments of a shape: the regression of the nuisance
        parameters' scores on that of eta, and the variance that it leaves."""
        ratio = at.et / (at.ee + 1e-300)
        own = at.tt - ratio[:, None] * at.et
        count = len(ratio)
        return cls(np.broadcast_to(ratio, (count, n)), np.broadcast_to(own, (count, count, n)))


class Family(ABC):
    """A distribution of y given a linear predictor ``eta`` and a scale (sigma or dispersion).

    A subclass defines the abstract methods. The others suit counts with the log link.
    """

    #: True when y is eta plus an error, so that least squares on y is the search's own model.
    linear: ClassVar[bool] = False
    #: The same, but y may be censored.
    location: ClassVar[bool] = False
    #: Whether it may. The rows' own information then stands in for the expected one.
    censorable: ClassVar[bool] = False
    #: Whether the rows hold the log of the user's response.
    logged: bool = False
    discrete: ClassVar[bool] = True
    #: Whether y counts successes in trials, so that it has a largest value and may be a label.
    bounded: ClassVar[bool] = False
    #: Whether sound responses are presumed to have longer tails than the family's density has.
    long_tailed: ClassVar[bool] = False
    #: The number of linear predictors for the mean. With several, eta has a row for each.
    predictors: int = 1
    #: The precision of a weak prior on a standardized coefficient, which keeps it finite under
    #: separation. Its standard deviation, in units of ``spread``, is the scale of Gelman et al.
    #: (2008).
    weak_precision: ClassVar[float] = 2.5**-2
    #: Far out in the tails of a link, eta can move a long way without moving the mean. A step
    #: counts for ``1 / (1 + fade |eta|)`` of its length.
    fade: ClassVar[float] = 1 / 4
    #: What the scale parameter is called, if there is one.
    scale_name: ClassVar[str | None] = None
    residual_name: ClassVar[str] = "Pearson residual"
    #: What the exponential of a coefficient is called, if it means anything.
    ratio_name: str | None = None
    link_name: str = "log"
    name: str

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.name = vars(cls).get("name", cls.__name__)

    @abstractmethod
    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        """The log density, with its derivatives in eta and in the log of a free scale."""

    @abstractmethod
    def moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        """The integrals of the density raised to ``power``."""

    @abstractmethod
    def variance(self, mean: Array, scale: Any) -> Array:
        """The variance of one observation (for the binomial, of one trial)."""

    @abstractmethod
    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        """P(Y <= y) and P(Y >= y)."""

    @abstractmethod
    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        """The inverse of the distribution function."""

    @abstractmethod
    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        """The responses outside the family's range, and that range in words."""

    def log_jacobian(self, rows: Rows) -> Any:
        """What turns the log density into that of y, if it is that of a function of y."""
        return 0.0

    def row_variance(self, rows: Rows, mean: Array, scale: Any) -> Array:
        """The variance of each row's response, on the scale of its mean."""
        return self.variance(mean, scale) / trials_of(rows) / self.precision_of(rows)

    def precision_of(self, rows: Rows) -> Any:
        """What divides each row's variance. A count's follows from its mean, so there the user's
        inverse variances only weigh the estimating equations."""
        return 1.0 if rows.precision is None or self.discrete else rows.precision

    def observed(self, rows: Rows) -> Array:
        """The response, on the scale of its mean."""
        return rows.y / trials_of(rows)

    def residuals(self, rows: Rows, eta: Array, scale: Any) -> Array:
        """Each residual over its standard deviation."""
        mean = self.moderate_mean(eta)
        with np.errstate(over="ignore"):
            found = (self.observed(rows) - mean) / np.sqrt(self.row_variance(rows, mean, scale))
        return found.clip(-1e300, 1e300)

    def distances(self, rows: Rows, eta: Array, scale: Any) -> Array:
        """Residuals on the family's natural scale: the signed roots of the rows' deviances."""
        at = self.likelihood(rows, eta, scale)
        saturated = self.likelihood(rows, self.linearized(rows), scale)
        deviance = 2 * clip(saturated.log_f - at.log_f, 0.0, HUGE)
        return np.sign(at.e) * np.sqrt(deviance)

    def net_of_offset(self, rows: Rows) -> Array:
        """The response without what the offset adds to it, such as a count over its exposure."""
        return self.observed(rows) / (1.0 if self.bounded else bounded_mean(rows.offset))

    def at_limit(self, rows: Rows) -> Mask:
        """The responses at an end of what can be observed."""
        return (rows.y == 0) | (self.bounded & (rows.y == trials_of(rows)))

    def retained(self, rows: Rows, eta: Array, scale: Any) -> Any:
        """The share of each row's information that censoring leaves."""
        return 1.0

    def response_mean(self, eta: Array, scale: Any) -> Array:
        """The mean of the user's response."""
        return self.mean(eta)

    def as_response(self, values: Array) -> Array:
        """Values of y as those of the user's response."""
        return values

    def atom(self, rows: Rows, eta: Array, scale: Any) -> Any:
        """P(Y = y)."""
        return np.exp(self.likelihood(rows, eta, scale).log_f) if self.discrete else 0.0

    @property
    def inflatable(self) -> bool:
        """Whether a share of structural zeros can be added to the family."""
        return not (self.location or self.bounded)

    @property
    def shape(self) -> Shape | None:
        """The parameters that a fit estimates beside the mean and the scale, if there are any."""
        return None

    def suited_to(self, rows: Rows) -> "Family":
        """The family with any unit or start that it takes from the responses."""
        return self

    # The link.

    def mean(self, eta: Array) -> Array:
        """The inverse link."""
        return np.exp(clip(eta, -7 * ETA_LIMIT, 7 * ETA_LIMIT))

    def moderate_mean(self, eta: Array) -> Array:
        """The mean, kept where its powers are finite."""
        return self.mean(clip(eta, -ETA_LIMIT, ETA_LIMIT))

    def mean_slope(self, eta: Array) -> Array:
        """The derivative of the inverse link."""
        return bounded_mean(eta)

    def room(self, mean: Array, scale: float) -> Array:
        """How far a mean may move before its range ends."""
        return mean

    def linearized(self, rows: Rows) -> Array:
        """The response on the scale of eta."""
        return np.log(rows.y + 0.5)

    def located(self, rows: Rows) -> Any:
        """The rows for which that says anything about eta."""
        return True

    def center(self, rows: Rows) -> float:
        """A rough, robust intercept."""
        return median(self.linearized(rows) - rows.offset, rows.mass)

    def unit(self, scale: Any) -> Any:
        """The length by which a change in eta is judged."""
        return 1.0

    def spread(self, rows: Rows) -> float:
        """The same before there is a fit."""
        return 1.0

    # The scale.

    @property
    def free_scale(self) -> bool:
        """Whether the scale is estimated."""
        return False

    def first_scale(self, rows: Rows, eta: Array) -> float:
        """A rough, robust scale at ``eta``."""
        return 1.0

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        """The bounds of a free scale."""
        return 0.0, np.inf

    @property
    def exact_at_floor(self) -> bool:
        """Whether a fit is exact at the lower bound. Counts still have a variance of their own."""
        return not self.discrete

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        """``scale``, raised if a fit of so many coefficients would describe under half the rows."""
        return scale

    def scale_floor(self, scale: float) -> float:
        """Below this, a larger model than the one with this scale has collapsed."""
        return 0.0

    def scale_ceiling(self, rows: Rows, centered: bool) -> float:
        """Above this, a fit has taken in the outliers instead of describing the other rows."""
        return np.inf

    def unseen_scale(self, rows: Rows, eta: Array, weights: Array, left: float) -> float:
        """The scale of new rows under a dense fit, which has only this share of freedom left."""
        return 0.0

    def reported_scale(self, scale: float) -> float:
        """The scale in the user's units, if the fit holds it in others."""
        return scale

    def variance_factor(self, scale: float) -> float:
        """The factor that separates the variance from the variance function."""
        return 1.0

    # The solver's steps.

    @property
    def smooth(self) -> bool:
        """Whether the observed curvature is valid."""
        return True

    @property
    def trust(self) -> float:
        """A row that moves more units than this outruns the quadratic approximation."""
        return 3.0

    def coupling(self, rows: Rows, eta: Array, scale: float, power: float) -> Coupling | None:
        """How eta and the scale depend on each other, if so much that they must step together."""
        return None

    def smoothed(self) -> "Family":
        """A family like this one that is smooth."""
        return self

    def starting_family(self) -> "Family":
        """The family whose fit the solver sets out from."""
        return self

    def working(
        self, rows: Rows, eta: Array, scale: Any, power: float, kink: Kink | None
    ) -> Likelihood:
        """The likelihood, with whatever the solver needs to take good steps."""
        return self.likelihood(rows, eta, scale)

    def fisher(self, rows: Rows, eta: Array, scale: float) -> tuple[Any, Any]:
        """Each row's information about eta, and about the log of a free scale."""
        moments = self.moments(rows, eta, scale, 1.0)
        return moments.ee, moments.tt

    def information(self, rows: Rows, eta: Array, scale: float) -> Any:
        """The curvature of glmnet's objective in eta, which fixes what lambda means."""
        return self.fisher(rows, eta, scale)[0] * self.variance_factor(scale)

    def curvature_left(self, power: float, fitted: float) -> float:
        """The share of the expected curvature that holds with ``fitted`` coefficients per row."""
        return 1.0

    # The rows that do not fit.

    def labelled(self, rows: Rows) -> bool:
        """Whether each response is one of two labels, and so has no tails to speak of."""
        return self.bounded and rows.trials is None

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        """The most probable response; for a continuous one, on the scale of its log."""
        return np.floor(bounded_mean(eta)) if self.discrete else self.mean(eta)

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        """The log of a broad density for rows that the model does not describe, and its tail.

        It is level on the scale of eta, around the bulk of the responses.
        """
        values = self.linearized(rows) - rows.offset
        deviations = values - median(values, rows.mass)
        scale = max(spread(deviations, rows.mass), 1.0 if self.discrete else 1e-8)
        log_g, tail = broad_density(deviations / scale)
        log_g -= math.log(scale) + np.log(rows.y + self.discrete)
        return log_g - self.log_jacobian(rows), tail

    def unreachable(self, rows: Rows, eta: Array) -> Mask | None:
        """The rows whose predictors put them so far out that a robust loss must ignore them."""
        far = np.atleast_2d(np.abs(eta) > ETA_LIMIT)
        return np.logical_or.reduce(far) if far.any() else None

    def outliers(self, rows: Rows, eta: Array, scale: Any) -> Mask:
        """The rows that the fitted distribution makes improbable."""
        return 2 * np.minimum(*self.tails(rows, eta, scale)) < FLAG_PROBABILITY

    def chance_of_flag(self, rows: Rows, eta: Array, scale: Any) -> Any:
        """The probability that a row from the model is flagged."""
        return FLAG_PROBABILITY

    def cutoffs(self, rows: Rows, row: Rows, eta: Array, scale: float) -> Array:
        """The standardized residuals at which one of the rows is flagged, below and above."""
        tails = (FLAG_PROBABILITY / 2, 1 - FLAG_PROBABILITY / 2)
        ends = np.concatenate([self.quantile(tail, row, eta, scale) for tail in tails])
        # A count at the quantile is not flagged, and the next one is.
        ends += self.discrete * np.array([-0.5, 0.5])
        mean = self.mean(eta)
        return (ends / trials_of(row) - mean) / np.sqrt(self.row_variance(row, mean, scale))

    def probes(self, row: Rows, eta: float, scale: float, z: Array) -> Array:
        """Responses for one row that lie about ``z`` standard deviations from its mean."""
        mean = self.mean(np.array([eta])).clip(1 / HUGE, HUGE)
        trials = trials_of(row)
        variation = np.minimum(np.sqrt(self.row_variance(row, mean, scale)) / mean, 1.0)
        y = trials * mean * np.exp(np.clip(variation * z, -40, 40))
        top = trials if self.bounded else 1e15
        return np.unique(np.minimum(y.round(), top)) if self.discrete else y

    # Inference and its report.

    @property
    def heading(self) -> tuple[str, str]:
        """The summary's label and value for this family."""
        return "Family:", f"{self.name} ({self.link_name})"

    def test_freedom(self, left: float) -> float:
        """The degrees of freedom of a test, with ``left`` in the residuals; infinite for z."""
        return np.inf

    def precision(self, row: Rows, eta: Array, scale: float) -> float:
        """One over the standard deviation of one observation's estimate of eta."""
        return np.sqrt(rowwise.size(self.fisher(row, eta, scale)[0])).item()

    def unexplained(self, rows: Rows, mean: Array, scale: Any) -> Array:
        """Each row's part in the variance that a fit leaves."""
        return (np.minimum(rows.y / np.maximum(trials_of(rows), 1), 1e100) - mean) ** 2


def trials_of(rows: Rows) -> Any:
    """The number of trials in each row, which is 1 unless the response is grouped."""
    return 1.0 if rows.trials is None else rows.trials


def bounded_mean(eta: Array) -> Array:
    """The inverse of the log link, kept where its powers are finite."""
    return np.exp(clip(eta, -ETA_LIMIT, ETA_LIMIT))
