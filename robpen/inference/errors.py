"""The errors of the coefficients as the user sees them. Nothing here needs the rows.

The fit solves for parameters t, whose covariance is V. The coefficients are ``M t + A e``, where e
holds the effects of any absorbed levels, and their covariance is ``M V M' + A cov(e) A'``.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from robpen.arrays import Array, Index, Mask
from robpen.inference.effects import LevelErrors
from robpen.inference.wald import JointTest, from_squares, joint_test, standard_errors
from robpen.solver.objective import lie_along


@dataclass(frozen=True, eq=False)
class Errors:
    """A covariance in factors, which are never multiplied out unless that is asked for."""

    #: M and t.
    mapping: Array
    parameters: Array
    #: V, over t and then any other parameters, such as the log of sigma.
    matrix: Array
    #: The degrees of freedom of tests; infinite where the normal distribution is used.
    freedom: float
    #: Whether a variance may be negative beyond rounding, as under two ways of clustering.
    indefinite: bool
    #: A, and the errors of e.
    from_levels: Any = None
    levels: LevelErrors | None = None
    #: Under separation: the directions of t that have no finite estimate, and such levels.
    directions: Array | None = None
    levels_at_bounds: Mask | None = None

    def without_rows(self) -> "Errors":
        """The same errors, with the rows of any levels summed up."""
        return self if self.levels is None else replace(self, levels=self.levels.without_rows())

    def _combinations(self, points: Any, beyond: Array | None) -> Array:
        found = points @ self.mapping
        return found if beyond is None else np.hstack([found, beyond + np.zeros((len(found), 1))])

    def of(self, points: Any, beyond: Array | None = None) -> Array:
        """The standard errors of combinations of the coefficients, one in each row of ``points``,
        and of the other parameters by the weights ``beyond``."""
        found = standard_errors(self._combinations(points, beyond), self.matrix, self.indefinite)
        if self.levels is None:
            return found
        variances = self.levels.variances(sparse.csr_array(points @ self.from_levels))
        return np.hypot(found, np.sqrt(variances))

    def through_last(self, count: int, points: Any, beyond: Array) -> Array:
        """The parts of those errors that the last ``count`` parameters explain: the root of
        ``c' W^-1 c``, where W is their covariance, and c a combination's covariance with them."""
        combinations = np.zeros((points.shape[0], len(self.matrix)))
        combinations[:, : len(self.parameters)] = points @ self.mapping
        last = slice(len(self.matrix) - count, None)
        combinations[:, last] = beyond
        shared = combinations @ self.matrix[:, last]
        own = self.matrix[last, last]
        return np.sqrt(np.abs(np.sum(shared @ np.linalg.pinv(own) * shared, axis=1)))

    def _single(self, positions: Index) -> Any:
        return sparse.csr_array(sparse.identity(len(self.mapping)))[positions]

    def at(self, positions: Index) -> Array:
        """The standard errors of the coefficients at these positions."""
        if self.levels is None:
            return standard_errors(self.mapping[positions], self.matrix, self.indefinite)
        return self.of(self._single(positions))

    def covariance(self, positions: Index) -> Array:
        """Their covariance."""
        return self.covariance_of(self._single(positions))

    def covariance_of(self, points: Any, beyond: Array | None = None) -> Array:
        """The covariance of the combinations that ``of`` takes."""
        combinations = self._combinations(points, beyond)
        k = combinations.shape[1]
        with np.errstate(over="ignore"):
            found = combinations @ self.matrix[:k, :k] @ combinations.T
        if self.levels is None:
            return found
        return found + self.levels.covariance(sparse.csr_array(points @ self.from_levels))

    def by_row(self, points: Any, count: int) -> Array:
        """The covariance of so many linear predictors at each row of ``points``."""
        if count == 1:
            return self.of(points)[None, None] ** 2
        moves = np.array([points @ self.mapping[a::count] for a in range(count)])
        return np.einsum("ank,bnk->abn", moves @ self.matrix, moves)

    def is_unbounded(self, points: Any) -> Mask:
        """Which combinations of the coefficients move along the ``directions``."""
        assert self.directions is not None
        found = lie_along(self.directions, points @ self.mapping)
        if self.levels_at_bounds is not None:
            of_levels = self.from_levels[:, np.flatnonzero(self.levels_at_bounds)]
            found |= abs(points @ of_levels).sum(axis=1) > 0
        return found

    def test(self, positions: Index, used: Index, coef: Array) -> JointTest:
        """Test that some of the coefficients, whose columns are ``used``, are all zero."""
        count = len(positions)
        k = len(self.parameters)
        if self.levels is None:
            mapping = self.mapping[positions]
            return joint_test(mapping, self.parameters, self.matrix[:k, :k], self.freedom)
        factors = self.levels.absorbed.levels.factors
        for factor, squares in zip(factors, self.levels.squares, strict=True):
            if np.array_equal(np.intersect1d(factor.columns, used[used >= 0]), used[positions]):
                return from_squares(squares, count, self.freedom)
        errors = self.at(positions)
        if not np.isfinite(errors).all():
            return JointTest(np.nan, np.nan, count)
        correlation = self.covariance(positions) / errors / errors[:, None]
        return joint_test(np.eye(count), coef[positions] / errors, correlation, self.freedom)
