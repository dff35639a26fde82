"""Ridge regression on more columns than rows, solved in the space that the rows span."""

from dataclasses import replace

import numpy as np

from robpen.columns.scaled import Columns
from robpen.kernels.cholesky import ALIASED
from robpen.solver.descent import descend
from robpen.solver.objective import Fit, Objective

_BLOCK_CELLS = 2_000_000


class RowSpace:
    """The penalized columns, rotated into no more of them than there are rows."""

    def __init__(self, columns: Columns, spread: float) -> None:
        groups, n = columns.groups, columns.X.shape[0]
        self._columns, free = columns, np.flatnonzero(groups.free)
        self._chosen = groups.open
        # With each column divided by the root of its share of the penalty, all shrink alike.
        share = np.where(groups.free, groups.factor, np.inf) * columns.unit**2 / spread
        self._share = share[groups.owner]
        kernel = np.zeros((n, n))
        for part in np.array_split(free, 1 + len(groups.order) * n // _BLOCK_CELLS):
            block = columns.take(part) / np.sqrt(self._share[groups.positions(part)])[:, None]
            kernel += block.T @ block
        # Rows that the start discards may be gross, so they do not shape the basis.
        self._root = np.sqrt(columns.weights)
        values, vectors = np.linalg.eigh(kernel * self._root * self._root[:, None])
        real = values > ALIASED * values[-1]
        self._dual = self._root[:, None] * vectors[:, real] / np.sqrt(values[real])
        forced = columns.take(groups.forced)
        self._forced, self._Z = len(forced), np.vstack([forced, self._dual.T @ kernel])
        self._norms = np.r_[np.zeros(len(forced)), values[real]]

    def freedom(self, lam: float) -> float:
        """The degrees of freedom of the fit at ``lam``."""
        values = self._norms[self._forced :]
        return self._forced + float(np.sum(values / (values + lam)))

    def solve(
        self, objective: Objective, lam: float, warm: Fit, floor: float, tolerance: float
    ) -> Fit:
        """The ridge solution, from the fit ``warm``."""
        groups, k = self._columns.groups, self._forced
        forced = groups.carry(warm.groups, warm.coef, groups.forced)
        rest = warm.eta - objective.rows.offset - forced @ self._Z[:k]
        coef = np.r_[forced, self._Z[k:] @ (self._columns.weights * rest) / self._norms[k:]]
        fit = descend(
            objective, self._Z, self._chosen, coef, warm.scale,
            quadratic=np.diag(lam * (self._norms > 0)), floor=floor, tolerance=tolerance,
        )  # fmt: skip
        everywhere = self._columns.products(self._dual @ fit.coef[k:]) / self._share
        everywhere[groups.positions(groups.forced)] = fit.coef[:k]
        return replace(fit, coef=everywhere[groups.positions(self._chosen)])
