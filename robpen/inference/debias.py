"""One-step estimates from a score that is decorrelated from the other columns."""

import numpy as np

from robpen.arrays import Array, Index
from robpen.families import Rows
from robpen.inference.equations import Equations
from robpen.inference.sandwich import Sandwich
from robpen.selection.search import predictors_of
from robpen.solver.descent import LOOSE, descend
from robpen.solver.objective import Fit
from robpen.solver.problem import Problem

# A column is decorrelated from all the others while they number at most this share of the rows.
_FEW = 0.2
# Otherwise its confounders are sought among this many of the columns most correlated with it.
_CANDIDATES = 80


def debias(
    problem: Problem, base: Fit, group: int, cov_type: str, clusters: Index | None
) -> tuple[Array, Array, float]:
    """A group's coefficients in the user's units, their standard errors and degrees of freedom.

    One scoring step from ``base``, on its columns, the group and the group's confounders, equals
    the step along the score with those columns projected out. A weak predictor that the selection
    missed biases the estimate only through its correlation with the group, and so is caught
    among the confounders.
    """
    columns, groups, objective = problem.columns, problem.columns.groups, problem.objective
    chosen = np.union1d(base.groups, [group])
    extra = np.setdiff1d(_confounders(problem, base, group), chosen)
    # Copies of the group, or of the model's columns, cannot be told apart from them.
    chosen = np.union1d(chosen, np.setdiff1d(extra, columns.redundant(np.r_[chosen, extra])))

    Z, local = columns.take(chosen), groups.take(chosen)
    coef = groups.carry(base.groups, base.coef, chosen)
    if objective.loss.family.linear and objective.loss.family.smooth:
        fit = descend(objective, Z, chosen, coef, base.scale, steps=1)
    else:
        # One step is far off where the curvature changes fast, as it does with rare events.
        fit = problem.solver.fit(chosen, coef, base.scale, tolerance=LOOSE)
    sandwich = Sandwich(Equations(objective, Z, fit), local, cov_type, clusters)
    mapping = columns.to_user(chosen, np.eye(len(Z)))[chosen[local.owner] == group]
    return mapping @ fit.coef, sandwich.errors(mapping), sandwich.degrees_of_freedom


def _confounders(problem: Problem, base: Fit, group: int) -> Index:
    """The groups that predict this one, given the model's own, on the rows that the fit keeps."""
    columns, groups, rows = problem.columns, problem.columns.groups, problem.objective.rows
    others = np.flatnonzero(groups.free)
    if len(groups.order) <= _FEW * rows.n:
        return others
    weights = base.terms.kept * problem.objective.loss.expected(rows, base.eta, base.scale)[0][0, 0]
    weights = weights * rows.relative / (rows.share @ weights)
    found = []
    for target in columns.take(np.array([group])):
        pull = groups.norms(columns.products(weights * rows.freq * target))[others] / np.sqrt(
            groups.sizes[others]
        )
        near = others[np.argsort(-pull, kind="stable")[:_CANDIDATES]]
        ids = np.setdiff1d(np.union1d(near, base.groups), [group])
        local, targets = groups.take(ids), Rows.of(target, freq=rows.freq, weight=weights)
        found.append(ids[predictors_of(targets, columns.take(ids), local)])
    return np.concatenate(found)
