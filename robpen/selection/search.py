"""The search for the support with the most evidence."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, cycle, islice

import numpy as np

from robpen.arrays import Array, Index
from robpen.columns.bulk import spaced_rows
from robpen.levels import Factor
from robpen.selection import starts
from robpen.selection.cells import Cells
from robpen.selection.climber import Climber
from robpen.selection.evidence import Evidence, Mode, Working
from robpen.selection.terrain import Terrain
from robpen.selection.walk import Visits, Walk, ramble, stroll, sweep

# The more columns for each row, the better a model can hide. The search ends after this many
# fruitless rambles for each, but after no more than the second number.
_PATIENCE, _MOST_PATIENCE = 5, 25
# The pairs of fruitless strolls after which the best mode's surroundings count as known.
_STROLLS = 2
# The starts for the rows run on a sample of this many, or of this many for each column that may
# have to be in, if there are several times as many rows and the sample's copy is not too large.
_SAMPLE, _SAMPLE_PER_COLUMN, _TALL, _SAMPLED_CELLS = 2000, 10, 4, 5_000_000


@dataclass(frozen=True)
class Search:
    """What a finished search found."""

    evidence: Evidence
    best: Mode
    #: Whether no other support comes near it, and in a linear model none can be hiding.
    settled: bool
    #: The model with no terms, from which the search set out.
    outset: Mode
    #: Every support that was scored exactly, by its bytes; and a stroll around the best.
    modes: Mapping[bytes, Mode]
    nearby: Visits | None
    #: The large factors that are in the model.
    factors: tuple[Factor, ...] = ()
    #: The search that compared the supports, if this one only holds the best as it is fitted.
    judged: "Search | None" = None
    #: Holds the rows at the best mode, while they are at hand. Copies of a search share it.
    seen: list[Working] = field(default_factory=list)

    @property
    def plain(self) -> bool:
        """Whether it is settled beyond doubt. Outside the linear model a walk only approximates."""
        return self.settled and self.evidence.family.linear

    @property
    def judge(self) -> "Search":
        """The search by whose scores supports are compared."""
        return self.judged or self

    @property
    def rows(self) -> Working:
        """The rows at the best mode."""
        if not self.seen:
            self.seen.append(self.evidence.at(self.best))
        return self.seen[0]

    def release(self) -> None:
        """Let go of the arrays over the rows, which a finished fit seldom needs."""
        self.seen.clear()
        self.judge.seen.clear()

    def mode(self, chosen: Index) -> Mode:
        """The mode on any support: the search's own, or else the one nearest to the best fit."""
        chosen = self.evidence.columns.groups.present(chosen)
        known = self.modes.get(chosen.tobytes())
        return known or self.evidence.mode(chosen, self.evidence.near(chosen, self.rows))


def explore(
    evidence: Evidence, seed: int, known: tuple[Index, Array, float] | None = None
) -> Search:
    """Climb from each start, then ramble for as long as a better model may be hiding.

    Of a ``known`` support, with its coefficients and scale, only the surroundings are searched.
    """
    rows, groups, family = evidence.rows, evidence.columns.groups, evidence.family
    climber = Climber(evidence, np.random.default_rng(seed))
    doubts: tuple[starts.Start, ...] = (starts.all_columns, starts.discarded_rows)
    widest = int(groups.sizes[groups.forced].sum() + groups.sizes.max(initial=0))
    size = max(_SAMPLE, _SAMPLE_PER_COLUMN * (widest + len(rows.levels or ())))
    if known is not None:
        climber.climb(climber.score(*known))
        if not family.linear and family.predictors == 1:
            climber.climb(starts.linearized(climber))
    elif np.count_nonzero(rows.mass) > _TALL * size and size * len(groups.order) < _SAMPLED_CELLS:
        climber.climb(_from_sample(climber, size, seed))
    else:
        doubts = starts.for_rows(evidence) + doubts
        if family.linear or family.labelled(rows):
            climber.set_out()
        else:
            climber.climb(starts.linearized(climber))
    if not climber.explains:
        climber.score(evidence.outset.groups, evidence.outset.coef, evidence.outset.scale)
    settled, nearby, best = False, None, None
    while climber.best is not best:
        _doubt(climber, doubts)
        best = climber.best
        settled, nearby = _wander(climber, far=known is None)
    seen = [climber.vantage(best).rows]
    return Search(evidence, best, settled, evidence.outset, climber.modes, nearby, seen=seen)


def _from_sample(climber: Climber, size: int, seed: int) -> Mode:
    """The mode that the best fit to a sample of the rows leads to."""
    evidence, sample = climber.evidence, spaced_rows(climber.evidence.rows.mass, size)
    gaps = evidence.cells.gaps
    small = Evidence(
        replace(evidence.mixture, rows=evidence.rows.sampled(sample)),
        evidence.columns.on_rows(sample),
        evidence.prior,
        Cells(None if gaps is None else gaps[sample], evidence.cells.doubted),
    )
    best = explore(small, seed).best
    return climber.score(best.groups, best.coef, best.scale)


def _doubt(climber: Climber, strategies: Sequence[starts.Start]) -> None:
    """Climb from every start, until that finds nothing better."""
    best = None
    while climber.best is not best:
        best = climber.best
        for start in strategies:
            for mode in start(climber):
                climber.climb(mode)
            climber.climb(climber.best)


def _wander(climber: Climber, far: bool) -> tuple[bool, Visits | None]:
    """Walk at random until that finds a better mode.

    Returns whether the best one is settled, and what a first stroll saw around it.
    """
    evidence, best = climber.evidence, climber.best
    if not evidence.columns.groups.free.any():
        return False, None
    glance = stroll(climber.vantage(best).terrain, climber.rng, brief=True)
    settled = glance.settled and not (evidence.family.linear and climber.has_room)
    for walk in [glance] if settled or not far else chain([glance], _long_walks(climber)):
        climber.climb(climber.judge(walk))
        if climber.best is not best:
            climber.climb(climber.best)
            return False, None
    return settled, glance.visits


def _long_walks(climber: Climber) -> Iterator[Walk]:
    """Strolls around the best mode; then, if a larger model may be hiding, rambles under its rows
    and under those at the outset, in turn."""
    evidence, rng, best = climber.evidence, climber.rng, climber.best
    # The far cells of a column may be sound, and the very ones that carry its signal.
    here = Terrain.around(evidence, best, climber.vantage(best).rows, trimmed=False)
    for loose in (True, False) * _STROLLS:
        yield stroll(here, rng, loose=loose)
    if evidence.family.linear and climber.has_room:
        patience = _PATIENCE * len(evidence.columns.groups.order) / evidence.rows.n
        terrains = cycle([climber.first_terrain(), here])
        for terrain in islice(terrains, min(math.ceil(patience), _MOST_PATIENCE)):
            yield sweep(terrain, ramble(terrain, rng))
