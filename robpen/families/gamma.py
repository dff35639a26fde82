"""Positive responses with the log link."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from robpen.arrays import Array, Mask, clip
from robpen.densities.base import Moments
from robpen.families.base import ETA_LIMIT, FLOOR, Likelihood
from robpen.families.bulk import least_spread
from robpen.families.dispersed import Dispersed
from robpen.families.rows import Rows


@dataclass(frozen=True)
class Gamma(Dispersed):
    """The gamma distribution with shape ``1 / dispersion``.

    Its density is that of log y, in which eta is a location. The powers of y's own density would
    weigh a row by its mean, and have no integral at a large dispersion.
    """

    discrete: ClassVar[bool] = False
    name = "gamma"
    ratio_name = "mean ratio"

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        shape = self.precision_of(rows) / scale
        log_ratio = clip(np.log(rows.y) - eta, -7 * ETA_LIMIT, ETA_LIMIT)
        excess = np.expm1(log_ratio)
        gap = log_ratio - excess
        log_f = shape * (gap + np.log(shape) - 1) - special.gammaln(shape)
        t = -shape * (gap + np.log(shape) - special.digamma(shape))
        return Likelihood(log_f, shape * excess, t if self.free_scale else None)

    def log_jacobian(self, rows: Rows) -> Any:
        return -np.log(rows.y)

    def moments(self, rows: Rows, eta: Array, scale: float, power: float) -> Moments:
        shape = self.precision_of(rows) / scale
        tilted = power * shape
        log_mass = (
            special.gammaln(tilted) - power * special.gammaln(shape) - tilted * math.log(power)
        )
        first = special.digamma(tilted) - math.log(power) - special.digamma(shape)
        second = first**2 + special.zeta(2, tilted) - 1 / tilted
        return Moments(log_mass, 0.0, shape / power, -shape * first, 0.0, shape**2 * second)

    def variance(self, mean: Array, scale: Any) -> Array:
        return scale * mean**2

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        scale = scale / self.precision_of(rows)
        ratio = np.exp(np.minimum(np.log(rows.y) - eta, ETA_LIMIT)) / scale
        return special.gammainc(1 / scale, ratio), special.gammaincc(1 / scale, ratio)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        scale = scale / self.precision_of(rows)
        return self.mean(eta) * scale * special.gammaincinv(1 / scale, probability)

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return rows.y <= 0, "positive"

    def linearized(self, rows: Rows) -> Array:
        return np.log(rows.y)

    def information(self, rows: Rows, eta: Array, scale: float) -> Any:
        return self.precision_of(rows)

    def variance_factor(self, scale: float) -> float:
        return scale

    def scale_floor(self, scale: float) -> float:
        # A dispersion is a variance, not a standard deviation.
        return FLOOR**2 * scale

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        # At the upper end, half of the responses would underflow to zero.
        return 1e-8, 1e3

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        root = math.sqrt(scale)
        residuals = (self.linearized(rows) - eta) * np.sqrt(self.precision_of(rows))
        least = min(least_spread(residuals, rows, fitted, root), 0.5)
        return least**2 if least > root else scale
