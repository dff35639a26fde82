"""What the extended BIC charges for a set of columns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from robpen.arrays import Index
from robpen.columns.groups import Groups


@dataclass(frozen=True)
class Charge:
    """``(k log n + 2 g log G - log g!) n / (n - 2k)`` for g of the G groups, with k columns.

    Counting unordered sets would take off ``2 log g!``, which lets in too many noise columns. Half
    of that makes them about as common as missed ones.
    """

    n: float
    candidates: int
    #: The number of unpenalized columns besides the intercept, which use up rows.
    forced: int

    @classmethod
    def of(cls, groups: Groups, n: float) -> "Charge":
        """The charge for a design with these groups."""
        forced = int(groups.sizes[groups.forced].sum()) - groups.intercept
        return cls(n, max(int(groups.free.sum()), 1), forced)

    def plain(self, count: Any, width: Any) -> Any:
        """The charge for ``count`` groups of ``width`` columns in all, were there many rows."""
        search = 2 * count * math.log(self.candidates) - special.gammaln(count + 1)
        return width * math.log(max(self.n, 3)) + search

    def __call__(self, count: Any, width: Any) -> Any:
        """The charge, which is infinite from half as many columns as rows."""
        room = 1 - 2 * width / max(self.n - self.forced, 1)
        return np.where(room > 0, self.plain(count, width) / np.maximum(room, 1e-9), np.inf)

    def total(self, groups: Groups, chosen: Index) -> float:
        """The charge for the penalized ones among the chosen groups."""
        sizes = groups.sizes[chosen[groups.free[chosen]]]
        return float(self(len(sizes), int(sizes.sum())))
