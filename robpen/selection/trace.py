"""The rough, warm-started path that cross-validation scores, and where it ends."""

import math
from collections.abc import Iterator

import numpy as np

from robpen.arrays import Array
from robpen.penalties import Penalty
from robpen.selection.grid import Grid
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.problem import Problem
from robpen.solver.specification import Specification

# A fold's fits are solved to this share of a coefficient's standard error, and at least to the
# second figure: held-out scores are far noisier than that.
_TOLERANCE, _ROUGHEST = 0.25, 2.5e-2
# Refits stop once this many more columns, or half the start's, gain no more than noise would.
_IDLE = 4
# The curve is flat around its minimum, so values of lambda may be this far apart: twice as far for
# ridge, which has no columns to add.
_RATIO = 1.33
_MOST_ABOVE, _MOST_BELOW = 5, 45
# A shrunken path goes at least this far below its top, and on until the scores have fallen to this
# share of the start's: the fit then all but interpolates.
_DEPTH, _INTERPOLATING = 0.01, 0.25


def is_unshrunk(penalty: Penalty, refit: bool) -> bool:
    """Whether the reported fit leaves large coefficients as they are."""
    return refit or bool(penalty.sharper())


def automatic_lams(problem: Problem, penalty: Penalty) -> Array:
    """The values of lambda to validate, of which `trace` may skip the smallest."""
    grid, stride = Grid.of(problem, penalty), 1 + (penalty.ridge == 1)
    span = math.log(1.5 * grid.top / grid.anchor)
    above = min(int(span / math.log(_RATIO)) + 1, _MOST_ABOVE)
    # The values spread out toward the empty model, where the minimum seldom lies.
    upper = np.exp(span * np.linspace(1, 0, above, endpoint=False) ** 1.3)
    return grid.anchor * np.r_[upper, _RATIO ** -np.arange(0.0, _MOST_BELOW, stride)]


def rough_tolerance(objective: Objective | Specification) -> float:
    """The tolerance for the fits in a fold."""
    # Outside the linear model, steps are not in units of the noise, which may be much smaller.
    share = _TOLERANCE if objective.loss.family.linear else _TOLERANCE / 5
    return min(share / math.sqrt(objective.rows.n), _ROUGHEST)


def trace(
    problem: Problem, penalty: Penalty, lams: Array, refit: bool, stop: bool = False
) -> Iterator[tuple[float, Fit, Fit]]:
    """Solve outward from the anchor, each lambda from its neighbour.

    With ``stop``, it ends where smaller values have nothing left to offer.
    """
    grid = Grid.of(problem, penalty)
    above = lams > grid.anchor * 1.001
    tolerance = rough_tolerance(problem.objective)
    for side, falling in ((np.sort(lams[~above])[::-1], True), (np.sort(lams[above]), False)):
        solution = None
        for lam in side.tolist():
            if solution is None or solution.status is not Status.SEPARATED:
                # Above the anchor, a still rougher solution shows the support for a refit.
                rough = min(tolerance * max(refit * lam / grid.anchor, 1.0) ** 2, 4 * _ROUGHEST)
                reported = solution = problem.solve(penalty, lam, solution, rough)
                if refit and not problem.crowded(solution):
                    reported = problem.refit(solution.groups, tolerance)
            yield lam, solution, reported
            if (
                stop
                and falling
                and _spent(problem, reported, is_unshrunk(penalty, refit), lam, grid)
            ):
                break


def _spent(problem: Problem, fit: Fit, unshrunk: bool, lam: float, grid: Grid) -> bool:
    """Whether the fit is degenerate, or as close to the data as it is going to get."""
    if fit.status in (Status.SEPARATED, Status.EXACT):
        return True
    complete = len(fit.coef) == len(problem.columns.groups.order) < problem.objective.rows.n
    if unshrunk:
        degenerate = problem.crowded(fit) or fit.status is Status.COLLAPSED
        return complete or degenerate or _fits_noise(problem, fit)
    share = problem.objective.rows.share
    now, first = (
        math.sqrt(share @ part.terms.score**2) / part.terms.divisor(problem.objective.rows)
        for part in (fit, problem.robust)
    )
    floor = _DEPTH * min(grid.top, problem.objective.spread)
    return lam < floor and (
        now < _INTERPOLATING * first or (complete and lam < _DEPTH * min(floor, 3 * grid.anchor))
    )


def _fits_noise(problem: Problem, fit: Fit) -> bool:
    """Whether many columns beyond the start's gain no more than the best of pure noise would."""
    start, deviance = problem.robust, problem.objective.deviance
    extra = len(fit.groups) - len(start.groups)
    if extra < max(_IDLE, len(start.groups) / 2):
        return False
    width = len(fit.coef) - len(start.coef)
    chance = width + 2 * extra * math.log(problem.charge.candidates / extra)
    room = 1 - 2 * len(fit.coef) / problem.objective.rows.n
    return (deviance(start) - deviance(fit)) * room < chance
