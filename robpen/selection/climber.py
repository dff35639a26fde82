"""The state of a search: the modes found so far, and the moves that lead to better ones."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from robpen.arrays import Array, Index
from robpen.selection.evidence import CLEAR, TIE, Evidence, Mode, Working
from robpen.selection.terrain import Terrain
from robpen.selection.walk import Walk, sweep

# A walk's approximate scores may be off by this much, so it proposes all that are as close to its
# best one, up to this many.
_MARGIN, _PROPOSALS = 4.0, 3
# A start within this many units of a known mode, on the same support, leads back to it.
_SAME = 0.15
# The answer is plain once the errors are below this share of the response's own spread. Fits that
# hidden outliers or missed columns have misled leave more.
_PLAIN = 0.3


@dataclass(frozen=True)
class Vantage:
    """What is seen from a mode."""

    evidence: Evidence
    mode: Mode

    @cached_property
    def rows(self) -> Working:
        """The rows at the mode."""
        return self.evidence.at(self.mode)

    @cached_property
    def terrain(self) -> Terrain:
        """The terrain under those rows."""
        return Terrain.around(self.evidence, self.mode, self.rows)


@dataclass(frozen=True)
class Climber:
    """Scores supports exactly, and climbs from one to the next by what the walks propose."""

    evidence: Evidence
    rng: np.random.Generator
    #: The best mode that is known for each support.
    modes: dict[bytes, Mode] = field(default_factory=dict)
    _left: set[float] = field(default_factory=set)
    _latest: list[Vantage] = field(default_factory=list)

    @property
    def best(self) -> Mode:
        """The mode with the lowest score; the first that was found, among equals."""
        return min(self.modes.values(), key=lambda mode: mode.score)

    @property
    def explains(self) -> bool:
        """Whether the best mode leaves too little for a much better one to be hiding."""
        family = self.evidence.family
        return family.unit(self.best.scale) < _PLAIN * family.spread(self.evidence.rows)

    @property
    def has_room(self) -> bool:
        """Whether the errors could hide more terms: they are large, or as large as a term found."""
        best, groups = self.best, self.evidence.columns.groups.take(self.best.groups)
        single = (groups.free & (groups.sizes == 1))[groups.owner]
        return not self.explains or bool((best.scale**2 * best.precision[single] > 1).any())

    def vantage(self, mode: Mode) -> Vantage:
        """A mode's rows and terrain. The latest are kept, since each start asks for the best's."""
        if not self._latest or self._latest[0].mode is not mode:
            self._latest[:] = [Vantage(self.evidence, mode)]
        return self._latest[0]

    def score(self, chosen: Index, coef: Array, scale: float | None = None) -> Mode:
        """The mode that is reached from these coefficients, with the terms' parents, and less any
        term that repeats others."""
        evidence, groups = self.evidence, self.evidence.columns.groups
        if len(whole := groups.with_parents(chosen)) > len(chosen):
            chosen, coef = whole, groups.carry(chosen, coef, whole)
        known = self.modes.get(chosen.tobytes())
        if known is None and len(repeats := evidence.columns.redundant(chosen)):
            kept, at = np.setdiff1d(chosen, repeats), evidence.working(chosen, coef, scale or 1.0)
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

    def judge(self, walk: Walk) -> Mode:
        """The best of the supports that a walk proposes."""
        scores, evidence = walk.scores, self.evidence
        if evidence.cells.gaps is not None:
            supports = (
                evidence.columns.groups.columns(walk.support(k)) for k in range(len(scores))
            )
            scores = np.where(
                [evidence.cells.affords(s, evidence.rows) for s in supports], scores, np.inf
            )
        if not np.isfinite(scores).any():
            return walk.terrain.mode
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

    def first_terrain(self) -> Terrain:
        """The terrain before anything is known. In a linear model, only far rows are in doubt."""
        evidence, outset = self.evidence, self.evidence.outset
        at = self.vantage(outset).rows
        if evidence.family.linear and len(outset.coef) <= 1:
            at = replace(at, sound=np.where(evidence.mixture.contaminant[1], at.sound, 1.0))
        return Terrain.around(evidence, outset, at)

    def set_out(self) -> Mode:
        """Climb from the model with no terms."""
        return self.climb(self.look(self.first_terrain()))

    def look(self, terrain: Terrain) -> Mode:
        """The best support that a sweep from a terrain's mode finds."""
        return self.judge(sweep(terrain, terrain.mode.groups))

    def climb(self, mode: Mode) -> Mode:
        """Sweep and reweight in turn, until that finds nothing better or meets an earlier climb."""
        while mode.score not in self._left:
            self._left.add(mode.score)
            found = self.look(self.vantage(mode).terrain)
            if not found.score < mode.score - TIE:
                break
            mode = found
        return mode
