"""Poisson counts with the log link."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special, stats

from robpen.arrays import Array, Mask
from robpen.densities.base import Moments, integrate
from robpen.families import counts
from robpen.families.base import Family, Likelihood, bounded_mean
from robpen.families.rows import Rows

_POINTS = counts.lattice(counts.LOWEST, counts.HIGHEST)


@dataclass(frozen=True)
class Poisson(Family):
    """Counts whose variance equals their mean."""

    name = "poisson"
    ratio_name = "rate ratio"

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        y = np.minimum(rows.y, counts.LARGEST_COUNT)
        mean = bounded_mean(eta)
        return Likelihood(counts.log_poisson(y, mean), y - mean)

    def moments(self, rows: Rows, eta: Array, scale: float, power: float) -> Moments:
        log_mass, e, ee = counts.interpolate(_POINTS, _table(power), eta)
        mean = bounded_mean(eta)
        beyond = counts.past_lattice(eta)
        return Moments(log_mass - (power - 1) / 2 * beyond, e * mean / (1 + mean), ee * mean)

    def fisher(self, rows: Rows, eta: Array, scale: float) -> tuple[Any, Any]:
        return bounded_mean(eta), 0.0

    def variance(self, mean: Array, scale: Any) -> Array:
        return mean

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        y = np.minimum(rows.y, counts.LARGEST_COUNT)
        mean = bounded_mean(eta)
        return special.gammaincc(y + 1, mean), special.gammainc(y, mean)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        return stats.poisson.ppf(probability, bounded_mean(eta))

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return counts.not_counts(rows)


@lru_cache(maxsize=32)
def _table(power: float) -> Array:
    """The moments on the lattice, each divided by its order of growth."""
    mean = np.exp(_POINTS)
    y, weights = counts.window(mean, np.sqrt(mean), np.inf)
    found = integrate(weights, counts.log_poisson(y, mean[:, None]), power, y - mean[:, None])
    return np.array([found.log_mass, found.e * (1 + mean) / mean, found.ee / mean])
