"""The distribution of some standardized residuals, as they are."""

from dataclasses import dataclass

import numpy as np

from robpen.arrays import Array
from robpen.densities.base import Density

# So many quantiles are kept, closer together in the tails.
_KEPT = 101


@dataclass(frozen=True, eq=False)
class Empirical(Density):
    """A histogram with a bar between each two of some quantiles. It describes new rows, and is
    never fitted, so it need not have mean 0 and variance 1."""

    probabilities: Array
    values: Array

    @classmethod
    def of(cls, residuals: Array, mass: Array) -> "Empirical":
        """A new value lies below the r-th smallest of n with the probability r / (n + 1)."""
        order = np.argsort(residuals)
        order = order[mass[order] > 0]
        ranks = np.cumsum(mass[order]) - mass[order] / 2 + 0.5
        below = ranks / (mass.sum() + 1)
        probabilities = np.sin(np.linspace(0, np.pi / 2, _KEPT)) ** 2
        return cls(probabilities, np.interp(probabilities, below, residuals[order]))

    def log_pdf(self, z: Array) -> Array:
        with np.errstate(divide="ignore"):
            heights = np.log(np.diff(self.probabilities) / np.diff(self.values))
        return np.r_[-np.inf, heights, -np.inf][np.searchsorted(self.values, z)]

    def cdf(self, z: Array) -> Array:
        return np.interp(z, self.values, self.probabilities)

    def quantile(self, probability: float) -> float:
        return float(np.interp(probability, self.probabilities, self.values))
