"""The prior on which terms are in the model.

The *main* terms are those that need no other selected term. Their number has a prior, and all sets
of one size are equally probable. A curve or an interaction can only join its parents, which have
paid for the search, so it has odds of its own. Offering curves and pairs then makes no main term
harder to select.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from robpen.arrays import Array, Index, Mask
from robpen.columns.groups import Groups

#: Each further term is this much less probable, so the data must favour a larger model by the odds
#: that Jeffreys calls substantial. All supports of one size are equally probable, which is what
#: pays for the search through them.
ODDS = 3.0
# The odds against a curve or an interaction whose parents are in are those that he calls strong.
# Where the formula offers fewer such terms than this, their number takes its place.
_CHILD_ODDS = 10.0


def log_choose(total: int, count: Index | int) -> Array:
    """The log of the number of ways to choose ``count`` of ``total``."""
    return -math.log(total + 1) - special.betaln(total - count + 1, count + 1)


@dataclass(frozen=True)
class Prior:
    """Minus twice the log of a support's probability, less that of the empty one."""

    groups: Groups
    #: What each term costs beyond a typical one, for its penalty weight; NaN if it is not chosen.
    #: For a term that is no main one, it includes ``odds``: twice the log of those against it.
    extra: Array
    main: Mask
    odds: Array

    @classmethod
    def of(cls, groups: Groups) -> "Prior":
        """The prior in which a weight w times the median one multiplies the odds against a term
        by ``w ODDS^(w - 1)``: they vanish with w, and their log grows like a penalty."""
        extra = np.full(len(groups), np.nan)
        weights = groups.factor[groups.free]
        if len(weights):
            weights = weights / np.median(weights)
            extra[groups.free] = 2 * (np.log(weights) + (weights - 1) * math.log(ODDS))
        if groups.heredity is None:
            return cls(groups, extra, groups.free, np.zeros(len(groups)))
        is_child = groups.free & (groups.heredity.parents @ groups.free.astype(float) > 0)
        odds = is_child * 2 * math.log(min(_CHILD_ODDS, max(int(is_child.sum()), 1)))
        return cls(groups, extra + odds, groups.free & ~is_child, odds)

    @cached_property
    def _terms(self) -> int:
        return int(self.main.sum())

    def of_size(self, count: Index | int) -> Array:
        """The cost of any support of ``count`` typical main terms."""
        return 2 * (count * math.log(ODDS) + log_choose(self._terms, count))

    @cached_property
    def shares(self) -> Array:
        """Each term's weight in a background of small effects, in columns. A curve or an
        interaction counts as a part of one column, by its odds."""
        groups = self.groups
        shares = np.where(self.main, groups.sizes, groups.count * np.exp(-self.odds / 2))
        return np.where(groups.free, shares, 0.0)

    def sizes_among(self, pool: Index) -> Index:
        """The numbers of main terms that a walk over a pool can hold, and one more."""
        return np.arange(self.main[pool].sum() + 2).clip(max=self._terms)

    def __call__(self, chosen: Index) -> float:
        extra = self.extra[chosen[self.groups.free[chosen]]]
        return float(self.of_size(int(self.main[chosen].sum())) + extra.sum())
