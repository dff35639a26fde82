"""The solution at one lambda."""

from dataclasses import replace

import numpy as np

from robpen.arrays import Array, Index, Mask
from robpen.penalties import Penalty
from robpen.solver.descent import TIGHT
from robpen.solver.objective import Fit, Status
from robpen.solver.problem import Problem
from robpen.solver.shrinkage import Shrinkage

#: Groups whose gradient is this close to their threshold join the working set in advance.
LIKELY = 0.9
# The working set's Gram matrix may have this many columns, or as many as there are rows.
_WIDEST_WORKING_SET = 5000


def growth(size: int) -> int:
    """How many groups a round may add to a working set: it doubles, or more if it is small."""
    return max(size, 20)


def solve(
    problem: Problem, penalty: Penalty, lam: float, fit: Fit, tolerance: float = TIGHT
) -> Fit:
    """The shrunken solution, on a working set that grows from ``fit`` until no group enters."""
    groups = problem.columns.groups
    shrinkage = problem.shrinkage(penalty, lam)
    if penalty.ridge == 1 and groups.count == 1 and problem.row_space.wide:
        floor = _floor(problem, fit, problem.row_space.freedom(lam))
        return problem.row_space.solve(problem.objective, lam, fit, floor, tolerance)
    floor = _floor(problem, fit, _freedom(problem, fit, shrinkage))
    thresholds = shrinkage.thresholds
    working = (thresholds == 0) & (penalty.ridge == 1) | (shrinkage.level == 0)
    allowed = (thresholds < np.inf) & (groups.sizes > 0)
    working[fit.groups] = True
    entering = _entering(problem, fit, thresholds * LIKELY, allowed & ~working)
    while True:
        working[entering[: growth(len(fit.groups))]] = True
        fit = _solve_on(problem, working & allowed, shrinkage, fit, floor, tolerance)
        entering = _entering(problem, fit, thresholds * (1 + 1e-9), allowed & ~working)
        if not len(entering):
            twins = entering if penalty.ridge else _twins(problem, fit)
            if not len(twins):
                return fit
            allowed[twins] = False


def thin_out(problem: Problem, thresholds: Array, fit: Fit, tolerance: float) -> Fit:
    """Drop the weakest group and refit, until each that is left holds against its threshold."""
    while True:
        norms = problem.gradient_norms_if_dropped(fit)
        needed = thresholds[fit.groups]
        is_parent = np.isin(fit.groups, problem.columns.groups.parents_of(fit.groups))
        weak = np.flatnonzero((norms < needed) & ~is_parent)
        if not len(weak):
            return fit
        weakest = weak[np.argmin(norms[weak] / needed[weak])]
        fit = problem.refit(np.delete(fit.groups, weakest), tolerance)


def fill_in(problem: Problem, thresholds: Array, fit: Fit, tolerance: float) -> Fit:
    """Add the group with the steepest gradient and refit, until none exceeds its threshold."""
    outside = problem.columns.groups.free.copy()
    outside[fit.groups] = False
    while fit.status not in (Status.COLLAPSED, Status.EXACT):
        entering = _entering(problem, fit, thresholds, outside)[:1]
        if not len(entering) or len(fit.coef) + 2 > problem.objective.rows.n:
            break
        fit = problem.refit(np.union1d(fit.groups, entering), tolerance)
        outside[fit.groups] = False
    return fit


def _entering(problem: Problem, fit: Fit, thresholds: Array, among: Mask) -> Index:
    """The groups whose gradients exceed their thresholds, by the largest factor first."""
    if not among.any():
        return fit.groups[:0]
    norms = problem.gradient_norms(fit)
    found = np.flatnonzero(among & (norms > thresholds))
    return found[np.argsort(thresholds[found] / norms[found], kind="stable")]


def _freedom(problem: Problem, fit: Fit, shrinkage: Shrinkage) -> float:
    """The degrees of freedom that a fit uses: its columns, less what a ridge takes back."""
    if (
        not shrinkage.penalty.ridge
        or fit.eta.ndim > 1
        or 2 * len(fit.coef) < problem.objective.rows.n
    ):
        return len(fit.coef)
    Z = problem.columns.take(fit.groups)
    local = shrinkage.take(fit.groups)
    Z *= np.sqrt(problem.columns.weights / np.maximum(local.ridge, 1e-9)[local.groups.owner, None])
    gram = Z @ Z.T if len(Z) < Z.shape[1] else Z.T @ Z
    return len(gram) - float(np.trace(np.linalg.inv(gram + np.eye(len(gram)))))


def _floor(problem: Problem, fit: Fit, freedom: float) -> float:
    """The floor for the scale of a solution near ``fit``, which is higher if that is dense.

    A dense fit lies much closer to its rows than to new ones. Were sigma to follow, a row that
    lost some weight would look like a new one, and be shed.
    """
    rows = problem.objective.rows
    family = problem.objective.loss.family
    left = 1 - freedom / rows.n
    if left > 0.5 or not problem.floor:
        return problem.floor
    unseen = family.unseen_scale(rows, fit.eta, problem.columns.weights, left)
    return max(problem.floor, family.scale_floor(unseen))


def _solve_on(
    problem: Problem, working: Mask, shrinkage: Shrinkage, fit: Fit, floor: float, tolerance: float
) -> Fit:
    groups = problem.columns.groups
    chosen = np.flatnonzero(working)
    local = shrinkage.take(chosen)
    if len(local.groups.order) > max(_WIDEST_WORKING_SET, fit.eta.size):
        raise ValueError(
            f"lam is so small that over {_WIDEST_WORKING_SET} columns enter the model. Raise "
            "lam or l1_ratio, or use penalty='ridge'."
        )
    coef = groups.carry(fit.groups, fit.coef, chosen)
    found = problem.solver.fit(chosen, coef, fit.scale, local, floor, tolerance)
    nonzero = (local.groups.norms(found.coef) > 0) | (local.groups.factor == 0)
    keep = nonzero[local.groups.owner]
    restraint = None if found.restraint is None else found.restraint[np.ix_(keep, keep)]
    separation = found.separation and found.separation.of_coefficients(keep)
    found = replace(found, restraint=restraint, separation=separation)
    if found.smoothing is not None and found.freedom is not None:
        found = replace(found, smoothing=found.smoothing[keep], freedom=found.freedom[keep])
    return replace(found, groups=chosen[nonzero], coef=found.coef[keep])


def _twins(problem: Problem, fit: Fit) -> Index:
    """Selected groups that repeat earlier ones: a penalty with no ridge has no use for both."""
    if not 1 < len(fit.coef) < fit.eta.size / 2:
        return fit.groups[:0]
    return problem.columns.redundant(fit.groups)
