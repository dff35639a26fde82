"""Normal errors."""

import math
from dataclasses import dataclass
from typing import Any

from scipy import special

from robpen.arrays import Array
from robpen.densities.base import Density, Kink

_LOG_PEAK = -math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class Normal(Density):
    """The standard normal density."""

    def log_pdf(self, z: Array) -> Array:
        return _LOG_PEAK - 0.5 * z * z

    def score(self, z: Array) -> Array:
        return z

    finite_log_pdf = log_pdf

    def working(self, z: Array, power: float, kink: Kink | None) -> tuple[Array, Any, Kink | None]:
        # What the general rule gives here: the secant is 1 in every row.
        return z, max(1.0, 0.6 * power), kink

    def cdf(self, z: Array) -> Array:
        return special.ndtr(z)

    def quantile(self, probability: float) -> float:
        return float(special.ndtri(probability))
