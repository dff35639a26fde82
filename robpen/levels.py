"""Factors with so many levels that their effects are absorbed, instead of being columns.

Their dummies are never formed: a sum over a level's rows stands for the product with its dummy.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from robpen.arrays import Array, Index, Mask

#: The column of a level that has none in the design.
REFERENCE = -1
# Several factors are solved for by conjugate gradients, until this share of the residual is left.
_RESIDUAL_LEFT = 1e-12
# That takes at most this many steps.
_CONJUGATE_STEPS = 1000
# A level or a column with this small a share of weight or of its sum of squares has none.
_NEGLIGIBLE = 1e-13


@dataclass(frozen=True)
class Factor:
    """Each row's level, and each level's column in the design."""

    codes: Index
    columns: Index
    #: Whether the effects share a prior whose variance is estimated, or have none.
    random: bool = False

    def __getitem__(self, rows: Any) -> "Factor":
        return replace(self, codes=self.codes[rows])


def _connected(first: Factor, second: Factor, counted: Mask) -> int:
    """The number of components in the graph in which each counted row joins its two levels."""
    count = len(first.columns) + len(second.columns)
    ends = first.codes[counted], len(first.columns) + second.codes[counted]
    graph = sparse.coo_array((np.ones(len(ends[0]), bool), ends), (count, count))
    component = csgraph.connected_components(graph, directed=False)[1]
    return len(np.unique(component[ends[0]]))


@dataclass(frozen=True)
class Levels:
    """The levels of some factors, one factor after another.

    An effect is its coefficient times the root of the factor's number of levels. Dummies of that
    height have the size of standardized columns.
    """

    factors: tuple[Factor, ...]

    def __getitem__(self, rows: Any) -> "Levels":
        return Levels(tuple(factor[rows] for factor in self.factors))

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def sizes(self) -> Index:
        """The number of levels in each factor."""
        return np.array([len(factor.columns) for factor in self.factors])

    @cached_property
    def bounds(self) -> Index:
        """Factor f has the levels ``bounds[f]:bounds[f + 1]``."""
        return np.r_[0, np.cumsum(self.sizes)]

    @cached_property
    def heights(self) -> Array:
        """Each level's effect for a coefficient of 1."""
        return np.repeat(np.sqrt(self.sizes), self.sizes)

    @cached_property
    def codes(self) -> Index:
        """Each row's level in each factor, as a position among all the levels."""
        return np.array([factor.codes for factor in self.factors]) + self.bounds[:-1, None]

    @cached_property
    def _dummies(self) -> Any:
        count, n = self.codes.shape
        at = self.codes.T.ravel()
        return sparse.csc_array((self.heights[at], at, np.arange(n + 1) * count), (len(self), n))

    def at(self, coef: Array) -> Array:
        """Each row's effect. Like ``total``, it works along the last axis."""
        return (coef * self.heights).take(self.codes, axis=-1).sum(axis=-2)

    def total(self, values: Array) -> Array:
        """The products of the rows' values with the dummies."""
        return (self._dummies @ values.T).T

    def shared(self, mass: Array) -> Index:
        """For each factor without a prior, the directions that larger ones already span.

        Two factors share one for each set of levels that their rows connect. A third is credited
        only with what it shares with one other, so from three on the count may be too low.
        """
        found = np.zeros(len(self.factors), np.intp)
        larger: list[Factor] = []
        for at in np.argsort(-self.sizes, kind="stable"):
            factor = self.factors[at]
            if not factor.random:
                found[at] = max((_connected(factor, each, mass > 0) for each in larger), default=0)
                larger.append(factor)
        return found

    def freedom(self, mass: Array) -> int:
        """The degrees of freedom that the factors without a prior take, beside a constant: the
        rank of their dummies."""
        fixed = [factor for factor in self.factors if not factor.random]
        if not fixed:
            return 0
        present = sum(np.count_nonzero(np.bincount(factor.codes, mass)) for factor in fixed)
        constant = all(REFERENCE in factor.columns for factor in fixed)
        return int(present - self.shared(mass).sum() - constant)

    def medians(self, values: Array, counted: Mask) -> Array:
        """Coefficients that follow the median value in each level's ``counted`` rows.

        Of two middle values, the one that is nearer to the other levels wins: where half of a
        level's rows are wrong, nothing else says which half.
        """
        effects = np.zeros(len(self))
        left = values[counted]
        for codes in np.tile(self.codes[:, counted], (2 * len(self.factors) - 1, 1)):
            order = np.argsort(left)
            ordered = left[order[np.argsort(codes[order], kind="stable")]]
            counts = np.bincount(codes, minlength=len(self))
            present = np.flatnonzero(counts)
            middle = (2 * np.cumsum(counts) - counts - 1)[present]
            lower, upper = ordered[middle // 2], ordered[(middle + 1) // 2]
            step = np.zeros(len(self))
            step[present] = np.where(lower / 2 + upper / 2 > np.median(lower), lower, upper)
            effects = effects + step
            left = left - step[codes]
        return effects / self.heights


@dataclass(frozen=True)
class Absorbed:
    """Weighted least squares on the levels' dummies, with a ridge."""

    levels: Levels
    weights: Array
    ridge: Any = 0.0

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal of the Gram matrix, which with one factor is all of it."""
        return self.levels.total(self.weights) * self.levels.heights + self.ridge

    @cached_property
    def inverse(self) -> Array:
        """Its inverse, with 0 for a level that has no weight."""
        real = self.diagonal > _NEGLIGIBLE * np.mean(self.diagonal - self.ridge)
        return real / np.where(real, self.diagonal, 1.0)

    def solve(self, totals: Array) -> Array:
        """The inverse of the Gram matrix times ``totals``, along their last axis."""
        direction = totals * self.inverse
        levels = self.levels
        if len(levels.factors) == 1:
            return direction

        def dot(first: Array, second: Array) -> Array:
            return np.sum(first * second, axis=-1, keepdims=True)

        found = np.zeros(totals.shape)
        left = totals
        size = start = dot(left, direction)
        for _ in range(_CONJUGATE_STEPS):
            open_ = size > _RESIDUAL_LEFT**2 * start
            image = levels.total(self.weights * levels.at(direction)) + self.ridge * direction
            curvature = dot(direction, image)
            # The factors share the constant, along which rounding alone can leave a residual.
            open_ &= curvature > _RESIDUAL_LEFT * dot(direction**2, self.diagonal)
            if not open_.any():
                break
            length = open_ * size / np.where(open_, curvature, 1.0)
            found = found + length * direction
            left = left - length * image
            before = size
            size = dot(left, left * self.inverse)
            direction = left * self.inverse + size / (before + 1e-300) * direction
        return found

    def within(self, Z: Array) -> tuple[Array, Array]:
        """What the levels leave of the columns in the rows of ``Z``, and its coefficients on them.

        A column that the levels explain, as they do the intercept, comes out as exactly zero.
        """
        coef = self.solve(self.levels.total(Z * self.weights))
        left = Z - self.levels.at(coef)
        if not np.any(self.ridge):
            left[left**2 @ self.weights <= _NEGLIGIBLE * (Z**2 @ self.weights)] = 0.0
        return left, coef

    @property
    def leverage(self) -> Array:
        """Each row's leverage for each unit of its weight. Several factors count as orthogonal,
        each with the share of its levels that larger ones do not span."""
        levels = self.levels
        present = np.add.reduceat(self.inverse > 0, levels.bounds[:-1], dtype=np.intp)
        own = np.clip(1 - levels.shared(self.weights) / present.clip(1), 0.0, 1.0)
        return levels.at(self.inverse * levels.heights * np.repeat(own, levels.sizes))


def contrasts(levels: Levels, mass: Array) -> tuple[Index, Any]:
    """The design's columns for the levels that have rows, and what each takes from the levels'
    coefficients. The intercept, if it is among them as REFERENCE, takes the reference levels."""
    columns = []
    rows = []
    references = []
    present = levels.total(mass) > 0
    each = sparse.diags(levels.heights, format="csr")
    for factor, first in zip(levels.factors, levels.bounds, strict=False):
        own = np.flatnonzero(present[first : first + len(factor.columns)])
        if REFERENCE in factor.columns:
            references.append(each[first + own[:1]])
            rows.append(each[first + own[1:]] - each[np.full(len(own) - 1, first + own[0])])
            columns.append(factor.columns[own[1:]])
        else:
            rows.append(each[first + own])
            columns.append(factor.columns[own])
    if references:
        columns.append(np.array([REFERENCE]))
        rows.append(sum(references[1:], references[0]))
    return np.concatenate(columns), sparse.csr_array(sparse.vstack(rows))


def placed(matrix: Any, places: Index, count: int) -> Any:
    """A sparse matrix of ``count`` rows, which has those of ``matrix`` at these ``places``."""
    cells = np.ones(len(places)), (places, np.arange(len(places)))
    return sparse.csr_array(cells, (count, len(places))) @ matrix
