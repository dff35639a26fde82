"""A support's design, as the evidence reads it."""

from dataclasses import replace

import numpy as np

from robpen.arrays import Array, Index
from robpen.columns.scaled import Columns
from robpen.families import Family
from robpen.selection.cells import Cells, Seen, see
from robpen.selection.mixture import Mixture
from robpen.solver.objective import first_effects
from robpen.solver.predictors import Predictors


class Support:
    """The columns of a support, the rows' levels, and the cells that are in doubt."""

    def __init__(self, mixture: Mixture, columns: Columns, cells: Cells, chosen: Index) -> None:
        self._mixture = mixture
        Z = columns.take(chosen)
        self.predictors = Predictors(Z, mixture.family.predictors, mixture.rows.levels)
        self.doubts = cells.doubts(columns, chosen, Z, mixture.rows)

    def first_effects(self, coef: Array) -> Array:
        """Where the levels' coefficients start, beside those of the columns."""
        family = self._mixture.family
        rows = self._mixture.rows
        if rows.levels is None:
            return coef[:0]
        return first_effects(family, rows, coef @ self.predictors.Z + rows.offset)

    def shift(self, effects: Array) -> Array:
        """The offset plus the levels' effects."""
        rows = self._mixture.rows
        return rows.offset if rows.levels is None else rows.offset + rows.levels.at(effects)

    def freedom(self, spent: Array, weights: Array) -> float:
        """What the levels take from the residuals. A level of light rows takes less."""
        rows = self._mixture.rows
        if rows.levels is None:
            return 0.0
        own, total = rows.levels.total(np.array([weights * rows.relative, weights]))
        return float(spent @ (own / (total + 1e-300)))

    def see(
        self, family: Family, coef: Array, scale: float
    ) -> tuple[Seen, Predictors, Array, Index]:
        """The rows; their predictors and eta as they are read; and the readings that are taken."""
        mixture = self._mixture
        predictors = self.predictors
        doubts = self.doubts
        eta = predictors.at(coef) + mixture.rows.offset
        seen = see(family, mixture.rows, eta, scale)
        if doubts is None:
            return seen, predictors, eta, np.zeros(0, np.intp)
        k = len(predictors)
        log_g = mixture.contaminant[0]
        shift = self.shift(coef[k:])
        seen, taken = doubts.revise(family, seen, coef[:k], shift, scale, log_g)
        Z = predictors.Z.copy()
        Z[:, doubts.index[taken]] = doubts.Z[:, taken]
        predictors = replace(predictors, Z=Z)
        return seen, predictors, predictors.at(coef) + mixture.rows.offset, taken
