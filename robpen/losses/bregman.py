"""Bregman divergences: ``q(mean) - q(y) + (y - mean) q'(mean)`` for a concave q."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import Array
from robpen.densities.base import Kink
from robpen.families import Rows
from robpen.families.base import trials_of
from robpen.losses.base import Loss, Terms, matrix, mean

NAMED = ("quadratic", "deviance", "exponential", "quasi")
# Five points this far apart, relative to the mean's room, give q'' to about eight digits.
_WIDTH = 1e-2
_STENCIL = {-2: -1 / 12, -1: 16 / 12, 0: -30 / 12, 1: 16 / 12, 2: -1 / 12}
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)


@dataclass(frozen=True)
class BregmanDivergence(Loss):
    """The loss whose gradient in the mean is ``(y - mean) q''(mean)``."""

    q: str | Callable[[Array], Array] = "quadratic"
    variance: Callable[[Array], Array] | None = None
    name: ClassVar[str] = "Bregman"

    @property
    def robustness(self) -> float:
        # Squared error is bounded for a probability: it is the density power divergence at 1.
        return float(self.q == "quadratic" and self.family.bounded)

    def _concavity(self, mu: Array, scale: float) -> Array:
        """``-q''``, or NaN where the user's function is not concave or not defined."""
        if self.q == "quadratic":
            return np.full_like(mu, 2.0)
        if self.q == "exponential":
            return self.family.variance(mu, scale) ** -1.5 / 2
        if self.variance is None and isinstance(self.q, str):
            variance = self.family.variance(mu, scale) / self.family.variance_factor(scale)
            return (2 if self.q == "deviance" else 1) / variance
        with np.errstate(all="ignore"):
            found = self._from_user(mu, scale)
        return np.where((found > 0) & (found < np.inf), found, np.nan)

    def _from_user(self, mu: Array, scale: float) -> Array:
        if self.variance is not None:
            return np.ones_like(mu) / self.variance(mu)
        assert callable(self.q)
        step = _WIDTH * self.family.room(mu, scale)
        return -sum(share * self.q(mu + k * step) for k, share in _STENCIL.items()) / step**2

    def row_scale(self, eta: Array, scale: float) -> Any:
        if self.variance is None or not self.family.linear:
            return scale
        return scale / np.sqrt(self._concavity(eta, scale))

    def value(self, rows: Rows, eta: Array, scale: float) -> float:
        # The integral of (y - t) * -q''(t) from the mean to y. Taking t = y - gap * u^2 removes
        # the singularity that q'' may have at y.
        trials = trials_of(rows)
        y = rows.y / np.maximum(trials, 1)
        u = (_NODES[:, None] + 1) / 2
        gap = y - self.family.moderate_mean(eta)
        concavity = self._concavity(y - gap * u**2, scale)
        trials = trials * self.family.precision_of(rows)
        return mean(trials * gap**2 * (_WEIGHTS @ (u**3 * concavity)), rows)

    def terms(self, rows: Rows, eta: Array, scale: float, kink: Kink | None = None) -> Terms:
        family = self.family
        trials = trials_of(rows)
        mu = self.family.moderate_mean(eta)
        slope = family.mean_slope(eta)
        factor = self._concavity(mu, scale) * slope * family.precision_of(rows)
        weight = trials * factor * slope
        robustness_weight = np.ones_like(mu)
        nuisance_score = nuisance_weight = None
        if family.free_scale:
            nuisance_score = family.likelihood(rows, eta, self.row_scale(eta, scale)).t
            nuisance_weight = family.moments(rows, eta, scale, 1.0).tt
        top, bottom = (
            (weight, family.information(rows, eta, scale)) if self.normalize else (1.0,) * 2
        )
        score = (rows.y - trials * mu) * factor
        return Terms(score, weight, robustness_weight, nuisance_score, nuisance_weight, top, bottom)

    def expected(self, rows: Rows, eta: Array, scale: float) -> tuple[Array, Array]:
        family = self.family
        trials = trials_of(rows)
        mu = self.family.moderate_mean(eta)
        slope = family.mean_slope(eta)
        factor = self._concavity(mu, scale) * slope * family.precision_of(rows)
        variance = trials * factor**2 * family.variance(mu, self.row_scale(eta, scale))
        variance = variance / family.precision_of(rows)
        tt = family.moments(rows, eta, scale, 1.0).tt if family.free_scale else 0.0
        return (
            matrix(rows, family.free_scale, trials * factor * slope, 0.0, tt),
            matrix(rows, family.free_scale, variance, 0.0, tt),
        )
