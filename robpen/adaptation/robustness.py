"""The default alpha, which follows the data.

It is the usual one unless that costs too much at the model, or leaves the fit far from the
mixture's, which knows which rows are wrong.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from robpen.arrays import Array
from robpen.columns.bulk import spaced_rows
from robpen.families import Rows
from robpen.losses import Loss
from robpen.selection.criteria import CLEAR
from robpen.selection.search import Search
from robpen.solver.descent import LOOSE
from robpen.solver.objective import Objective, Status
from robpen.solver.problem import Problem

#: At this alpha the linear model is 92% efficient, and resists a third of the rows being far out.
USUAL = 0.3
#: A wrong label is less of a surprise than a wrong number, so it takes more to set one aside.
FOR_WRONG_LABELS = 0.7
_LADDER = (0.05, 0.1, 0.15, 0.2, USUAL, 0.5, FOR_WRONG_LABELS, 1.0)
_LEAST_EFFICIENCY = 0.85
# A few doubtful rows that the mixture keeps can move it this far. That is no reason to lower alpha.
_A_FEW_ROWS = 50.0
# A fit may give up this share of the rarer label's rows, less those that it gains.
_GIVEN_UP = 0.05


def at_alpha(loss: Loss, alpha: float) -> Loss:
    """The same divergence with another robustness."""
    return replace(loss, alpha=alpha)  # type: ignore[call-arg]


class _Typical:
    """Some sound rows at the search's best mode."""

    def __init__(self, loss: Loss, rows: Rows, found: Search) -> None:
        at = found.rows
        some = spaced_rows(rows.mass * (at.sound > 0.5) + 1e-300, 100)
        self._loss, self._at = loss, (rows.take(some), at.eta[some], found.best.scale)
        self._information = at.information[some]
        centered = at.eta[some] - np.average(at.eta[some], weights=self._information)
        self._directions = np.array([np.ones(len(some)), centered**2 + 1e-100])

    def efficiency(self, alpha: float) -> float:
        """Against maximum likelihood under the model: for the signal and for any other column."""
        curvature, variance = (
            self._directions @ part[0, 0]
            for part in at_alpha(self._loss, alpha).expected(*self._at)
        )
        costs = variance / (curvature + 1e-150) * (self._directions @ self._information)
        return min(1 / (np.mean(costs / (curvature + 1e-150)) + 1e-150), 1.0)


def affordable_alpha(loss: Loss, rows: Rows, found: Search) -> float:
    """The alpha to set out from: the usual one, or as much as keeps the fit efficient."""
    if loss.family.linear and loss.family.shape is None and rows.stretch is None:
        return USUAL
    typical = _Typical(loss, rows, found)
    lower = (alpha for alpha in _LADDER[::-1] if alpha <= USUAL)
    return next((a for a in lower if typical.efficiency(a) >= _LEAST_EFFICIENCY), _LADDER[0])


def needed_alpha(problem: Problem, found: Search) -> float:
    """The alpha that the wrong rows call for, given the fit at the affordable one."""
    loss, rows = problem.objective.loss, problem.objective.rows
    if loss.family.labelled(rows):
        return _for_labels(problem, found)
    at, k = found.rows, len(found.best.coef)
    family, sound = found.evidence.family, at.sound > 0.5
    # By the first two moments: a sharp edge pins the slopes, but not the mean.
    variance = family.row_variance(rows, family.moderate_mean(at.eta), found.best.scale)
    weights = rows.mass * sound * (family.mean_slope(at.eta) / np.sqrt(variance + 1e-300)) ** 2

    def bias(eta: Array) -> float:
        """The squared distance from the mixture's fit, in its standard errors."""
        return float(weights @ (eta - at.eta).clip(-1e50, 1e50) ** 2)

    first = bias(problem.robust.eta)
    if problem.robust.status is Status.SEPARATED or first < k + CLEAR:
        return loss.robustness
    ladder = [alpha for alpha in _LADDER if alpha >= loss.robustness or first > k + _A_FEW_ROWS]
    typical = _Typical(loss, rows, found)
    errors = {a: bias(_fitted(problem, found, a)) + k / typical.efficiency(a) for a in ladder}
    best = min(errors, key=errors.__getitem__)
    now = first + k / typical.efficiency(loss.robustness)
    # Of those that do about as well as the best, the nearest.
    enough = [a for a, error in errors.items() if error <= errors[best] + 1]
    nearest = min(enough, key=lambda alpha: abs(alpha - loss.robustness))
    return nearest if errors[best] < now / 2 else loss.robustness


def _fitted(problem: Problem, found: Search, alpha: float) -> Array:
    """The linear predictor at another alpha, from the mixture's fit."""
    objective, chosen = problem.objective, problem.robust.groups
    solver = replace(
        problem.solver, objective=Objective(at_alpha(objective.loss, alpha), objective.rows)
    )
    floor = problem.robust.scale * (problem.robust.status is Status.HELD)
    start = solver.project(chosen, found.rows.eta, found.best.scale)
    return solver.fit(chosen, *start, None, floor, LOOSE).eta


def _for_labels(problem: Problem, found: Search) -> float:
    """More if some labels are wrong; but less if the fit would give up the rarer label.

    Events that the columns do not explain look just like wrong labels, unless they gather among
    the surest predictions.
    """
    loss, rows, eta = problem.objective.loss, problem.objective.rows, problem.robust.eta
    plain = -2 * rows.mass @ problem.objective.log_density(eta, 1.0)
    wrong = plain - found.best.deviance > len(found.best.coef) / 2 + 2
    if wrong and _gather(rows, loss.family.mean(found.rows.eta)):
        return FOR_WRONG_LABELS
    events = float(rows.mass @ rows.y)
    rarer = min(events, rows.n - events)
    for alpha in _LADDER[::-1]:
        if alpha <= (FOR_WRONG_LABELS if wrong else loss.robustness):
            fitted = eta if alpha == loss.robustness else _fitted(problem, found, alpha)
            gap = abs(rows.mass @ loss.family.mean(fitted) - events)
            if gap <= max(_GIVEN_UP * rarer, math.sqrt(rarer)):
                return alpha
    return _LADDER[0]


def _gather(rows: Rows, chance: Array) -> bool:
    """Whether clearly more labels are wrong in the surest quarter of the rows than in the next."""
    order = np.argsort(np.minimum(chance, 1 - chance), kind="stable")
    quarter = np.minimum(4 * (np.cumsum(rows.share[order]) - rows.share[order] / 2), 3).astype(int)
    surest, second = np.bincount(quarter, (rows.mass * (rows.y != (chance > 0.5)))[order], 4)[:2]
    return bool(surest > second and special.betainc(surest, second + 1, 0.5) < 0.01)
