"""One-step estimates from a score that is decorrelated from the other columns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index, Mask
from robpen.columns.missing import lacking
from robpen.columns.scaled import Columns
from robpen.dependence import Dependence
from robpen.inference.equations import Equations
from robpen.inference.sandwich import Sandwich
from robpen.selection.cells import Cells
from robpen.selection.confounders import ConfounderSearch
from robpen.selection.procedure import penalty_derivatives
from robpen.solver.descent import LOOSE, descend
from robpen.solver.objective import Fit, Objective
from robpen.solver.problem import Problem

# A column is decorrelated from all the others while they number at most this share of the rows.
_FEW = 0.2


class Debiased(NamedTuple):
    """A group's coefficients in the user's units, and their errors and degrees of freedom."""

    coef: Array
    errors: Array
    freedom: float
    #: Which of them have no finite estimate, and so no test.
    unbounded: Mask
    #: Why there are no errors, if there are none.
    obstacle: str | None


@dataclass(frozen=True)
class Debiasing:
    """One scoring step from ``base``, on its columns, a group and the group's confounders, equals
    the step along the score with those columns projected out. A weak predictor that the selection
    missed biases the estimate only through its correlation with the group, and so is caught
    among the confounders."""

    problem: Problem
    base: Fit
    #: The columns as the search scaled them, without their far cells.
    scaled: Columns
    cells: Cells
    cov_type: str
    dependence: Dependence | None

    def of_group(self, group: int) -> Debiased:
        """The estimates for one group."""
        columns = self.problem.columns
        groups = self.problem.columns.groups
        base = self.base
        chosen = groups.with_parents(np.union1d(base.groups, [group]))
        extra, objective = self._complete(chosen, np.setdiff1d(self._confounders(group), chosen))
        if objective.rows.n <= groups.sizes[np.r_[chosen, extra]].sum() + 1:
            none = np.full(groups.sizes[group], np.nan)
            obstacle = f"only {objective.rows.n:g} rows have it and all the columns of the model"
            return Debiased(none, none, np.inf, np.zeros(len(none), bool), obstacle)
        # Copies of the group, or of the model's columns, cannot be told apart from them.
        extra = np.setdiff1d(extra, columns.redundant(np.r_[chosen, extra]))
        chosen = groups.with_parents(np.union1d(chosen, extra))

        Z = columns.take(chosen)
        family = objective.loss.family
        coef = groups.carry(base.groups, base.coef, chosen)
        if family.linear and family.smooth and columns.smoothing_of(chosen) is None:
            fit = descend(objective, Z, chosen, coef, base.scale, steps=1)
        else:
            # One step is far off where the curvature changes fast, as it does with rare events.
            solver = replace(self.problem.solver, objective=objective)
            fit = solver.fit(chosen, coef, base.scale, tolerance=LOOSE)
        equations = Equations(objective, lambda: Z, fit, penalty_derivatives(fit, None))
        sandwich = Sandwich(equations, groups.take(chosen), self.cov_type, self.dependence)
        reported = np.repeat(columns.reported_columns(chosen), groups.count)
        own = np.isin(reported, groups.columns(np.array([group])))
        mapping = columns.reported(chosen, np.eye(len(coef)))[own]
        return Debiased(
            coef=mapping @ fit.coef,
            errors=sandwich.errors(mapping),
            freedom=sandwich.degrees_of_freedom,
            unbounded=fit.unbounded(mapping),
            obstacle=sandwich.obstacle,
        )

    def _complete(self, chosen: Index, extra: Index) -> tuple[Index, Objective]:
        """The confounders that leave enough complete rows, and the loss on those rows."""
        groups = self.problem.columns.groups
        objective = self.problem.objective
        if self.cells.missing_cells is None:
            return extra, objective
        rows = objective.rows
        taken = chosen
        for group in extra:
            if self.cells.affords(groups.columns(np.append(taken, group)), rows):
                taken = np.append(taken, group)
        rows = replace(
            rows, freq=rows.freq * ~lacking(self.cells.missing_cells, groups.columns(taken))
        )
        return taken[len(chosen) :], replace(objective, rows=rows)

    def _confounders(self, group: int) -> Index:
        """The groups that predict this one, given the model's own, on the rows that the fit keeps.

        If there are few groups, and they cost no rows, that is taken to be all. The group's own
        interactions are none of them: they would change what its coefficient means.
        """
        columns = self.problem.columns
        objective = self.problem.objective
        base = self.base
        rows = objective.rows
        family = objective.loss.family
        candidates = self.scaled.groups.free & (columns.groups.sizes > 0)
        if (heredity := columns.groups.heredity) is not None:
            candidates &= heredity.parents[:, [group]].toarray().ravel() == 0
        # A label tells little, and a robust fit with many columns soon separates the classes.
        information = rowwise.size(family.fisher(rows, base.eta, 1.0)[0])
        telling = rows.mass @ information if family.labelled(rows) else rows.n
        if self.cells.missing_cells is None and len(columns.groups.order) <= _FEW * telling:
            return np.flatnonzero(candidates)
        equations = Equations(objective, lambda: columns.take(base.groups), base)
        weighted = replace(rows, weight=rowwise.size(equations.weights) * rows.relative)
        factors = () if rows.levels is None else rows.levels.factors
        search = ConfounderSearch(self.scaled, weighted, factors, self.dependence, self.cells)
        target = np.array([group])
        return search.run(np.union1d(base.groups, target), [target], candidates)
