"""Choosing lambda by how well each fit predicts rows that it has not seen."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from robpen.arrays import HUGE, Array, Index
from robpen.levels import Levels
from robpen.losses import DensityPower
from robpen.parallel import Workers
from robpen.penalties import Penalty
from robpen.selection.mixture import OUTLYING
from robpen.selection.path import Criterion, Score, Step, Tracer
from robpen.selection.prepare import StartChoice, prepare
from robpen.selection.selection_model import search
from robpen.solver.descent import rough_tolerance
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.predictors import Predictors
from robpen.solver.problem import Problem
from robpen.solver.specification import Specification

Split = tuple[Index, Index]

# Unshrunk fits are validated up to this many columns beyond twice the start's.
_BEYOND = 6
# A shrunken path goes at least this far below its top.
_DEPTH = 0.01
# It goes on until the scores have fallen to this share of the start's. The fit then all but
# interpolates.
_INTERPOLATING = 0.25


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


@dataclass(frozen=True)
class CrossValidation(Criterion):
    """The held-out divergence. Each fold has its own search, scaling and adaptive weights."""

    spec: Specification
    splits: Sequence[Split]
    start: StartChoice
    seed: int
    workers: Workers
    name: ClassVar[str] = "cv"

    def score(self, solution: Fit, lam: float) -> Score:
        return Score(0.0, self.tracer.report(solution).status)

    def eligible(self, step: Step) -> bool:
        # A shrunken fit may be dense enough to rest on sigma's floor, and still predict best.
        if not self.tracer.unshrunk:
            return self.tracer.has_rows(step)
        # A row or two can separate by chance, and each fold then meets other such rows or none.
        separated = step.score.status is Status.SEPARATED
        return super().eligible(step) and (not separated or self._start_separates)

    @property
    def _start_separates(self) -> bool:
        return self.tracer.problem.robust.status is Status.SEPARATED

    def ends(self, step: Step, solution: Fit, least: float) -> bool:
        problem = self.tracer.problem
        grid = self.tracer.grid
        rows = problem.objective.rows
        if self.tracer.unshrunk:
            most = min(2 * problem.size(problem.robust) + _BEYOND, rows.n / 2)
            return step.size >= most or super().ends(step, solution, least)
        now, first = (
            math.sqrt(np.mean(fit.terms.score**2 @ rows.share)) / fit.terms.divisor(rows)
            for fit in (solution, problem.robust)
        )
        low = _DEPTH * min(grid.top, problem.objective.spread)
        complete = len(step.coef) == len(problem.columns.groups.order) < rows.n
        spent = now < _INTERPOLATING * first or (
            complete and step.lam < _DEPTH * min(low, grid.anchor)
        )
        return solution.status in (Status.SEPARATED, Status.EXACT) or (step.lam < low and spent)

    def _held_out(self, steps: list[Step]) -> Iterable[tuple[Index, Array]]:
        """Sets of test rows, each with their linear predictors under every step's lambda."""
        tracer = self.tracer
        lams = np.array([step.lam for step in steps])
        shared = self.spec, tracer.penalty, tracer.refit, lams, self.start, self.seed
        tasks = [(split, *shared) for split in self.splits]
        etas = self.workers.map(_one_fold, tasks, "cross-validation")
        return zip((test for _, test in self.splits), etas, strict=True)

    def rescore(self, steps: list[Step]) -> list[Step]:
        scores = zip(steps, *self.divergences(self._held_out(steps)), strict=True)
        return [step.scored(value, error) for step, value, error in scores]

    def divergences(self, predictions: Iterable[tuple[Index, Array]]) -> tuple[Array, Array]:
        """The mean held-out divergence for each lambda, and its standard error. A row that is
        held out several times counts once, with its mean."""
        tests, losses = zip(
            *((test, self.losses(test, etas)) for test, etas in predictions), strict=True
        )
        rows, which, counts = np.unique(
            np.concatenate(tests), return_inverse=True, return_counts=True
        )
        means = np.array([np.bincount(which, line) / counts for line in np.hstack(losses)])
        return self.pooled([(rows, means)])

    def losses(self, test: Index, etas: Array) -> Array:
        """The divergence of some rows, in a line for each of their linear predictors."""
        # One scale for every fold and lambda: a fit must not score better by claiming a wider one.
        rows = self.tracer.problem.objective.rows
        scale = self.tracer.problem.robust.scale
        loss = self.tracer.problem.objective.loss
        divergence = DensityPower(loss.family, loss.robustness)
        again = np.tile(test, len(etas))
        eta = np.concatenate(etas, axis=-1)
        if rows.censored is None:
            return divergence.each(rows.take(again), eta, scale).reshape(len(etas), -1)
        # The divergence of a censored row is not known, so a mixture's deviance stands in.
        log_f = divergence.family.likelihood(rows.take(again), eta, scale).log_f
        log_g = divergence.family.contaminant(rows)[0][again] + math.log(OUTLYING)
        return -(np.logaddexp(log_f, log_g) if divergence.alpha else log_f).reshape(len(etas), -1)

    def pooled(self, parts: Iterable[tuple[Index, Array]]) -> tuple[Array, Array]:
        """The mean of such lines over blocks of different rows, and its standard error."""
        problem = self.tracer.problem
        sums = []
        for test, losses in parts:
            mass = problem.objective.rows.mass[test]
            # Gross rows add the same amount at every lambda, so they are no part of the error.
            regular = (
                mass * np.minimum(10 * problem.robust.terms.robustness_weight[test], 1.0) + 1e-300
            )
            center = losses @ regular / regular.sum()
            squares = (losses - center[:, None]) ** 2 @ regular
            sums.append((losses @ mass, mass.sum(), center, regular.sum(), squares))
        totals, masses, centers, weights, squares = map(np.array, zip(*sums, strict=True))
        between = weights @ (centers - weights @ centers / weights.sum()) ** 2
        error = np.sqrt(squares.sum(axis=0) + between)
        return totals.sum(axis=0) / masses.sum(), error / masses.sum()


@dataclass(frozen=True)
class WithinOneError(CrossValidation):
    """The largest lambda whose held-out divergence is within a standard error of the best."""

    name: ClassVar[str] = "cv_1se"

    def choose(self, steps: Sequence[Step]) -> Step:
        best = super().choose(steps).score
        close = (s for s in steps if self.eligible(s) and not s.score.behind(best))
        return next(close, steps[0])


BY_NAME = {kind.name: kind for kind in (CrossValidation, WithinOneError)}


def _one_fold(
    split: Split,
    spec: Specification,
    penalty: Penalty,
    refit: bool,
    lams: Array,
    start: StartChoice,
    seed: int,
) -> Array:
    """The linear predictor on a fold's test rows, one row for each lambda."""
    train, test = split
    fold = spec.on_rows(train)
    tolerance = rough_tolerance(Objective(spec.loss, spec.rows))
    tracer = Tracer(prepare(fold, search(fold, seed), start, tolerance), penalty, refit, tolerance)
    fits = {}
    last = None
    for side in tracer.sides(lams):
        for lam, solution in tracer.follow(side):
            if last is None or not (refit and np.array_equal(last.groups, solution.groups)):
                last = tracer.report(solution).on_rows(train[:0])
            fits[lam] = last
    return predicted(spec, tracer.problem, [fits[lam] for lam in lams], test)


def predicted(spec: Specification, problem: Problem, fits: Sequence[Fit], test: Index) -> Array:
    """The linear predictors of some fits to a fold's problem, on other rows of the data."""
    columns = problem.columns
    used = np.unique(np.concatenate([fit.groups for fit in fits]))
    Z = columns.of_new(spec.X[test], used)
    coefs = np.array([columns.groups.carry(fit.groups, fit.coef, used) for fit in fits])
    eta = (
        np.array(list(map(Predictors(Z, columns.groups.count).at, coefs))) + spec.rows.offset[test]
    )
    if (seen := problem.objective.rows.levels) is not None:
        eta += _held_out_effects(spec, seen, test, np.array([fit.effects for fit in fits]))
    return np.clip(eta, -(HUGE**3), HUGE**3)


def _held_out_effects(spec: Specification, seen: Levels, test: Index, effects: Array) -> Array:
    """The test rows' effects. A level that the fold never saw gets its factor's typical one."""
    own = [f[test] for g in seen.factors for f in spec.factors if f.columns is g.columns]
    known = np.isin(np.arange(len(seen)), seen.codes)
    for first, last in pairwise(seen.bounds):
        part = effects[:, first:last]
        has = known[first:last]
        part[:, ~has] = np.median(part[:, has], axis=1, keepdims=True)
    return Levels(tuple(own)).at(effects)
