"""A ridge's predictions for rows that are left out, in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from robpen.arrays import Array, Index, blocks
from robpen.kernels.cholesky import least_squares
from robpen.kernels.gram import weighted_gram
from robpen.selection.cross_validation import CrossValidation
from robpen.selection.path import Path, Step
from robpen.selection.shortcuts.squares import square_weights
from robpen.solver.problem import Problem

# A ridge may use this share of the rows' degrees of freedom.
_FULLEST = 0.9


class _Spectrum:
    """Least squares under the start's weights, along the principal components of what the
    unpenalized columns leave of the others."""

    def __init__(self, problem: Problem) -> None:
        self._rows = rows = problem.objective.rows
        weights = square_weights(problem, problem.robust.eta[None], problem.robust.scale)[0]
        self._weights, self._target = weights, np.where(weights > 0, rows.y - rows.offset, 0.0)
        forced, free = problem.row_space.blocks
        through = np.linalg.pinv(weighted_gram(forced, weights), hermitian=True) @ forced
        free = free - (free @ (forced * weights).T) @ through
        values, vectors = np.linalg.eigh(weighted_gram(free, weights))
        self._values, self._components = np.maximum(values, 0.0), vectors.T @ free
        # The fit and the leverages of the unpenalized columns alone.
        self._fitted = least_squares(forced, weights, self._target) @ forced
        self._leverage = weights * np.sum(through * forced, axis=0)

    def affordable(self, lams: Array) -> Array:
        """The falling ``lams`` that leave the kept rows some freedom; the first at least."""
        shares = self._values / (self._values + lams[:, None])
        freedom = self._leverage.sum() + shares.sum(axis=1)
        kept = np.count_nonzero(self._weights > 0.01 * self._weights.max())
        return lams[freedom <= max(_FULLEST * kept, freedom[0])]

    def left_out(self, lams: Array) -> Iterator[tuple[Index, Array]]:
        """Blocks of rows, each with its linear predictors from the other rows, for every lambda."""
        rows, weights, target = self._rows, self._weights, self._target
        inverse, index = 1 / (self._values + lams[:, None]), np.arange(len(target))
        scores = inverse * (self._components @ (weights * target))
        for at in blocks(len(target), len(lams)):
            part = self._components[:, at]
            eta = self._fitted[at] + scores @ part
            hat = self._leverage[at] + inverse @ part**2 * weights[at]
            # One of the observations that a row stands for is left out.
            hat /= np.maximum(rows.freq[at], 1)
            eta -= (target[at] - eta) * hat / np.maximum(1 - hat, 1e-9)
            yield index[at], eta + rows.offset[at]


@dataclass(frozen=True)
class LeaveOneOut(CrossValidation):
    """The leave-one-out divergence, for every lambda from one eigendecomposition."""

    #: Each lambda's divergence and its standard error.
    _scores: dict[float, Array] = field(default_factory=dict)
    name: ClassVar[str] = "loo"

    def path(self, lams: Array | None, whole: bool = False) -> Path:
        """Unless the ``whole`` is asked for, the solution at the best value alone."""
        if whole:
            return Path.of(self, lams)
        grid, spectrum = self.tracer.grid, _Spectrum(self.tracer.problem)
        if lams is None:
            above = grid.above[: np.searchsorted(grid.above, grid.top) + 1]
            lams = spectrum.affordable(np.append(above[::-1], grid.below))
        losses = ((rows, self.losses(rows, etas)) for rows, etas in spectrum.left_out(lams))
        scores = np.transpose(self.pooled(losses))
        self._scores.update(zip(lams.tolist(), scores, strict=True))
        return replace(Path.of(self, lams[[scores[:, 0].argmin()]]), whole=False, lams=lams)

    def rescore(self, steps: list[Step]) -> list[Step]:
        return [step.scored(*self._scores[step.lam]) for step in steps]
