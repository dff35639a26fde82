"""One-step estimates from a score that is decorrelated from the other columns."""

from dataclasses import replace

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index
from robpen.columns.gaps import lacking
from robpen.columns.groups import INTERCEPT, Groups
from robpen.dependence import Dependence
from robpen.families import Rows
from robpen.inference.equations import Equations
from robpen.inference.sandwich import Sandwich
from robpen.levels import Absorbed
from robpen.selection.cells import Cells
from robpen.selection.search import predictors_of
from robpen.solver.descent import LOOSE, descend
from robpen.solver.objective import Fit, Objective
from robpen.solver.problem import Problem

# A column is decorrelated from all the others while they number at most this share of the rows.
_FEW = 0.2
# Otherwise its confounders are sought among this many of the columns most correlated with it.
_CANDIDATES = 80


def debias(
    problem: Problem,
    base: Fit,
    group: int,
    cov_type: str,
    dependence: Dependence | None,
    cells: Cells,
) -> tuple[Array, Array, float]:
    """A group's coefficients in the user's units, their standard errors and degrees of freedom.

    One scoring step from ``base``, on its columns, the group and the group's confounders, equals
    the step along the score with those columns projected out. A weak predictor that the selection
    missed biases the estimate only through its correlation with the group, and so is caught
    among the confounders.
    """
    columns, groups, objective = problem.columns, problem.columns.groups, problem.objective
    chosen = np.union1d(base.groups, [group])
    extra = np.setdiff1d(_confounders(problem, base, group, cells.gaps is None), chosen)
    if cells.gaps is not None:
        extra, objective = _complete(cells, groups, objective, chosen, extra)
        if objective.rows.n <= groups.sizes[chosen].sum() + groups.sizes[extra].sum() + 1:
            return (
                np.full(groups.sizes[group], np.nan),
                np.full(groups.sizes[group], np.nan),
                np.inf,
            )
    # Copies of the group, or of the model's columns, cannot be told apart from them.
    chosen = np.union1d(chosen, np.setdiff1d(extra, columns.redundant(np.r_[chosen, extra])))

    Z, local = columns.take(chosen), groups.take(chosen)
    coef = groups.carry(base.groups, base.coef, chosen)
    if objective.loss.family.linear and objective.loss.family.smooth:
        fit = descend(objective, Z, chosen, coef, base.scale, steps=1)
    else:
        # One step is far off where the curvature changes fast, as it does with rare events.
        fit = replace(problem.solver, objective=objective).fit(
            chosen, coef, base.scale, tolerance=LOOSE
        )
    sandwich = Sandwich(Equations(objective, lambda: Z, fit), local, cov_type, dependence)
    mapping = columns.to_user(chosen, np.eye(len(coef)))[chosen[local.owner] == group]
    return mapping @ fit.coef, sandwich.errors(mapping), sandwich.degrees_of_freedom


def _complete(
    cells: Cells, groups: Groups, objective: Objective, chosen: Index, extra: Index
) -> tuple[Index, Objective]:
    """The confounders that leave enough complete rows, and the loss on those rows."""
    rows, taken = objective.rows, chosen
    for group in extra:
        if cells.affords(groups.columns(np.append(taken, group)), rows):
            taken = np.append(taken, group)
    rows = replace(rows, freq=rows.freq * ~lacking(cells.gaps, groups.columns(taken)))
    return taken[len(chosen) :], replace(objective, rows=rows)


def _confounders(problem: Problem, base: Fit, group: int, costless: bool) -> Index:
    """The groups that predict this one, given the model's own, on the rows that the fit keeps.

    If there are few groups, and they are ``costless`` in rows, that is taken to be all.
    """
    columns, groups, rows = problem.columns, problem.columns.distinct, problem.objective.rows
    others = np.flatnonzero(groups.free)
    family = problem.objective.loss.family
    # A label tells little, and a robust fit with many columns soon separates the classes.
    telling = (
        rows.mass @ rowwise.size(family.fisher(rows, base.eta, 1.0)[0])
        if family.labelled(rows)
        else rows.n
    )
    if costless and len(columns.groups.order) <= _FEW * telling:
        return others
    equations = Equations(problem.objective, lambda: columns.take(base.groups), base)
    weights = rowwise.size(equations.weights)
    weights = weights * rows.relative / (rows.share @ weights)

    def within(chosen: Index) -> Array:
        Z, levels = columns.take(chosen), rows.levels
        if levels is not None:
            slopes = groups.columns(chosen) != INTERCEPT
            Z[slopes] = Absorbed(levels, weights * rows.freq).within(Z[slopes])[0]
        return Z

    found = []
    for target in within(np.array([group])):
        pull = groups.norms(columns.products(weights * rows.freq * target))[others] / np.sqrt(
            groups.sizes[others]
        )
        near = others[np.argsort(-pull, kind="stable")[:_CANDIDATES]]
        ids = np.setdiff1d(np.union1d(near, base.groups), [group])
        local, targets = groups.take(ids), Rows.of(target, freq=rows.freq, weight=weights)
        found.append(ids[predictors_of(targets, within(ids), local)])
    return np.concatenate(found)
