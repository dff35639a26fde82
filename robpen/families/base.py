"""The interface of a response distribution."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple

import numpy as np

from robpen.arrays import HUGE, Array, Index, Mask, clip, median, quantile, spread
from robpen.densities.base import Moments

# Flag a row whose two-sided tail probability is below that of three sigma.
FLAG_PROBABILITY = 0.0027
# A linear predictor beyond this gives a mean that no data support.
ETA_LIMIT = 100.0


@dataclass(frozen=True)
class Rows:
    """The response and whatever else belongs to each row."""

    y: Array
    offset: Array
    freq: Array
    trials: Array | None = None
    #: The rows with a gross value in an unpenalized column, if any are known.
    gross: Mask | None = None

    @classmethod
    def of(
        cls,
        y: Array,
        offset: Array | None = None,
        freq: Array | None = None,
        trials: Array | None = None,
    ) -> "Rows":
        """Rows with no offset and frequency 1, unless those are given."""
        offset = np.zeros(len(y)) if offset is None else offset
        return cls(y, offset, np.ones(len(y)) if freq is None else freq, trials)

    @cached_property
    def n(self) -> float:
        """The number of observations."""
        return float(self.freq.sum())

    @cached_property
    def share(self) -> Array:
        """Weights whose product with an array gives its mean over the observations."""
        return self.freq / self.n

    @cached_property
    def location(self) -> tuple[float, float]:
        """The median of y less the offset, and a positive, robust scale around it."""
        center = median(self.y - self.offset, self.freq)
        found = min(spread(self.y - self.offset - center, self.freq), HUGE**2)
        # In a constant response, a lone gross value must not set the scale.
        fallback = abs(center) or 1.0
        tied = self.share @ (self.y - self.offset == center) > 0.5
        return center, fallback if not found or (tied and found > 1e6 * fallback) else found

    def take(self, index: Index | Mask | slice) -> "Rows":
        """The chosen rows."""
        trials = None if self.trials is None else self.trials[index]
        gross = None if self.gross is None else self.gross[index]
        return Rows(self.y[index], self.offset[index], self.freq[index], trials, gross)


class Likelihood(NamedTuple):
    """Each row's log density and scores, and its curvature relative to the expected one."""

    log_f: Array
    e: Array
    t: Any = None
    stiffness: Any = 1.0


class Family(ABC):
    """A distribution of y given a linear predictor ``eta`` and a scale (sigma or dispersion)."""

    #: True when y is eta plus an error, so that eta has the units of y.
    linear: ClassVar[bool] = False
    discrete: ClassVar[bool] = True
    #: What the scale parameter is called, if there is one.
    scale_name: ClassVar[str | None] = None
    #: What the exponential of a coefficient is called, if it means anything.
    ratio_name: str | None = None
    link_name: str = "log"
    name: str

    @property
    def free_scale(self) -> bool:
        """Whether the scale is estimated."""
        return False

    @property
    def smooth(self) -> bool:
        """Whether the observed curvature is valid."""
        return True

    @abstractmethod
    def likelihood(
        self, rows: Rows, eta: Array, scale: Any, power: float = 1.0, memory: dict | None = None
    ) -> Likelihood:
        """The log density, with its derivatives in eta and in the log of a free scale."""

    @abstractmethod
    def moments(self, rows: Rows, eta: Array, scale: float, power: float) -> Moments:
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

    def mean(self, eta: Array) -> Array:
        """The inverse link."""
        return np.exp(clip(eta, -7 * ETA_LIMIT, 7 * ETA_LIMIT))

    def mean_slope(self, eta: Array) -> Array:
        """The derivative of the inverse link."""
        return bounded_mean(eta)

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        """The most probable response."""
        return np.floor(bounded_mean(eta))

    def linearized(self, rows: Rows) -> Array:
        """The response on the scale of eta."""
        return np.log(rows.y + 0.5)

    def information(self, rows: Rows, eta: Array, scale: float) -> Any:
        """The curvature of glmnet's objective in eta, which fixes what lambda means."""
        return bounded_mean(eta)

    def first_scale(self, rows: Rows, eta: Array) -> float:
        """A rough, robust scale at ``eta``."""
        return 1.0

    def scale_range(self, rows: Rows, alpha: float) -> tuple[float, float]:
        """The bounds of a free scale."""
        return 0.0, np.inf

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        """``scale``, raised if a fit of so many coefficients would describe under half the rows."""
        return scale

    def center(self, rows: Rows) -> float:
        """A rough, robust intercept."""
        return median(self.linearized(rows) - rows.offset, rows.freq)

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        """The log of a broad density for rows that the model does not describe, and its tail.

        It is level in the tail, so that the price of discarding a row has a cap.
        """
        # An exponential density whose median is about that of y.
        mean = 1.5 * bounded_mean(self.center(rows) + rows.offset) + self.discrete
        return -np.minimum(rows.y, 3 * mean) / mean - np.log(mean), rows.y > 3 * mean

    def unreachable(self, rows: Rows, eta: Array) -> Mask | None:
        """The rows whose predictors put them so far out that a robust loss must ignore them."""
        far = np.abs(eta) > ETA_LIMIT
        return far if far.any() else None

    def outliers(self, rows: Rows, eta: Array, scale: Any) -> Mask:
        """The rows that the fitted distribution makes improbable."""
        return 2 * np.minimum(*self.tails(rows, eta, scale)) < FLAG_PROBABILITY

    def chance_of_flag(self, rows: Rows, eta: Array, scale: Any) -> Any:
        """The probability that a row from the model is flagged."""
        return FLAG_PROBABILITY


def least_spread(residuals: Array, rows: Rows, fitted: int, at_least: float) -> float:
    """``at_least``, or more if the fit would then describe under half of the rows.

    The least is a third of the normal scale that covers half of the rows not fitted exactly.
    """
    share, sizes = min(0.5 + fitted / (2 * rows.n), 0.99), np.abs(residuals)
    reach = 3 * NormalDist().inv_cdf((1 + share) / 2)
    if rows.share @ (sizes < reach * at_least) >= share:
        return at_least
    return max(quantile(sizes, rows.freq, share) / reach, at_least)


def bounded_mean(eta: Array) -> Array:
    """The inverse of the log link, kept where its powers are finite."""
    return np.exp(clip(eta, -ETA_LIMIT, ETA_LIMIT))
