"""Any family with the log link, and a share of structural zeros."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import Array, Mask, median
from robpen.densities.base import Moments
from robpen.families.base import Family, Likelihood
from robpen.families.rows import Rows

# As an outlier, the zero of a continuous response has this log density: it never is one.
_NEVER = -100.0


@dataclass(frozen=True)
class ZeroInflated(Family):
    """A row is 0 with the probability ``share``, and otherwise comes from the ``base``.

    eta is the base's linear predictor, and the mean is the overall one.
    """

    base: Family
    share: float = 0.1
    shape_range: ClassVar[tuple[float, float]] = (1e-5, 0.999)

    def __post_init__(self) -> None:
        for name in ("discrete", "scale_name", "ratio_name", "link_name"):
            object.__setattr__(self, name, getattr(self.base, name))
        object.__setattr__(self, "name", f"zero-inflated {self.base.name}")

    @property
    def heading(self) -> tuple[str, str]:
        return "Family:", f"ZI {self.base.heading[1]}"

    @property
    def shape(self) -> tuple[str, float]:
        return "zero share", self.share

    def reshaped(self, value: float) -> Family:
        return replace(self, share=value)

    def _for_base(self, rows: Rows) -> Rows:
        """The rows, with a stand-in for any zero that the base cannot have."""
        return rows if self.discrete else replace(rows, y=np.where(rows.y > 0, rows.y, 1.0))

    def _positive(self, rows: Rows) -> Rows:
        """The rows, of which only those that are surely from the base count."""
        return replace(self._for_base(rows), freq=rows.freq * self.located(rows))

    def located(self, rows: Rows) -> Any:
        return (rows.y > 0) | (not rows.freq @ (rows.y > 0))

    def _with_zeros(self, at: Likelihood, zero: Any) -> Likelihood:
        log_f = at.log_f + math.log1p(-self.share)
        own = log_f if self.discrete else -np.inf
        total = np.logaddexp(own, math.log(self.share))
        part = np.where(zero, np.exp(own - total), 1.0)
        t = None if at.t is None else part * at.t
        return Likelihood(np.where(zero, total, log_f), part * at.e, t)

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        return self._with_zeros(self.base.likelihood(self._for_base(rows), eta, scale), rows.y == 0)

    def log_jacobian(self, rows: Rows) -> Any:
        return self.base.log_jacobian(self._for_base(rows))

    def moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        whole = self.base.moments(rows, eta, scale, power)
        own = self.base.likelihood(self._for_base(Rows.of(0 * eta)), eta, scale)
        zero, rest = self._with_zeros(own, True), power * math.log1p(-self.share)
        # The base's sums, with its own term for zero exchanged for the inflated one.
        parts = [
            (np.exp(whole.log_mass + rest), whole[1:]),
            (-np.exp(power * own.log_f + rest) * self.discrete, _products(own)),
            (np.exp(power * zero.log_f), _products(zero)),
        ]
        mass = sum(weight for weight, _ in parts)
        means = [sum(weight * values[j] for weight, values in parts) / mass for j in range(5)]
        e, ee, t, et, tt = means
        return Moments(np.log(mass), e, np.abs(ee), t, et, np.abs(tt))

    def mean(self, eta: Array) -> Array:
        return (1 - self.share) * self.base.mean(eta)

    def mean_slope(self, eta: Array) -> Array:
        return (1 - self.share) * self.base.mean_slope(eta)

    def variance(self, mean: Array, scale: Any) -> Array:
        own = mean / (1 - self.share)
        return (1 - self.share) * (self.base.variance(own, scale) + self.share * own**2)

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        below, above = self.base.tails(self._for_base(rows), eta, scale)
        below = self.share + (1 - self.share) * below * ((rows.y > 0) | self.discrete)
        return below, np.where(rows.y > 0, (1 - self.share) * above, 1.0)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        left = (probability - self.share) / (1 - self.share)
        return self.base.quantile(left, rows, eta, scale) if left > 0 else 0 * eta

    def atom(self, rows: Rows, eta: Array, scale: Any) -> Any:
        return super().atom(rows, eta, scale) if self.discrete else self.share * (rows.y == 0)

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return self.base.invalid(rows) if self.discrete else (rows.y < 0, "0 or more")

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        return self.base.mode(rows, eta, scale)

    def linearized(self, rows: Rows) -> Array:
        values = self.base.linearized(self._for_base(rows))
        return np.where(rows.y > 0, values, median(values, self._positive(rows).mass))

    def center(self, rows: Rows) -> float:
        return self.base.center(self._positive(rows))

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        log_g, tail = self.base.contaminant(self._positive(rows))
        return np.where(rows.y > 0, log_g, _NEVER), tail & (rows.y > 0)

    @property
    def free_scale(self) -> bool:
        return self.base.free_scale

    def first_scale(self, rows: Rows, eta: Array) -> float:
        return self.base.first_scale(self._positive(rows), eta)

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        return self.base.scale_range(rows)

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        return self.base.supported_scale(self._positive(rows), eta, fitted, scale)

    def scale_floor(self, scale: float) -> float:
        return self.base.scale_floor(scale)

    def variance_factor(self, scale: float) -> float:
        return self.base.variance_factor(scale)


def _products(at: Likelihood) -> tuple[Any, ...]:
    """A response's own values of what ``Moments`` averages."""
    t = 0.0 if at.t is None else at.t
    return at.e, at.e**2, t, at.e * t, t**2
