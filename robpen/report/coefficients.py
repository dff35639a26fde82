"""A fit's coefficients in the user's units and order, with their errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from robpen.arrays import Array, Index
from robpen.columns.scaled import Columns
from robpen.families import Rows
from robpen.inference.effects import contrasts, placed
from robpen.inference.sandwich import Sandwich
from robpen.inference.wald import JointTest, from_squares, joint_test
from robpen.solver.objective import Fit


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Those of the fit's columns, and of any absorbed levels."""

    columns: Columns
    rows: Rows
    fit: Fit

    @cached_property
    def own(self) -> Index:
        """The fit's own columns, in the order of the standardized coefficients."""
        return self.columns.groups.columns(self.fit.groups)

    @cached_property
    def _levels(self) -> tuple[Index, Any]:
        levels = self.rows.levels
        return (self.own[:0], None) if levels is None else contrasts(levels, self.rows.freq)

    @cached_property
    def used(self) -> Index:
        """The column of each coefficient, in the order of the design, the intercept first."""
        return np.repeat(np.union1d(self._reported, self._levels[0]), self.columns.groups.count)

    @cached_property
    def _reported(self) -> Index:
        return self.columns.reported_columns(self.fit.groups)

    @cached_property
    def places(self) -> Index:
        """Where the standardized coefficients stand among those."""
        ranks = np.arange(len(self.own)) % self.columns.groups.count
        return np.searchsorted(self.used, self.own) + ranks

    @cached_property
    def from_levels(self) -> Any:
        """What each coefficient takes from those of the levels; None if there are no levels."""
        columns, matrix = self._levels
        if matrix is None:
            return None
        return placed(matrix, np.searchsorted(self.used, columns), len(self.used))

    def _placed(self, standardized: Array) -> Array:
        found = np.zeros((len(self.used), *standardized.shape[1:]))
        found[np.isin(self.used, self._reported)] = self.columns.reported(
            self.fit.groups, standardized
        )
        return found

    @cached_property
    def values(self) -> Array:
        """The coefficients."""
        found = self._placed(self.fit.coef)
        return found if self.from_levels is None else found + self.from_levels @ self.fit.effects

    @cached_property
    def sizes(self) -> Array:
        """About how far each moves the fit: the standardized coefficients."""
        found = self.values * np.sqrt(1 / len(self.used))
        found[self.places] = self.fit.coef
        return found

    @cached_property
    def direct(self) -> Array:
        """The map from the standardized coefficients, with those of the levels held."""
        return self._placed(np.eye(len(self.own)))


@dataclass(frozen=True, eq=False)
class Errors:
    """The covariance of some coefficients, which is never formed unless it is asked for."""

    coefficients: Coefficients
    sandwich: Sandwich

    @cached_property
    def mapping(self) -> Array:
        """How each coefficient moves with the standardized ones, once the levels follow."""
        direct, levels = self.coefficients.direct, self.coefficients.from_levels
        return direct if levels is None else direct - levels @ self.sandwich.equations.through.T

    def _combinations(self, points: Any, beyond: Array | None) -> Array:
        found = points @ self.mapping
        return found if beyond is None else np.hstack([found, beyond + np.zeros((len(found), 1))])

    def of(self, points: Any, beyond: Array | None = None) -> Array:
        """The standard errors of combinations of the coefficients, one in each row of ``points``,
        and of the other parameters by the weights ``beyond``."""
        found = self.sandwich.errors(self._combinations(points, beyond))
        levels = self.coefficients.from_levels
        if levels is None:
            return found
        variances = self.sandwich.levels.variances(sparse.csr_array(points @ levels))
        return np.hypot(found, np.sqrt(variances))

    def at(self, positions: Index) -> Array:
        """The standard errors of the coefficients at these positions."""
        found, levels = self.sandwich.errors(self.mapping[positions]), self.coefficients.from_levels
        if levels is None:
            return found
        return np.hypot(found, np.sqrt(self.sandwich.levels.variances(levels[positions])))

    def covariance(self, positions: Index) -> Array:
        """Their covariance."""
        each = sparse.csr_array(sparse.identity(len(self.mapping)))
        return self.covariance_of(each[positions])

    def covariance_of(self, points: Any, beyond: Array | None = None) -> Array:
        """The covariance of the combinations that ``of`` takes."""
        combinations, levels = self._combinations(points, beyond), self.coefficients.from_levels
        k = combinations.shape[1]
        with np.errstate(over="ignore"):
            found = combinations @ self.sandwich.covariance[:k, :k] @ combinations.T
        if levels is None:
            return found
        return found + self.sandwich.levels.covariance(sparse.csr_array(points @ levels))

    def by_row(self, points: Any) -> Array:
        """The covariance of the linear predictors at each row of ``points``."""
        count = self.coefficients.columns.groups.count
        if count == 1:
            return self.of(points)[None, None] ** 2
        moves = np.array([points @ self.mapping[a::count] for a in range(count)])
        return np.einsum("ank,bnk->abn", moves @ self.sandwich.covariance, moves)

    def test(self, positions: Index) -> JointTest:
        """Test that they are all zero."""
        sandwich, coefficients, count = self.sandwich, self.coefficients, len(positions)
        levels = coefficients.rows.levels
        freedom = sandwich.degrees_of_freedom
        k = len(coefficients.own)
        if levels is None:
            covariance = sandwich.covariance[:k, :k]
            return joint_test(self.mapping[positions], coefficients.fit.coef, covariance, freedom)
        for f, factor in enumerate(levels.factors):
            whole = np.intersect1d(factor.columns, coefficients.used[coefficients.used >= 0])
            if np.array_equal(whole, coefficients.used[positions]):
                return from_squares(sandwich.levels.squares(f), count, freedom)
        errors = self.at(positions)
        if not np.isfinite(errors).all():
            return JointTest(np.nan, np.nan, count)
        correlation = self.covariance(positions) / errors / errors[:, None]
        return joint_test(
            np.eye(count), coefficients.values[positions] / errors, correlation, freedom
        )
