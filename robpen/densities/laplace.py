"""Laplace errors."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import Array, clip
from robpen.densities.base import Density, Kink
from robpen.densities.logistic import Logistic

_RATE = math.sqrt(2)
# The kink is first rounded over this width.
_FIRST_WIDTH = 0.1
# Each step multiplies the width by this.
_NARROWING = 0.3
# This width moves the fit by less than a millionth of sigma.
_LAST_WIDTH = 1e-7


@dataclass(frozen=True)
class Laplace(Density):
    """The double exponential density with variance 1."""

    smooth: ClassVar[bool] = False

    def log_pdf(self, z: Array) -> Array:
        return -_RATE * np.abs(z) - math.log(_RATE)

    def score(self, z: Array) -> Array:
        return _RATE * np.sign(z)

    def smoothed(self) -> Density:
        return Logistic()

    def working(self, z: Array, power: float, kink: Kink | None) -> tuple[Array, Any, Kink | None]:
        """A primal-dual Newton step on sqrt(z^2 + width^2).

        Plain reweighting by ``1/|z|`` needs hundreds of steps. Tracking each row's sign as a
        variable of its own, the dual, tells the rows that rest on the kink from those that pass.
        """
        if kink is None:
            return self.score(z), 1.0, None
        width = _FIRST_WIDTH
        dual = np.zeros_like(z)
        least = max(_LAST_WIDTH, kink.tolerance)
        if kink.last is not None:
            width, before, sign, curvature = kink.last
            moved = np.minimum(np.abs(z - before), 1.0).mean()
            width = max(min(width, max(_NARROWING * width, moved)), least)
            dual = clip(sign + curvature * (z - before), -1, 1)
        size = np.hypot(z, width)
        sign = z / size
        curvature = (1 - dual * sign + width) / size
        kink = Kink(kink.tolerance, width == least, (width, z, sign, curvature))
        return _RATE * sign, curvature / _RATE, kink

    def curvature_left(self, power: float, fitted: float) -> float:
        """The error of the fit blunts the kink, by far more than it would a smooth peak.

        Over a normal error of size ``error``, the slope of the mean score falls at the rate
        ``2 power / sqrt(pi)``. The rows that rest on the kink also make sigma too small.
        """
        error = power * math.sqrt(fitted / (4 * power - 2))
        return math.exp(-2 * power * error / math.sqrt(math.pi)) * max(1 - fitted, 0.05)

    def cdf(self, z: Array) -> Array:
        tail = np.exp(-_RATE * np.abs(z)) / 2
        return np.where(z < 0, tail, 1 - tail)

    def quantile(self, probability: float) -> float:
        tail = min(probability, 1 - probability)
        return math.copysign(math.log(2 * tail) / _RATE, probability - 0.5)
