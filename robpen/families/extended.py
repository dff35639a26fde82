"""Amounts under the Poisson variance, and shares under the binomial one.

Neither is a count, so neither has a density. Both have the extended quasi-likelihood of Nelder and
Pregibon (1987), which takes the root of the unit deviance d for a normal error:

    log f = -d(y, mean) / (2 phi) - log(2 pi phi) / 2.

Its score for the mean is the quasi-score, so at alpha = 0 the coefficients are consistent for any
distribution that has the right mean. Under a divergence they are so only for a small dispersion
phi, and by default that fit serves just to find the wrong rows.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from robpen.arrays import HUGE, Array, Mask, clip, median, spread
from robpen.densities.base import Moments
from robpen.families import counts, links
from robpen.families.base import FLOOR, Family, Likelihood, bounded_mean
from robpen.families.binomial import Binomial
from robpen.families.bulk import broad_density, least_spread
from robpen.families.rows import Rows
from robpen.families.tweedie import Tweedie

# A quantile is sought within this many units of eta on either side of the mean.
_QUANTILE_SPAN = 60.0
# So many bisections find it to ten digits.
_BISECTIONS = 40


class Extended(Family):
    """A mean and a variance function V, with a free dispersion."""

    discrete: ClassVar[bool] = False
    inflatable: ClassVar[bool] = False
    long_tailed: ClassVar[bool] = True
    scale_name: ClassVar[str] = "dispersion"
    free_scale: ClassVar[bool] = True
    exact_at_floor: ClassVar[bool] = False

    @abstractmethod
    def _quasi(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """At the dispersion 1: the unit deviance, the quasi-score and its information."""

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        phi = scale / self.precision_of(rows)
        deviance, score, _ = self._quasi(rows.y, eta)
        half = deviance / (2 * phi)
        return Likelihood(-half - np.log(2 * np.pi * phi) / 2, score / phi, half - 0.5)

    def moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        """Under a normal density to this power, d / phi is a chi-squared over the power."""
        phi = scale / self.precision_of(rows)
        log_mass = -((power - 1) * np.log(2 * np.pi * phi) + math.log(power)) / 2
        ee = self._quasi(self.mean(eta), eta)[2] / (phi * power)
        return Moments(
            log_mass, 0.0, ee, (1 / power - 1) / 2, 0.0, (3 / power**2 - 2 / power + 1) / 4
        )

    def distances(self, rows: Rows, eta: Array, scale: Any) -> Array:
        deviance, score, _ = self._quasi(rows.y, eta)
        return np.sign(score) * np.sqrt(deviance * self.precision_of(rows) / scale)

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        """The normal's tail beyond an end of the range lies on that end."""
        z = self.distances(rows, eta, scale)
        at_top = self.bounded & (rows.y == 1)
        return np.where(at_top, 1.0, special.ndtr(z)), np.where(rows.y > 0, special.ndtr(-z), 1.0)

    def atom(self, rows: Rows, eta: Array, scale: Any) -> Any:
        return np.minimum(*self.tails(rows, eta, scale)) * self.at_limit(rows)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        found = eta
        step = _QUANTILE_SPAN
        for _ in range(_BISECTIONS):
            step /= 2
            z = self.distances(replace(rows, y=self.mean(found)), eta, scale)
            found = found + step * np.sign(special.ndtri(probability) - z)
        return np.where(found > eta - _QUANTILE_SPAN + 1, self.mean(found), 0.0)

    def log_jacobian(self, rows: Rows) -> Any:
        return -np.log(np.where(self.at_limit(rows), 1.0, self.variance(rows.y, 1.0))) / 2

    @abstractmethod
    def _broad(self, rows: Rows) -> tuple[Array, Mask]:
        """The log of a broad density on the scale of f, and its tail."""

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        """Where many responses lie at an end of the range, f is so rough that a broad density would
        describe half of the sound rows better. So that is lowered: by 20 if half of them do."""
        log_g, tail = self._broad(rows)
        return log_g - 2 * math.log(20) * (rows.share @ self.at_limit(rows)), tail

    def labelled(self, rows: Rows) -> bool:
        return False

    def _inner(self, rows: Rows) -> Rows:
        """The rows, less those at an end of the range. A fit can pass through any number of those,
        so they say little about the dispersion."""
        inner = rows.freq * ~self.at_limit(rows)
        return replace(rows, freq=inner) if inner.any() else rows

    def first_scale(self, rows: Rows, eta: Array) -> float:
        return spread(self.distances(rows, eta, 1.0), self._inner(rows).mass) ** 2

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        distances = self.distances(rows, eta, scale)
        return scale * least_spread(distances, self._inner(rows), fitted, 1.0) ** 2

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        """A standard deviation is at least half of the least step between two responses. Otherwise
        a fit would close in on the commonest of a few values."""
        inner = self._inner(rows).mass
        variance = median(self.variance(rows.y, 1.0) / self.precision_of(rows), inner) + 1 / HUGE
        typical = median(rows.y, inner) or 1.0
        step = np.diff(np.unique(rows.y)).min(initial=typical)
        return max(step / 2, 1e-6 * typical) ** 2 / variance, (1e6 * typical) ** 2 / variance

    def scale_floor(self, scale: float) -> float:
        return FLOOR**2 * scale

    def variance_factor(self, scale: float) -> float:
        return scale


@dataclass(frozen=True)
class Amounts(Extended):
    """Numbers of 0 or more, with the log link and the variance ``dispersion * mean``."""

    name = "quasi-poisson"
    ratio_name = "mean ratio"

    def _quasi(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        y = np.minimum(y, counts.LARGEST_COUNT)
        mean = bounded_mean(eta)
        return 2 * np.maximum(counts.half_deviance(y, mean), 0.0), y - mean, mean

    def variance(self, mean: Array, scale: Any) -> Array:
        return scale * mean

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return rows.y < 0, "0 or more"

    def center(self, rows: Rows) -> float:
        return Tweedie().center(rows)

    def linearized(self, rows: Rows) -> Array:
        return Tweedie().linearized(rows)

    def _broad(self, rows: Rows) -> tuple[Array, Mask]:
        """f is about the density of 2 sqrt(y), so this one is too. It is broad in log y."""
        logs = self.linearized(rows)
        deviations = logs - rows.offset - self.center(rows)
        scale = max(spread(deviations, rows.mass), 1 / HUGE)
        log_g, tail = broad_density(deviations / scale)
        return log_g - math.log(scale) - logs / 2, tail


@dataclass(frozen=True)
class Shares(Extended):
    """Numbers from 0 to 1, with the variance ``dispersion * mean * (1 - mean)`` (Papke and
    Wooldridge, 1996)."""

    link_name: str = "logit"
    bounded: ClassVar[bool] = True
    name = "quasi-binomial"

    @property
    def ratio_name(self) -> str | None:  # type: ignore[override]
        return "odds ratio" if self.link_name == "logit" else None

    def _quasi(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        log_p, log_q, up, down = links.BY_NAME[self.link_name].chances(eta)
        half = counts.half_deviance(y, np.exp(log_p)) + counts.half_deviance(1 - y, np.exp(log_q))
        return 2 * np.maximum(half, 0.0), y * up - (1 - y) * down, up * down

    def mean(self, eta: Array) -> Array:
        return Binomial(self.link_name).mean(eta)

    def mean_slope(self, eta: Array) -> Array:
        return Binomial(self.link_name).mean_slope(eta)

    def variance(self, mean: Array, scale: Any) -> Array:
        return scale * Binomial().variance(mean, 1.0)

    def room(self, mean: Array, scale: float) -> Array:
        return Binomial().room(mean, scale)

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return (rows.y < 0) | (rows.y > 1), "from 0 to 1"

    def linearized(self, rows: Rows) -> Array:
        """A share of 0 or 1 counts as the nearest of the others."""
        inner = rows.y[~self.at_limit(rows)]
        y = clip(rows.y, inner.min(initial=0.25), inner.max(initial=0.75))
        return links.BY_NAME[self.link_name].eta(y)

    def _broad(self, rows: Rows) -> tuple[Array, Mask]:
        """f is about the density of 2 arcsin(sqrt(y)), from 0 to pi. This one is level there."""
        return np.full(len(rows.y), -math.log(math.pi)), np.zeros(len(rows.y), dtype=bool)

    def probes(self, row: Rows, eta: float, scale: float, z: Array) -> Array:
        return np.unique(np.minimum(super().probes(row, eta, scale, z), 1.0))
