"""The search for the support with the most evidence."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice

import numpy as np

from robpen.arrays import Array, Index
from robpen.levels import Factor
from robpen.selection import starts
from robpen.selection.cells import Cells
from robpen.selection.evidence import Evidence, Working
from robpen.selection.local_search import AtMode, LocalSearch
from robpen.selection.mode import Mode
from robpen.selection.walk import Visits, Walk, gibbs_walk, stepwise, tempered_swaps
from robpen.selection.working_problem import WorkingProblem

# With p columns and n rows, a model is the harder to find the larger p / n is. The search ends
# after this many times p / n runs of tempered swaps without a gain.
_PATIENCE = 5
# It never waits for more runs than these.
_MOST_PATIENCE = 25
# The pairs of fruitless Gibbs walks after which the best mode's surroundings count as known.
_GIBBS_WALKS = 2
# In a tall table, the starts for the rows run on a sample of this many.
_SAMPLED_ROWS = 2000
# The sample has at least this many rows for each column that may have to be in.
_SAMPLE_PER_COLUMN = 10
# A table is tall if it has this many times the sample's rows.
_TIMES_THE_SAMPLE = 4
# The sample is a copy, of at most this many cells.
_SAMPLED_CELLS = 5_000_000


@dataclass(frozen=True)
class Search:
    """What a finished search found."""

    at_best: AtMode
    #: Whether no other support comes near it, and in a linear model none can be hiding.
    settled: bool
    #: The model with no terms, from which the search set out.
    outset: Mode
    #: Every support that was scored exactly, by its bytes; and a Gibbs walk around the best.
    modes: Mapping[bytes, Mode]
    nearby: Visits | None
    #: The large factors that are in the model.
    factors: tuple[Factor, ...] = ()
    #: The search that compared the supports, if this one only holds the best as it is fitted.
    selected_by: "Search | None" = None

    @property
    def evidence(self) -> Evidence:
        """The evidence, at the shape of the best mode."""
        return self.at_best.evidence

    @property
    def best(self) -> Mode:
        """The mode with the lowest score."""
        return self.at_best.mode

    @property
    def decisive(self) -> bool:
        """Whether it is settled beyond doubt. Outside the linear model a walk only approximates."""
        return self.settled and self.evidence.family.linear

    @property
    def selection(self) -> "Search":
        """The search by whose scores supports are compared."""
        return self.selected_by or self

    @property
    def rows(self) -> Working:
        """The rows at the best mode."""
        return self.at_best.rows

    def release(self) -> None:
        """Let go of the arrays over the rows, which a finished fit seldom needs."""
        self.at_best.release()
        self.selection.at_best.release()

    def mode(self, chosen: Index) -> Mode:
        """The mode on any support: the search's own, or else the one nearest to the best fit."""
        chosen = self.evidence.columns.groups.present(chosen)
        known = self.modes.get(chosen.tobytes())
        return known or self.evidence.mode(chosen, self.evidence.near(chosen, self.rows))


def explore(
    evidence: Evidence, seed: int, known: tuple[Index, Array, float] | None = None
) -> Search:
    """Improve each start, then swap terms at random for as long as a better model may exist.

    Of a ``known`` support, with its coefficients and scale, only the surroundings are searched.
    """
    rows = evidence.rows
    groups = evidence.columns.groups
    family = evidence.family
    local_search = LocalSearch(evidence, np.random.default_rng(seed))
    doubts: tuple[starts.Start, ...] = (starts.all_columns, starts.discarded_rows)
    widest = int(groups.sizes[groups.forced].sum() + groups.sizes.max(initial=0))
    size = max(_SAMPLED_ROWS, _SAMPLE_PER_COLUMN * (widest + len(rows.levels or ())))
    if known is not None:
        local_search.improve(local_search.score(*known))
        if not family.linear and family.predictors == 1:
            local_search.improve(starts.linearized(local_search))
    elif (
        np.count_nonzero(rows.mass) > _TIMES_THE_SAMPLE * size
        and size * len(groups.order) < _SAMPLED_CELLS
    ):
        local_search.improve(_from_sample(local_search, size, seed))
    else:
        doubts = starts.for_rows(evidence) + doubts
        if family.linear or family.labelled(rows):
            local_search.from_empty_model()
        else:
            local_search.improve(starts.linearized(local_search))
    if not local_search.explains:
        local_search.score(evidence.outset.groups, evidence.outset.coef, evidence.outset.scale)
    settled = False
    nearby = None
    best = None
    while local_search.best is not best:
        _doubt(local_search, doubts)
        best = local_search.best
        settled, nearby = _walk_at_random(local_search, far=known is None)
    at_best = local_search.at(best)
    at_best.release("problem")
    return Search(at_best, settled, evidence.outset, local_search.modes, nearby)


def _from_sample(local_search: LocalSearch, size: int, seed: int) -> Mode:
    """The mode that the best fit to a sample of the rows leads to."""
    evidence = local_search.evidence
    sample = evidence.sample(size)
    missing_cells = evidence.cells.missing_cells
    small = Evidence(
        replace(evidence.mixture, rows=evidence.rows.sampled(sample)),
        evidence.columns.on_rows(sample),
        evidence.prior,
        Cells(None if missing_cells is None else missing_cells[sample], evidence.cells.doubted),
    )
    best = explore(small, seed).best
    return local_search.score(best.groups, best.coef, best.scale)


def _doubt(local_search: LocalSearch, strategies: Sequence[starts.Start]) -> None:
    """Improve every start, until that finds nothing better."""
    best = None
    while local_search.best is not best:
        best = local_search.best
        for start in strategies:
            for mode in start(local_search):
                local_search.improve(mode)
            local_search.improve(local_search.best)


def _walk_at_random(local_search: LocalSearch, far: bool) -> tuple[bool, Visits | None]:
    """Walk at random until that finds a better mode.

    Returns whether the best one is settled, and what a first Gibbs walk saw around it.
    """
    evidence = local_search.evidence
    best = local_search.best
    if not evidence.columns.groups.free.any():
        return False, None
    first_walk = gibbs_walk(local_search.at(best).problem, local_search.rng, brief=True)
    settled = first_walk.settled and not (evidence.family.linear and local_search.has_room)
    further_walks = _long_walks(local_search) if far and not settled else ()
    for walk in chain([first_walk], further_walks):
        local_search.improve(local_search.rescore(walk))
        if local_search.best is not best:
            local_search.improve(local_search.best)
            return False, None
    return settled, first_walk.visits


def _long_walks(local_search: LocalSearch) -> Iterator[Walk]:
    """Gibbs walks around the best mode. If a larger model may be hiding, tempered swaps follow,
    in turn under the weights of the best mode and those of the empty model."""
    evidence = local_search.evidence
    rng = local_search.rng
    best = local_search.best
    # The far cells of a column may be sound, and the very ones that carry its signal.
    here = WorkingProblem.around(evidence, best, local_search.at(best).rows, trimmed=False)
    for loose in (True, False) * _GIBBS_WALKS:
        yield gibbs_walk(here, rng, loose=loose)
    if evidence.family.linear and local_search.has_room:
        patience = _PATIENCE * len(evidence.columns.groups.order) / evidence.rows.n
        problems = cycle([local_search.first_problem(), here])
        for problem in islice(problems, min(math.ceil(patience), _MOST_PATIENCE)):
            yield stepwise(problem, tempered_swaps(problem, rng))
