"""Whether some labels are wrong.

A label has no tail, and so no fence. No one wrong label can be told from a rare event; but wrong
ones together show where the fit is surest, since that is where the sound ones run out.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from robpen.arrays import Array
from robpen.families import Family, Rows
from robpen.selection.search import Search
from robpen.solver.problem import Problem

#: A wrong label is less of a surprise than a wrong number, so it takes more to set one aside.
FOR_WRONG_LABELS = 0.7
# Discarded rows count as all of one label if this share of them have it.
_ONE_LABEL = 0.8


def has_wrong_labels(problem: Problem, found: Search) -> bool:
    """Whether a share of wrong labels improves the likelihood, and they are no mere events that
    the columns fail to explain. Those would all have one label, and arise everywhere alike."""
    rows = problem.objective.rows
    at = found.rows
    without = -2 * rows.mass @ problem.objective.log_density(problem.robust.eta, 1.0)
    # Chance, and the loss's own inefficiency, give the mixture about this much.
    by_chance = (found.best.size + rows.absorbed) / 2 + 2
    if without - found.best.deviance <= by_chance:
        return False
    discarded = np.bincount(rows.y.astype(np.intp), rows.mass * (at.inlier_probability < 0.5))
    mixed = discarded.max() < _ONE_LABEL * discarded.sum()
    return bool(mixed) or _gather(found.evidence.family, rows, at.eta)


def _gather(family: Family, rows: Rows, eta: Array) -> bool:
    """Whether clearly more labels are wrong in the surest quarter of the rows than in the next."""
    likeliest = family.mode(rows, eta, 1.0)
    order = np.argsort(
        -family.likelihood(replace(rows, y=likeliest), eta, 1.0).log_f, kind="stable"
    )
    quarter = np.minimum(4 * (np.cumsum(rows.share[order]) - rows.share[order] / 2), 3).astype(int)
    surest, second = np.bincount(quarter, (rows.mass * (rows.y != likeliest))[order], 4)[:2]
    return bool(surest > second and special.betainc(surest, second + 1, 0.5) < 0.01)
