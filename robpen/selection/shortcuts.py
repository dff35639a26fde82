"""Held-out predictions without refitting from the start, for convex penalties and normal errors.

Given the rows' robustness weights, such a fit is penalized least squares with a unique solution. So
a fold needs no search: the fit to all the rows tells it the scales, and which rows are outliers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from typing import ClassVar

import numpy as np

from robpen.arrays import HUGE, Array, Index, clip
from robpen.densities import Normal
from robpen.kernels.cholesky import least_squares
from robpen.kernels.lasso import weighted_lasso
from robpen.losses.base import DISCARDED
from robpen.losses.power import PowerLoss
from robpen.parallel import tick
from robpen.penalties import ElasticNet, Lasso
from robpen.selection.cross_validation import CrossValidation, Split, WithinOneError
from robpen.selection.path import Path, Step, scored_steps
from robpen.solver.objective import Fit
from robpen.solver.penalized import LIKELY
from robpen.solver.predictors import Predictors
from robpen.solver.problem import Problem
from robpen.solver.shrinkage import Shrinkage
from robpen.solver.specification import Specification

# The lasso's folds hold a copy of the columns, of at most this many cells.
_CELLS = 20_000_000
# The path goes on for this many steps past its best: a factor of about three in lambda.
_PASSED = 4
# A ridge may use this share of the rows' degrees of freedom.
_FULLEST = 0.9
# A fold's lasso ends once a sweep gains this share of the first one's gain.
_ROUGH = 1e-4
# Rows are left out in blocks of this many, which stay in the processor's cache.
_ROWS = 1000


def applies(spec: Specification, refit: bool) -> bool:
    """Whether the reported fit is one of weighted least squares under a convex penalty."""
    loss = spec.loss
    squares = isinstance(loss, PowerLoss) and getattr(loss.family, "density", None) == Normal()
    whole = spec.gaps is None and not spec.factors and loss.normalize
    return squares and whole and not refit and isinstance(spec.penalty, Lasso | ElasticNet)


def _weights(problem: Problem, eta: Array, scale: float) -> Array:
    """For each line of ``eta``, the weights under which least squares has the loss's gradient."""
    rows, loss = problem.objective.rows, problem.objective.loss
    again, flat = rows.take(np.tile(np.arange(len(rows.y)), len(eta))), eta.ravel()
    terms = loss.terms(again, flat, scale)
    weights = terms.kept * loss.family.fisher(again, flat, scale)[0]
    residual = clip(again.y - flat, -HUGE, HUGE) * (weights > 0)
    unit = (terms.score @ residual + 1e-300) / (weights @ residual**2 + 1e-300)
    return weights.reshape(eta.shape) * rows.share * (unit / terms.divisor(again))


class _Folds:
    """The folds' solutions, one in each row of an array."""

    def __init__(self, problem: Problem, splits: Sequence[Split]) -> None:
        self._problem, self._splits, rows = problem, splits, problem.objective.rows
        self._chosen = chosen = problem.columns.groups.open
        self._groups, self._Z = problem.columns.groups.take(chosen), problem.columns.take(chosen)
        counts = np.array([np.bincount(train, minlength=len(rows.y)) for train, _ in splits])
        self._shares = counts / (counts @ rows.share)[:, None]
        self._coefs, self._eta = np.zeros((len(splits), len(self._Z))), np.zeros(counts.shape)
        self._scale: float | None = None

    def _squares(self, values: Array) -> Array:
        return np.add.reduceat(values**2, self._groups.bounds[:-1], axis=1)

    def move(self, fit: Fit, shrinkage: Shrinkage) -> None:
        """Solve under the penalty at which all the rows give ``fit``."""
        rows, kept = self._problem.objective.rows, fit.terms.kept > DISCARDED
        last = fit.eta[None] if self._scale is None else self._eta + rows.offset
        weights = self._shares * kept * _weights(self._problem, last, self._scale or fit.scale)
        target, self._scale = np.where(kept, rows.y - rows.offset, 0.0), fit.scale
        shrinkage = shrinkage.take(self._chosen)
        slopes, ridge = shrinkage.thresholds, shrinkage.ridge[self._groups.owner]
        working = (
            np.isin(self._chosen, fit.groups) | (slopes == 0) | (self._squares(self._coefs) > 0)
        )
        for margin in chain([LIKELY], repeat(1.0)):
            tick()
            pulls = (weights * (target - self._eta)) @ self._Z.T
            entering = (self._squares(pulls) > (margin * slopes) ** 2) & ~working
            waiting = np.flatnonzero(entering.any(axis=1) | (margin < 1))
            if not len(waiting):
                return
            working |= entering
            for fold in waiting.tolist():
                terms = np.flatnonzero(working[fold])
                self._solve(fold, terms, weights[fold], pulls[fold], slopes, ridge)

    def _solve(
        self, fold: int, terms: Index, weights: Array, pull: Array, slopes: Array, ridge: Array
    ) -> None:
        at, bounds = self._groups.positions(terms), np.append(0, self._groups.sizes[terms].cumsum())
        block, coef = self._Z[at], self._coefs[fold, at]
        gram = Predictors(block).gram(weights)
        gram.flat[:: len(at) + 1] += ridge[at]
        weighted_lasso(gram, pull[at] - ridge[at] * coef, coef, bounds, slopes[terms], _ROUGH)
        self._coefs[fold, at], self._eta[fold] = coef, coef @ block

    def held_out(self) -> tuple[Index, Array]:
        """The test rows of all the folds, and their linear predictors."""
        tests = [test for _, test in self._splits]
        eta = self._eta + self._problem.objective.rows.offset
        return np.concatenate(tests), np.concatenate(list(map(np.take, eta, tests)))[None]


@dataclass(frozen=True)
class OneStep(CrossValidation):
    """Cross-validation in which each fold solves one weighted lasso for each lambda, under the
    weights of its last solution. Those of the full fit would let the test rows in."""

    @staticmethod
    def fits(spec: Specification) -> bool:
        return spec.X.shape[0] * len(spec.groups.order) <= _CELLS

    def path(self, lams: Array | None) -> Path:
        """The folds follow the path, which ends some steps after its best."""
        (below, above), steps = self.tracer.sides(lams), list[Step]()
        for step, solution in self._followed(below):
            steps.append(step)
            passed = len(steps) - 1 - np.argmin([each.score.value for each in steps]) >= _PASSED
            if lams is None and (passed or self.ends(step, solution, np.inf)):
                break
        for step, _ in self._followed(above) if lams is not None or steps[0].size else ():
            steps.insert(0, step)
            if lams is None and not step.size:
                break
        return Path(self, tuple(steps), self.choose(steps), True)

    def _followed(self, lams: Array) -> Iterator[tuple[Step, Fit]]:
        """The solutions on one side of the anchor, with their held-out scores."""
        problem, folds = self.tracer.problem, _Folds(self.tracer.problem, self.splits)
        for step, fit in scored_steps(self, lams):
            folds.move(fit, problem.shrinkage(self.tracer.penalty, step.lam))
            (value,), (error,) = self.divergences([folds.held_out()])
            yield replace(step, score=step.score._replace(value=value, error=error)), fit


@dataclass(frozen=True)
class OneStepWithinOneError(WithinOneError, OneStep):
    """The same with the rule of one standard error."""


@dataclass(frozen=True)
class LeaveOneOut(CrossValidation):
    """A ridge's leave-one-out divergence, for every lambda from one eigendecomposition."""

    name: ClassVar[str] = "loo"

    def path(self, lams: Array | None) -> Path:
        """The solution at the best value alone."""
        grid, (values, _, _, leverage) = self.tracer.grid, self._decomposed
        if lams is None:
            above = grid.above[: np.searchsorted(grid.above, grid.top) + 1]
            lams = np.append(above[::-1], grid.below)
            freedom = leverage.sum() + np.sum(values / (values + lams[:, None]), axis=1)
            lams = lams[freedom <= max(_FULLEST * self._kept, freedom[0])]
        best = lams[[np.argmin(self.divergences(self._left_out(lams))[0])]]
        return replace(Path.of(self, best), whole=False, lams=lams)

    @cached_property
    def _squares(self) -> tuple[Array, Array]:
        """The start's weights, and the target."""
        problem, rows = self.tracer.problem, self.tracer.problem.objective.rows
        weights = _weights(problem, problem.robust.eta[None], problem.robust.scale)[0]
        return weights, np.where(weights > 0, rows.y - rows.offset, 0.0)

    @property
    def _kept(self) -> int:
        weights = self._squares[0]
        return int(np.count_nonzero(weights > 0.01 * weights.max()))

    @cached_property
    def _decomposed(self) -> tuple[Array, Array, Array, Array]:
        """The eigenvalues and principal components of what the unpenalized columns leave of the
        others; and the fit and the leverages of those columns alone."""
        (weights, target), (forced, free) = self._squares, self.tracer.problem.row_space.blocks
        through = np.linalg.pinv(forced * weights @ forced.T, hermitian=True) @ forced
        free = free - (free * weights @ forced.T) @ through
        values, vectors = np.linalg.eigh(free * weights @ free.T)
        fitted = least_squares(forced, weights, target) @ forced
        leverage = weights * np.sum(through * forced, axis=0)
        return np.maximum(values, 0.0), vectors.T @ free, fitted, leverage

    def _left_out(self, lams: Array) -> Iterator[tuple[Index, Array]]:
        (weights, target), (values, components, fitted, leverage) = self._squares, self._decomposed
        rows, inverse = self.tracer.problem.objective.rows, 1 / (values + lams[:, None])
        scores = inverse * (components @ (weights * target))
        for at in np.array_split(np.arange(len(target)), 1 + len(target) // _ROWS):
            part = components[:, at[0] : at[-1] + 1]
            eta = fitted[at] + scores @ part
            # One of the observations that a row stands for is left out.
            hat = (leverage[at] + inverse @ part**2 * weights[at]) / np.maximum(rows.freq[at], 1)
            yield at, eta + rows.offset[at] - (target[at] - eta) * hat / np.maximum(1 - hat, 1e-9)

    def held_out(self, steps: list[Step]) -> Iterator[tuple[Index, Array]]:
        return self._left_out(np.array([step.lam for step in steps]))


BY_NAME = {kind.name: kind for kind in (OneStep, OneStepWithinOneError)}
