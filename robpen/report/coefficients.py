"""A fit's coefficients in the user's units and order, with their errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robpen.arrays import Array, Index
from robpen.columns.scaled import Columns
from robpen.families import Rows
from robpen.inference.errors import Errors
from robpen.inference.sandwich import Sandwich
from robpen.levels import contrasts, placed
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

    def errors_by(self, sandwich: Sandwich) -> Errors:
        """The errors that the fit's sandwich gives them."""
        mapping = self.direct
        separation = self.fit.separation
        if self.from_levels is not None:
            # The levels follow when the other coefficients move.
            mapping = mapping - self.from_levels @ sandwich.equations.through.T
        return Errors(
            mapping=mapping,
            parameters=self.fit.coef,
            matrix=sandwich.covariance,
            freedom=sandwich.degrees_of_freedom,
            indefinite=sandwich.indefinite,
            from_levels=self.from_levels,
            levels=None if self.from_levels is None else sandwich.levels,
            directions=None if separation is None else separation.directions,
            levels_at_bounds=None if separation is None else separation.levels,
        )
