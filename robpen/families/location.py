"""The linear model: any error density as a location-scale family."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import HUGE, Array, Mask, clip, spread
from robpen.densities import Density, Normal
from robpen.densities.base import Moments
from robpen.families.base import Family, Likelihood, Rows, least_spread

# Sigma counts as zero at this share of the spread of y, or at the rounding error of y itself.
_EXACT, _ROUNDING = 1e-9, 1e-13
# The contaminant's density is level from this many robust scales of y.
_LEVEL_FROM = 2.5


@dataclass(frozen=True)
class LocationScale(Family):
    """``y = eta + sigma * error``."""

    density: Density = field(default_factory=Normal)
    linear: ClassVar[bool] = True
    discrete: ClassVar[bool] = False
    scale_name: ClassVar[str] = "sigma"
    name = "gaussian"
    link_name = "identity"

    @property
    def free_scale(self) -> bool:
        return True

    @property
    def smooth(self) -> bool:
        return self.density.smooth

    def likelihood(
        self, rows: Rows, eta: Array, scale: Any, power: float = 1.0, memory: dict | None = None
    ) -> Likelihood:
        z = standardized(rows.y, eta, scale)
        log_f, score, stiffness = self.density.working(z, power, memory)
        return Likelihood(log_f - np.log(scale), score / scale, z * score - 1, stiffness)

    def moments(self, rows: Rows, eta: Array, scale: float, power: float) -> Moments:
        log_mass, _, ee, t, et, tt = self.density.moments(power)
        return Moments(
            log_mass - (power - 1) * math.log(scale), 0.0, ee / scale**2, t, et / scale, tt
        )

    def variance(self, mean: Array, scale: Any) -> Array:
        return np.full_like(mean, 1.0) * scale**2

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        below = self.density.cdf(standardized(rows.y, eta, scale))
        return below, 1 - below

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        return eta + scale * self.density.quantile(probability)

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return ~np.isfinite(rows.y), "finite"

    def mean(self, eta: Array) -> Array:
        return eta

    def mean_slope(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        return eta

    def linearized(self, rows: Rows) -> Array:
        return rows.y

    def information(self, rows: Rows, eta: Array, scale: float) -> Any:
        return 1.0

    def center(self, rows: Rows) -> float:
        return rows.location[0]

    def first_scale(self, rows: Rows, eta: Array) -> float:
        return spread(rows.y - eta, rows.freq)

    def scale_range(self, rows: Rows, alpha: float) -> tuple[float, float]:
        center, scale = rows.location
        return min(_EXACT * scale + _ROUNDING * abs(center), HUGE**2), HUGE**2

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        return least_spread(rows.y - eta, rows, fitted, scale)

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        center, scale = rows.location
        z = np.abs(standardized(rows.y, rows.offset + center, scale))
        return Normal().log_pdf(np.minimum(z, _LEVEL_FROM)) - math.log(scale), z > _LEVEL_FROM

    def unreachable(self, rows: Rows, eta: Array) -> None:
        return None


def standardized(y: Array, eta: Any, scale: Any) -> Array:
    """``(y - eta) / scale``, cut off before it can overflow."""
    limit = HUGE * scale
    return clip(y - eta, -limit, limit) / scale
