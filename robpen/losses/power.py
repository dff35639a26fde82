"""Divergences that weigh each row by a power of its density."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from robpen.arrays import Array
from robpen.densities.base import Kink, Moments
from robpen.families import Rows
from robpen.families.base import Coupling, Likelihood
from robpen.families.shape import beside_scale
from robpen.losses.base import DISCARDED, Loss, Terms, matrix, mean, outer

# Below this log weight a row counts for nothing, whatever its predictors; cutting it off also
# spares the processor its slow arithmetic on denormal numbers.
_NEGLIGIBLE = -150.0


@dataclass(frozen=True)
class PowerLoss(Loss):
    """What the density power divergence and the gamma-divergence share."""

    alpha: float = 0.3

    @property
    def robustness(self) -> float:
        return self.alpha

    @abstractmethod
    def _equation(
        self, score: Array, first: Any, second: Any, robustness_weight: Array
    ) -> tuple[Array, Any]:
        """The estimating function and its expected curvature, but for the row's factor."""

    @abstractmethod
    def _factor(self, log_mass: Any) -> Any:
        """The factor on a row's estimating functions."""

    @abstractmethod
    def _literal_divisor(self, weight: Array) -> Any:
        """What turns the mean score into the gradient of ``value``; weight is factor * kept."""

    def _moments(self, rows: Rows, eta: Array, scale: float, power: float) -> Moments:
        """Those of the scores for eta and for all the nuisance parameters."""
        shape = self.family.shape
        return (self.family if shape is None else shape).moments(rows, eta, scale, power)

    def _parts(
        self, rows: Rows, eta: Array, scale: float, kink: Kink | None = None
    ) -> tuple[Likelihood, Moments]:
        family = self.family
        power = 1 + self.alpha
        moments = self._moments(rows, eta, scale, power)
        if kink is None and family.smooth and rows.censored is None:
            return family.likelihood(rows, eta, scale), moments
        return family.working(rows, eta, scale, power, kink), moments

    def terms(self, rows: Rows, eta: Array, scale: float, kink: Kink | None = None) -> Terms:
        at, moments = self._parts(rows, eta, scale, kink)
        log_kept = self.alpha * at.log_f - moments.log_mass
        robustness_weight = np.exp(np.maximum(log_kept, _NEGLIGIBLE)) * (log_kept > _NEGLIGIBLE)
        factor = self._factor(moments.log_mass)
        far = self.family.unreachable(rows, eta) if self.alpha else None
        if rows.gross is not None:
            # Even a discarded row pulls through the integral of its density, and a gross predictor
            # would multiply that pull until it pins a coefficient.
            lost = rows.gross & (robustness_weight < DISCARDED)
            far = lost if far is None else far | lost
        if far is not None:
            factor = np.where(far, 0.0, factor)
            robustness_weight = np.where(far, 0.0, robustness_weight)
        score, curvature = self._equation(at.e, moments.e, moments.ee, robustness_weight)
        curvature = factor * curvature
        weight = robustness_weight * curvature
        if not self.normalize:
            top, bottom = self._literal_divisor(factor * robustness_weight), 1.0
        elif np.ndim(curvature) == 0:
            # A curvature that all rows share needs no weighted mean.
            top, bottom = float(curvature), 1.0
        else:
            top, bottom = weight, robustness_weight * self.family.information(rows, eta, scale)
        weight = weight * at.stiffness

        t = at.t
        shape = self.family.shape
        if shape is not None:
            t = beside_scale(
                t, np.where(robustness_weight > 0, shape.scores(rows, eta, scale), 0.0)
            )
        if t is None:
            return Terms(
                factor * score, weight, robustness_weight, None, None, top, bottom, at.kink
            )
        t, own = self._equation(t, moments.t, moments.tt, robustness_weight)
        ratio = None
        if shape is not None:
            ratio, own, _ = Coupling.of(moments, len(robustness_weight))
        elif (coupling := self.family.coupling(rows, eta, scale, 1 + self.alpha)) is not None:
            ratio = coupling.ratio
            weight = weight * coupling.stiffness
            own = own * coupling.own
        own = robustness_weight * (factor * own)
        return Terms(
            factor * score, weight, robustness_weight, factor * t, own, top, bottom, at.kink, ratio
        )

    def peak(self, rows: Rows, eta: Array, scale: float) -> Any:
        at, moments = self._parts(rows, eta, scale)
        mode = replace(rows, y=self.family.mode(rows, eta, scale), censored=None)
        log_f = np.maximum(self.family.likelihood(mode, eta, scale).log_f, at.log_f)
        return np.exp(np.maximum(self.alpha * log_f - moments.log_mass, _NEGLIGIBLE))

    def _two_moments(self, rows: Rows, eta: Array, scale: float) -> tuple[Moments, Moments]:
        once, twice = (self._moments(rows, eta, scale, 1 + k * self.alpha) for k in (1, 2))
        return once, twice


@dataclass(frozen=True)
class DensityPower(PowerLoss):
    """The density power divergence: ``mean(Int f^(1+a) - (1 + 1/a) f(y)^a + 1/a)``.

    For a generalized linear model it is divided by 1 + a, as in its source.
    """

    name: ClassVar[str] = "DPD"

    def _equation(
        self, score: Array, first: Any, second: Any, robustness_weight: Array
    ) -> tuple[Array, Any]:
        return robustness_weight * score - first, second

    def _factor(self, log_mass: Any) -> Any:
        return np.exp(log_mass)

    @property
    def _source_factor(self) -> float:
        return 1 + self.alpha if self.family.location else 1.0

    def _literal_divisor(self, weight: Array) -> Any:
        return 1 / self._source_factor

    def each(self, rows: Rows, eta: Array, scale: float) -> Array:
        """Each row's loss; for a censored one, its expectation under the fit."""
        at, moments = self._parts(rows, eta, scale)
        a = self.alpha
        if a == 0:
            return -at.log_f
        mass = np.exp(moments.log_mass)
        far = self.family.unreachable(rows, eta)
        mass = mass if far is None else np.where(far, np.median(mass), mass)
        # Written with expm1, this keeps its accuracy as alpha goes to zero.
        each = mass - np.exp(a * at.log_f) - np.expm1(a * at.log_f) / a
        return each * self._source_factor / (1 + a)

    def value(self, rows: Rows, eta: Array, scale: float) -> float:
        return mean(self.each(rows, eta, scale), rows)

    def expected(self, rows: Rows, eta: Array, scale: float) -> tuple[Array, Array]:
        one, two = self._two_moments(rows, eta, scale)
        free = self.family.free_scale
        mass = np.exp(one.log_mass)
        twice = np.exp(two.log_mass)
        means = outer(one.e, one.e), one.e * one.t, outer(one.t, one.t)
        variance = (
            twice * second - mass**2 * first
            for second, first in zip((two.ee, two.et, two.tt), means, strict=True)
        )
        curvature = (mass * part for part in (one.ee, one.et, one.tt))
        return matrix(rows, free, *curvature), matrix(rows, free, *variance)


@dataclass(frozen=True)
class LogDensityPower(PowerLoss):
    """The gamma-divergence, type I: ``-log(mean(f(y)^a / (Int f^(1+a))^(a/(1+a)))) / a``."""

    name: ClassVar[str] = "log-DPD"

    def _equation(
        self, score: Array, first: Any, second: Any, robustness_weight: Array
    ) -> tuple[Array, Any]:
        return robustness_weight * (score - first), _positive(second - outer(first, first))

    def _factor(self, log_mass: Any) -> Any:
        return np.exp(log_mass / (1 + self.alpha))

    def _literal_divisor(self, weight: Array) -> Any:
        return weight

    def value(self, rows: Rows, eta: Array, scale: float) -> float:
        at, moments = self._parts(rows, eta, scale)
        a = self.alpha
        if a == 0:
            return -mean(at.log_f, rows)
        log_weight = a * (at.log_f - moments.log_mass / (1 + a))
        if np.abs(log_weight).max() < 1:
            return -math.log1p(mean(np.expm1(log_weight), rows)) / a
        return -float(special.logsumexp(log_weight, b=rows.share)) / a

    def expected(self, rows: Rows, eta: Array, scale: float) -> tuple[Array, Array]:
        one, two = self._two_moments(rows, eta, scale)
        free = self.family.free_scale
        factor = self._factor(one.log_mass)

        def centered(at: Moments, times: Any) -> Array:
            ee = at.ee - outer(at.e, one.e) - outer(one.e, at.e - one.e)
            et = at.et - at.e * one.t - at.t * one.e + one.e * one.t
            tt = at.tt - outer(at.t, one.t) - outer(one.t, at.t - one.t)
            return matrix(rows, free, times * ee, times * et, times * tt)

        twice = np.exp(two.log_mass - 2 * one.log_mass) * factor**2
        return centered(one, factor), centered(two, twice)


def _positive(variance: Any) -> Any:
    """A variance that rounding may have taken below zero."""
    return variance if np.ndim(variance) == 3 else np.abs(variance)


@dataclass(frozen=True)
class RenyiPseudodistance(LogDensityPower):
    """An increasing function of the gamma-divergence, so the two have the same minima.

    With normal errors it is ``-sigma^(-a/(1+a)) mean(exp(-a z^2 / 2))``.
    """

    name: ClassVar[str] = "Renyi"

    def _unit(self) -> float:
        """The weight of a zero residual at unit scale, which the source divides out."""
        if not self.family.location:
            return 1.0
        zero = np.zeros(1)
        return math.exp(-self.alpha * super().value(Rows.of(zero), zero, 1.0))

    def _literal_divisor(self, weight: Array) -> Any:
        return self._unit() / self.alpha if self.alpha else 1.0

    def value(self, rows: Rows, eta: Array, scale: float) -> float:
        gamma = super().value(rows, eta, scale)
        return -math.exp(-self.alpha * gamma) / self._unit() if self.alpha else gamma


def at_alpha(loss: Loss, alpha: float) -> Loss:
    """The same divergence with another robustness."""
    return replace(loss, alpha=alpha)  # type: ignore[call-arg]
