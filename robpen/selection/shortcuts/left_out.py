"""A ridge's predictions for rows that are left out, in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from robpen.arrays import Array, Index, blocks
from robpen.kernels.cholesky import invert, least_squares
from robpen.kernels.gram import quadratic_forms, weighted_gram
from robpen.selection.cross_validation import CrossValidation
from robpen.selection.grid import LEAST_L1
from robpen.selection.path import Path, Score, Step
from robpen.selection.shortcuts.squares import square_weights
from robpen.solver.objective import Fit
from robpen.solver.problem import Problem

# A ridge may use this share of the rows' degrees of freedom.
_FULLEST = 0.9
# The search for the best lambda first moves this many values of the grid at a time.
_STRIDE = 4


def _moves(scores: Array, weights: Array, variances: Array, freq: Array) -> Array:
    """How far one of the observations that a row stands for moves its own eta.

    The ``variances`` are those of eta for each unit of score.
    """
    variances = variances / np.maximum(freq, 1)
    return scores * variances / np.maximum(1 - weights * variances, 1e-9)


class _Spectrum:
    """Least squares under the start's weights, along the principal components of what the
    unpenalized columns leave of the others."""

    def __init__(self, problem: Problem) -> None:
        self._rows = rows = problem.objective.rows
        weights = square_weights(problem, problem.robust.eta[None], problem.robust.scale)[0]
        self._weights = weights
        self._target = np.where(weights > 0, rows.y - rows.offset, 0.0)
        forced, free = problem.row_space.blocks
        through = np.linalg.pinv(weighted_gram(forced, weights), hermitian=True) @ forced
        free = free - (free @ (forced * weights).T) @ through
        values, vectors = np.linalg.eigh(weighted_gram(free, weights))
        self._values = np.maximum(values, 0.0)
        self._components = vectors.T @ free
        # The fit of the unpenalized columns alone, and its variances.
        self._fitted = least_squares(forced, weights, self._target) @ forced
        self._variances = np.sum(through * forced, axis=0)

    def affordable(self, lams: Array) -> Array:
        """The falling ``lams`` that leave the kept rows some freedom; the first at least."""
        shares = self._values / (self._values + lams[:, None])
        freedom = self._weights @ self._variances + shares.sum(axis=1)
        kept = np.count_nonzero(self._weights > 0.01 * self._weights.max())
        return lams[freedom <= max(_FULLEST * kept, freedom[0])]

    def left_out(self, lams: Array) -> Iterator[tuple[Index, Array]]:
        """Blocks of rows, each with its linear predictors from the other rows, for every lambda."""
        rows = self._rows
        weights = self._weights
        target = self._target
        inverse = 1 / (self._values + lams[:, None])
        index = np.arange(len(target))
        scores = inverse * (self._components @ (weights * target))
        for at in blocks(len(target), len(lams)):
            part = self._components[:, at]
            eta = self._fitted[at] + scores @ part
            variances = self._variances[at] + inverse @ part**2
            moves = _moves(weights[at] * (target[at] - eta), weights[at], variances, rows.freq[at])
            yield index[at], eta + rows.offset[at] - moves


@dataclass(frozen=True)
class LeaveOneOut(CrossValidation):
    """The leave-one-out divergence of least squares, for every lambda from one decomposition."""

    #: Each lambda's divergence and its standard error.
    _scores: dict[float, Array] = field(default_factory=dict)
    name: ClassVar[str] = "loo"

    def path(self, lams: Array | None, whole: bool = False) -> Path:
        """Unless the ``whole`` is asked for, the solution at the best value alone."""
        if whole:
            return Path.of(self, lams)
        spectrum = _Spectrum(self.tracer.problem)
        lams = spectrum.affordable(self.tracer.grid.falling) if lams is None else lams
        losses = ((rows, self.losses(rows, etas)) for rows, etas in spectrum.left_out(lams))
        scores = np.transpose(self.pooled(losses))
        self._scores.update(zip(lams.tolist(), scores, strict=True))
        return replace(Path.of(self, lams[[scores[:, 0].argmin()]]), whole=False, lams=lams)

    def rescore(self, steps: list[Step]) -> list[Step]:
        return [step.scored(*self._scores[step.lam]) for step in steps]


@dataclass(frozen=True)
class Linearized(CrossValidation):
    """The same for any smooth loss: each row is left out of each solution by one Newton step (Rad
    and Maleki, 2020)."""

    name: ClassVar[str] = "loo"

    def score(self, solution: Fit, lam: float) -> Score:
        problem = self.tracer.problem
        terms = solution.terms
        rows = problem.objective.rows
        forced, free = problem.row_space.blocks
        Z = np.vstack([forced, free])
        share = rows.share / terms.divisor(rows)
        ridge = np.repeat([0.0, lam], [len(forced), len(free)])
        weights = terms.weight * share
        variances = quadratic_forms(invert(weighted_gram(Z, weights), ridge)[0], Z)
        eta = solution.eta - _moves(terms.score * share, weights, variances, rows.freq)
        every = np.arange(len(eta))
        (value,), (error,) = self.pooled([(every, self.losses(every, eta[None]))])
        return Score(value, solution.status, error=error)

    def path(self, lams: Array | None, whole: bool = False) -> Path:
        """Stride down from the largest lambda to well past the best, and then close in on that.

        Coming from a small one, the fit would have discarded the rows that it gets wrong.
        """
        if lams is not None:
            return Path.of(self, lams)
        lams = self.tracer.grid.falling
        fit = self.tracer.problem.robust
        tried: list[tuple[int, Step, Fit]] = []

        def visit(at: int, near: Fit) -> tuple[int, Step, Fit]:
            """Solve at one place on the grid, and give the best so far."""
            fit = self.tracer.solve(lams[at], near)
            tried.append((at, Step.of(self, lams[at], fit), fit))
            return min(tried, key=lambda each: each[1].score.value)

        for last in range(0, len(lams), _STRIDE):
            best, step, near = visit(last, fit)
            _, latest, fit = tried[-1]
            # Above the lasso's own top the fits may all be alike, and their scores mere noise.
            if latest.lam < LEAST_L1 * lams[0] and latest.score.behind(step.score):
                break
        for stride in (_STRIDE // 2, _STRIDE // 4):
            for at in sorted({max(best - stride, 0), min(best + stride, last)} - {best}):
                best, step, near = visit(at, near)
        return Path(self, (step,), step, whole=False, lams=lams[: last + 1])

    def rescore(self, steps: list[Step]) -> list[Step]:
        return steps
