"""Folds of the lasso and the elastic net that follow the path, one step for each lambda."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robpen.arrays import Array, Index
from robpen.kernels.gram import weighted_gram
from robpen.kernels.lasso import weighted_lasso
from robpen.losses.base import DISCARDED
from robpen.parallel import tick
from robpen.selection.cross_validation import CrossValidation, Split, WithinOneError
from robpen.selection.path import Path, Step, scored_steps
from robpen.selection.shortcuts.squares import square_weights
from robpen.solver.objective import Fit
from robpen.solver.penalized import LIKELY, growth
from robpen.solver.problem import Problem
from robpen.solver.shrinkage import Shrinkage

# A fold's lasso ends once a sweep gains this share of the first one's gain.
_ROUGH = 1e-4


class _Folds:
    """The folds' solutions, one in each row of an array."""

    def __init__(self, problem: Problem, splits: Sequence[Split]) -> None:
        self._problem = problem
        self._splits = splits
        rows = problem.objective.rows
        self._chosen = chosen = problem.columns.groups.open
        self._groups = problem.columns.groups.take(chosen)
        self._Z = problem.columns.take(chosen)
        counts = np.array([np.bincount(train, minlength=len(rows.y)) for train, _ in splits])
        self._shares = counts / (counts @ rows.share)[:, None]
        self._coefs = np.zeros((len(splits), len(self._Z)))
        self._eta = np.zeros(counts.shape)
        self._scale: float | None = None

    def _norms(self, values: Array) -> Array:
        """Each fold's norm in each group."""
        if self._groups.single:
            return np.abs(values)
        return np.sqrt(np.add.reduceat(values**2, self._groups.bounds[:-1], axis=1))

    def move(self, fit: Fit, shrinkage: Shrinkage) -> None:
        """Solve under the penalty at which all the rows give ``fit``."""
        rows = self._problem.objective.rows
        kept = fit.terms.robustness_weight > DISCARDED
        last = fit.eta[None] if self._scale is None else self._eta + rows.offset
        weights = (
            self._shares * kept * square_weights(self._problem, last, self._scale or fit.scale)
        )
        target = np.where(kept, rows.y - rows.offset, 0.0)
        self._scale = fit.scale
        shrinkage = shrinkage.take(self._chosen)
        slopes = shrinkage.thresholds
        ridge = shrinkage.ridge[self._groups.owner]
        working = (slopes == 0) | (self._norms(self._coefs) > 0)
        first = True
        while True:
            tick()
            gradients = (weights * (target - self._eta)) @ self._Z.T
            excess = self._norms(gradients) * ~working / np.where(slopes > 0, slopes, np.inf)
            waiting = np.flatnonzero(first | (excess.max(axis=1) > 1))
            if not len(waiting):
                return
            for fold in waiting.tolist():
                entering = np.flatnonzero(excess[fold] > LIKELY)
                entering = entering[np.argsort(-excess[fold, entering])]
                working[fold, entering[: growth(working[fold].sum())]] = True
                terms = np.flatnonzero(working[fold])
                self._solve(fold, terms, weights[fold], gradients[fold], slopes, ridge)
            first = False

    def _solve(
        self, fold: int, terms: Index, weights: Array, gradient: Array, slopes: Array, ridge: Array
    ) -> None:
        at = self._groups.positions(terms)
        bounds = np.append(0, self._groups.sizes[terms].cumsum())
        block = self._Z[at]
        coef = self._coefs[fold, at]
        gram = weighted_gram(block, weights)
        gram.flat[:: len(at) + 1] += ridge[at]
        weighted_lasso(gram, gradient[at] - ridge[at] * coef, coef, bounds, slopes[terms], _ROUGH)
        self._coefs[fold, at] = coef
        self._eta[fold] = coef @ block

    def held_out(self) -> tuple[Index, Array]:
        """The test rows of all the folds, and their linear predictors."""
        tests = [test for _, test in self._splits]
        eta = self._eta + self._problem.objective.rows.offset
        return np.concatenate(tests), np.concatenate(list(map(np.take, eta, tests)))[None]


@dataclass(frozen=True)
class OneStep(CrossValidation):
    """Cross-validation in which each fold solves one weighted lasso for each lambda, under the
    weights of its last solution. Those of the full fit would let the test rows in."""

    def path(self, lams: Array | None, whole: bool = False) -> Path:
        """The folds follow the path. A side of it ends a standard error behind the best."""
        below, above = self.tracer.sides(lams)
        steps = list[Step]()

        def behind(step: Step) -> bool:
            return step.score.behind(min(steps, key=lambda each: each.score.value).score)

        for step, solution in self._followed(below):
            steps.append(step)
            if lams is None and (behind(step) or self.ends(step, solution, np.inf)):
                break
        for step, _ in self._followed(above) if lams is not None or steps[0].size else ():
            steps.insert(0, step)
            if lams is None and (not step.size or (behind(step) and not whole)):
                break
        whole = lams is not None or not steps[0].size
        return Path(self, tuple(steps), self.choose(steps), whole)

    def _followed(self, lams: Array) -> Iterator[tuple[Step, Fit]]:
        """The solutions on one side of the anchor, with their held-out scores."""
        problem = self.tracer.problem
        folds = _Folds(self.tracer.problem, self.splits)
        for step, fit in scored_steps(self, lams):
            folds.move(fit, problem.shrinkage(self.tracer.penalty, step.lam))
            (value,), (error,) = self.divergences([folds.held_out()])
            yield step.scored(value, error), fit


@dataclass(frozen=True)
class OneStepWithinOneError(WithinOneError, OneStep):
    """The same with the rule of one standard error."""


BY_NAME = {kind.name: kind for kind in (OneStep, OneStepWithinOneError)}
