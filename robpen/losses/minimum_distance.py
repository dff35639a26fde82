"""The minimum-distance loss of Lozano, Meinshausen and Yang (2016)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from robpen.arrays import Array
from robpen.densities.base import Kink
from robpen.families import Rows
from robpen.families.location import standardized
from robpen.losses.base import Loss, Terms, matrix
from robpen.losses.power import LogDensityPower

# By default c = sigma^2 / alpha, which gives the weights of the density power divergence at this
# alpha. It is below the usual 0.3 because c cannot grow with the residuals that the lasso's
# shrinkage leaves.
_ALPHA = 0.2
# The reported sigma solves the gamma-divergence's scale equation at this alpha.
_SCALE_ALPHA = 0.3


@dataclass(frozen=True)
class MinimumDistance(Loss):
    """``-c log(sum(exp(-r^2 / (2 c))))``, which has the units of least squares as it stands."""

    c: float = math.nan
    bound: float | None = None
    name: ClassVar[str] = "MD-LASSO"

    @property
    def robustness(self) -> float:
        return _SCALE_ALPHA

    @property
    def norm_bound(self) -> float | None:
        return self.bound

    @cached_property
    def _for_scale(self) -> LogDensityPower:
        return LogDensityPower(self.family, _SCALE_ALPHA)

    def calibrated(self, scale: float) -> Loss:
        return replace(self, c=scale**2 / _ALPHA) if math.isnan(self.c) else self

    def value(self, rows: Rows, eta: Array, scale: float) -> float:
        z = standardized(rows.y, eta, math.sqrt(self.c))
        return -self.c * float(special.logsumexp(-z * z / 2, b=rows.mass))

    def terms(self, rows: Rows, eta: Array, scale: float, kink: Kink | None = None) -> Terms:
        z = standardized(rows.y, eta, math.sqrt(self.c))
        robustness_weight = np.exp(-z * z / 2)
        return self._for_scale.terms(rows, eta, scale)._replace(
            score=robustness_weight * z * math.sqrt(self.c),
            weight=robustness_weight,
            robustness_weight=robustness_weight,
            top=robustness_weight,
            bottom=1.0,
        )

    def expected(self, rows: Rows, eta: Array, scale: float) -> tuple[Array, Array]:
        curvature, variance = self._for_scale.expected(rows, eta, scale)
        a = scale**2 / self.c
        return (
            matrix(rows, True, (1 + a) ** -1.5, 0.0, curvature[1, 1]),
            matrix(rows, True, scale**2 * (1 + 2 * a) ** -1.5, 0.0, variance[1, 1]),
        )
