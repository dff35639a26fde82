"""Ordered classes, by a cumulative link (McCullagh, 1980).

With the inverse link F and rising thresholds c_0, ..., c_(K-2),

    P(Y > k) = F(eta - c_k).

eta has an intercept, so the threshold at the median class is held at 0. The gaps between
neighbouring thresholds are the family's shape: gap j is the width of class j + 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robpen.arrays import Array, Mask, clip
from robpen.densities.base import Moments
from robpen.families import links
from robpen.families.base import Likelihood
from robpen.families.binomial import FLAG_LABEL_PROBABILITY
from robpen.families.classes import Classes
from robpen.families.rows import Rows
from robpen.families.shape import Shape

LINKS = ("logit", "probit")
# The gap of a class that no row has closes as far as this.
_NARROWEST_GAP = 1e-5
# At an end of the scale, or between separated classes, a gap opens as far as this.
_WIDEST_GAP = 60.0


class _Interval(NamedTuple):
    """A class's probability p = F(eta - lower threshold) - F(eta - upper threshold)."""

    log_p: Array
    #: The derivatives of log p in eta, and in the upper threshold.
    e: Array
    upper: Array


@dataclass(frozen=True)
class Ordinal(Classes):
    """The cumulative logit (proportional odds) or probit model.

    Examples
    --------
    >>> import robpen
    >>> data = {"grade": [1, 1, 2, 1, 3, 2, 3, 2, 3], "dose": [1, 2, 3, 4, 5, 6, 7, 8, 9]}
    >>> model = robpen.dpd("grade ~ dose", data, family=Ordinal("probit"), alpha=0, penalty=None)
    >>> model.fit().thresholds.index.tolist()
    ['1/2', '2/3']
    """

    link_name: str = "logit"
    #: A model takes these from its response: the gaps, and which threshold is 0.
    gaps: tuple[float, ...] = ()
    anchor: int = 0
    name = "ordinal"

    def __post_init__(self) -> None:
        if self.link_name not in LINKS:
            raise ValueError(
                f"The ordinal family takes the link logit or probit, not {self.link_name!r}."
            )

    @property
    def classes(self) -> int:  # type: ignore[override]
        return len(self.gaps) + 2

    @property
    def ratio_name(self) -> str | None:  # type: ignore[override]
        return "odds ratio" if self.link_name == "logit" else None

    @cached_property
    def by_gaps(self) -> Array:
        """The matrix that turns the gaps into the thresholds."""
        sums = np.tri(self.classes - 1, self.classes - 2, -1)
        return sums - sums[self.anchor]

    @cached_property
    def thresholds(self) -> Array:
        """The thresholds on the scale of eta, of which one is 0."""
        return self.by_gaps @ np.array(self.gaps)

    def suited_to(self, rows: Rows) -> "Ordinal":
        """The thresholds start from those of the model with no terms."""
        counts = np.bincount(rows.y.astype(np.intp), rows.mass) + 0.5
        thresholds = links.BY_NAME[self.link_name].eta(counts.cumsum()[:-1] / counts.sum())
        gaps = np.maximum(np.diff(thresholds), _NARROWEST_GAP)
        return replace(self, gaps=tuple(gaps.tolist()), anchor=int(np.abs(thresholds).argmin()))

    # The probabilities.

    def _interval(self, classes: Any, eta: Array) -> _Interval:
        """The probabilities of these classes. F is symmetric, so each is taken from the side on
        which both of its terms are small."""
        ends = np.concatenate([[-np.inf], self.thresholds, [np.inf]])
        lower, upper = ends[classes], ends[classes + 1]
        from_below = eta > (lower + upper) / 2
        near = np.where(from_below, upper - eta, eta - lower)
        link = links.BY_NAME[self.link_name]
        log_near, _, near_slope, _ = link.chances(near)
        log_far, _, far_slope, _ = link.chances(near - (upper - lower))
        # log F is concave. That bound on the ratio holds too where the link has cut eta off.
        log_ratio = np.minimum(log_far - log_near, -(upper - lower) * near_slope)
        rest = -np.expm1(log_ratio)
        at_near = near_slope / rest
        at_far = far_slope * np.exp(log_ratio) / rest
        e = np.where(from_below, at_far - at_near, at_near - at_far)
        return _Interval(log_near + np.log(rest), e, np.where(from_below, at_near, at_far))

    def _every_class(self, eta: Array) -> _Interval:
        return self._interval(np.arange(self.classes).reshape(-1, *[1] * eta.ndim), eta)

    def log_mean(self, eta: Array) -> Array:
        return self._every_class(eta).log_p

    def mean_slope(self, eta: Array) -> Array:
        at = self._every_class(eta)
        return np.exp(at.log_p) * at.e

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        return Likelihood(*self._interval(rows.y.astype(np.intp), eta)[:2])

    def moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        return _of_eta(self._every_class(eta), power)[0]

    # The gaps.

    @property
    def shape(self) -> Shape | None:
        if not self.gaps:
            return None
        return Shape(
            names=tuple(f"gap {j + 1}" for j in range(len(self.gaps))),
            values=np.array(self.gaps),
            low=_NARROWEST_GAP,
            high=_WIDEST_GAP,
            family_at=lambda values: replace(self, gaps=tuple(values.tolist())),
            scores=self._gap_scores,
            moments=self._gap_moments,
        )

    @property
    def _below_anchor(self) -> Array:
        return (np.arange(len(self.gaps)) < self.anchor)[:, None].astype(float)

    def _gap_scores(self, rows: Rows, eta: Array, scale: Any) -> Array:
        """With the first threshold held, gap j raises the upper threshold of class j + 1, and both
        of any higher class, which has the score -e. A gap below the anchor also lowers all the
        thresholds, which adds e."""
        at = self._interval(rows.y.astype(np.intp), eta)
        widened = np.arange(1, self.classes - 1)
        beyond = rows.y - widened[:, None]
        return at.upper * (beyond == 0) + at.e * (self._below_anchor - (beyond > 0))

    def _gap_moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        """The means of those scores. With the first threshold held, the lower of two gaps has the
        score -e wherever the higher has any, so their product is -e times that of the higher."""
        at = self._every_class(eta)
        of_eta, tilted = _of_eta(at, power)
        own = tilted[1:-1] * at.upper[1:-1]
        upper = at.upper[1:-1]
        e_above = _above(tilted * at.e)[1:]
        ee_above = _above(tilted * at.e**2)[1:]
        t = own - e_above
        et = own * at.e[1:-1] - ee_above
        gaps = np.arange(len(self.gaps))
        tt = -et[np.maximum.outer(gaps, gaps)]
        tt[gaps, gaps] = own * upper + ee_above

        added = self._below_anchor
        anchored_et = et + added * of_eta.ee
        tt[: self.anchor] += anchored_et
        tt[:, : self.anchor] += et[:, None]
        return of_eta._replace(t=t + added * of_eta.e, et=anchored_et, tt=tt)

    # The response on other scales.

    def linearized(self, rows: Rows) -> Array:
        """The middle of each row's interval. An open one counts as two units wide."""
        ends = np.concatenate([self.thresholds[:1] - 2, self.thresholds, self.thresholds[-1:] + 2])
        return ((ends[:-1] + ends[1:]) / 2)[rows.y.astype(np.intp)]

    def center(self, rows: Rows) -> float:
        above = (rows.mass @ (rows.y > self.anchor) + 0.5) / (rows.effective + 1)
        return float(links.BY_NAME[self.link_name].eta(above) - rows.share @ rows.offset)

    def residuals(self, rows: Rows, eta: Array, scale: Any) -> Array:
        """Pearson's, for the number of the class."""
        return self._standardized(rows.y, eta)

    def _standardized(self, y: Array, eta: Array) -> Array:
        chances = self.mean(eta)
        numbers = np.arange(self.classes)
        mean = numbers @ chances
        variance = np.sum(chances * (numbers[:, None] - mean) ** 2, axis=0)
        return (y - mean) / np.sqrt(variance + 1e-30)

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        below, above = _tails(self.mean(eta))
        return below[self.own(rows)], above[self.own(rows)]

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        return np.sum(self.mean(eta).cumsum(axis=0)[:-1] < probability, axis=0).astype(float)

    # The flags.

    def _flagged(self, rows: Rows, chances: Array) -> Mask:
        """Which classes would be flagged in each row: those beyond an improbable threshold. The
        thresholds share the limit for a binary label, and as there, it is lower for a rare tail."""
        shares = (self.observed(rows) @ rows.share)[:, None]
        limit = FLAG_LABEL_PROBABILITY / (self.classes - 1)
        low, high = (limit * clip(self.classes * tail, 1e-300, 1.0) for tail in _tails(shares))
        below, above = _tails(chances)
        return (below < low) | (above < high)

    def outliers(self, rows: Rows, eta: Array, scale: Any) -> Mask:
        return self._flagged(rows, self.mean(eta))[self.own(rows)]

    def chance_of_flag(self, rows: Rows, eta: Array, scale: Any) -> Any:
        chances = self.mean(eta)
        return np.sum(chances * self._flagged(rows, chances), axis=0)

    def cutoffs(self, rows: Rows, row: Rows, eta: Array, scale: float) -> Array:
        passing = np.flatnonzero(~self._flagged(rows, self.mean(eta)))
        return self._standardized(np.array([passing[0] - 0.5, passing[-1] + 0.5]), eta)


def _of_eta(at: _Interval, power: float) -> tuple[Moments, Array]:
    """The moments of the score for eta, and each class's share of the sum of p^power."""
    tilted = np.exp(power * at.log_p)
    mass = tilted.sum(axis=0)
    tilted /= mass
    first = tilted * at.e
    return Moments(np.log(mass), first.sum(axis=0), (first * at.e).sum(axis=0)), tilted


def _above(values: Array) -> Array:
    """For each class but the last, the sum of the values of those above it."""
    return values[:0:-1].cumsum(axis=0)[::-1]


def _tails(chances: Array) -> tuple[Array, Array]:
    """P(Y <= k) and P(Y >= k) for each class k."""
    return chances.cumsum(axis=0), chances[::-1].cumsum(axis=0)[::-1]
