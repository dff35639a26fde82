"""Amounts with exact zeros, such as claims or rainfall, with the log link."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import Array, Mask, blocks, clip, median, spread
from robpen.densities import compound
from robpen.densities.base import Moments, integrate
from robpen.families import counts
from robpen.families.base import ETA_LIMIT, FLOOR, Likelihood
from robpen.families.bulk import least_spread
from robpen.families.dispersed import Dispersed
from robpen.families.gamma import Gamma
from robpen.families.rows import Rows
from robpen.families.shape import Shape
from robpen.families.zero_inflated import ZeroInflated

# A quantile is sought within this many units of log y on either side of the mean.
_QUANTILE_SPAN = 60.0
# So many bisections find it to nine digits.
_BISECTIONS = 36
# This family's rough center and contaminant are those of the positive responses alone.
_AMOUNTS = ZeroInflated(Gamma())


class _Compound(NamedTuple):
    """Each response as a sum of gamma amounts: the log of their mean number, and of their scale."""

    log_rate: Array
    log_unit: Array


@dataclass(frozen=True)
class Tweedie(Dispersed):
    """Amounts of 0 or more with the variance ``dispersion * mean^power``, for a power in (1, 2).

    With the dispersion phi, the mean mu and the power p, a response is the sum of a Poisson number
    of gamma amounts: ``mu^(2-p) / (phi (2-p))`` of them on average, each with the shape
    ``a = (2-p) / (p-1)`` and the scale ``phi (p-1) mu^(p-1)``. As for the gamma family, the density
    of a positive response is that of its log.
    """

    power: float = 1.5
    #: Whether the power is estimated, in which case the given one is where that starts.
    free_power: bool = False
    #: A fit holds the dispersion of the response over this, whose units do not change with p.
    typical: float = 1.0
    discrete: ClassVar[bool] = False
    inflatable: ClassVar[bool] = False
    # Real amounts seldom have a tail as short as the gamma's.
    long_tailed: ClassVar[bool] = True
    name = "tweedie"
    ratio_name = "mean ratio"

    def __post_init__(self) -> None:
        if not 1 < self.power < 2:
            raise ValueError(
                f"The Tweedie power must lie between 1 and 2, not at {self.power:g}. For 1 use "
                "family='poisson', and for 2 family='gamma'. family='tweedie' estimates it."
            )

    @property
    def heading(self) -> tuple[str, str]:
        return super().heading if self.free_power else ("Family:", f"tweedie {self.power:g} (log)")

    @property
    def shape(self) -> Shape | None:
        return self._power_as_shape if self.free_power else None

    @property
    def _power_as_shape(self) -> Shape:
        return Shape(
            names=("power",),
            values=np.array([self.power]),
            # Nearer to 1 the density is a comb, whose teeth any rounded response would fit.
            low=1.05,
            high=1.95,
            family_at=lambda values: replace(self, power=values.item()),
            scores=self._power_scores,
            moments=self._power_moments,
        )

    def _power_scores(self, rows: Rows, eta: Array, scale: Any) -> Array:
        shape = self._power_as_shape
        return shape.difference(lambda family: family.likelihood(rows, eta, scale).log_f)[None]

    def _power_moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        """The table has the score s for p at a fixed rate. At a fixed scale it is ``s + c t``,
        where c is minus the derivative of the log of the rate in p."""
        at = self._interpolated(rows, eta, scale, power, with_power=True)
        log_mass, e, ee, t, s, et, es, tt, ts, _, ss = at
        c = clip(eta - math.log(self.typical), -ETA_LIMIT, ETA_LIMIT) - 1 / (2 - self.power)
        between = ts + c * tt
        squares = np.array([[tt, between], [between, ss + c * (ts + between)]])
        own = slice(not self.free_scale, None)
        first = np.array([t, s + c * t])
        cross = np.array([et, es + c * et])
        return Moments(log_mass, e, ee, first[own], cross[own], squares[own, own])

    def suited_to(self, rows: Rows) -> "Tweedie":
        if not (self.free_power and self.free_scale):
            return self
        return replace(self, typical=math.exp(self._typical_eta(rows)))

    def _typical_eta(self, rows: Rows) -> float:
        return self.center(rows) + median(np.broadcast_to(rows.offset, rows.y.shape), rows.mass)

    @property
    def _a(self) -> float:
        """The shape of each gamma amount."""
        return (2 - self.power) / (self.power - 1)

    def _compound(self, rows: Rows, eta: Array, scale: Any) -> _Compound:
        p = self.power
        eta = clip(eta, -7 * ETA_LIMIT, 7 * ETA_LIMIT)
        log_phi = np.log(self.reported_scale(scale) / self.precision_of(rows))
        log_rate = clip((2 - p) * eta - log_phi - math.log(2 - p), -ETA_LIMIT, ETA_LIMIT)
        return _Compound(log_rate, eta - log_rate - math.log(self._a))

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        log_rate, log_unit = self._compound(rows, eta, scale)
        at = _at_zero(log_rate, self._a)
        positive = rows.y > 0
        x = _log_ratio(rows.y[positive], log_unit[positive])
        amounts = _at_amount(x, log_rate[positive], self._a)
        at.log_f[positive], at.e[positive], at.t[positive] = amounts[:3]
        return at if self.free_scale else at._replace(t=None)

    def log_jacobian(self, rows: Rows) -> Any:
        return -np.log(np.where(rows.y > 0, rows.y, 1.0))

    def moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        return Moments(*self._interpolated(rows, eta, scale, power, with_power=False))

    def _interpolated(
        self, rows: Rows, eta: Array, scale: Any, power: float, with_power: bool
    ) -> Array:
        log_rate = clip(self._compound(rows, eta, scale).log_rate, counts.LOWEST, counts.HIGHEST)
        ends = math.floor(log_rate.min()), math.ceil(log_rate.max())
        table = _table(self.power, power, *ends, with_power)
        return counts.interpolate(counts.lattice(*ends), table, log_rate)

    def fisher(self, rows: Rows, eta: Array, scale: float) -> tuple[Any, Any]:
        rate = np.exp(self._compound(rows, eta, scale).log_rate)
        return (2 - self.power) * rate, self.moments(rows, eta, scale, 1.0).tt

    def variance(self, mean: Array, scale: Any) -> Array:
        return self.reported_scale(scale) * mean**self.power

    def reported_scale(self, scale: float) -> float:
        return scale * self.typical ** (2 - self.power)

    variance_factor = reported_scale

    def distances(self, rows: Rows, eta: Array, scale: Any) -> Array:
        log_rate, log_unit = self._compound(rows, eta, scale)
        half = compound.half_deviance(_log_ratio(rows.y, log_unit), log_rate, self._a)
        half = np.where(rows.y > 0, half, np.exp(log_rate))
        return np.sign(rows.y - self.mean(eta)) * np.sqrt(2 * half)

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        log_rate, log_unit = self._compound(rows, eta, scale)
        rate = np.exp(log_rate)
        positive = np.broadcast_to(rows.y > 0, log_rate.shape)
        u = np.exp(_log_ratio(rows.y, log_unit))
        above = np.ones(rate.shape)
        above[positive] = _above(u[positive], rate[positive], self._a)
        return np.where(positive, 1 - above, np.exp(-rate)), above

    def atom(self, rows: Rows, eta: Array, scale: Any) -> Any:
        return np.exp(-np.exp(self._compound(rows, eta, scale).log_rate)) * (rows.y == 0)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        log_rate, log_unit = self._compound(rows, eta, scale)
        positive = np.exp(-np.exp(log_rate)) < probability
        rate = np.exp(log_rate[positive])
        x = np.log(self._a * rate)
        step = _QUANTILE_SPAN
        for _ in range(_BISECTIONS):
            step /= 2
            x += step * np.sign(_above(np.exp(x), rate, self._a) - (1 - probability))
        found = np.zeros(positive.shape)
        found[positive] = np.exp(x + log_unit[positive])
        return found

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        """0, or about the mean of the positive responses if that is the more probable."""
        rate = np.exp(self._compound(rows, eta, scale).log_rate)
        amount = self.mean(eta) / -np.expm1(-rate)
        return amount * (self.likelihood(replace(rows, y=amount), eta, scale).log_f > -rate)

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return rows.y < 0, "0 or more"

    def center(self, rows: Rows) -> float:
        """The log of the median positive response times the share of such."""
        return _AMOUNTS.center(rows) + math.log(_positive_share(rows))

    def linearized(self, rows: Rows) -> Array:
        """Half of the typical response is added, as 1/2 is to a count, as far as zeros occur."""
        added = (1 - _positive_share(rows)) / 2
        return np.log(rows.y + added * self.mean(self.center(rows) + rows.offset))

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        """It has the response's own share of zeros, lest rare amounts all pass for outliers."""
        log_g, tail = _AMOUNTS.contaminant(rows)
        share = _positive_share(rows)
        return np.where(rows.y > 0, log_g + math.log(share), math.log1p(-share)), tail

    def first_scale(self, rows: Rows, eta: Array) -> float:
        """The dispersion at which the positive rows have a normal response's median deviance."""
        if self.dispersion is not None:
            return self.dispersion
        mass = rows.mass * _AMOUNTS.located(rows)
        return spread(self.distances(rows, eta, 1.0), mass) ** 2

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        # The dispersion has the units of mean^(2 - p). Over those, it is 1 / ((2 - p) rate).
        center = self._typical_eta(rows) - math.log(self.typical)
        unit = math.exp((2 - self.power) * center) * float(np.median(self.precision_of(rows)))
        return 1e-8 * unit, 1e8 * unit

    def scale_floor(self, scale: float) -> float:
        return FLOOR**2 * scale

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        return scale * least_spread(self.distances(rows, eta, scale), rows, fitted, 1.0) ** 2


def _positive_share(rows: Rows) -> float:
    """The share of positive responses, with half a row added on either side."""
    return (float(rows.mass @ (rows.y > 0)) + 0.5) / (rows.effective + 1)


def _log_ratio(y: Array, log_unit: Array) -> Array:
    """x, the log of a positive response over the amounts' scale; kept where u^2 is finite."""
    return np.minimum(np.log(np.where(y > 0, y, 1.0)) - log_unit, 2 * ETA_LIMIT)


def _at_zero(log_rate: Array, a: float) -> Likelihood:
    rate = np.exp(log_rate)
    return Likelihood(-rate, -a / (1 + a) * rate, rate)


def _at_amount(x: Array, log_rate: Array, a: float) -> Likelihood:
    """A unit step in eta adds 2 - p = a / (1 + a) to log(rate), and takes p - 1 from x. One in
    log(phi) takes 1 from both."""
    half = compound.half_deviance(x, log_rate, a)
    log_sum, count = compound.series(log_rate + a * x, a)
    e = (np.exp(x) - a * np.exp(log_rate)) / (1 + a)
    return Likelihood(log_sum - half, e, half - (1 + a) * count)


@lru_cache(maxsize=32)
def _table(p: float, power: float, low: int, high: int, with_power: bool) -> Array:
    """The moments on the lattice of log rates. The zero is one more node, with the weight 1."""
    family = Tweedie(power=p)
    log_rate = counts.lattice(low, high)[:, None]
    a = family._a
    x, weights = compound.nodes(np.exp(log_rate[:, 0]), a)
    parts = zip(_at_zero(log_rate, a)[:3], _at_amount(x, log_rate, a)[:3], strict=True)
    log_f, e, t = map(np.hstack, parts)
    if with_power:
        # At a fixed response, mean and rate, u is proportional to a.
        score = family._power_as_shape.difference(
            lambda other: _at_amount(x + math.log(other._a / a), log_rate, other._a).log_f
        )
        t = np.array([t, np.hstack([np.zeros_like(log_rate), score])])
    found = integrate(np.hstack([np.ones_like(log_rate), weights]), log_f, power, e, t)
    return np.vstack([part.reshape(-1, len(log_rate)) for part in found])


def _above(u: Array, rate: Array, a: float) -> Array:
    """P(U > u), as the sum over j of P(N = j) P(Gamma(j a) > u)."""
    found = np.empty(len(u))
    for at in blocks(len(u)):
        # Beyond this the counts are no longer whole numbers in floating point.
        mean = np.minimum(rate[at], 1e15)
        j, weights = counts.window(mean, np.sqrt(mean), np.inf)
        chances = weights * np.exp(counts.log_poisson(j, mean[:, None]))
        found[at] = (chances * special.gammaincc(j * a, u[at, None] + 1e-300)).sum(axis=1)
    return np.minimum(found, 1.0)
