"""Any family under another link than its usual one."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import Array, Mask, clip
from robpen.densities.base import Kink, Moments
from robpen.families.base import Family, Likelihood
from robpen.families.other_links import Mapped, OtherLink
from robpen.families.rows import Rows
from robpen.families.shape import Shape

# A log or a logit this far from the typical one is as good as at the end of its range.
_END = 60.0


@dataclass(frozen=True)
class Linked(Family):
    """The ``base`` at the usual predictor g(eta), where g is the ``link``.

    By the chain rule, the score for eta is the base's times g', and its information times g'^2.
    """

    base: Family
    link: OtherLink
    #: What is added to the usual predictor.
    shift: float = 0.0
    # Nothing moves slowly in the tails of these links.
    fade: ClassVar[float] = 0.0

    def __post_init__(self) -> None:
        for name in ("name", "discrete", "bounded", "long_tailed", "scale_name", "residual_name"):
            object.__setattr__(self, name, getattr(self.base, name))
        object.__setattr__(self, "link_name", self.link.name)
        ratio = "risk ratio" if self.bounded else "mean ratio"
        object.__setattr__(self, "ratio_name", ratio if self.link_name == "log" else None)

    def suited_to(self, rows: Rows) -> Family:
        rows = _without_offset(rows)
        base = self.base.suited_to(rows)
        # A count's center is that of y + 1/2, which says little where most counts are 0.
        counts = self.discrete and not self.bounded
        rare = counts and rows.share @ (rows.y > 0) < 0.5
        typical = np.log(rows.share @ (rows.y > 0) + 0.5 / rows.n) if rare else base.center(rows)
        return Linked(base, self.link.around(float(typical)))

    # The chain rule.

    def _mapped(self, eta: Array) -> tuple[Mapped, Any]:
        """The usual predictor, kept in the base's range; and how far beyond that it would lie."""
        at = self.link.at(eta)
        usual = at.usual + self.shift
        if self.base.location:
            return at._replace(usual=usual), 0.0
        inside = clip(usual, self.link.typical - _END, self.link.typical + _END)
        return at._replace(usual=inside), usual - inside

    def usual(self, eta: Array) -> Array:
        """The base's linear predictor."""
        return self._mapped(eta)[0].usual

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        mapped, beyond = self._mapped(eta)
        at = self.base.likelihood(rows, mapped.usual, scale)
        # A row that such a mean rules out goes on losing, so that a fit can find its way back.
        log_f = at.log_f + np.minimum(at.e * beyond, 0.0)
        return Likelihood(log_f, at.e * mapped.slope, at.t)

    def moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        mapped = self._mapped(eta)[0]
        return _chained(self.base.moments(rows, mapped.usual, scale, power), mapped.slope)

    def fisher(self, rows: Rows, eta: Array, scale: float) -> tuple[Any, Any]:
        """Out of range, the information that a row expects says nothing. If it pulls back, it gets
        the curvature with which its own step would end in range."""
        mapped = self._mapped(eta)[0]
        ee, tt = self.base.fisher(rows, mapped.usual, scale)
        ee = ee * mapped.slope**2
        if np.any(mapped.outside):
            needed = self.likelihood(rows, eta, scale).e / mapped.outward
            ee = np.where(mapped.outside & (needed > 0), needed, ee)
        return ee, tt

    def working(
        self, rows: Rows, eta: Array, scale: Any, power: float, kink: Kink | None
    ) -> Likelihood:
        """The same curvature. Nor does a row in range ask to more than double its distance from an
        end, near which its log density bends far more than it expects."""
        at = self.likelihood(rows, eta, scale)
        mapped = self._mapped(eta)[0]
        expected = self.base.fisher(rows, mapped.usual, scale)[0] * mapped.slope**2
        needed = at.e / mapped.outward / (expected + 1e-300)
        takes = np.where(mapped.outside, needed > 0, needed > 1)
        return at._replace(stiffness=np.where(takes, needed, 1.0))

    def information(self, rows: Rows, eta: Array, scale: float) -> Any:
        mapped = self._mapped(eta)[0]
        return self.base.information(rows, mapped.usual, scale) * mapped.slope**2

    @property
    def shape(self) -> Shape | None:
        own = self.base.shape
        if own is None:
            return None

        def moments(rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
            mapped = self._mapped(eta)[0]
            return _chained(own.moments(rows, mapped.usual, scale, power), mapped.slope)

        return own._replace(
            family_at=lambda values: replace(self, base=own.family_at(values)),
            scores=lambda rows, eta, scale: own.scores(rows, self.usual(eta), scale),
            moments=moments,
        )

    # The link.

    def mean(self, eta: Array) -> Array:
        return self.base.mean(self.usual(eta))

    moderate_mean = mean

    def mean_slope(self, eta: Array) -> Array:
        mapped = self._mapped(eta)[0]
        return self.base.mean_slope(mapped.usual) * mapped.slope

    def linearized(self, rows: Rows) -> Array:
        return self.link.eta(self.base.linearized(_without_offset(rows)))

    def center(self, rows: Rows) -> float:
        return float(self.link.eta(self.link.typical) - rows.share @ rows.offset)

    def unit(self, scale: Any) -> Any:
        return self.link.unit

    def spread(self, rows: Rows) -> float:
        return self.link.unit

    def unreachable(self, rows: Rows, eta: Array) -> Mask | None:
        return super().unreachable(rows, (eta - self.link.eta(self.link.typical)) / self.link.unit)

    def net_of_offset(self, rows: Rows) -> Array:
        return super().net_of_offset(rows) if self.link_name == "log" else self.observed(rows)

    # All else is the base's, at its own predictor.

    def variance(self, mean: Array, scale: Any) -> Array:
        return self.base.variance(mean, scale)

    def row_variance(self, rows: Rows, mean: Array, scale: Any) -> Array:
        return self.base.row_variance(rows, mean, scale)

    def unexplained(self, rows: Rows, mean: Array, scale: Any) -> Array:
        return self.base.unexplained(rows, mean, scale)

    def room(self, mean: Array, scale: float) -> Array:
        return self.base.room(mean, scale)

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        return self.base.tails(rows, self.usual(eta), scale)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        return self.base.quantile(probability, rows, self.usual(eta), scale)

    def atom(self, rows: Rows, eta: Array, scale: Any) -> Any:
        return self.base.atom(rows, self.usual(eta), scale)

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        return self.base.mode(rows, self.usual(eta), scale)

    def distances(self, rows: Rows, eta: Array, scale: Any) -> Array:
        return self.base.distances(rows, self.usual(eta), scale)

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return self.base.invalid(rows)

    def log_jacobian(self, rows: Rows) -> Any:
        return self.base.log_jacobian(rows)

    def located(self, rows: Rows) -> Any:
        return self.base.located(rows)

    def labelled(self, rows: Rows) -> bool:
        return self.base.labelled(rows)

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        return self.base.contaminant(_without_offset(rows))

    def outliers(self, rows: Rows, eta: Array, scale: Any) -> Mask:
        return self.base.outliers(rows, self.usual(eta), scale)

    def chance_of_flag(self, rows: Rows, eta: Array, scale: Any) -> Any:
        return self.base.chance_of_flag(rows, self.usual(eta), scale)

    def cutoffs(self, rows: Rows, row: Rows, eta: Array, scale: float) -> Array:
        return self.base.cutoffs(rows, row, self.usual(eta), scale)

    def probes(self, row: Rows, eta: float, scale: float, z: Array) -> Array:
        return self.base.probes(row, self.usual(np.array([eta])).item(), scale, z)

    @property
    def inflatable(self) -> bool:
        return self.base.inflatable

    @property
    def free_scale(self) -> bool:
        return self.base.free_scale

    @property
    def exact_at_floor(self) -> bool:
        return self.base.exact_at_floor

    def first_scale(self, rows: Rows, eta: Array) -> float:
        return self.base.first_scale(rows, self.usual(eta))

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        return self.base.scale_range(_without_offset(rows))

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        return self.base.supported_scale(rows, self.usual(eta), fitted, scale)

    def scale_floor(self, scale: float) -> float:
        return self.base.scale_floor(scale)

    def reported_scale(self, scale: float) -> float:
        return self.base.reported_scale(scale)

    def variance_factor(self, scale: float) -> float:
        return self.base.variance_factor(scale)


def _chained(at: Moments, slope: Array) -> Moments:
    return at._replace(e=at.e * slope, ee=at.ee * slope**2, et=at.et * slope)


def _without_offset(rows: Rows) -> Rows:
    """The rows as the base sees them: their offset is not on the scale of its predictor."""
    return replace(rows, offset=np.zeros(len(rows.y))) if np.any(rows.offset) else rows


def base_of(family: Family) -> Family:
    """The family under its usual link."""
    return family.base if isinstance(family, Linked) else family


def linked_like(family: Family, base: Family) -> Family:
    """Another base, under the link that a family has."""
    return replace(family, base=base) if isinstance(family, Linked) else base


def direction_of(family: Family) -> int:
    """1 if the family's mean rises with eta, and -1 if it falls."""
    return family.link.direction if isinstance(family, Linked) else 1
