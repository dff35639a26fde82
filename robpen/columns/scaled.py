"""The columns as the solver sees them: centered and scaled, without a copy of the matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from robpen.arrays import HUGE, Array, Index, Mask, clip
from robpen.columns import passes
from robpen.columns.groups import INTERCEPT, Groups
from robpen.kernels.cholesky import aliased, least_squares

# A column whose spread is this small a part of its mean is constant but for rounding.
_CONSTANT = 1e-13


def standardize(block: Array, center: Array, scale: Array) -> Array:
    """Standardize in place a block that has one column of the design in each row."""
    with np.errstate(over="ignore"):
        block -= center[:, None]
        block /= scale[:, None]
    return block.clip(-HUGE, HUGE, out=block)


def raw_block(X: Any, columns: Index) -> Array:
    """The given columns, one in each row, with ones for the intercept."""
    if not len(columns) or columns[0] != INTERCEPT:
        return passes.dense(X, columns)
    block = passes.dense(X, columns) if X.shape[1] else np.empty((1, X.shape[0]))
    block[0] = 1.0
    return block


class Columns:
    """A design whose columns have mean 0 and variance 1 under the given row weights.

    The weights are the robust start's, so a wrong row does not set the scale, and a gross value
    in a row that fits cannot buy its column a way in. The columns of a group are made orthonormal,
    which makes the penalty blind to how a factor is coded. Constant columns, and those that repeat
    others in their group or among the unpenalized ones, are left out of ``groups``.
    """

    def __init__(self, X: Any, groups: Groups, weights: Array, standardized: bool = True) -> None:
        self.X = X
        self.weights = weights = weights / weights.sum()
        self.center, self.scale, constant = _moments(X, weights, groups.intercept)
        self._deviation = self.scale.copy()
        self.groups = groups.without(constant[groups.order])
        self._rotations: dict[int, Array] = {}
        self._drop_aliased(self.groups.forced)
        joint = np.flatnonzero(self.groups.sizes > 1)
        self._drop_aliased(*joint[:, None])
        #: The penalty sees ``unit`` times the norm of a group's coefficients.
        self.unit = np.ones(len(groups))
        if standardized:
            self._rotations = {g: self._orthonormalizer(g) for g in joint.tolist()}
        else:
            sizes = self.groups.sizes
            common = np.exp(self.groups.sums(np.log(self.scale[self.groups.order])) / sizes.clip(1))
            self.scale[self.groups.order] = np.repeat(common, sizes)
            self.unit = 1 / common
        self._rotation = self._all_rotations() if self._rotations else None

    def _gram(self, chosen: Index) -> Array:
        block = self.take(chosen)
        return (block * self.weights) @ block.T

    def _drop_aliased(self, *sets: Index) -> None:
        dead = np.zeros(len(self.groups.order), dtype=bool)
        for chosen in sets:
            if self.groups.sizes[chosen].sum() > 1:
                dead[self.groups.positions(chosen)] = aliased(self._gram(chosen))
        self.groups = self.groups.without(dead)

    def _orthonormalizer(self, group: int) -> Array:
        return np.linalg.inv(np.linalg.cholesky(self._gram(np.array([group]))))

    def _all_rotations(self) -> Any:
        """The rotations as one sparse matrix over the positions of ``groups``."""
        bounds, blocks, done = self.groups.bounds, [], 0
        for group, rotation in self._rotations.items():
            blocks += [sparse.identity(bounds[group] - done)] * int(bounds[group] > done)
            blocks.append(rotation)
            done = bounds[group + 1]
        blocks += [sparse.identity(bounds[-1] - done)] * int(bounds[-1] > done)
        return sparse.csr_array(sparse.block_diag(blocks))

    def _rotate(self, chosen: Index, block: Array) -> Array:
        if self._rotations:
            sizes = self.groups.sizes[chosen]
            for group, last, size in zip(chosen.tolist(), sizes.cumsum(), sizes, strict=True):
                if group in self._rotations:
                    block[last - size : last] = self._rotations[group] @ block[last - size : last]
        return block

    def take(self, chosen: Index) -> Array:
        """The standardized columns of the chosen groups, one in each row."""
        return self.standardized(chosen, raw_block(self.X, self.groups.columns(chosen)))

    def standardized(self, chosen: Index, block: Array) -> Array:
        """Turn a block of those columns in the user's units into standardized ones, in place."""
        columns = self.groups.columns(chosen)
        return self._rotate(chosen, standardize(block, self.center[columns], self.scale[columns]))

    def products(self, vector: Array) -> Array:
        """The inner product of every standardized column with ``vector``, by position."""
        found = passes.products(self.X, vector[None], self.center[:-1], self.scale[:-1])[0]
        found = np.append(found, vector.sum())[self.groups.order]
        return found if self._rotation is None else self._rotation @ found

    def correlated(self, block: Array, least: float) -> list[tuple[Index, Array]]:
        """For each row of ``block``, the columns whose correlation with it exceeds ``least``."""
        vectors = block / np.sqrt(block**2 @ self.weights)[:, None] * self.weights
        found = passes.products(self.X, vectors, self.center[:-1], self._deviation[:-1])
        hits = [np.flatnonzero(np.abs(row) > least) for row in found]
        return [(at, row[at]) for at, row in zip(hits, found, strict=True)]

    def to_user(self, chosen: Index, coef: Array) -> Array:
        """Standardized coefficients, along the first axis, in the user's units."""
        columns = self.groups.columns(chosen)
        if self._rotation is not None:
            positions = self.groups.positions(chosen)
            coef = self._rotation[positions][:, positions].T @ coef
        coef = (coef.T / self.scale[columns]).T
        if self.groups.intercept:
            coef[0] -= self.center[columns] @ coef
        return coef

    def project(self, Z: Array, values: Array) -> Array:
        """The coefficients on the columns in the rows of ``Z`` that come closest to ``values``."""
        return least_squares(Z, self.weights, values)


def _moments(X: Any, weights: Array, centered: bool) -> tuple[Array, Array, Mask]:
    """Weighted means and standard deviations, then the intercept's 0 and 1."""
    p, weights = X.shape[1], weights[None]
    wide, center = np.full(p, 1e260), np.zeros(p)
    # Each pass divides by a number large enough that no cell is cut off and no square overflows.
    if centered:
        center = passes.products(X, weights * 1e260, center, wide)[0]
    rough = passes.products(X, weights * 1e260, center, wide, passes.ABSOLUTE)[0]
    constant = rough <= _CONSTANT * np.abs(center)
    rough = np.where(constant, 1.0, clip(rough, 1e-300, 1e300))
    scale = rough * np.sqrt(passes.products(X, weights, center, rough, passes.SQUARED)[0])
    return (
        np.append(center, 0.0),
        np.append(np.where(constant, 1.0, scale), 1.0),
        np.append(constant, False),
    )
