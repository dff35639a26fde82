"""Links that a family takes in place of its usual one, as maps from eta to the usual predictor.

Most of them give a valid mean for only a range of eta. So that every coefficient has a likelihood,
such a link is exact up to a small margin from an end of that range, and from there on its mean
approaches the end exponentially. A fit whose means all keep that margin is the textbook one.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import HUGE, Array, clip
from robpen.families.base import bounded_mean

# The margin, as a share of the typical row's distance from the end.
_MARGIN = 1e-3


class Mapped(NamedTuple):
    """The family's usual linear predictor at some eta, and its derivative in that."""

    usual: Array
    slope: Array
    #: The step in eta away from the nearest end that would double the distance from it, or return
    #: from beyond it.
    outward: Any = np.inf
    #: Whether eta lies beyond that end.
    outside: Any = False


def _from_end(distance: Array, margin: float) -> Mapped:
    """The log of a distance, which goes on as a straight line below the margin."""
    distance = clip(distance, -HUGE * margin, HUGE * margin)
    inside = np.maximum(distance, margin)
    log = np.log(inside) + (distance - inside) / margin
    return Mapped(log, 1 / inside, 2 * inside - distance, distance < 0)


@dataclass(frozen=True, kw_only=True)
class OtherLink(ABC):
    """A monotone map from eta to the usual predictor."""

    #: The usual predictor of a typical row, which gives eta its units.
    typical: float = 0.0
    name: ClassVar[str]
    #: 1 if the mean rises with eta, and -1 if it falls.
    direction: ClassVar[int] = 1

    @abstractmethod
    def at(self, eta: Array) -> Mapped:
        """The map."""

    @abstractmethod
    def eta(self, usual: Any) -> Any:
        """Its inverse."""

    @property
    @abstractmethod
    def unit(self) -> float:
        """The step in eta that moves a typical mean as a unit step does under a log link."""

    def around(self, typical: float) -> "OtherLink":
        """The link for a response whose typical row has this usual predictor."""
        return replace(self, typical=typical)


@dataclass(frozen=True)
class Power(OtherLink):
    """eta = mean^power, in place of the log of the mean."""

    power: float

    @property
    def name(self) -> str:  # type: ignore[override]
        named = {1.0: "identity", 0.5: "sqrt", -1.0: "inverse"}
        return named.get(self.power, f"power {self.power:g}")

    @property
    def direction(self) -> int:  # type: ignore[override]
        return 1 if self.power > 0 else -1

    def at(self, eta: Array) -> Mapped:
        log = _from_end(eta, _MARGIN * self.eta(self.typical))
        return log._replace(usual=log.usual / self.power, slope=log.slope / self.power)

    def eta(self, usual: Any) -> Any:
        return np.exp(clip(self.power * usual, -230, 230))

    @property
    def unit(self) -> float:
        return abs(self.power) * float(self.eta(self.typical))


@dataclass(frozen=True)
class LogOfMeasurement(OtherLink):
    """eta = log(mean), in place of the mean itself."""

    name: ClassVar[str] = "log"
    unit: ClassVar[float] = 1.0

    def at(self, eta: Array) -> Mapped:
        mean = bounded_mean(eta)
        return Mapped(mean, mean)

    def eta(self, usual: Any) -> Any:
        """A value that has no log stands at a tenth of the typical one."""
        return np.log(np.where(usual > 0, usual, self.typical / 10))

    def around(self, typical: float) -> OtherLink:
        if typical <= 0:
            raise ValueError("The log link needs a positive mean, but most responses are not.")
        return super().around(typical)


@dataclass(frozen=True)
class LogOfChance(OtherLink):
    """eta = log(p), in place of the logit. Its coefficients are the logs of risk ratios."""

    name: ClassVar[str] = "log"
    unit: ClassVar[float] = 1.0

    def at(self, eta: Array) -> Mapped:
        """With d = -log(p), the logit is ``-d - log(d) + log(h)``, where h = d / (1 - p)."""
        log_d, slope, outward, outside = _from_end(-eta, -_MARGIN * self.eta(self.typical))
        d = np.exp(np.maximum(log_d, -300.0))
        h = d / -np.expm1(-d)
        return Mapped(np.log(h) - d - log_d, h * slope, -outward, outside)

    def eta(self, usual: Any) -> Any:
        return special.log_expit(usual)


@dataclass(frozen=True)
class Chance(OtherLink):
    """eta = p, in place of the logit. Its coefficients are risk differences."""

    name: ClassVar[str] = "identity"

    def at(self, eta: Array) -> Mapped:
        """The logit is log(p) - log(q). The smaller of the two is the distance from an end."""
        side = np.where(eta < 0.5, 1.0, -1.0)
        log_near, slope, outward, outside = _from_end(np.minimum(eta, 1 - eta), _MARGIN * self.unit)
        far = -np.expm1(np.maximum(log_near, -300.0))
        return Mapped(side * (log_near - np.log(far)), slope / far, side * outward, outside)

    def eta(self, usual: Any) -> Any:
        return special.expit(usual)

    @property
    def unit(self) -> float:
        return 1 / (1 + math.exp(abs(self.typical)))
