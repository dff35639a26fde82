"""Stepwise least squares at fixed weights: forward well past the truth, then all the way back."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from robpen.arrays import Array, Index
from robpen.columns.groups import Groups
from robpen.kernels.stepwise import backward_elimination, forward_selection
from robpen.solver.charge import Charge


@dataclass(frozen=True)
class Ladder:
    """Nested sets of groups. Rung 0 is the largest, and each later one has a group less."""

    groups: Groups
    #: The groups on rung 0, sorted, and the last rung that each is on.
    members: Index
    last_rung: Index
    #: The columns on rung 0, and their coefficients on each rung.
    taken: Index
    coefs: Array
    #: For each rung: the weighted sum of squares, and its penalized groups and their columns.
    squares: Array
    count: Index
    width: Index

    def rung(self, number: int) -> tuple[Index, Array]:
        """The groups on a rung and their coefficients."""
        chosen = self.members[self.last_rung >= number]
        coef = np.zeros(len(self.groups.order))
        coef[self.taken] = self.coefs[number]
        return chosen, coef[self.groups.positions(chosen)]


class Stepwise:
    """One weighted least squares problem on all the columns of a pool."""

    def __init__(
        self, Z: Array, groups: Groups, charge: Charge, weights: Array, response: Array
    ) -> None:
        root = np.sqrt(weights)
        self._columns, self._target = Z * root, response * root
        if Z.shape[1] > 3 * len(Z) + 200:
            self._compress()
        self._groups = groups
        self._cost = np.where(groups.free, charge.plain(1, groups.sizes), np.inf)

    def _compress(self) -> None:
        """Replace the many rows by a few that have the same inner products."""
        cross = self._columns @ self._target
        gram = np.block(
            [
                [self._columns @ self._columns.T, cross[:, None]],
                [cross, self._target @ self._target],
            ]
        )
        norms = np.sqrt(gram.diagonal()) + 1e-150
        values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
        rows = np.ascontiguousarray(norms[:, None] * vectors * np.sqrt(values.clip(0)))
        self._columns, self._target = rows[:-1], rows[-1]

    def ladder(self, chosen: Index, more: int) -> Ladder:
        """Add up to ``more`` columns to the chosen groups, then drop every penalized group."""
        groups = self._groups
        free = groups.free[chosen]
        room = int(groups.sizes[chosen].sum()) + more
        taken, factor, projected = np.empty(room, np.intp), np.zeros((room, room)), np.empty(room)
        first_in = np.concatenate([chosen[~free], chosen[free]])
        size = forward_selection(
            self._columns,
            self._target,
            groups.bounds,
            self._cost,
            first_in,
            taken,
            factor,
            projected,
        )
        taken = taken[:size]
        inverse = lapack.dtrtri(factor[:size, :size], lower=1)[0] if size else factor[:0, :0]
        owner = groups.owner[taken]
        edges = np.ones(size + 1, dtype=bool)
        edges[1:-1] = owner[1:] != owner[:-1]
        bounds = np.flatnonzero(edges)
        entered = owner[bounds[:-1]]
        cost = np.where(groups.free[entered], self._cost[entered], 0.0)
        drops = np.count_nonzero(cost)
        coefs, rise, dropped = (
            np.empty((drops + 1, size)),
            np.zeros(drops + 1),
            np.empty(drops, np.intp),
        )
        coefs[0] = projected[:size] @ inverse
        residual = self._target - coefs[0] @ self._columns[taken]
        backward_elimination(inverse.T @ inverse, bounds, cost, coefs, rise, dropped)

        last_rung = np.full(len(groups), -1)
        last_rung[groups.forced] = drops
        last_rung[entered[dropped]] = np.arange(drops)
        members = np.flatnonzero(last_rung >= 0)
        width = np.zeros(drops + 1, np.intp)
        width[:-1] = groups.sizes[entered[dropped[::-1]]].cumsum()[::-1]
        squares = residual @ residual + rise
        count = np.arange(drops, -1, -1)
        return Ladder(groups, members, last_rung[members], taken, coefs, squares, count, width)
