"""Successes out of a number of trials, whose probability varies from row to row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from robpen.arrays import Array, clip
from robpen.densities.base import Moments, integrate
from robpen.families.base import Likelihood, trials_of
from robpen.families.binomial import Binomial
from robpen.families.rows import Rows

# Counts this near to either end are summed one by one.
_ENDS = np.arange(32.0)
# The others are integrated over their logit, by these nodes.
_NODES = np.linspace(0, 1, 56)
# A normal distribution function with this mean blends the two.
_BLEND = 16.0
# This is its standard deviation.
_BLEND_WIDTH = 2.5


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    """The probability is beta distributed. Two trials of a row correlate by d / (1 + d), for the
    dispersion d."""

    dispersion: float | None = None
    scale_name: ClassVar[str] = "dispersion"
    name = "beta_binomial"

    @property
    def free_scale(self) -> bool:
        return self.dispersion is None

    def first_scale(self, rows: Rows, eta: Array) -> float:
        return self.dispersion or 0.1

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        return 1e-6, 100.0

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        return self._at(rows.y, trials_of(rows), eta, scale)

    def _shapes(self, eta: Array, scale: float) -> tuple[Array, Array]:
        log_p, log_q = self._link(eta)[:2]
        return np.exp(np.maximum(log_p, -100)) / scale, np.exp(np.maximum(log_q, -100)) / scale

    def _at(self, y: Array, trials: Any, eta: Array, scale: float) -> Likelihood:
        a, b = self._shapes(eta, scale)
        up, down = self._link(eta)[2:]
        failures = trials - y
        log_f = _ways(y, a) + _ways(failures, b) - _ways(trials, a + b)
        for_a = _gain(y, a)
        for_b = _gain(failures, b)
        t = _gain(trials, a + b) - for_a - for_b if self.free_scale else None
        return Likelihood(log_f, up * for_a - down * for_b, t)

    def moments(self, rows: Rows, eta: Array, scale: float, power: float) -> Moments:
        return self._in_chunks(trials_of(rows) + 0 * eta, eta, scale, power)

    def _sums(self, trials: Array, eta: Array, scale: float, power: float) -> Array:
        trials = trials[:, None]
        eta = eta[:, None]
        y, weights = _nodes(trials, *self._shapes(eta, scale))
        at = self._at(y, trials, eta, scale)
        return integrate(weights, at.log_f, power, at.e, at.t).table()

    def fisher(self, rows: Rows, eta: Array, scale: float) -> tuple[Any, Any]:
        # From the first two moments, which is close enough to steer by.
        extra = np.maximum(trials_of(rows) - 1, 0) * scale / (1 + scale)
        return super().fisher(rows, eta, scale)[0] / (1 + extra), (extra / (1 + extra)) ** 2 / 2

    def row_variance(self, rows: Rows, mean: Array, scale: Any) -> Array:
        return super().row_variance(rows, mean, scale) * (1 + trials_of(rows) * scale) / (1 + scale)

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        a, b = self._shapes(eta, scale)
        trials = trials_of(rows)
        return _below(rows.y, trials, a, b), _below(trials - rows.y, trials, b, a)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        a, b = self._shapes(eta, scale)
        trials = trials_of(rows)
        low, high = np.full(len(a), -1.0), trials + 0 * a
        while np.any(high - low > 1):
            middle = np.ceil((low + high) / 2)
            low, high = np.where(
                _below(middle, trials, a, b) < probability, [middle, high], [low, middle]
            )
        return high

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        a, b = self._shapes(eta, scale)
        trials = trials_of(rows)
        inner = np.floor((trials + 1) * (a - 1) / np.maximum(a + b - 2, 1e-9))
        return np.where(np.minimum(a, b) > 1, clip(inner, 0, trials), trials * (a > b))


def _ways(count: Any, shape: Array) -> Array:
    """The log of ``Gamma(count + shape) / (Gamma(shape) count!)``."""
    return -special.betaln(count + 1, shape) - np.log(count + shape)


def _gain(count: Any, shape: Array) -> Array:
    """Its derivative in the log of the shape."""
    return shape * (special.digamma(count + shape) - special.digamma(shape))


def _nodes(trials: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Nodes and weights, one row for each distribution, that sum over the successes."""

    def inner(y: Array) -> Array:
        return special.ndtr((y - _BLEND) / _BLEND_WIDTH) * special.ndtr(
            (trials - y - _BLEND) / _BLEND_WIDTH
        )

    low = np.minimum(_ENDS, trials)
    y = np.hstack([low, trials - low])
    weights = (1 - inner(y)) * np.hstack([trials >= 2 * _ENDS, trials > 2 * _ENDS])
    if trials.max() < 10:
        return y, weights
    # On the logit scale the tails fall as exponentials, whose rates are these effective shapes.
    shrink = (trials + 1) / (trials + 1 + a + b)
    left, right = (shape * shrink + 1e-9 for shape in (a, b))
    middle = np.log(left / right)
    sd = np.sqrt(1 / left + 1 / right)
    edge = np.log(np.maximum(trials - 3, 3) / 3)
    first = clip(middle - 7 * sd - 8 / left, -edge, edge)
    last = clip(middle + 7 * sd + 8 / right, -edge, edge)
    share = special.expit(first + (last - first) * _NODES)
    step = (last - first) * _NODES[1] * trials * share * (1 - share)
    return np.hstack([y, trials * share]), np.hstack([weights, step * inner(trials * share)])


def _below(y: Array, trials: Any, a: Array, b: Array) -> Array:
    """P(Y <= y). That is the chance that the (y + 1)th least of the trials' uniforms exceeds the
    beta variate, and is averaged over whichever of the two is the more concentrated."""
    c = y + 1
    d = np.maximum(trials - y, 1e-9)
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    over_order = np.minimum(c, d) > np.minimum(a, b)
    at = special.betaincinv(*np.where(over_order, [c, d], [a, b]), special.ndtr(nodes)[:, None])
    found = weights @ special.betainc(*np.where(over_order, [a, b], [c, d]), at) / weights.sum()
    return np.where(y >= trials, 1.0, np.where(over_order, found, 1 - found))
