"""Any family with the log link, and a share of structural zeros."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robpen.arrays import Array, Mask, median
from robpen.densities.base import Moments
from robpen.families.base import Family, Likelihood
from robpen.families.rows import Rows
from robpen.families.shape import Shape

# As an outlier, the zero of a continuous response has this log density: it never is one.
_NEVER = -100.0


@dataclass(frozen=True)
class ZeroInflated(Family):
    """A row is 0 with the probability ``share``, and otherwise comes from the ``base``.

    eta is the base's linear predictor, and the mean is the overall one.
    """

    base: Family
    share: float = 0.1

    def __post_init__(self) -> None:
        for name in ("discrete", "scale_name", "ratio_name", "link_name"):
            object.__setattr__(self, name, getattr(self.base, name))
        object.__setattr__(self, "name", f"zero-inflated {self.base.name}")

    @property
    def heading(self) -> tuple[str, str]:
        return "Family:", f"ZI {self.base.heading[1]}"

    @property
    def shape(self) -> Shape:
        return Shape(
            names=("zero share",),
            values=np.array([self.share]),
            low=1e-5,
            high=0.999,
            family_at=lambda values: replace(self, share=values.item()),
            scores=self._share_scores,
            moments=self._share_moments,
        )

    def _share_scores(self, rows: Rows, eta: Array, scale: Any) -> Array:
        """A zero has the probability ``share + (1 - share) f(0)``, and any other response has
        ``1 - share`` times its density f under the base."""
        of_zero = self._share_score_of_zero(self._base_at_zero(eta, scale))
        return np.where(rows.y == 0, of_zero, -1 / (1 - self.share))[None]

    def _base_at_zero(self, eta: Array, scale: Any) -> Likelihood:
        return self.base.likelihood(self._for_base(Rows.of(0 * eta)), eta, scale)

    def _share_score_of_zero(self, base: Likelihood) -> Array:
        chance = np.exp(base.log_f) * self.discrete
        return (1 - chance) / (self.share + (1 - self.share) * chance)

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
        log_mass, (one, e, t, _) = self._mean_products(rows, eta, scale, power)
        return Moments(log_mass, one[1], np.abs(e[1]), one[2], e[2], np.abs(t[2]))

    def _share_moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        log_mass, means = self._mean_products(rows, eta, scale, power)
        own = slice(2 if self.free_scale else 3, None)
        of_nuisance = means[0, own], means[1, own], means[own, own]
        return Moments(log_mass, means[0, 1], np.abs(means[1, 1]), *of_nuisance)

    def _mean_products(
        self, rows: Rows, eta: Array, scale: Any, power: float
    ) -> tuple[Array, Array]:
        """The log of the integral of f^power, and the mean of u u' under that. The vector u holds 1
        and the scores for eta, the log scale and the share.

        These are the base's sums, with its own term for zero exchanged for the inflated one.
        """
        base = self.base.moments(rows, eta, scale, power)
        base_zero = self._base_at_zero(eta, scale)
        zero = self._with_zeros(base_zero, True)
        log_rest = power * math.log1p(-self.share)
        usual = -1 / (1 - self.share)
        of_base = _products(base.e, base.t, usual, len(eta))
        of_base[1, 1] = base.ee
        of_base[2, 2] = base.tt
        of_base[1, 2] = of_base[2, 1] = base.et
        sums = np.exp(base.log_mass + log_rest) * of_base
        if self.discrete:
            of_its_zero = _products(base_zero.e, base_zero.t, usual, len(eta))
            sums -= np.exp(power * base_zero.log_f + log_rest) * of_its_zero
        of_zero = _products(zero.e, zero.t, self._share_score_of_zero(base_zero), len(eta))
        sums += np.exp(power * zero.log_f) * of_zero
        return np.log(sums[0, 0]), sums / sums[0, 0]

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


def _products(e: Any, t: Any, of_share: Any, n: int) -> Array:
    """u u' for n rows that have these scores."""
    u = np.array(np.broadcast_arrays(np.ones(n), e, 0.0 if t is None else t, of_share))
    return u[:, None] * u
