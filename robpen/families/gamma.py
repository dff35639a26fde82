"""Positive responses with the log link."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from robpen.arrays import Array, Mask, clip, median
from robpen.densities.base import Moments
from robpen.families.base import ETA_LIMIT, FLOOR, Likelihood, least_spread
from robpen.families.dispersed import Dispersed
from robpen.families.rows import Rows

# The density's powers grow without bound as the mean shrinks, so one row whose predictors give it
# a tiny mean would carry the fit. A row is out of reach when y is e^7 times its mean, and that
# mean is e^3 times smaller than the typical one.
_ABOVE_MEAN, _BELOW_TYPICAL = 7.0, 3.0


@dataclass(frozen=True)
class Gamma(Dispersed):
    """The gamma distribution with shape ``1 / dispersion``."""

    discrete: ClassVar[bool] = False
    name = "gamma"
    ratio_name = "mean ratio"

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        shape, log_y = 1 / scale, np.log(rows.y)
        log_ratio = clip(log_y - eta, -7 * ETA_LIMIT, ETA_LIMIT)
        excess = np.expm1(log_ratio)
        gap = log_ratio - excess
        log_f = shape * (gap + math.log(shape) - 1) - math.lgamma(shape) - log_y
        t = -shape * (gap + math.log(shape) - special.digamma(shape))
        return Likelihood(log_f, shape * excess, t if self.free_scale else None)

    def moments(self, rows: Rows, eta: Array, scale: float, power: float) -> Moments:
        k, a, b = 1 / scale, power - 1, power
        tilted = b * (k - 1) + 1
        log_mass = a * (math.log(k) - clip(eta, -ETA_LIMIT, ETA_LIMIT))
        log_mass += math.lgamma(tilted) - b * math.lgamma(k) - tilted * math.log(b)
        first = special.digamma(tilted) - math.log(b) - special.digamma(k) + a / (b * k)
        second = first**2 + special.zeta(2, tilted) - 2 / (k * b) + tilted / (k * b) ** 2
        cross = a / (k * b * b) - a * first / b
        return Moments(
            log_mass, -a / b, (tilted + a * a) / b**2, -k * first, -k * cross, k * k * second
        )

    def variance(self, mean: Array, scale: Any) -> Array:
        return scale * mean**2

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        ratio = np.exp(np.minimum(np.log(rows.y) - eta, ETA_LIMIT)) / scale
        return special.gammainc(1 / scale, ratio), special.gammaincc(1 / scale, ratio)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        return self.mean(eta) * scale * special.gammaincinv(1 / scale, probability)

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return rows.y <= 0, "positive"

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        # From dispersion 1 the mode is at zero; a twentieth of the mean stands in for it.
        return self.mean(eta) * max(1 - scale, 0.05)

    def linearized(self, rows: Rows) -> Array:
        return np.log(rows.y)

    def information(self, rows: Rows, eta: Array, scale: float) -> Any:
        return 1.0

    def check(self, alpha: float) -> None:
        if 2 * alpha * ((self.dispersion or 0) - 1) >= 1:
            raise ValueError(
                f"With alpha={alpha:g}, the gamma family's dispersion must be below "
                f"{1 + 0.5 / alpha:g}, or the estimates have no variance. Lower alpha."
            )

    def variance_factor(self, scale: float) -> float:
        return scale

    def scale_floor(self, scale: float) -> float:
        # A dispersion is a variance, not a standard deviation.
        return FLOOR**2 * scale

    def scale_range(self, rows: Rows, alpha: float) -> tuple[float, float]:
        # The estimating function has a variance only for dispersion < 1 + 1 / (2 alpha).
        return 1e-8, 0.95 * (1 + 1 / max(2 * alpha, 1e-3))

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        root = math.sqrt(scale)
        least = min(least_spread(self.linearized(rows) - eta, rows, fitted, root), 0.5)
        return least**2 if least > root else scale

    def unreachable(self, rows: Rows, eta: Array) -> Mask | None:
        far = np.log(rows.y) - eta > _ABOVE_MEAN
        if far.any():
            far &= eta < median(eta, rows.mass) - _BELOW_TYPICAL
        far |= np.abs(eta) > ETA_LIMIT
        return far if far.any() else None
