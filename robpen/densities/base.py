"""The interface of an error density."""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from robpen.arrays import Array

# Double-exponential quadrature on each half line: exact to rounding for exponential and
# polynomial tails alike, and for a kink at zero.
_STEP = 1 / 48
_T = np.arange(-4, 3.2, _STEP)
_HALF = np.exp(np.pi / 2 * np.sinh(_T))
NODES = np.concatenate([-_HALF[::-1], _HALF])
WEIGHTS = np.abs(NODES) * np.pi / 2 * _STEP * np.cosh(np.concatenate([_T[::-1], _T]))

# A central difference of this relative width balances truncation against rounding.
_WIDTH = 1e-4


class Moments(NamedTuple):
    """Integrals of a density f raised to a power b.

    ``log_mass`` is the log of the integral of f^b. The rest are means under f^b, normalized, of
    the score for the linear predictor (e), the score for the log scale (t) and their products.
    For several nuisance parameters, t and et are vectors and tt is a matrix, with the rows last.
    """

    log_mass: Any
    e: Any
    ee: Any
    t: Any = 0.0
    et: Any = 0.0
    tt: Any = 0.0

    def table(self) -> Array:
        """One row for each that is an array: those of the scale are not, unless it is free."""
        return np.array([part for part in self if np.ndim(part)])


class Kink(NamedTuple):
    """How a density's kink is rounded at one of the solver's steps, which hands it to the next."""

    #: The solver's tolerance, and whether the rounding has narrowed to it.
    tolerance: float
    settled: bool = True
    #: The width of the rounding, and each row's residual, sign and curvature under it.
    last: tuple[float, Array, Array, Array] | None = None


def integrate(weights: Array, log_f: Array, power: float, e: Array, t: Any = None) -> Moments:
    """Moments from a quadrature rule whose nodes run along the last axis.

    ``t`` may have a first axis of its own, for several nuisance parameters.
    """
    mass = weights * np.exp(power * log_f)
    total = mass.sum(axis=-1)
    first = mass * e
    parts = [first, first * e]
    if t is not None:
        parts += [mass * t, first * t, mass * t * (t[:, None] if t.ndim > mass.ndim else t)]
    return Moments(np.log(total), *(part.sum(axis=-1) / total for part in parts))


class Density(ABC):
    """A density with mean 0 and variance 1.

    A subclass needs only ``log_pdf``. The score, the integrals and the quantiles then come from
    differences and quadrature.

    Examples
    --------
    >>> class Secant(Density):
    ...     def log_pdf(self, z):
    ...         return -np.logaddexp(np.pi * z / 2, -np.pi * z / 2)
    >>> round(float(Secant().cdf(np.zeros(1))[0]), 3)
    0.5
    """

    #: False for a density with a kink, whose observed curvature says nothing.
    smooth: ClassVar[bool] = True

    @property
    def name(self) -> str:
        """What the summary calls this density."""
        return type(self).__name__

    @property
    def mode(self) -> float:
        """Where the density peaks."""
        return 0.0

    @abstractmethod
    def log_pdf(self, z: Array) -> Array:
        """The log of the density."""

    def score(self, z: Array) -> Array:
        """Minus the derivative of ``log_pdf``."""
        step = _WIDTH * (1 + np.abs(z))
        with np.errstate(all="ignore"):
            slope = (self.log_pdf(z - step) - self.log_pdf(z + step)) / (2 * step)
        return np.where(np.isfinite(slope), slope, 0.0)

    def working(self, z: Array, power: float, kink: Kink | None) -> tuple[Array, Any, Kink | None]:
        """For the solver: the score, and each row's curvature relative to the average one."""
        score = self.score(z)
        return score, _secant(self, z, score) * _stiffness_factor(self, power), kink

    def smoothed(self) -> "Density":
        """A density like this one that has no kink."""
        return self

    def finite_log_pdf(self, z: Array) -> Array:
        """``log_pdf``. A user's formula may overflow in the tails, where the density is nil."""
        with np.errstate(all="ignore"):
            return np.fmax(self.log_pdf(z), -1e300)

    def moments(self, power: float) -> Moments:
        """The integrals of the density raised to ``power``, at unit scale."""
        return _moments(self, power)

    def curvature_left(self, power: float, fitted: float) -> float:
        """The share of the expected curvature that holds with ``fitted`` coefficients per row."""
        return 1.0

    def cdf(self, z: Array) -> Array:
        """The distribution function."""
        return np.interp(z, NODES, _cumulative(self))

    def quantile(self, probability: float) -> float:
        """The inverse of the distribution function."""
        return float(np.interp(probability, _cumulative(self), NODES))

    def check(self) -> None:
        """Refuse a density that is not standardized."""
        mass = WEIGHTS * np.exp(self.finite_log_pdf(NODES))
        found = [float(mass @ NODES**order) for order in range(3)]
        if not np.allclose(found, [1, 0, 1], atol=1e-3):
            raise ValueError(
                f"errors: the density {self.name} must have integral 1, mean 0 and variance 1; "
                "it has {:.4g}, {:.4g} and {:.4g}".format(*found)
            )


def _secant(density: Density, z: Array, score: Array) -> Array:
    """score / (z - mode), the curvature of the parabola that majorizes minus the log density."""
    z = z - density.mode
    near = np.abs(z) < _WIDTH
    secant = np.abs(score / np.where(near, 1.0, z))
    return np.where(near, density.moments(1.0).ee, secant)


@lru_cache(maxsize=256)
def _moments(density: Density, power: float) -> Moments:
    score = density.score(NODES)
    found = integrate(WEIGHTS, density.finite_log_pdf(NODES), power, score, NODES * score - 1)
    return Moments(*map(float, found))._replace(e=0.0)


@lru_cache(maxsize=256)
def _stiffness_factor(density: Density, power: float) -> float:
    secant = _secant(density, NODES, density.score(NODES))
    mean = integrate(WEIGHTS, density.finite_log_pdf(NODES), power, secant).e
    # Steps up to twice the majorizer's still descend; 0.6 stays inside that.
    return max(1 / mean, 0.6 / density.moments(power).ee)


@lru_cache(maxsize=32)
def _cumulative(density: Density) -> Array:
    mass = WEIGHTS * np.exp(density.finite_log_pdf(NODES))
    return (np.cumsum(mass) - mass / 2) / mass.sum()
