"""Ridge regression in the space that the rows span, which is small if the rows are few."""

from dataclasses import replace

import numpy as np

from robpen.arrays import BLOCK_CELLS, Array, Index
from robpen.columns.scaled import Columns
from robpen.kernels.cholesky import ALIASED
from robpen.parallel import tick
from robpen.solver.descent import descend
from robpen.solver.objective import Fit, Objective


class RowSpace:
    """The penalized columns, rotated into no more of them than there are rows."""

    def __init__(self, columns: Columns, spread: float) -> None:
        groups = columns.groups
        self._columns = columns
        self._chosen = groups.open
        self._forced = int(groups.sizes[groups.forced].sum())
        # With each column divided by the root of its share of the penalty, all shrink alike.
        share = np.where(groups.free, groups.factor, np.inf) * columns.unit**2 / spread
        self._share = share[groups.owner]
        #: Whether there are more columns than rows.
        self.wide = len(groups.order) > columns.X.shape[0]
        if self.wide:
            self._rotate()

    def _evenly(self, chosen: Index) -> Array:
        shares = self._share[self._columns.groups.positions(chosen)]
        return self._columns.take(chosen) / np.sqrt(shares)[:, None]

    def _rotate(self) -> None:
        columns = self._columns
        groups = self._columns.groups
        n = self._columns.X.shape[0]
        kernel = np.zeros((n, n))
        parts = 1 + len(groups.order) * n // BLOCK_CELLS
        for block in map(self._evenly, np.array_split(np.flatnonzero(groups.free), parts)):
            kernel += block.T @ block
            tick()
        # Rows that the start discards may be gross, so they do not shape the basis.
        root = np.sqrt(columns.weights)
        values, vectors = np.linalg.eigh(kernel * root * root[:, None])
        real = values > ALIASED * values[-1]
        self._dual = root[:, None] * vectors[:, real] / np.sqrt(values[real])
        self._Z = np.vstack([columns.take(groups.forced), self._dual.T @ kernel])
        self._norms = np.r_[np.zeros(self._forced), values[real]]

    @property
    def blocks(self) -> tuple[Array, Array]:
        """The unpenalized columns, and some on which the penalty is lambda times the squares."""
        if self.wide:
            return self._Z[: self._forced], self._Z[self._forced :]
        groups = self._columns.groups
        return self._columns.take(groups.forced), self._evenly(np.flatnonzero(groups.free))

    def freedom(self, lam: float) -> float:
        """The degrees of freedom of the fit at ``lam``."""
        values = self._norms[self._forced :]
        return self._forced + float(np.sum(values / (values + lam)))

    def solve(
        self, objective: Objective, lam: float, warm: Fit, floor: float, tolerance: float
    ) -> Fit:
        """The ridge solution, from the fit ``warm``."""
        groups = self._columns.groups
        k = self._forced
        forced = groups.carry(warm.groups, warm.coef, groups.forced)
        rest = warm.eta - objective.rows.offset - forced @ self._Z[:k]
        coef = np.r_[forced, self._Z[k:] @ (self._columns.weights * rest) / self._norms[k:]]
        start = (self._Z, self._chosen, coef, warm.scale)
        ridge = np.diag(lam * (self._norms > 0))
        fit = descend(objective, *start, quadratic=ridge, floor=floor, tolerance=tolerance)
        everywhere = self._columns.products(self._dual @ fit.coef[k:]) / self._share
        everywhere[groups.positions(groups.forced)] = fit.coef[:k]
        return replace(fit, coef=everywhere[groups.positions(self._chosen)])
