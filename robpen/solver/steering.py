"""The curvature that turns the solver's gradients into steps."""

from __future__ import annotations

import numpy as np

from robpen.arrays import Array
from robpen.kernels.cholesky import LARGE, factored, full_solve
from robpen.solver.predictors import Predictors

# The curvature only steers, so a large one is kept while no row's weight has moved by this share.
# That bounds its error in every direction.
_DRIFT = 0.3


class Steering:
    """The Gram matrix of some predictors under the rows' weights, plus a ``quadratic`` penalty."""

    matrix: Array

    def __init__(self, quadratic: Array | None, exact: bool) -> None:
        self._quadratic, self._exact = quadratic, exact
        self._weights: Array | None = None
        self._factor: Array | None = None

    def update(self, predictors: Predictors, weights: Array) -> None:
        """Follow the weights of a new step."""
        last = self._weights
        if last is not None and np.all(np.abs(weights - last) <= _DRIFT * last):
            return
        self.matrix, self._factor = predictors.gram(weights), None
        if self._quadratic is not None:
            self.matrix += self._quadratic
        if len(predictors) >= LARGE and predictors.count == 1 and not self._exact:
            self._weights = weights

    def solve(self, gradient: Array) -> Array:
        """The step for a gradient, which is overwritten."""
        if self._factor is None:
            self._factor = factored(self.matrix)
        full_solve(self._factor, gradient, len(gradient))
        return gradient
