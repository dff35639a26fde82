"""The densities whose powers have tails in closed form, as censoring needs them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from robpen.arrays import Array, clip
from robpen.densities.base import Density
from robpen.densities.normal import Normal


class Tailed(Density):
    """A density for censored errors. It need not have mean 0 and variance 1."""

    #: A limit counts as lying within these, where the logs of a tail keep their digits.
    reach: ClassVar[tuple[float, float]]
    variance: ClassVar[float] = 1.0

    @abstractmethod
    def log_beyond(self, z: Array, side: Array, power: float) -> Array:
        """The log of the share of the density's ``power`` above z where ``side`` is 1, or below."""

    @abstractmethod
    def curvature(self, z: Array) -> Array:
        """Minus the second derivative of the log density, over its mean."""

    @abstractmethod
    def median_beyond(self, z: Array, side: Array) -> Array:
        """The median of the errors that lie there."""

    @abstractmethod
    def log_mean_exp(self, scale: Array | float) -> Array | float:
        """The log of the mean of ``exp(scale * error)``."""


@dataclass(frozen=True)
class TailedNormal(Normal, Tailed):
    """The standard normal density."""

    reach = (-1e3, 1e3)

    def log_beyond(self, z: Array, side: Array, power: float) -> Array:
        return special.log_ndtr(-side * z * power**0.5)

    def curvature(self, z: Array) -> Array:
        return np.ones_like(z)

    def median_beyond(self, z: Array, side: Array) -> Array:
        return -side * special.ndtri_exp(self.log_beyond(z, side, 1.0) - np.log(2))

    def log_mean_exp(self, scale: Array | float) -> Array | float:
        return scale**2 / 2


@dataclass(frozen=True)
class ExtremeValue(Tailed):
    """The log of a standard exponential variable, which makes a time Weibull."""

    reach = (-600.0, 16.0)
    variance = np.pi**2 / 6

    def log_pdf(self, z: Array) -> Array:
        return z - np.exp(np.minimum(z, 50.0)) - 2 * np.maximum(z - 50, 0.0)

    finite_log_pdf = log_pdf

    def score(self, z: Array) -> Array:
        return np.expm1(np.minimum(z, 50.0))

    def curvature(self, z: Array) -> Array:
        return np.exp(np.minimum(z, 50.0))

    def cdf(self, z: Array) -> Array:
        return -np.expm1(-np.exp(np.minimum(z, 50.0)))

    def quantile(self, probability: float) -> float:
        return float(np.log(-np.log1p(-probability)))

    def log_beyond(self, z: Array, side: Array, power: float) -> Array:
        # Under a power of the density, power times exp(z) is gamma distributed.
        x = power * np.exp(z)
        above = side > 0
        share = np.empty(np.shape(x))
        share[above] = special.gammaincc(power, x[above])
        share[~above] = special.gammainc(power, x[~above])
        rest = np.where(
            above, np.log1p((power - 1) / np.maximum(x, 1)) - np.log(x) - x, -np.log(power)
        )
        far = power * np.log(x) + rest - special.gammaln(power)
        return np.where(share > 1e-280, np.log(np.maximum(share, 1e-280)), far)

    def median_beyond(self, z: Array, side: Array) -> Array:
        below = -np.log1p(-clip(self.cdf(z), 1e-300, 1.0) / 2)
        return np.log(np.where(side > 0, np.exp(z) + np.log(2), below))

    def log_mean_exp(self, scale: Array | float) -> Array | float:
        return special.gammaln(1 + scale)
