"""The effects of absorbed levels as the design's coefficients, and their errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from robpen.arrays import BLOCK_CELLS, Array, Index
from robpen.columns.groups import INTERCEPT
from robpen.inference.equations import Equations
from robpen.inference.likelihood import Likelihood
from robpen.kernels.cholesky import least_squares
from robpen.levels import REFERENCE, Absorbed, Levels


def contrasts(levels: Levels, mass: Array) -> tuple[Index, Any]:
    """The design's columns for the levels that have rows, and what each takes from the levels'
    coefficients. The intercept, if it is among them, takes the reference levels."""
    columns, rows, references = [], [], []
    present, each = levels.total(mass) > 0, sparse.diags(levels.heights, format="csr")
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
        columns.append(np.array([INTERCEPT]))
        rows.append(sum(references[1:], references[0]))
    return np.concatenate(columns), sparse.csr_array(sparse.vstack(rows))


def placed(matrix: Any, places: Index, count: int) -> Any:
    """A sparse matrix of ``count`` rows, which has those of ``matrix`` at these ``places``."""
    cells = np.ones(len(places)), (places, np.arange(len(places)))
    return sparse.csr_array(cells, (count, len(places))) @ matrix


@dataclass(frozen=True)
class LevelErrors:
    """The error of the levels' own means, which is apart from that of the slopes.

    A level's few residuals say little about its variance, so that is the model's.
    """

    equations: Equations
    absorbed: Absorbed

    @cached_property
    def _factor(self) -> float:
        """What turns the inverse of the levels' Gram matrix into their covariance."""
        equations = self.equations
        kept = equations.objective.rows.mass * equations.fit.terms.kept
        inflation = Likelihood(equations.objective, equations.fit).inflation
        variance = kept @ equations.model_variance[0, 0] * inflation
        return float(variance / self.absorbed.weights.sum())

    def variances(self, combinations: Any) -> Array:
        """Of combinations of the levels' coefficients, one in each row of a sparse matrix."""
        absorbed, squares = self.absorbed, combinations.power(2)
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
        return np.where(squares @ (absorbed.inverse == 0) > 0, np.inf, found * self._factor)

    def covariance(self, combinations: Any) -> Array:
        """The same with their covariances."""
        return combinations @ self.absorbed.solve(combinations.toarray()).T * self._factor

    def squares(self, factor: int) -> float:
        """Wald's statistic for one factor: what the other terms cannot make up of its effects."""
        equations, levels, weights = self.equations, self.absorbed.levels, self.absorbed.weights
        own = np.repeat(np.arange(len(levels.factors)) == factor, levels.sizes)
        block = np.vstack([equations.Z, levels.at(own * equations.fit.effects)])
        if others := levels.factors[:factor] + levels.factors[factor + 1 :]:
            block = Absorbed(Levels(others), weights).within(block)[0]
        Z, effects = block[:-1], block[-1]
        return float(
            weights @ (effects - least_squares(Z, weights, effects) @ Z) ** 2 / self._factor
        )
