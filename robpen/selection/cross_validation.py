"""Choosing lambda by how well each fit predicts rows that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robpen.arrays import HUGE, Array, Index, Mask
from robpen.columns.scaled import raw_block
from robpen.losses import DensityPower
from robpen.parallel import Workers
from robpen.penalties import Penalty
from robpen.selection.prepare import StartChoice, prepare
from robpen.selection.trace import automatic_lams, is_unshrunk, rough_tolerance, trace
from robpen.solver.objective import Fit, Status
from robpen.solver.problem import Problem
from robpen.solver.specification import Specification

Split = tuple[Index, Index]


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
        lams = automatic_lams(problem, penalty)
    steps = sorted(trace(problem, penalty, lams, refit, automatic), key=lambda step: -step[0])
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
    barred = {Status.SEPARATED} | ({Status.COLLAPSED} if is_unshrunk(penalty, refit) else set())
    eligible = np.array([status not in barred for status in statuses])
    score, solutions = scores @ weights / weights.sum(), [solution for _, solution, _ in steps]
    return Curve(lams, score, error, solutions, statuses, eligible | ~eligible.any())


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
    problem = prepare(spec.on_rows(train), start, seed, rough_tolerance(spec))
    columns = problem.columns
    fits = {lam: (fit.groups, fit.coef) for lam, _, fit in trace(problem, penalty, lams, refit)}
    used = np.unique(np.concatenate([groups for groups, _ in fits.values()]))
    Z = columns.standardized(used, raw_block(spec.X[test], columns.groups.columns(used)))
    coefs = np.array([columns.groups.carry(*fits[lam], used) for lam in lams])
    return np.clip(coefs @ Z + spec.rows.offset[test], -(HUGE**3), HUGE**3)
