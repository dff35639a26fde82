"""The curvature that turns the solver's gradients into steps."""

from __future__ import annotations

import numpy as np

from robpen.arrays import Array, Mask
from robpen.kernels.cholesky import LARGE, factored, full_solve
from robpen.solver.predictors import Predictors

# The curvature only steers, so in a large one a row keeps its weight until that is off by this
# share. That bounds the error in every direction.
_DRIFT = 0.3


class Steering:
    """The Gram matrix of some predictors under the rows' weights, plus a ``quadratic`` penalty."""

    matrix: Array

    def __init__(self, quadratic: Array | None, exact: bool) -> None:
        self._quadratic = quadratic
        self._exact = exact
        self._weights: Array | None = None
        self._factor: Array | None = None
        self._ranks: list[int] = []

    @property
    def lost_a_direction(self) -> bool:
        """Whether the weights have come to leave out a direction that they first determined."""
        return bool(self._ranks) and self._ranks[-1] < self._ranks[0]

    def update(self, predictors: Predictors, weights: Array) -> None:
        """Follow the weights of a new step."""
        if self._weights is not None and self._mend(predictors.Z, self._weights, weights):
            return
        self.matrix = predictors.gram(weights)
        self._factor = None
        if self._quadratic is not None:
            self.matrix += self._quadratic
        if len(predictors) >= LARGE and predictors.count == 1 and not self._exact:
            self._weights = weights.copy()

    def _mend(self, Z: Array, held: Array, weights: Array) -> bool:
        """Bring the rows that have drifted up to date, unless starting afresh is better."""
        rows = np.flatnonzero(np.abs(weights - held) > _DRIFT * held)
        if not len(rows) or 3 * len(rows) > len(held):
            return not len(rows)
        drifted = Z[:, rows]
        change = (drifted * (weights - held)[rows]) @ drifted.T
        # Taking out most of a column's sum of squares would cost the rest its digits.
        if np.any(2 * change.diagonal() < -self.matrix.diagonal()):
            return False
        self.matrix += change
        held[rows] = weights[rows]
        self._factor = None
        return True

    def solve(self, gradient: Array) -> Array:
        """The step for a gradient, which is overwritten."""
        if self._factor is None:
            self._factor = factored(self.matrix)
            self._ranks.append(int(np.isfinite(self._factor.diagonal()).sum()))
        full_solve(self._factor, gradient, len(gradient))
        return gradient

    def solve_among(self, moving: Mask, gradient: Array) -> Array:
        """The step in some of the coefficients, with the others held."""
        own = gradient[moving]
        full_solve(factored(self.matrix[np.ix_(moving, moving)]), own, len(own))
        step = np.zeros(len(gradient))
        step[moving] = own
        return step
