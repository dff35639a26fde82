"""Skewed errors."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from robpen.arrays import Array
from robpen.densities.base import Density

#: An exponential has the skewness 2. Here its edge is still blurred by a tenth of sigma.
MOST_SKEWNESS = 1.97


@dataclass(frozen=True)
class Skewed(Density):
    """A normal plus an exponential, with mean 0. A fit estimates the ``skewness``."""

    skewness: float = 0.0

    def check(self) -> None:
        if not abs(self.skewness) <= MOST_SKEWNESS:
            raise ValueError(
                f"errors: the skewness must be within {MOST_SKEWNESS} of 0, not {self.skewness}"
            )

    @cached_property
    def _parts(self) -> tuple[float, float, float]:
        """The side of the long tail, and the standard deviations of the two parts."""
        tail = max(abs(self.skewness / 2) ** (1 / 3), 1e-3)
        return math.copysign(1.0, self.skewness), tail, math.sqrt(1 - tail**2)

    def _reduced(self, z: Array) -> tuple[Array, Array, Array]:
        """``z`` in units of the normal part, how far that lies before the tail's edge, and the log
        of the normal's upper tail there over its density."""
        side, tail, normal = self._parts
        u = (side * z + tail) / normal
        before = normal / tail - u
        near = np.log(special.erfcx(np.maximum(before, -20.0) / math.sqrt(2)) / 2)
        return u, before, near

    def log_pdf(self, z: Array) -> Array:
        u, before, near = self._reduced(z)
        _, tail, normal = self._parts
        beyond = (normal / tail) * (normal / tail / 2 - u)
        return np.where(before > -20, near - u * u / 2, beyond) - math.log(tail)

    finite_log_pdf = log_pdf

    def score(self, z: Array) -> Array:
        side, tail, normal = self._parts
        return side * (1 / tail - np.exp(-self._reduced(z)[2]) / (normal * math.sqrt(2 * math.pi)))

    @cached_property
    def mode(self) -> float:
        return float(optimize.brentq(self.score, -1.5, 1.5))

    def cdf(self, z: Array) -> Array:
        side, tail, _ = self._parts
        return special.ndtr(side * self._reduced(z)[0]) - side * tail * np.exp(self.log_pdf(z))

    def quantile(self, probability: float) -> float:
        return float(optimize.brentq(lambda z: self.cdf(z) - probability, -50, 50))
