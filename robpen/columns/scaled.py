"""The columns as the solver sees them: centered and scaled, without a copy of the matrix."""

import copy
import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from robpen.arrays import Array, Index, Mask, against_first, clip
from robpen.columns import passes
from robpen.columns.bulk import DOUBTFUL, Bulk
from robpen.columns.groups import INTERCEPT, Groups
from robpen.kernels.cholesky import ALIASED, aliased, least_squares
from robpen.kernels.gram import weighted_gram
from robpen.levels import Absorbed, Levels

# A column whose spread is this small a part of its mean is constant but for rounding.
_CONSTANT = 1e-13
# A rough variance that is off by this factor would cost digits.
_ASTRAY = 100.0
# A covariance this small between standardized columns is rounding.
_ORTHOGONAL = 1e-8


class Columns:
    """A design whose columns have mean 0 and variance 1 under the given row weights.

    Under a robust fit's weights, a wrong row does not set the scale. Before there is such a fit,
    a ``bulk`` keeps the far cells out of it. The columns of a group are made orthonormal, which
    makes a penalty or a prior blind to how a factor is coded. Constant columns, and those that
    repeat others in their group or among the groups that go ``together``, are left out of
    ``groups``. So are those among the latter that absorbed ``levels`` explain, and the penalized
    groups that the levels and the kept groups span.

    The columns of a curve are only centered. Their unequal variances are its prior.
    """

    def __init__(
        self,
        X: Any,
        groups: Groups,
        weights: Array,
        standardized: bool = True,
        *,
        bulk: Bulk | None = None,
        near: "Columns | None" = None,
        together: Index | None = None,
        levels: Levels | None = None,
    ) -> None:
        self.X = X
        self._levels = levels
        self._arguments = groups, standardized, bulk
        self.weights = weights = weights / weights.sum()
        of_curves = groups.curve_columns
        if bulk is not None and len(of_curves):
            # A curve is bounded, so it has no far cells.
            bulk = bulk._replace(reach=bulk.reach.copy())
            bulk.reach[of_curves] = np.inf
        self.center, self.scale, self._reach = _moments(X, weights, groups.intercept, bulk, near)
        #: Which columns have too many far cells for chance.
        self.doubted = np.append(
            np.zeros(X.shape[1], bool) if bulk is None else bulk.reach == DOUBTFUL, False
        )
        constant = self.scale == 0
        self.scale[constant] = 1.0
        #: Each column's standard deviation.
        self.deviation = self.scale.copy()
        self.scale[of_curves] = 1.0
        #: For each group, the penalty on a curve's squared coefficients; None if there are none.
        self.smoothing: Array | None = None
        count = groups.count
        groups = groups.repeated(1)
        #: The groups with each column once. Blocks of columns follow these.
        self.distinct = groups.without(constant[groups.order])
        self._rotations: dict[int, Array] = {}
        forced = self.distinct.forced
        self._drop_aliased(
            forced if together is None else np.r_[forced, np.setdiff1d(together, forced)]
        )
        self._drop_spanned(forced)
        self._drop_aliased(*np.flatnonzero(self.distinct.sizes > 1)[:, None], within=False)
        #: The penalty sees ``unit`` times the norm of a group's coefficients.
        self.unit = np.ones(len(groups))
        if standardized:
            joint = np.flatnonzero((self.distinct.sizes > 1) & ~groups.curves).tolist()
            self._rotations = {g: self._orthonormalizer(g) for g in joint}
        else:
            sizes = self.distinct.sizes
            common = np.exp(
                self.distinct.sums(np.log(self.scale[self.distinct.order])) / sizes.clip(1)
            )
            self.scale[self.distinct.order] = np.repeat(common, sizes)
            self.unit = 1 / common
        self._rotation = self._all_rotations() if self._rotations else None
        self.groups = self.distinct.repeated(count)

    @cached_property
    def variances(self) -> Array:
        """The variance of each standardized column, the intercept's last: 1, except in a curve."""
        of_curves = self.distinct.curve_columns
        found = np.ones(len(self.scale))
        found[of_curves] = self.deviation[of_curves] ** 2
        return found

    @cached_property
    def dimensions(self) -> Array:
        """Satterthwaite's degrees of freedom of each group, ``(sum v)^2 / sum v^2`` over those
        variances. They are its number of columns, except in a curve."""
        groups = self.distinct
        variances = self.variances[groups.order]
        return groups.sums(variances) ** 2 / np.maximum(groups.sums(variances**2), 1e-300)

    def smoothing_of(self, chosen: Index) -> Array | None:
        """The penalty on each squared coefficient of the chosen groups, if any is a curve."""
        if self.smoothing is None or not self.smoothing[chosen].any():
            return None
        return np.repeat(self.smoothing[chosen], self.groups.sizes[chosen])

    def beside(self, levels: Levels) -> "Columns":
        """The same columns in a model that absorbs these levels."""
        groups, standardized, bulk = self._arguments
        return Columns(self.X, groups, self.weights, standardized, bulk=bulk, levels=levels)

    def on_rows(self, index: Index | Mask) -> "Columns":
        """The same scaling, on some of the rows."""
        found = copy.copy(self)
        weights = self.weights[index]
        found.X = self.X[index]
        found.weights = weights / weights.sum()
        found._levels = None if self._levels is None else self._levels[index]
        return found

    def _gram(self, chosen: Index, within: bool = True) -> Array:
        block = self.take(chosen, trimmed=True)
        if within and self._levels is not None:
            slopes = self.distinct.columns(chosen) != INTERCEPT
            block[slopes] = Absorbed(self._levels, self.weights).within(block[slopes])[0]
        return weighted_gram(block, self.weights)

    def _drop_aliased(self, *sets: Index, within: bool = True) -> None:
        dead = np.zeros(len(self.distinct.order), dtype=bool)
        for chosen in sets:
            # Nothing can repeat the intercept; nor one more column, unless there are levels.
            alone = self.distinct.intercept * (0 in chosen) + (self._levels is None)
            if self.distinct.sizes[chosen].sum() > alone:
                dead[self.distinct.positions(chosen)] = aliased(self._gram(chosen, within))
        self.distinct = self.distinct.without(dead)

    def _drop_spanned(self, kept: Index) -> None:
        """A column lies in the span of the kept groups and the levels if it is orthogonal to what
        those leave of arbitrary vectors. That takes one pass over the design."""
        groups = self.distinct
        weights = self.weights
        if not groups.free.any() or (len(kept) <= groups.intercept and self._levels is None):
            return
        block = np.vstack(
            [np.random.default_rng(0).normal(size=(2, len(weights))), self.take(kept)]
        )
        if self._levels is not None:
            block = Absorbed(self._levels, weights).within(block)[0]
        Z = block[2:]
        probes = np.array([each - least_squares(Z, weights, each) @ Z for each in block[:2]])
        products = passes.products(self.X, probes * weights, self.center[:-1], self.scale[:-1])
        outside = np.append(np.abs(products).max(axis=0) > _ORTHOGONAL, True)[groups.order]
        spanned = groups.free & (groups.sums(outside.astype(float)) == 0)
        self.distinct = groups.without(spanned[groups.owner])

    def _orthonormalizer(self, group: int) -> Array:
        gram = self._gram(np.array([group]), within=False)
        # Many columns that are each nearly aliased can leave a matrix that is singular to rounding.
        gram.flat[:: len(gram) + 1] *= 1 + ALIASED
        return np.linalg.inv(np.linalg.cholesky(gram))

    def _all_rotations(self) -> Any:
        """The rotations as one sparse matrix over the positions of ``groups``."""
        bounds = self.distinct.bounds
        blocks = []
        done = 0
        for group, rotation in self._rotations.items():
            blocks += [sparse.identity(bounds[group] - done)] * int(bounds[group] > done)
            blocks.append(rotation)
            done = bounds[group + 1]
        blocks += [sparse.identity(bounds[-1] - done)] * int(bounds[-1] > done)
        return sparse.csr_array(sparse.block_diag(blocks))

    def rotation_among(self, columns: Index) -> Any:
        """The sparse matrix, if any, that makes these columns orthonormal within their groups."""
        if self._rotation is None:
            return None
        position = np.empty(len(self.scale), np.intp)
        position[self.distinct.order] = np.arange(len(self.distinct.order))
        return self._rotation[position[columns]][:, position[columns]]

    def _rotate(self, chosen: Index, block: Array) -> Array:
        if self._rotations:
            sizes = self.distinct.sizes[chosen]
            for group, last, size in zip(chosen.tolist(), sizes.cumsum(), sizes, strict=True):
                if group in self._rotations:
                    block[last - size : last] = self._rotations[group] @ block[last - size : last]
        return block

    def take(
        self, chosen: Index, trimmed: bool = False, rows: Index | slice | None = None
    ) -> Array:
        """The standardized columns of the chosen groups, one in each row, on all or some ``rows``.

        If ``trimmed``, the far cells are set to the mean, so that no row has great leverage.
        """
        columns = self.distinct.columns(chosen)
        limit = self._reach[columns] if trimmed else np.inf
        center = self.center[columns]
        scale = self.scale[columns]
        return self._rotate(
            chosen, passes.standardized(self.X, columns, center, scale, limit, rows)
        )

    def of_new(self, X: Any, chosen: Index, places: Index | None = None) -> Array:
        """The same on new rows. If ``X`` has only some of the columns, they are at ``places``."""
        columns = self.distinct.columns(chosen)
        places = columns if places is None else places
        block = passes.standardized(X, places, self.center[columns], self.scale[columns])
        return self._rotate(chosen, block)

    def far(self, chosen: Index, Z: Array) -> Mask:
        """Which cells of the single columns among ``Z`` are far."""
        reach = self._reach[self.distinct.columns(chosen)]
        if not self.distinct.single:
            reach[np.repeat(self.distinct.sizes[chosen] > 1, self.distinct.sizes[chosen])] = np.inf
        return np.abs(Z) > reach[:, None]

    def products(self, vector: Array) -> Array:
        """The inner product of every standardized, trimmed column with ``vector``, by position."""
        center = self.center[:-1]
        scale = self.scale[:-1]
        reach = self._reach[:-1]
        vectors = np.atleast_2d(vector)
        found = passes.products(self.X, vectors, center, scale, limit=reach)
        found = np.append(found, vectors.sum(axis=1, keepdims=True), axis=1).T[self.distinct.order]
        return (found if self._rotation is None else self._rotation @ found).ravel()

    def redundant(self, chosen: Index) -> Index:
        """The penalized groups among the chosen that add no direction to those before them, and
        that no other needs."""
        if len(chosen) <= self.distinct.intercept + (self._levels is None):
            return chosen[:0]
        local = self.distinct.take(chosen)
        order = np.argsort(local.free, kind="stable")
        ordered = local.take(order)
        repeats = ordered.sums(aliased(self._gram(chosen[order])).astype(float)) == ordered.sizes
        return np.setdiff1d(chosen[order][ordered.free & repeats], self.groups.parents_of(chosen))

    def correlated(self, chosen: Index, least: float) -> list[tuple[Index, Array]]:
        """For some single columns, those whose correlation with each exceeds ``least``."""
        vectors = self.take(chosen)
        vectors /= np.sqrt(weighted_gram(vectors, self.weights).diagonal())[:, None]
        vectors *= self.weights
        found = passes.products(self.X, vectors, self.center[:-1], self.deviation[:-1])
        hits = [np.flatnonzero(np.abs(row) > least) for row in found]
        return [(at, row[at]) for at, row in zip(hits, found, strict=True)]

    def to_user(self, chosen: Index, coef: Array) -> Array:
        """Standardized coefficients, along the first axis, in the units of X.

        Those of several classes come out against the first.
        """
        columns = self.distinct.columns(chosen)
        count = self.groups.count
        shape = coef.shape
        if count > 1 and coef.size:
            coef = against_first(count) @ coef.reshape(len(columns), count, -1)
            coef = coef.reshape(len(columns), -1)
        if self._rotation is not None:
            positions = self.distinct.positions(chosen)
            coef = self._rotation[positions][:, positions].T @ coef
        coef = (coef.T / self.scale[columns]).T
        if self.distinct.intercept:
            coef[0] -= self.center[columns] @ coef
        return coef.reshape(shape)

    def from_user(self, chosen: Index, coef: Array) -> Array:
        """The reverse, for one vector of coefficients."""
        columns = self.distinct.columns(chosen)
        count = self.groups.count
        coef = coef.reshape(len(columns), count).copy()
        if self.distinct.intercept:
            coef[0] += self.center[columns] @ coef
        coef *= self.scale[columns, None]
        if (rotation := self.rotation_among(columns)) is not None and len(columns):
            coef = linalg.splu(sparse.csc_array(rotation.T)).solve(coef)
        return (coef @ np.linalg.inv(against_first(count)).T).ravel()

    def reported_columns(self, chosen: Index) -> Index:
        """The columns that get a coefficient from the chosen groups, in the order of the design."""
        own = self.distinct.columns(chosen)
        heredity = self.groups.heredity
        return np.sort(own) if heredity is None else heredity.behind(own)

    def reported(self, chosen: Index, coef: Array) -> Array:
        """Standardized coefficients, along the first axis, as those of these columns."""
        columns = self.reported_columns(chosen)
        count = self.groups.count
        own = self.distinct.columns(chosen)
        width = count * math.prod(coef.shape[1:])
        found = np.zeros((len(columns), width))
        found[np.searchsorted(columns, own)] = self.to_user(chosen, coef).reshape(len(own), width)
        if self.groups.heredity is not None:
            found = self.groups.heredity.reported(found, columns)
        return found.reshape(len(columns) * count, *coef.shape[1:])


def _moments(
    X: Any, weights: Array, centered: bool, bulk: Bulk | None, near: Columns | None
) -> tuple[Array, ...]:
    """The columns' means, standard deviations, and the standardized size from which a cell is far.

    The intercept's come last. A constant has the standard deviation 0. The sums are taken around a
    rough center and scale: the bulk's, those of columns that are ``near``, or else a first pass's.
    """
    p = X.shape[1]
    limit = np.full(X.shape[1], np.inf)
    if bulk is not None:
        center = bulk.center
        limit = bulk.reach
        rough = np.where(bulk.spread > 0, bulk.spread, 1.0)
    elif near is not None:
        center = near.center[:-1]
        rough = near.deviation[:-1]
    else:
        # Each pass divides by a number so large that no cell is cut off and no square overflows.
        wide = np.full(p, 1e260)
        center = np.zeros(p)
        heavy = weights[None] * 1e260
        if centered:
            center = passes.products(X, heavy, center, wide)[0]
        rough = passes.products(X, heavy, center, wide, passes.ABSOLUTE)[0]
    rough = clip(rough, 1e-300, 1e300)
    powers = (passes.SIGNED, passes.SQUARED)
    shift, squares = passes.products(X, np.array([weights, weights]), center, rough, powers, limit)
    shift *= centered
    if near is not None and np.any((squares > _ASTRAY) | (squares - shift**2 < 1 / _ASTRAY)):
        return _moments(X, weights, centered, None, None)
    deviation = np.sqrt(np.maximum(squares - shift**2, 0.0))
    center = center + shift * rough
    varies = rough * deviation > np.maximum(_CONSTANT * np.abs(center), 1e-300)
    return (
        np.append(center, 0.0),
        np.append(rough * deviation * varies, 1.0),
        np.append(limit / np.where(varies, deviation, 1.0), np.inf),
    )
