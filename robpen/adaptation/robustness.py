"""The default alpha, which follows the data.

It is the usual one, or less where that would cost too much at the model. It rises while wrong rows
drag the fit away from the mixture's, which knows them. It falls while the fit gives up sound rows,
which shows in the total of its means.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from robpen.arrays import HUGE, Array
from robpen.columns.bulk import spaced_rows
from robpen.families import Family, Rows
from robpen.families.base import trials_of
from robpen.losses import Loss
from robpen.selection.evidence import CLEAR, HOPELESS
from robpen.selection.search import Search
from robpen.solver.descent import rough_tolerance
from robpen.solver.objective import Objective, Status
from robpen.solver.problem import Problem

#: At this alpha the linear model is 92% efficient, and resists a third of the rows being far out.
USUAL = 0.3
#: A wrong label is less of a surprise than a wrong number, so it takes more to set one aside.
FOR_WRONG_LABELS = 0.7
#: A tied response's other values lie 2.5 times the least sigma away, and must keep their weight.
FOR_TIES = 0.1
# The values that the default moves among. Neighbours differ by a few points of efficiency or more.
_LADDER = (0.05, 0.1, 0.15, 0.2, USUAL, 0.5, FOR_WRONG_LABELS, 1.0)
# At the model, a fit's errors may be 8% wider than those of maximum likelihood.
_LEAST_EFFICIENCY = 0.85
# The fitted means may miss the total of the responses, or of the rarer label, by this share.
_MISSED = 0.05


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
    textbook = loss.family.location and loss.family.shape is None and rows.stretch is None
    if textbook or loss.family.predictors > 1:
        return USUAL
    typical = _Typical(loss, rows, found)
    lower = (alpha for alpha in _LADDER[::-1] if alpha <= USUAL)
    return next((a for a in lower if typical.efficiency(a) >= _LEAST_EFFICIENCY), _LADDER[0])


def needed_alpha(problem: Problem, found: Search) -> float:
    """The alpha that the data call for, given the fit at the affordable one."""
    loss, rows = problem.objective.loss, problem.objective.rows
    family, at = loss.family, found.rows
    if problem.robust.status is Status.SEPARATED:
        return loss.robustness
    if family.labelled(rows):
        # Events that the columns do not explain look just like wrong labels, unless those gather
        # among the surest predictions.
        plain = -2 * rows.mass @ problem.objective.log_density(problem.robust.eta, 1.0)
        # Chance, and the loss's own inefficiency, give the mixture about this much.
        wrong = plain - found.best.deviance > (len(found.best.coef) + rows.absorbed) / 2 + 2
        if wrong and _gather(family, rows, at.eta):
            return FOR_WRONG_LABELS
        return _calibrated(
            problem, found, FOR_WRONG_LABELS if wrong else loss.robustness, rows.mass
        )
    alpha = _resistant(problem, found)
    if family.location or alpha > loss.robustness:
        return alpha
    # A mean that explodes in a far row costs it little likelihood, so such a row counts.
    below = rows.y < trials_of(rows) * family.mean(at.eta)
    return _calibrated(
        problem, found, alpha, rows.mass * (at.sound > np.where(below, HOPELESS, 0.5))
    )


def _resistant(problem: Problem, found: Search) -> float:
    """The least alpha whose estimated error is about the lowest, if that clearly gains."""
    loss, rows, at = problem.objective.loss, problem.objective.rows, found.rows
    family, k = found.evidence.family, len(found.best.coef) + rows.absorbed
    # By the first two moments: a sharp edge pins the slopes, but not the mean.
    noise = family.row_variance(rows, family.moderate_mean(at.eta), found.best.scale)
    weights = rows.mass * (at.sound > 0.5) * family.mean_slope(at.eta) ** 2 / (noise + 1e-300)
    weights = weights * np.minimum(family.retained(rows, at.eta, found.best.scale), 1.0)

    def bias(alpha: float) -> float:
        """The squared distance from the mixture's fit, in its standard errors."""
        return float(weights @ (_fitted(problem, found, alpha) - at.eta).clip(-HUGE, HUGE) ** 2)

    if not bias(loss.robustness) > k + CLEAR:
        return loss.robustness
    typical, errors = _Typical(loss, rows, found), dict[float, float]()
    for alpha in (each for each in _LADDER if each >= loss.robustness):
        variance = k / typical.efficiency(alpha)
        if variance >= min(errors.values(), default=np.inf):
            break
        errors[alpha] = bias(alpha) + variance
    least = min(errors.values())
    best = min(alpha for alpha, error in errors.items() if error <= least + 1)
    return best if least < errors[loss.robustness] / 2 else loss.robustness


def _calibrated(problem: Problem, found: Search, most: float, mass: Array) -> float:
    """The largest alpha up to ``most`` at which the means add up to the responses of some rows;
    or else the one that comes clearly closest."""
    family, rows, counted = problem.objective.loss.family, problem.objective.rows, mass > 0
    trials, mass = (trials_of(rows) + 0 * mass)[counted], mass[counted]
    # Several classes have a total each.
    y = np.minimum(np.atleast_2d(family.observed(rows))[:, counted] * trials, HUGE)
    total = y @ mass
    rarer = np.minimum(total, mass @ trials - total) if family.bounded else total
    noise = np.sqrt((y - total[:, None] / (mass.sum() + 1e-300)) ** 2 @ mass)
    gaps, allowed = {}, np.maximum(_MISSED * rarer, noise) + 1e-300
    for alpha in (each for each in _LADDER[::-1] if each <= most):
        means = trials * family.moderate_mean(_fitted(problem, found, alpha)[..., counted])
        gaps[alpha] = np.max(np.abs(means @ mass - total) / allowed)
        if gaps[alpha] <= 1:
            return alpha
    best = min(gaps, key=gaps.__getitem__)
    return best if gaps[most] - gaps[best] > 1 else most


def _fitted(problem: Problem, found: Search, alpha: float) -> Array:
    """The linear predictor at another alpha, from the mixture's fit."""
    objective, chosen = problem.objective, problem.robust.groups
    if alpha == objective.loss.robustness:
        return problem.robust.eta
    solver = replace(
        problem.solver, objective=Objective(at_alpha(objective.loss, alpha), objective.rows)
    )
    floor = problem.robust.scale * (problem.robust.status is Status.HELD)
    start = solver.project(chosen, found.rows.eta, found.best.scale)
    return solver.fit(chosen, *start, None, floor, rough_tolerance(objective)).eta


def _gather(family: Family, rows: Rows, eta: Array) -> bool:
    """Whether clearly more labels are wrong in the surest quarter of the rows than in the next."""
    likeliest = family.mode(rows, eta, 1.0)
    order = np.argsort(
        -family.likelihood(replace(rows, y=likeliest), eta, 1.0).log_f, kind="stable"
    )
    quarter = np.minimum(4 * (np.cumsum(rows.share[order]) - rows.share[order] / 2), 3).astype(int)
    surest, second = np.bincount(quarter, (rows.mass * (rows.y != likeliest))[order], 4)[:2]
    return bool(surest > second and special.betainc(surest, second + 1, 0.5) < 0.01)
