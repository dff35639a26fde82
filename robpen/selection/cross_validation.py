"""Choosing lambda by how well each fit predicts rows that it has not seen."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from robpen.arrays import HUGE, Array, Index
from robpen.levels import Levels
from robpen.losses import DensityPower
from robpen.parallel import Workers
from robpen.penalties import Penalty
from robpen.selection.judge import search
from robpen.selection.path import Criterion, Score, Step, Tracer
from robpen.selection.prepare import StartChoice, prepare
from robpen.solver.objective import Fit, Status
from robpen.solver.predictors import Predictors
from robpen.solver.problem import Problem
from robpen.solver.specification import Specification

Split = tuple[Index, Index]

# Unshrunk fits are validated up to this many columns beyond twice the start's.
_BEYOND = 6
# A shrunken path goes at least this far below its top, and on until the scores have fallen to this
# share of the start's: the fit then all but interpolates.
_DEPTH, _INTERPOLATING = 0.01, 0.25
# The share of outliers in the mixture that scores censored rows.
_OUTLYING = 0.05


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


def rough_tolerance(spec: Specification) -> float:
    """A quarter of a coefficient's standard error: held-out scores are far noisier than that."""
    # Outside the linear model, steps are not in units of the noise, which may be much smaller.
    return (0.25 if spec.loss.family.location else 0.05) / math.sqrt(max(spec.rows.n, 100))


@dataclass(frozen=True)
class CrossValidation(Criterion):
    """The held-out divergence. Each fold has its own search, scaling and adaptive weights."""

    spec: Specification
    splits: Sequence[Split]
    start: StartChoice
    seed: int
    workers: Workers
    name: ClassVar[str] = "cv"

    def score(self, solution: Fit) -> Score:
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
        problem, grid = self.tracer.problem, self.tracer.grid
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

    def held_out(self, steps: list[Step]) -> Iterable[tuple[Index, Array]]:
        """Sets of test rows, each with their linear predictors under every step's lambda."""
        tracer, lams = self.tracer, np.array([step.lam for step in steps])
        shared = self.spec, tracer.penalty, tracer.refit, lams, self.start, self.seed
        tasks = [(split, *shared) for split in self.splits]
        etas = self.workers.map(_held_out, tasks, "cross-validation")
        return zip((test for _, test in self.splits), etas, strict=True)

    def rescore(self, steps: list[Step]) -> list[Step]:
        return [
            replace(step, score=step.score._replace(value=value, error=error))
            for step, value, error in zip(
                steps, *self.divergences(self.held_out(steps)), strict=True
            )
        ]

    def divergences(self, predictions: Iterable[tuple[Index, Array]]) -> tuple[Array, Array]:
        """The mean held-out divergence for each lambda, and its standard error."""
        tracer, spec = self.tracer, self.spec
        # One scale for every fold and lambda: a fit must not score better by claiming a wider one.
        rows, robust = tracer.problem.objective.rows, tracer.problem.robust
        judge = DensityPower(spec.loss.family, spec.loss.robustness)
        totals, counts = np.zeros((0, 0)), np.zeros(len(rows.y))
        for test, etas in predictions:
            totals = totals if len(totals) else np.zeros((len(rows.y), len(etas)))
            again, eta = np.tile(test, len(etas)), np.concatenate(etas, axis=-1)
            if rows.censored is None:
                losses = judge.each(rows.take(again), eta, robust.scale)
            else:
                # The divergence of a censored row is not known, so a mixture's deviance stands in.
                log_f = judge.family.likelihood(rows.take(again), eta, robust.scale).log_f
                log_g = judge.family.contaminant(rows)[0][again] + math.log(_OUTLYING)
                losses = -np.logaddexp(log_f, log_g) if judge.alpha else -log_f
            np.add.at(totals, test, losses.reshape(len(etas), -1).T)
            np.add.at(counts, test, 1)
        scores, weights = totals.T / np.maximum(counts, 1), rows.mass * (counts > 0)
        # Gross rows add the same amount at every lambda, so they are no part of the uncertainty.
        regular = weights * np.minimum(10 * robust.terms.kept, 1.0) + 1e-300
        deviations = scores - (scores @ regular / regular.sum())[:, None]
        return scores @ weights / weights.sum(), np.sqrt(deviations**2 @ regular) / weights.sum()


@dataclass(frozen=True)
class WithinOneError(CrossValidation):
    """The largest lambda whose held-out divergence is within a standard error of the best."""

    name: ClassVar[str] = "cv_1se"

    def choose(self, steps: Sequence[Step]) -> Step:
        best = super().choose(steps).score
        close = (s for s in steps if self.eligible(s) and s.score.value <= best.value + best.error)
        return next(close, steps[0])


BY_NAME = {kind.name: kind for kind in (CrossValidation, WithinOneError)}


def _held_out(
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
    fold, tolerance = spec.on_rows(train), rough_tolerance(spec)
    tracer = Tracer(prepare(fold, search(fold, seed), start, tolerance), penalty, refit, tolerance)
    fits, last = {}, None
    for side in tracer.sides(lams):
        for lam, solution in tracer.follow(side):
            if last is None or not (refit and np.array_equal(last.groups, solution.groups)):
                last = tracer.report(solution).on_rows(train[:0])
            fits[lam] = last
    return predicted(spec, tracer.problem, [fits[lam] for lam in lams], test)


def predicted(spec: Specification, problem: Problem, fits: Sequence[Fit], test: Index) -> Array:
    """The linear predictors of some fits to a fold's problem, on other rows of the data."""
    columns, used = problem.columns, np.unique(np.concatenate([fit.groups for fit in fits]))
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
        part, has = effects[:, first:last], known[first:last]
        part[:, ~has] = np.median(part[:, has], axis=1, keepdims=True)
    return Levels(tuple(own)).at(effects)
