"""The errors of the effects of absorbed levels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from robpen.arrays import BLOCK_CELLS, Array
from robpen.inference.equations import Equations
from robpen.inference.likelihood import LikelihoodStatistics
from robpen.kernels.cholesky import least_squares
from robpen.levels import Absorbed, Levels


@dataclass(frozen=True)
class LevelErrors:
    """The error of the levels' own means, which is apart from that of the slopes.

    A level's few residuals say little about its variance, so that is the model's.
    """

    absorbed: Absorbed
    #: What turns the inverse of the levels' Gram matrix into their covariance.
    factor: float
    #: Wald's statistic for each factor.
    squares: tuple[float, ...]

    @classmethod
    def of(cls, equations: Equations, absorbed: Absorbed) -> Self:
        """Those of a fit."""
        kept = equations.objective.rows.mass * equations.fit.terms.robustness_weight
        inflation = LikelihoodStatistics(equations.objective, equations.fit).inflation
        variance = kept @ equations.model_variance[0, 0] * inflation
        factor = float(variance / absorbed.weights.sum())
        each = range(len(absorbed.levels.factors))
        return cls(absorbed, factor, tuple(_left_of(equations, absorbed, f) / factor for f in each))

    def without_rows(self) -> Self:
        """The same, with one row for each combination of levels that occurs."""
        absorbed = self.absorbed
        codes = absorbed.levels.codes
        _, first, cell = np.unique(codes, axis=1, return_index=True, return_inverse=True)
        weights = np.bincount(cell.ravel(), absorbed.weights).astype(float)
        return replace(self, absorbed=Absorbed(absorbed.levels[first], weights, absorbed.ridge))

    def variances(self, combinations: Any) -> Array:
        """Of combinations of the levels' coefficients, one in each row of a sparse matrix."""
        absorbed = self.absorbed
        squares = combinations.power(2)
        if len(absorbed.levels.factors) == 1:
            found = squares @ absorbed.inverse
        else:
            step = 1 + BLOCK_CELLS // len(absorbed.weights)
            blocks = (
                combinations[at : at + step].toarray() for at in range(0, squares.shape[0], step)
            )
            found = np.hstack(
                [[], *(np.sum(absorbed.solve(each) * each, axis=1) for each in blocks)]
            )
        return np.where(squares @ (absorbed.inverse == 0) > 0, np.inf, found * self.factor)

    def covariance(self, combinations: Any) -> Array:
        """The same with their covariances."""
        return combinations @ self.absorbed.solve(combinations.toarray()).T * self.factor


def _left_of(equations: Equations, absorbed: Absorbed, factor: int) -> float:
    """The sum of squares of a factor's effects that the other terms cannot make up."""
    levels = absorbed.levels
    weights = absorbed.weights
    own = np.repeat(np.arange(len(levels.factors)) == factor, levels.sizes)
    block = np.vstack([equations.Z, levels.at(own * equations.fit.effects)])
    if others := levels.factors[:factor] + levels.factors[factor + 1 :]:
        block = Absorbed(Levels(others), weights).within(block)[0]
    Z = block[:-1]
    effects = block[-1]
    return float(weights @ (effects - least_squares(Z, weights, effects) @ Z) ** 2)
