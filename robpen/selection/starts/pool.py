"""A dense, robustly scaled copy of the columns that the searches work on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from robpen.arrays import MAD_TO_SD, Array, Index, Mask
from robpen.columns.groups import Groups
from robpen.columns.scaled import raw_block, standardize

#: A cell this many robust scales from its column's median is suspect. Normal data have one such
#: cell in thousands, even with the scale estimated from a hundred rows.
SUSPECT = 4.5
# Beyond this many rows, a sample of them gives the medians.
_MANY_ROWS = 10_000


def robust_scales(block: Array, centered: bool = True) -> tuple[Array, Array]:
    """Each row's median, and the scaled median of its nonzero deviations from that.

    Leaving out the zero deviations gives a dummy or a mostly zero column a scale. A constant
    gets the scale zero.
    """
    n = block.shape[1]
    deviations = np.sort(block, axis=1)
    center = deviations[:, (n - 1) // 2].copy() if centered else np.zeros(len(block))
    with np.errstate(over="ignore"):
        deviations -= center[:, None]
    np.abs(deviations, out=deviations).sort(axis=1)
    middle = (n - 1 + np.count_nonzero(deviations == 0, axis=1)) // 2
    found = deviations[np.arange(len(block)), np.minimum(middle, n - 1)]
    return center, MAD_TO_SD * np.minimum(found, 1e300, dtype=float)


@dataclass(frozen=True)
class Pool:
    """The columns of some groups, one in each row of ``Z``."""

    #: The groups' numbers in the whole design.
    ids: Index
    groups: Groups
    Z: Array

    @classmethod
    def of(cls, X: Any, groups: Groups, ids: Index) -> "Pool":
        """The pool of the groups ``ids``, which are sorted."""
        local = groups.take(ids)
        block = raw_block(X, local.order)
        # The stride is a prime, which keeps it out of step with any pattern in the rows.
        center, scale = robust_scales(
            block[:, :: 13 if block.shape[1] > _MANY_ROWS else 1], groups.intercept
        )
        if block.shape[1] > _MANY_ROWS:
            rare = np.flatnonzero(scale == 0)[groups.intercept :]
            center[rare], scale[rare] = robust_scales(block[rare], groups.intercept)
        scale[scale == 0] = 1.0
        if groups.intercept:
            center[0] = 0.0
        return cls(ids, local, standardize(block, center, scale))

    @cached_property
    def suspect(self) -> Mask:
        """Which cells lie far from the rest of their column."""
        return np.abs(self.Z) > SUSPECT

    @cached_property
    def has_rare_values(self) -> bool:
        """Whether some column sits at its median in most rows, as a rare dummy does."""
        nonzeros = np.count_nonzero(self.Z[:, :_MANY_ROWS], axis=1)
        return bool(np.any(4 * nonzeros < min(self.Z.shape[1], _MANY_ROWS)))

    def trimmed(self) -> "Pool":
        """The pool with its suspect cells set to the median, so that no row has great leverage."""
        return replace(self, Z=np.where(self.suspect, 0.0, self.Z))

    def rows(self, index: Index) -> "Pool":
        """The pool on some of the rows."""
        return replace(self, Z=np.ascontiguousarray(self.Z[:, index]))

    def block(self, chosen: Index) -> Array:
        """The columns of the chosen groups."""
        return self.Z[self.groups.positions(chosen)]
