"""A walk over the supports of a ridge regression, in which an outlying row is one more column.

The *items* are the m columns of the design and then one indicator for each row that may be set
aside. A state's *energy* is minus twice the log of its marginal likelihood times its prior. Moving
an item in or out updates what every other item would gain, at the cost of one pass over the Gram
rows of those that are in.
"""

import math
from typing import NamedTuple

import numpy as np

from robpen.arrays import Array, Index, Mask, compiled
from robpen.kernels.cholesky import factorize, forward_solve
from robpen.kernels.gram import dot

# The entries of ``State.sums``.
SQUARES, CHARGE, KEPT, ASIDE, WORK, FLOOR = range(6)
# The entries of ``State.sizes``.
ITEMS, TERMS, MAINS, STEPS = range(4)


class RidgeProblem(NamedTuple):
    """A weighted least squares problem and its priors."""

    #: The weighted columns, one in each row, and the weighted response.
    columns: Array
    target: Array
    #: Term g has the columns ``bounds[g]:bounds[g + 1]``.
    bounds: Index
    #: Each item's prior precision, in units of the errors' precision.
    ridge: Array
    #: What each term adds to the energy; NaN for one that is always in.
    term_cost: Array
    #: The energy of the prior on the number of main terms, by that number; and 1 for each of those.
    size_cost: Array
    main: Index
    #: For each row that may be set aside: how many observations it stands for, and minus twice
    #: the log of its density as an outlier.
    counts: Array
    row_cost: Array
    #: The items' inner products, of which only the ``known`` rows are filled in.
    gram: Array
    known: Mask
    #: The number of observations if the errors' variance is estimated, and 0 if it is 1.
    observations: float
    #: Term g may be in only beside ``parents[parent_bounds[g]:parent_bounds[g + 1]]``.
    parent_bounds: Index
    parents: Index


class State(NamedTuple):
    """Which items are in, their fit, and what the fit leaves of every item."""

    active: Index
    #: Each item's position in ``active``, or -1.
    place: Index
    inverse: Array
    coef: Array
    #: Each item's sum of squares, and its product with the target, given the active items.
    left: Array
    cross: Array
    sums: Array
    sizes: Index
    scratch: Array
    #: For each term, how many of those that are in need it.
    children: Index


def new_state(problem: RidgeProblem, room: int) -> State:
    """The memory for a state of up to so many items, which ``begin`` fills."""
    items = len(problem.ridge)
    return State(
        active=np.zeros(room, np.intp),
        place=np.empty(items, np.intp),
        inverse=np.zeros((room, room)),
        coef=np.zeros(room),
        left=np.empty(items),
        cross=np.empty(items),
        sums=np.empty(6),
        sizes=np.empty(4, np.intp),
        scratch=np.empty((3, items)),
        children=np.empty(len(problem.term_cost), np.intp),
    )


class Trail(NamedTuple):
    """What a walk leaves behind."""

    #: The term that moved at each step, and the energy after it.
    moves: Index
    energies: Array
    #: For each number of terms: the least energy, and that state's variance, terms and slopes.
    least: Array
    variance: Array
    members: Mask
    coefs: Array


@compiled
def _learn(problem: RidgeProblem, item: int) -> None:
    """Fill in an item's row of the Gram matrix."""
    columns = problem.columns
    row = problem.gram[item]
    m = len(problem.columns)
    if problem.known[item]:
        return
    for j in range(m):
        row[j] = dot(columns[j], columns[item]) if item < m else columns[j, item - m]
    for i in range(len(row) - m):
        row[m + i] = columns[item, i] if item < m else 1.0 * (m + i == item)
    problem.known[item] = True


@compiled
def _flip(problem: RidgeProblem, state: State, item: int) -> None:
    """Move an item in or out."""
    active = state.active
    inverse = state.inverse
    coef = state.coef
    gram = problem.gram
    left = state.left
    cross = state.cross
    shares = state.scratch[0]
    change = state.scratch[1]
    k = state.sizes[ITEMS]
    at = state.place[item]
    if at < 0:
        _learn(problem, item)
        for a in range(k):
            change[a] = gram[item, active[a]]
        for a in range(k):
            shares[a] = -dot(inverse[a, :k], change[:k])
            inverse[a, k] = inverse[k, a] = 0.0
        shares[k] = 1.0
        inverse[k, k] = 0.0
        coef[k] = 0.0
        active[k] = item
        state.place[item] = k
        k += 1
        pivot = max(left[item], 0.0) + problem.ridge[item]
        value = cross[item]
    else:
        for a in range(k):
            shares[a] = inverse[at, a]
        pivot = -inverse[at, at]
        value = coef[at]
    step = value / pivot
    for j in range(len(left)):
        change[j] = 0.0
    for a in range(k):
        share = shares[a]
        row = gram[active[a]]
        line = inverse[a]
        for j in range(len(left)):
            change[j] += share * row[j]
        coef[a] += share * step
        share /= pivot
        for b in range(k):
            line[b] += share * shares[b]
    for j in range(len(left)):
        left[j] -= change[j] * change[j] * (1 / pivot)
        cross[j] -= change[j] * step
    if at >= 0:
        k -= 1
        active[at] = active[k]
        coef[at] = coef[k]
        for a in range(k + 1):
            inverse[at, a] = inverse[k, a]
        for a in range(k):
            inverse[a, at] = inverse[a, k]
        state.place[active[at]] = at
        state.place[item] = -1
    state.sizes[ITEMS] = k
    state.sums[SQUARES] -= value * step
    state.sums[CHARGE] += math.log(abs(pivot))
    state.sums[WORK] += (k + 4) * (len(left) + 2 * k)


@compiled
def _variance(problem: RidgeProblem, state: State) -> float:
    sums = state.sums
    return max(sums[SQUARES], sums[FLOOR]) / sums[KEPT] if problem.observations else 1.0


@compiled
def _energy(problem: RidgeProblem, state: State) -> float:
    sums = state.sums
    energy = sums[CHARGE] + problem.size_cost[state.sizes[MAINS]]
    if not problem.observations:
        return energy + sums[SQUARES]
    # The share of outliers is integrated out under a flat prior.
    energy -= 2 * (math.lgamma(sums[KEPT] + 1) + math.lgamma(sums[ASIDE] + 1))
    return energy + sums[KEPT] * (math.log(2 * math.pi * _variance(problem, state)) + 1)


@compiled
def move_term(problem: RidgeProblem, state: State, term: int) -> None:
    """Move a term in or out."""
    first, last = problem.bounds[term], problem.bounds[term + 1]
    sign = 1 if state.place[first] < 0 else -1
    for j in range(first, last):
        _flip(problem, state, j)
    for at in range(problem.parent_bounds[term], problem.parent_bounds[term + 1]):
        state.children[problem.parents[at]] += sign
    if not math.isnan(problem.term_cost[term]):
        state.sums[CHARGE] += sign * problem.term_cost[term]
        state.sizes[TERMS] += sign
        state.sizes[MAINS] += sign * problem.main[term]


@compiled
def absent_parent(problem: RidgeProblem, state: State, term: int) -> int:
    """A parent of the term that is not in, or -1."""
    for at in range(problem.parent_bounds[term], problem.parent_bounds[term + 1]):
        if state.place[problem.bounds[problem.parents[at]]] < 0:
            return problem.parents[at]
    return -1


@compiled
def _move_row(problem: RidgeProblem, state: State, row: int) -> None:
    item = len(problem.columns) + row
    count = problem.counts[row] * (1 if state.place[item] < 0 else -1)
    _flip(problem, state, item)
    state.sums[CHARGE] += count * problem.row_cost[row]
    state.sums[KEPT] -= count
    state.sums[ASIDE] += count


@compiled
def _best_row(problem: RidgeProblem, state: State) -> int:
    """The row whose move lowers the energy most, or -1."""
    m = len(problem.columns)
    sums = state.sums
    variance = _variance(problem, state)
    place = state.place
    left = state.left
    cross = state.cross
    counts = problem.counts
    spare = sums[KEPT] - sums[ASIDE] - state.sizes[ITEMS]
    price = 2 * math.log(sums[KEPT] / (sums[ASIDE] + 1)) - math.log(2 * math.pi * variance)
    refund = 2 * math.log((sums[KEPT] + 1) / max(sums[ASIDE], 1)) - math.log(2 * math.pi * variance)
    best = -1
    most = 1e-6
    for i in range(len(counts)):
        at = place[m + i]
        if at >= 0:
            pivot = state.inverse[at, at]
            gain = counts[i] * (problem.row_cost[i] + refund) - math.log(pivot)
            gain -= state.coef[at] ** 2 / (pivot * variance)
        elif (
            2 * counts[i] < spare and state.sizes[ITEMS] < len(state.active) and left[m + i] > 1e-6
        ):
            gain = cross[m + i] ** 2 / (left[m + i] * variance)
            gain -= counts[i] * (problem.row_cost[i] + price)
            # The determinant is left out, which keeps a row from going back and forth.
        else:
            continue
        if gain > most:
            best = i
            most = gain
    return best


@compiled
def _best_entry(problem: RidgeProblem, state: State, noise: Array, heat: float) -> int:
    """The term to bring in, or -1. The columns of a term are taken to stay orthogonal.

    An interaction whose parents are out shares its gain with them, and one of them comes first.
    """
    bounds = problem.bounds
    ridge = problem.ridge
    left = state.left
    cross = state.cross
    precision = 1 / _variance(problem, state)
    room = len(state.active) - state.sizes[ITEMS]
    costs = problem.term_cost
    place = state.place
    least = state.scratch[2]
    parent_bounds = problem.parent_bounds
    parents = problem.parents
    mains = state.sizes[MAINS]
    # The gains are measured from that of a main term, which also pays this.
    by_size = problem.size_cost[mains + 1] - problem.size_cost[mains]
    best = -1
    most = -np.inf
    for g in range(len(costs)):
        first, last = bounds[g], bounds[g + 1]
        if place[first] >= 0:
            continue
        gain = heat * noise[g] - costs[g] + by_size * (1 - problem.main[g])
        bound = 0.0
        for j in range(first, last):
            gain += precision * cross[j] ** 2 / (max(left[j], 0.0) + ridge[j])
            bound += least[j]
        # The margin lets the earlier of two equal columns win, whatever the rounding.
        if gain - bound <= most + 1e-7:
            continue
        for j in range(first, last):
            gain -= math.log(max(left[j], 0.0) + ridge[j])
        entering = 1
        width = last - first
        for at in range(parent_bounds[g], parent_bounds[g + 1]):
            parent = parents[at]
            if place[bounds[parent]] < 0:
                entering += 1
                width += bounds[parent + 1] - bounds[parent]
                gain -= costs[parent]
                for j in range(bounds[parent], bounds[parent + 1]):
                    pivot = max(left[j], 0.0) + ridge[j]
                    gain += precision * cross[j] ** 2 / pivot - math.log(pivot)
        if width <= room and gain / entering > most + 1e-7:
            best = g
            most = gain / entering
    while best >= 0 and absent_parent(problem, state, best) >= 0:
        best = absent_parent(problem, state, best)
    return best


@compiled
def _best_exit(problem: RidgeProblem, state: State, noise: Array, heat: float) -> int:
    """The term to drop, or -1."""
    precision = 1 / _variance(problem, state)
    bounds = problem.bounds
    place = state.place
    mains = state.sizes[MAINS]
    by_size = problem.size_cost[mains] - problem.size_cost[max(mains - 1, 0)]
    best = -1
    most = -np.inf
    for g in range(len(problem.term_cost)):
        first = bounds[g]
        width = bounds[g + 1] - bounds[g]
        if place[first] < 0 or math.isnan(problem.term_cost[g]) or state.children[g]:
            continue
        gain = heat * noise[g] + problem.term_cost[g] - by_size * (1 - problem.main[g])
        if width == 1:
            pivot = state.inverse[place[first], place[first]]
            gain -= precision * state.coef[place[first]] ** 2 / pivot + math.log(pivot)
        else:
            block = np.empty((width, width))
            vector = np.empty(width)
            for a in range(width):
                vector[a] = state.coef[place[first + a]]
                for b in range(a + 1):
                    block[a, b] = state.inverse[place[first + a], place[first + b]]
            factorize(block, width, 0.0)
            gain -= precision * forward_solve(block, vector, width)
            for a in range(width):
                gain -= 2 * math.log(block[a, a])
            state.sums[WORK] += width**3 / 6
        if gain > most - 1e-7:
            best = g
            most = gain
    return best


@compiled
def _record(problem: RidgeProblem, state: State, trail: Trail, term: int) -> None:
    """Let the rows follow a move, and note where it led."""
    for _ in range(len(problem.counts)):
        row = _best_row(problem, state)
        if row < 0:
            break
        _move_row(problem, state, row)
    energy = _energy(problem, state)
    size = state.sizes[TERMS]
    step = state.sizes[STEPS]
    trail.moves[step] = term
    trail.energies[step] = energy
    state.sizes[STEPS] += 1
    if energy < trail.least[size] - 1e-7:
        trail.least[size] = energy
        trail.variance[size] = _variance(problem, state)
        for g in range(len(problem.term_cost)):
            trail.members[size, g] = state.place[problem.bounds[g]] >= 0
        for a in range(state.sizes[ITEMS]):
            if state.active[a] < len(problem.columns):
                trail.coefs[size, state.active[a]] = state.coef[a]


@compiled
def begin(problem: RidgeProblem, state: State) -> None:
    """Set a state to the fit of no items."""
    columns = problem.columns
    m = len(problem.columns)
    sums = state.sums
    sums[SQUARES] = dot(problem.target, problem.target)
    sums[KEPT] = problem.observations
    sums[CHARGE] = sums[ASIDE] = sums[WORK] = 0.0
    # The updates leave a rounding error of about this size in the sum of squares.
    sums[FLOOR] = 1e-13 * sums[SQUARES] + 1e-200
    state.sizes[ITEMS] = state.sizes[TERMS] = state.sizes[MAINS] = state.sizes[STEPS] = 0
    for g in range(len(state.children)):
        state.children[g] = 0
    for j in range(len(state.left)):
        state.place[j] = -1
        if problem.known[j]:
            state.left[j] = problem.gram[j, j]
        else:
            state.left[j] = dot(columns[j], columns[j]) if j < m else 1.0
        state.cross[j] = dot(columns[j], problem.target) if j < m else problem.target[j - m]
        state.scratch[2, j] = math.log(problem.ridge[j])


@compiled
def walk(
    problem: RidgeProblem,
    state: State,
    trail: Trail,
    start: Index,
    aside: Index,
    plan: Index,
    heat: float,
    noise: Array,
    budget: float,
) -> None:
    """From the terms ``start`` and the rows ``aside``, take step t toward ``plan[t]`` terms.

    A step moves the term that does best once ``heat`` times Gumbel ``noise`` is added. At a
    heat of 2, steps up and down between two sizes are a Gibbs sampler; at 0 they are greedy. The
    walk ends early once it has spent its ``budget`` of multiplications.
    """
    terms = len(problem.term_cost)
    begin(problem, state)
    for term in start:
        move_term(problem, state, term)
    for row in aside:
        _move_row(problem, state, row)
    _record(problem, state, trail, -1)
    for t in range(len(plan)):
        if plan[t] == state.sizes[TERMS] or state.sums[WORK] > budget:
            continue
        # A large odd stride gives every step another stretch of the noise.
        shocks = noise[t * 7919 % (len(noise) - terms) :]
        if plan[t] > state.sizes[TERMS]:
            term = _best_entry(problem, state, shocks, heat)
        else:
            term = _best_exit(problem, state, shocks, heat)
        if term >= 0:
            move_term(problem, state, term)
            _record(problem, state, trail, term)
