"""Which columns enter and leave the model together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from robpen.arrays import Array, Index, Mask
from robpen.columns.heredity import Heredity

#: The intercept's column number. It has a place after the last column in arrays over columns.
INTERCEPT = -1


@dataclass(frozen=True)
class Groups:
    """Group g holds the columns ``order[bounds[g]:bounds[g + 1]]``.

    A column on its own is a group of one, and the intercept, if there is one, is group 0. With
    several linear predictors, each column stands ``count`` times in a row, once for each.
    """

    order: Index
    bounds: Index
    #: Each group's factor on lambda: 0 for one that is always kept, infinite for one never kept.
    factor: Array
    count: int = 1
    heredity: Heredity | None = None
    #: Which groups are curves, if any are. Their columns come in the units of their prior.
    curved: Mask | None = None

    @classmethod
    def of(
        cls, labels: Index, factors: Array, intercept: bool, curved: Mask | None = None
    ) -> "Groups":
        """Groups from a label in 0, 1, ... and a factor on lambda for each column, which may be
        a curve's."""
        order = np.argsort(labels, kind="stable")
        sizes = np.bincount(labels)
        factor = np.bincount(labels, factors) / np.maximum(sizes, 1)
        if intercept:
            order = np.r_[INTERCEPT, order]
            sizes = np.r_[1, sizes]
            factor = np.r_[0.0, factor]
        bounds = np.r_[0, np.cumsum(sizes)]
        if curved is None or not curved.any():
            return cls(order, bounds, factor)
        return cls(order, bounds, factor, curved=np.append(curved, False)[order[bounds[:-1]]])

    def __len__(self) -> int:
        return len(self.factor)

    @cached_property
    def intercept(self) -> bool:
        """Whether group 0 is the intercept."""
        return bool(len(self.order) and self.order[0] == INTERCEPT)

    @property
    def lead(self) -> int:
        """The number of the intercept's coefficients."""
        return self.count * self.intercept

    def level(self, coef: Array) -> Any:
        """The intercept's part in the linear predictors."""
        return coef[: self.lead, None] if self.lead > 1 else coef[: self.lead].sum()

    def repeated(self, count: int) -> "Groups":
        """The same groups for so many linear predictors."""
        if count == self.count:
            return self
        order = self.order[:: self.count]
        bounds = self.bounds // self.count
        return replace(self, order=np.repeat(order, count), bounds=bounds * count, count=count)

    @cached_property
    def alone(self) -> Mask:
        """Which groups are one column, and no curve."""
        return (self.sizes == self.count) & ~self.curves

    @cached_property
    def curves(self) -> Mask:
        """Which groups are curves."""
        return np.zeros(len(self), bool) if self.curved is None else self.curved

    @cached_property
    def curve_columns(self) -> Index:
        """The columns of the curves."""
        return self.order[self.curves[self.owner]]

    @cached_property
    def sizes(self) -> Index:
        """The number of columns in each group."""
        return self.bounds[1:] - self.bounds[:-1]

    @cached_property
    def owner(self) -> Index:
        """The group at each position of ``order``."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def single(self) -> bool:
        """Whether every group is one coefficient."""
        return bool((self.sizes == 1).all())

    @cached_property
    def forced(self) -> Index:
        """The groups that are always kept."""
        return np.flatnonzero((self.factor == 0) & (self.sizes > 0))

    @cached_property
    def free(self) -> Mask:
        """Which groups the penalty decides on."""
        return (self.factor > 0) & (self.factor < np.inf) & (self.sizes > 0)

    @cached_property
    def open(self) -> Index:
        """The groups that may be in a model."""
        return np.flatnonzero((self.factor < np.inf) & (self.sizes > 0))

    def present(self, chosen: Index) -> Index:
        """The chosen groups that have columns, with their parents and the forced ones."""
        return np.union1d(self.with_parents(chosen[self.sizes[chosen] > 0]), self.forced)

    def parents_of(self, chosen: Index) -> Index:
        """The groups that the chosen ones need beside them."""
        if self.heredity is None:
            return chosen[:0]
        needed = np.unique(self.heredity.parents[chosen].indices).astype(np.intp)
        return needed[self.sizes[needed] > 0]

    def with_parents(self, chosen: Index) -> Index:
        """The chosen groups and those."""
        return chosen if self.heredity is None else np.union1d(chosen, self.parents_of(chosen))

    def parents_among(self, pool: Index) -> tuple[Index, Index]:
        """``bounds`` and ``parents``, such that the group at position g of the pool needs those at
        the positions ``parents[bounds[g]:bounds[g + 1]]``."""
        if self.heredity is None:
            return np.zeros(len(pool) + 1, np.intp), pool[:0]
        needs = self.heredity.parents[pool][:, pool]
        return needs.indptr.astype(np.intp), needs.indices.astype(np.intp)

    def positions(self, chosen: Index) -> Index:
        """Where the columns of the chosen groups stand in ``order``."""
        if self.single:
            return chosen
        sizes = self.sizes[chosen]
        return np.arange(sizes.sum()) + np.repeat(
            self.bounds[chosen] + sizes - sizes.cumsum(), sizes
        )

    def columns(self, chosen: Index) -> Index:
        """The columns of the chosen groups."""
        return self.order[self.positions(chosen)]

    def of_columns(self, count: int) -> Index:
        """The group of each of a design's ``count`` columns, or -1 for one that is in none."""
        found = np.full(count + 1, -1, np.intp)
        found[self.order] = self.owner
        return found[:-1]

    def take(self, chosen: Index) -> "Groups":
        """The chosen groups, numbered anew, and without their heredity."""
        bounds = np.zeros(len(chosen) + 1, dtype=np.intp)
        np.cumsum(self.sizes[chosen], out=bounds[1:])
        curved = None if self.curved is None else self.curved[chosen]
        return Groups(self.columns(chosen), bounds, self.factor[chosen], self.count, curved=curved)

    def without(self, dead: Mask) -> "Groups":
        """The same groups, less the columns marked at their positions. Some may become empty."""
        if not dead.any():
            return self
        bounds = np.r_[0, np.cumsum(~dead)][self.bounds]
        return replace(self, order=self.order[~dead], bounds=bounds)

    def sums(self, values: Array) -> Array:
        """Each group's total of values that are given by position."""
        if self.single:
            return values
        return np.bincount(self.owner, values, len(self)).astype(float, copy=False)

    def norms(self, values: Array) -> Array:
        """Each group's Euclidean norm of values that are given by position."""
        return np.abs(values) if self.single else np.sqrt(self.sums(values * values))

    def carry(self, old: Index, values: Array, new: Index) -> Array:
        """Values for the columns of the groups ``old``, laid out for the groups ``new``."""
        everywhere = np.zeros(len(self.order))
        everywhere[self.positions(old)] = values
        return everywhere[self.positions(new)]
