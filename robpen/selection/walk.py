"""Walks over the terms of a working problem, which propose supports."""

from dataclasses import dataclass

import numpy as np

from robpen.arrays import HUGE, Array, Index
from robpen.kernels import ridge_walk as kernel
from robpen.parallel import tick
from robpen.selection.working_problem import WorkingProblem

# A stepwise search adds at least this many terms, so that it recovers from early wrong picks.
_DEPTH = 12
# No state has more columns and outlying rows than this share of the rows.
_FULLEST = 0.9
# Many true columns hide each other until nearly all are in. So tempered swaps hold this many terms
# for each row, about the most that can be found at all. This and the next two numbers affect how
# soon a model is found, not which one wins.
_HELD = 0.25
# A ridge of this share of a column's sum of squares keeps them from fitting the noise.
_RIDGE = 0.17
# Their temperature is below a Gibbs sampler's 2, because that ridge inflates the variance.
_HEAT = 1.4
# A loose Gibbs walk has this share of the prior's precision: enough room for the coefficients of
# two columns that correlate by 0.99.
_LOOSE = 0.03
# The multiplications that one random walk may spend.
_BUDGET = 1e8


@dataclass(frozen=True)
class Visits:
    """Every support that a walk passed through."""

    start: Index
    #: The term that came or went at each step.
    moves: Index
    #: The score at the start and after each step, by the quadratic approximation and up to a
    #: constant.
    scores: Array

    def supports(self) -> list[frozenset[int]]:
        """The support that goes with each score."""
        found = [frozenset(self.start.tolist())]
        for term in self.moves.tolist():
            found.append(found[-1] ^ {term})
        return found


@dataclass(frozen=True)
class Walk:
    """A finished walk, with its best state for each number of terms."""

    problem: WorkingProblem
    trail: kernel.Trail
    visits: Visits

    @property
    def scores(self) -> Array:
        """The best score for each number of terms; infinite for one that was not reached."""
        return self.trail.least

    @property
    def settled(self) -> bool:
        """Whether the walk was back at its start whenever it had as many terms."""
        start, *others = self.visits.supports()
        return all(each == start for each in others if len(each) == len(start))

    def support(self, size: int) -> Index:
        """The best support of that many terms."""
        return self.problem.pool[self.trail.members[size]]

    def precision(self, chosen: Index) -> Array:
        """The prior precision that the walk gave the coefficients of a support."""
        problem = self.problem
        return problem.arrays.ridge[problem.local.positions(np.searchsorted(problem.pool, chosen))]

    def state(self, size: int) -> tuple[Index, Array, float]:
        """The same with its coefficients and its scale."""
        local = self.problem.local
        mode = self.problem.mode
        coef = self.trail.coefs[size, self.trail.members[size][local.owner]]
        coef[: local.lead] += mode.coef[: local.lead]
        return self.support(size), coef, mode.scale * self.trail.variance[size] ** 0.5


def stepwise(problem: WorkingProblem, start: Index) -> Walk:
    """Greedily add terms well past the support ``start``, then drop them all, one by one."""
    size = _size(problem, start)
    terms = int(problem.local.free.sum())
    top = min(size + max(size, _DEPTH), terms, max(int(problem.count / 3), size + 1))
    plan = np.concatenate([np.full(top - size, top), np.zeros(top, np.intp)])
    return _walk(problem, problem.arrays, start, plan, 0.0, np.zeros(len(problem.local) + 1))


def gibbs_walk(
    problem: WorkingProblem, rng: np.random.Generator, *, loose: bool = False, brief: bool = False
) -> Walk:
    """Sample supports of about the mode's size, as a Gibbs sampler would.

    Columns that nearly cancel need larger coefficients than the mode's prior expects, so a
    ``loose`` walk lets them have those, at the same cost for a column.
    """
    arrays = problem.arrays
    start = problem.mode.groups
    terms = int(problem.local.free.sum())
    # Four swaps at each size, from the mode's up by three terms and back to one below it.
    sizes = _size(problem, start) + np.array([0, 1, 2, 3, 2, 1, 0, -1])
    sizes = np.concatenate([[size + 1, size] * 4 for size in sizes.clip(0, terms - 1)])
    plan = np.tile(sizes, 1 if brief else 1 + terms // len(sizes))
    arrays = arrays._replace(ridge=arrays.ridge * _LOOSE) if loose else arrays
    return _walk(problem, arrays, start, plan, 2.0, _noise(problem, rng))


def tempered_swaps(problem: WorkingProblem, rng: np.random.Generator) -> Index:
    """The best support that random swaps reach in a large and heavily shrunken model."""
    local = problem.local
    arrays = problem.arrays
    terms = int(problem.local.free.sum())
    start = problem.mode.groups
    size = _size(problem, start)
    top = min(max(int(min(_HELD * problem.count, terms / 2)), size), terms - 1)
    single = local.free & (local.sizes == 1)
    ridge = arrays.ridge.copy()
    cost = arrays.term_cost.copy()
    first = local.bounds[:-1][single]
    ridge[first] = _RIDGE * problem.weight
    cost[single] += np.log(arrays.ridge[first] / ridge[first])
    swaps = np.tile([top + 1, top], terms)
    plan = np.concatenate([np.full(abs(top - size), top), swaps])
    shrunken = arrays._replace(ridge=ridge, term_cost=cost)
    walk = _walk(problem, shrunken, start, plan, _HEAT, _noise(problem, rng))
    reached = np.flatnonzero(np.isfinite(walk.scores[: max(top, size) + 1]))
    return walk.support(reached[-1]) if len(reached) else start


def _noise(problem: WorkingProblem, rng: np.random.Generator) -> Array:
    """Enough that steps seldom share a stretch of it. The surplus is a prime."""
    return rng.gumbel(size=len(problem.local) + 5003)


def _size(problem: WorkingProblem, support: Index) -> int:
    return len(support) - len(problem.local.forced)


def _walk(
    problem: WorkingProblem,
    arrays: kernel.RidgeProblem,
    start: Index,
    plan: Index,
    heat: float,
    noise: Array,
) -> Walk:
    local = problem.local
    first = np.searchsorted(problem.pool, start)
    most = max(plan.max(initial=0), len(start)) + 1
    widest = np.sort(local.sizes[local.free])[::-1][:most].sum() + local.sizes[local.forced].sum()
    room = min(widest + len(arrays.counts) // 2, int(_FULLEST * problem.count * local.count))
    room = max(room, local.sizes[first].sum() + len(problem.aside))
    state = kernel.new_state(arrays, room)
    trail = kernel.Trail(
        moves=np.empty(len(plan) + 1, np.intp),
        energies=np.empty(len(plan) + 1),
        least=np.full(most, np.inf),
        variance=np.ones(most),
        members=np.zeros((most, len(local)), dtype=bool),
        coefs=np.zeros((most, len(arrays.columns))),
    )
    tick()
    budget = _BUDGET if heat else np.inf
    kernel.walk(arrays, state, trail, first, problem.aside, plan, heat, noise, budget)
    # Under weights of wildly different sizes, rounding can ruin a state.
    trail.least[~(np.abs(trail.coefs).max(axis=1, initial=0.0) < HUGE**3)] = np.inf
    steps = state.sizes[kernel.STEPS]
    visits = Visits(start, problem.pool[trail.moves[1:steps]], trail.energies[:steps])
    return Walk(problem, trail, visits)
