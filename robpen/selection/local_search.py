"""The state of a search: the modes found so far, and the moves that lead to better ones."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from robpen.arrays import Array, Index
from robpen.selection.evidence import CLEAR, Evidence, Working
from robpen.selection.mode import TIE, Mode
from robpen.selection.walk import Walk, stepwise
from robpen.selection.working_problem import WorkingProblem

# A walk's approximate scores may be off by this much, so it proposes all that are as close to its
# best one.
_MARGIN = 4.0
# It proposes at most this many supports.
_PROPOSALS = 3
# A start within this many units of a known mode, on the same support, leads back to it.
_SAME = 0.15
# A fit explains the response once the errors are below this share of the response's own spread.
# Fits that hidden outliers or missed columns have misled leave more.
_LEFT_UNEXPLAINED = 0.3


@dataclass(frozen=True)
class AtMode:
    """The rows and the working problem at a mode, each computed when it is first needed."""

    evidence: Evidence
    mode: Mode

    @cached_property
    def rows(self) -> Working:
        """The rows at the mode."""
        return self.evidence.at(self.mode)

    @cached_property
    def problem(self) -> WorkingProblem:
        """The working least squares problem of those rows."""
        return WorkingProblem.around(self.evidence, self.mode, self.rows)

    def release(self, *names: str) -> None:
        """Let go of what has been computed, which is computed again if it is needed."""
        for name in names or ("rows", "problem"):
            vars(self).pop(name, None)


@dataclass(frozen=True)
class LocalSearch:
    """Scores supports exactly, and moves from one to the next by what the walks propose."""

    #: The evidence at the shape that the search sets out from.
    start: Evidence
    rng: np.random.Generator
    #: The best mode that is known for each support.
    modes: dict[bytes, Mode] = field(default_factory=dict)
    _left: set[float] = field(default_factory=set)
    _latest: list[AtMode] = field(default_factory=list)

    @property
    def evidence(self) -> Evidence:
        """The evidence at the shape of the best mode so far."""
        known = self.modes and self.start.family.shape is not None
        return self.start.at_shape(self.best.shape) if known else self.start

    @property
    def best(self) -> Mode:
        """The mode with the lowest score; the first that was found, among equals."""
        return min(self.modes.values(), key=lambda mode: mode.score)

    @property
    def explains(self) -> bool:
        """Whether the best mode leaves too little for a much better one to be hiding."""
        family = self.evidence.family
        return family.unit(self.best.scale) < _LEFT_UNEXPLAINED * family.spread(self.evidence.rows)

    @property
    def has_room(self) -> bool:
        """Whether the errors could hide more terms: they are large, or as large as a term found."""
        best = self.best
        groups = self.evidence.columns.groups.take(self.best.groups)
        single = (groups.free & (groups.sizes == 1))[groups.owner]
        return not self.explains or bool((best.scale**2 * best.precision[single] > 1).any())

    def at(self, mode: Mode) -> AtMode:
        """A mode's rows and working problem. The latest are kept, as every start needs them."""
        if not self._latest or self._latest[0].mode is not mode:
            self._latest[:] = [AtMode(self.start.at_shape(mode.shape), mode)]
        return self._latest[0]

    def score(self, chosen: Index, coef: Array, scale: float | None = None) -> Mode:
        """The mode that is reached from these coefficients, with the terms' parents, and less any
        term that repeats others."""
        evidence = self.evidence
        groups = self.evidence.columns.groups
        if len(whole := groups.with_parents(chosen)) > len(chosen):
            chosen, coef = whole, groups.carry(chosen, coef, whole)
        known = self.modes.get(chosen.tobytes())
        if known is None and len(repeats := evidence.columns.redundant(chosen)):
            kept = np.setdiff1d(chosen, repeats)
            at = evidence.working(chosen, coef, scale or 1.0)
            return self.score(kept, evidence.near(kept, at), scale)
        if known is not None and scale is not None:
            gap = np.abs(known.coef - coef).max(initial=0.0) / evidence.family.unit(scale)
            if max(gap, abs(math.log(scale / known.scale))) < _SAME:
                return known
        mode = evidence.mode(chosen, coef, scale)
        # The EM algorithm stops short of its limit, by more with more coefficients.
        if known is not None and abs(mode.score - known.score) < 1 + len(coef) / 50:
            return known
        if known is None or mode.score < known.score:
            self.modes[chosen.tobytes()] = mode
        return mode

    def rescore(self, walk: Walk) -> Mode:
        """The best of the supports that a walk proposes."""
        scores = walk.scores
        evidence = self.evidence
        if evidence.cells.missing_cells is not None:
            supports = (
                evidence.columns.groups.columns(walk.support(k)) for k in range(len(scores))
            )
            scores = np.where(
                [evidence.cells.affords(s, evidence.rows) for s in supports], scores, np.inf
            )
        if not np.isfinite(scores).any():
            return walk.problem.mode
        sizes = np.argsort(scores, kind="stable")[:_PROPOSALS]
        sizes = sizes[scores[sizes] <= scores[sizes[0]] + _MARGIN].tolist()
        found = {size: self.score(*walk.state(size)) for size in sizes}
        if not evidence.family.linear and np.array_equal(walk.support(sizes[0]), walk.visits.start):
            # Least squares only approximates this family, and understates what terms gain together.
            # So the next smaller support gets a look, and the larger ones while they stay close.
            reached = np.flatnonzero(np.isfinite(scores))
            for size in reached[reached >= sizes[0] - 1].tolist():
                mode = found[size] = found.get(size) or self.score(*walk.state(size))
                if size > sizes[0] and mode.score > min(m.score for m in found.values()) + CLEAR:
                    break
        return min(found.values(), key=lambda mode: mode.score)

    def first_problem(self) -> WorkingProblem:
        """The working problem of the empty model. In a linear one, only far rows are in doubt."""
        evidence = self.start
        outset = self.start.outset
        at = self.at(outset).rows
        if evidence.family.linear and len(outset.coef) <= 1:
            at = replace(
                at,
                inlier_probability=np.where(
                    evidence.mixture.contaminant[1], at.inlier_probability, 1.0
                ),
            )
        return WorkingProblem.around(evidence, outset, at)

    def from_empty_model(self) -> Mode:
        """The mode that stepwise search reaches from the model with no terms."""
        return self.improve(self.best_stepwise(self.first_problem()))

    def best_stepwise(self, problem: WorkingProblem) -> Mode:
        """The best support that stepwise search finds from a working problem's mode."""
        return self.rescore(stepwise(problem, problem.mode.groups))

    def improve(self, mode: Mode) -> Mode:
        """Search stepwise and reweight in turn, until that gains nothing or meets a known mode."""
        while mode.score not in self._left:
            self._left.add(mode.score)
            found = self.best_stepwise(self.at(mode).problem)
            if not found.score < mode.score - TIE:
                break
            mode = found
        return mode
