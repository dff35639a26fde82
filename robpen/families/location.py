"""The linear model: any error density as a location-scale family."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import HUGE, Array, Mask, clip, spread
from robpen.densities import Density, Normal, Skewed
from robpen.densities.base import NODES, WEIGHTS, Kink, Moments, integrate
from robpen.densities.skewed import MOST_SKEWNESS
from robpen.families.base import (
    FLAG_PROBABILITY,
    FLOOR,
    Family,
    Likelihood,
)
from robpen.families.bulk import broad_density, least_spread
from robpen.families.rows import Rows
from robpen.families.shape import Shape

# Sigma counts as zero at this share of the spread of y.
_EXACT = 1e-9
# It does so too at this share of y itself, which is the error of rounding.
_ROUNDING_OF_Y = 1e-13


@dataclass(frozen=True)
class LocationScale(Family):
    """``y = eta + sigma * error``."""

    density: Density = field(default_factory=Normal)
    linear: ClassVar[bool] = True
    location: ClassVar[bool] = True
    discrete: ClassVar[bool] = False
    scale_name: ClassVar[str] = "sigma"
    residual_name: ClassVar[str] = "Standardized residual"
    weak_precision: ClassVar[float] = 0.0
    fade: ClassVar[float] = 0.0
    name = "gaussian"
    link_name = "identity"

    @property
    def free_scale(self) -> bool:
        return True

    @property
    def smooth(self) -> bool:
        return self.density.smooth

    @property
    def trust(self) -> float:
        return np.inf if self.linear and self.smooth else super().trust

    @property
    def heading(self) -> tuple[str, str]:
        return "Errors:", self.density.name

    def smoothed(self) -> Family:
        return replace(self, density=self.density.smoothed())

    def starting_family(self) -> Family:
        return self if self.shape else replace(self, density=Normal())

    @property
    def shape(self) -> Shape | None:
        if not isinstance(self.density, Skewed):
            return None
        return Shape(
            names=("skewness",),
            values=np.array([self.density.skewness]),
            low=-MOST_SKEWNESS,
            high=MOST_SKEWNESS,
            family_at=lambda values: replace(self, density=Skewed(values.item())),
            scores=self._skewness_scores,
            moments=self._skewness_moments,
        )

    def _skewness_scores(self, rows: Rows, eta: Array, scale: Any) -> Array:
        return self._skewness_score(standardized(rows.y, eta, sigma_of(rows, scale)))[None]

    def _skewness_score(self, z: Array) -> Array:
        assert self.shape is not None
        return self.shape.difference(lambda family: family.density.log_pdf(z))

    def _skewness_moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        score = self.density.score(NODES)
        sigma = sigma_of(rows, scale)
        nuisance = np.array([NODES * score - 1, self._skewness_score(NODES)])
        at = integrate(WEIGHTS, self.density.log_pdf(NODES), power, score, nuisance)
        log_mass = at.log_mass - (power - 1) * np.log(sigma)
        of_nuisance = at.t[:, None], at.et[:, None] / sigma, at.tt[..., None]
        return Moments(log_mass, 0.0, at.ee / sigma**2, *of_nuisance)

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        z = standardized(rows.y, eta, scale := sigma_of(rows, scale))
        return self._at(z, scale, self.density.score(z))

    def working(
        self, rows: Rows, eta: Array, scale: Any, power: float, kink: Kink | None
    ) -> Likelihood:
        z = standardized(rows.y, eta, scale := sigma_of(rows, scale))
        return self._at(z, scale, *self.density.working(z, power, kink))

    def _at(self, z: Array, scale: Any, score: Array, *solver: Any) -> Likelihood:
        log_f = self.density.finite_log_pdf(z) - np.log(scale)
        return Likelihood(log_f, score / scale, z * score - 1, *solver)

    def moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        log_mass, _, ee, t, et, tt = self.density.moments(power)
        scale = sigma_of(rows, scale)
        log_mass = log_mass - (power - 1) * np.log(scale)
        return Moments(log_mass, 0.0, ee / scale**2, t, et / scale, tt)

    def curvature_left(self, power: float, fitted: float) -> float:
        return self.density.curvature_left(power, fitted)

    def variance(self, mean: Array, scale: Any) -> Array:
        return np.full_like(mean, 1.0) * scale**2

    def row_variance(self, rows: Rows, mean: Array, scale: Any) -> Array:
        return self.variance(mean, sigma_of(rows, scale))

    def distances(self, rows: Rows, eta: Array, scale: Any) -> Array:
        return clip(self.residuals(rows, eta, scale), -HUGE, HUGE)

    def net_of_offset(self, rows: Rows) -> Array:
        return rows.y - rows.offset

    def at_limit(self, rows: Rows) -> Mask:
        return rows.censoring != 0

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        below = self.density.cdf(standardized(rows.y, eta, sigma_of(rows, scale)))
        return below, 1 - below

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        return eta + sigma_of(rows, scale) * self.density.quantile(probability)

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return ~np.isfinite(rows.y), "finite"

    def mean(self, eta: Array) -> Array:
        return eta

    moderate_mean = mean

    def room(self, mean: Array, scale: float) -> Array:
        return np.abs(mean) + 0.1 * scale

    def unit(self, scale: Any) -> Any:
        return scale

    def spread(self, rows: Rows) -> float:
        return rows.location[1]

    def mean_slope(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        return eta + sigma_of(rows, scale) * self.density.mode

    def linearized(self, rows: Rows) -> Array:
        return rows.y

    def information(self, rows: Rows, eta: Array, scale: float) -> Any:
        return sigma_of(rows, 1.0) ** -2

    def center(self, rows: Rows) -> float:
        return rows.location[0]

    def first_scale(self, rows: Rows, eta: Array) -> float:
        return spread((rows.y - eta) / sigma_of(rows, 1.0), rows.mass)

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        center, scale = rows.location
        return min(_EXACT * scale + _ROUNDING_OF_Y * abs(center), HUGE**2), HUGE**2

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        return least_spread((rows.y - eta) / sigma_of(rows, 1.0), rows, fitted, scale)

    def scale_floor(self, scale: float) -> float:
        return FLOOR * scale

    def scale_ceiling(self, rows: Rows, centered: bool) -> float:
        center, scale = rows.location
        return math.hypot(scale, 0.0 if centered else center) / FLOOR

    def unseen_scale(self, rows: Rows, eta: Array, weights: Array, left: float) -> float:
        residuals = standardized(rows.y, eta, self.spread(rows)).clip(-3, 3)
        return self.spread(rows) * min(math.sqrt(weights @ residuals**2) / max(left, 0.05), 1.0)

    def variance_factor(self, scale: float) -> float:
        return scale**2

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        center, scale = rows.location
        log_g, tail = broad_density(standardized(rows.y, rows.offset + center, scale))
        return log_g - math.log(scale), tail

    def cutoffs(self, rows: Rows, row: Rows, eta: Array, scale: float) -> Array:
        tails = (FLAG_PROBABILITY / 2, 1 - FLAG_PROBABILITY / 2)
        return np.array([self.density.quantile(tail) for tail in tails])

    def probes(self, row: Rows, eta: float, scale: float, z: Array) -> Array:
        return eta + sigma_of(row, scale) * z

    def test_freedom(self, left: float) -> float:
        return left

    def precision(self, row: Rows, eta: Array, scale: float) -> float:
        return 1 / float(np.ravel(sigma_of(row, scale))[0])

    def unexplained(self, rows: Rows, mean: Array, scale: Any) -> Array:
        return self.row_variance(rows, mean, scale)

    def unreachable(self, rows: Rows, eta: Array) -> None:
        return None


def sigma_of(rows: Rows, scale: Any) -> Any:
    """Each row's sigma, or the one that they share."""
    scale = scale if rows.relative_sigma is None else scale * rows.relative_sigma
    return scale if rows.precision is None else scale / np.sqrt(rows.precision)


def standardized(y: Array, eta: Any, scale: Any) -> Array:
    """``(y - eta) / scale``, cut off before it can overflow."""
    limit = HUGE * scale
    return clip(y - eta, -limit, limit) / scale
