"""Overdispersed counts with the log link."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from robpen.arrays import Array, Mask, clip
from robpen.densities.base import Moments, integrate
from robpen.families import counts
from robpen.families.base import Likelihood, bounded_mean
from robpen.families.dispersed import Dispersed
from robpen.families.rows import Rows

# Counts up to 60 are summed one by one and larger ones integrated over log y; a smooth blend
# around 30 joins the two with an error below 1e-10.
_SMALL = np.arange(61.0)
_SMALL_WEIGHTS = special.ndtr((30 - _SMALL) / 3)
# The integral sets out from this count, where the blend gives it no weight yet.
_INTEGRATE_FROM = 5.0
# Its nodes lie at most this far apart in log y.
_WIDEST_STEP = 0.05


@dataclass(frozen=True)
class NegativeBinomial(Dispersed):
    """Counts with variance ``mean + dispersion * mean^2``."""

    name = "negative_binomial"
    ratio_name = "rate ratio"

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        y = np.minimum(rows.y, counts.LARGEST_COUNT)
        size = 1 / scale
        if 2 * y.max() < len(y):
            # Special functions are slow, and many rows share few counts.
            at = y.astype(np.intp)
            ways, gain = (part[at] for part in _by_count(np.arange(y.max() + 1), size))
        else:
            ways, gain = _by_count(y, size)
        return self._at(y, bounded_mean(eta), size, ways, gain)

    def _at(self, y: Array, mean: Array, size: float, ways: Array, gain: Array) -> Likelihood:
        log_share = -np.log1p(mean / size)
        log_f = (ways + size * log_share) - y * np.log1p(size / mean)
        e = (y - mean) * (size / (size + mean))
        return Likelihood(log_f, e, (e - gain) - size * log_share if self.free_scale else None)

    def moments(self, rows: Rows, eta: Array, scale: float, power: float) -> Moments:
        inside = clip(eta, counts.LOWEST, counts.HIGHEST)
        points = counts.lattice(inside.min(), inside.max())
        mean = np.exp(points)
        y, weights = _nodes(mean[-1], 1 / scale)
        at = self._at(y, mean[:, None], 1 / scale, *_by_count(y, 1 / scale))
        table = integrate(weights, at.log_f, power, at.e, at.t).table()
        # The means of e and of its square vanish with the mean count, so that is taken out.
        table[1:3] /= mean / (1 + mean)
        values = counts.interpolate(points, table, eta)
        mean = bounded_mean(eta)
        values[1:3] *= mean / (1 + mean)
        values[0] -= (power - 1) * counts.past_lattice(eta)
        return Moments(*values)

    def variance(self, mean: Array, scale: Any) -> Array:
        return mean + scale * mean**2

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        y = np.minimum(rows.y, 1e15)
        odds = scale * bounded_mean(eta)
        above = special.betainc(np.maximum(y, 1), 1 / scale, odds / (1 + odds))
        return special.betainc(1 / scale, y + 1, 1 / (1 + odds)), np.where(y > 0, above, 1.0)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        return stats.nbinom.ppf(probability, 1 / scale, 1 / (1 + scale * bounded_mean(eta)))

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return counts.not_counts(rows)

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        return np.floor(bounded_mean(eta) * max(1 - scale, 0.0))

    def fisher(self, rows: Rows, eta: Array, scale: float) -> tuple[Any, Any]:
        # The dispersion's only sets the length of steps. This form is exact at either end of eta.
        mean = bounded_mean(eta)
        size = 1 / scale
        extra = mean / (size + mean)
        limit = size**2 * special.zeta(2, size) - size
        return size * extra, extra**2 / (extra / limit + 2 * (1 - extra) * (1 + scale))

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        # Below 1e-4 the counts are Poisson for all purposes, and the scale's score is rounding.
        return 1e-4, 100.0


def _by_count(y: Array, size: float) -> tuple[Array, Array]:
    """The parts of the log density, and of its score for the size, that are free of the mean."""
    ways = -special.betaln(y + 1, size) - np.log(y + size)
    return ways, size * (special.digamma(y + size) - special.digamma(size))


def _nodes(mean: float, size: float) -> tuple[Array, Array]:
    """A rule for sums over y that serves every mean up to ``mean``."""
    top = mean + 9 * math.sqrt(mean + mean**2 / size) + 30 * mean / size + 60
    step = min(_WIDEST_STEP, math.sqrt(1 / size + 1 / mean) / 2)
    large = np.exp(np.arange(math.log(_INTEGRATE_FROM), math.log(top), step))
    weights = step * large * special.ndtr((large - 30) / 3)
    return np.concatenate([_SMALL, large]), np.concatenate([_SMALL_WEIGHTS, weights])
