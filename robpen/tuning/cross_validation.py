"""Choosing lambda by how well each fit predicts rows that it has not seen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robpen.arrays import HUGE, Array, Index, Mask
from robpen.design.columns import raw_block
from robpen.losses import DensityPower
from robpen.penalties import Penalty
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.problem import Problem
from robpen.solver.specification import Specification
from robpen.tuning.grid import Grid
from robpen.tuning.parallel import Workers
from robpen.tuning.prepare import StartChoice, prepare

Split = tuple[Index, Index]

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


@dataclass(frozen=True)
class Curve:
    """The held-out score at each lambda, largest first, with its standard error."""

    lams: Array
    score: Array
    error: Array
    #: The solutions on all the rows, and the status of the fits reported for them.
    solutions: list[Fit]
    statuses: list[Status]
    #: Whether those fits may win.
    eligible: Mask

    def choose(self, one_error: bool) -> int:
        """The position of the best lambda, or of the largest within a standard error of it."""
        score = np.where(self.eligible, self.score, np.inf)
        best = int(score.argmin())
        if one_error:
            best = int(np.argmax(score <= score[best] + self.error[best]))
        # Refits on one support score alike; the last of them has the least shrinkage behind it.
        return int(np.flatnonzero(np.abs(score - score[best]) <= 1e-9 * self.error[best])[-1])


def folds(
    count: int, repeats: int, strata: Array, clusters: Index, rng: np.random.Generator
) -> list[Split]:
    """Random folds that keep each cluster of rows together and spread each stratum evenly."""
    level = np.bincount(clusters, strata) / np.bincount(clusters)
    splits = []
    for _ in range(repeats):
        fold = np.empty(len(level), np.intp)
        fold[np.lexsort((rng.random(len(level)), level))] = np.arange(len(level)) % count
        held = fold[clusters]
        splits += [(np.flatnonzero(held != k), np.flatnonzero(held == k)) for k in range(count)]
    return splits


def cross_validate(
    spec: Specification,
    problem: Problem,
    penalty: Penalty,
    lams: Array | None,
    refit: bool,
    splits: Sequence[Split],
    start: StartChoice,
    seed: int,
    workers: Workers,
) -> Curve:
    """Score a path. Each fold finds its own start, scaling and adaptive weights."""
    automatic = lams is None
    if lams is None:
        lams = _automatic(Grid.of(problem, penalty), 1 + (penalty.ridge == 1))
    steps = sorted(_trace(problem, penalty, lams, refit, automatic), key=lambda step: -step[0])
    lams = np.array([lam for lam, _, _ in steps])
    tasks = [(spec, penalty, lams, refit, split, start, seed) for split in splits]
    etas = workers.map(_held_out, tasks, "cross-validation")

    # One scale for every fold and lambda: a fit must not score better by claiming a wider one.
    loss, rows, robust = spec.loss, spec.rows, problem.robust
    judge = DensityPower(loss.family, loss.robustness)
    totals, counts = np.zeros((len(lams), len(rows.y))), np.zeros(len(rows.y))
    for (_, test), eta in zip(splits, etas, strict=True):
        held = rows.take(np.tile(test, len(lams)))
        totals[:, test] += judge.each(held, eta.ravel(), robust.scale).reshape(eta.shape)
        counts[test] += 1
    scores, weights = totals / np.maximum(counts, 1), rows.freq * (counts > 0)
    # Gross rows add the same amount at every lambda, so they are no part of the uncertainty.
    regular = weights * np.minimum(10 * robust.terms.kept, 1.0) + 1e-300
    deviations = scores - (scores @ regular / regular.sum())[:, None]
    error = np.sqrt(deviations**2 @ regular) / weights.sum()
    statuses = [reported.status for _, _, reported in steps]
    # A shrunken fit may be dense enough to rest on sigma's floor, and still predict best.
    barred = {Status.SEPARATED} | ({Status.COLLAPSED} if _unshrunk(penalty, refit) else set())
    eligible = np.array([status not in barred for status in statuses])
    score, solutions = scores @ weights / weights.sum(), [solution for _, solution, _ in steps]
    return Curve(lams, score, error, solutions, statuses, eligible | ~eligible.any())


def _unshrunk(penalty: Penalty, refit: bool) -> bool:
    return refit or bool(penalty.sharper())


def _automatic(grid: Grid, stride: int) -> Array:
    span = math.log(1.5 * grid.top / grid.anchor)
    above = min(int(span / math.log(_RATIO)) + 1, _MOST_ABOVE)
    # The values spread out toward the empty model, where the minimum seldom lies.
    upper = np.exp(span * np.linspace(1, 0, above, endpoint=False) ** 1.3)
    return grid.anchor * np.r_[upper, _RATIO ** -np.arange(0.0, _MOST_BELOW, stride)]


def _tolerance(objective: Objective | Specification) -> float:
    # Outside the linear model, steps are not in units of the noise, which may be much smaller.
    share = _TOLERANCE if objective.loss.family.linear else _TOLERANCE / 5
    return min(share / math.sqrt(objective.rows.n), _ROUGHEST)


def _trace(
    problem: Problem, penalty: Penalty, lams: Array, refit: bool, stop: bool = False
) -> Iterator[tuple[float, Fit, Fit]]:
    """Solve outward from the anchor, each lambda from its neighbour.

    With ``stop``, it ends where smaller values have nothing left to offer.
    """
    grid = Grid.of(problem, penalty)
    above = lams > grid.anchor * 1.001
    tolerance = _tolerance(problem.objective)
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
            if stop and falling and _spent(problem, reported, _unshrunk(penalty, refit), lam, grid):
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


def _held_out(
    spec: Specification,
    penalty: Penalty,
    lams: Array,
    refit: bool,
    split: Split,
    start: StartChoice,
    seed: int,
) -> Array:
    """The linear predictor on a fold's test rows, one row for each lambda."""
    train, test = split
    problem = prepare(spec.on_rows(train), start, seed, _tolerance(spec))
    columns = problem.columns
    fits = {lam: (fit.groups, fit.coef) for lam, _, fit in _trace(problem, penalty, lams, refit)}
    used = np.unique(np.concatenate([groups for groups, _ in fits.values()]))
    Z = columns.standardized(used, raw_block(spec.X[test], columns.groups.columns(used)))
    coefs = np.array([columns.groups.carry(*fits[lam], used) for lam in lams])
    return np.clip(coefs @ Z + spec.rows.offset[test], -(HUGE**3), HUGE**3)
