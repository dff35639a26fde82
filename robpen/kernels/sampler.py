"""Gibbs sampling of supports, with the coefficients and the errors' variance integrated out.

The rows come rotated so that a dense background only changes their variances. Each round draws the
background's size and the selected columns' variance from grids, and then sweeps over the terms.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from robpen.arrays import Array, Index, Mask, compiled
from robpen.kernels.cholesky import factorize, forward_solve
from robpen.kernels.gram import dot
from robpen.kernels.ridge_walk import (
    FLOOR,
    ITEMS,
    MAINS,
    SQUARES,
    TERMS,
    RidgeProblem,
    State,
    absent_parent,
    begin,
    move_term,
)

#: The sweeps in each round.
SWEEPS = 4
# The log odds against a term stop here, so that its moments always have some weight.
_LONGEST_ODDS = 200.0
# A log weight that is this far below the largest counts as no weight.
_NEGLIGIBLE = 30.0


class Model(NamedTuple):
    """What does not change. The ridge problem holds its columns and target as now weighted."""

    #: The rotated columns, one in each row, and then the target.
    block: Array
    #: Each row's variance from a background of size 1.
    eigenvalues: Array
    #: Which columns share the variance that is drawn, and each one's part of the background.
    shared: Mask
    parts: Array
    #: The grids of the background's size and of that variance, with their log priors. Those of
    #: the variance have a row for each size.
    sizes: Array
    size_priors: Array
    variances: Array
    variance_priors: Array


class Chain(NamedTuple):
    """What a chain leaves behind."""

    #: For each sweep: which terms are in.
    members: Mask
    #: For each round: the coefficients' mean and a draw of them; the background's size, the
    #: shared variance, a draw of the errors' variance, and the probability of no background.
    means: Array
    draws: Array
    scalars: Array
    #: Sums over the sweeps: of each term's probability of being in, given the others; and, under
    #: those weights, of each coefficient's first two moments if it is.
    inclusion: Array
    moments: Array


@compiled
def _misfit(problem: RidgeProblem, squares: float, floor: float) -> float:
    return problem.observations * math.log(max(squares, floor)) if problem.observations else squares


@compiled
def _pick(log_weights: Array, rng: Generator) -> int:
    """Draw a position. The weights are overwritten by their probabilities."""
    top = -np.inf
    total = 0.0
    for value in log_weights:
        top = value if value > top else top
    for i in range(len(log_weights)):
        below = top - log_weights[i]
        log_weights[i] = math.exp(-below) if below < _NEGLIGIBLE else 0.0
        total += log_weights[i]
    found = 0
    left = rng.random()
    for i in range(len(log_weights)):
        log_weights[i] /= total
        found = i if left >= 0 and log_weights[i] > 0 else found
        left -= log_weights[i]
    return found


@compiled
def _gram(model: Model, active: Index, size: float, out: Array) -> None:
    """The products among some columns and the target, under a background of this size."""
    weighted = np.empty(len(model.eigenvalues))
    block = model.block
    k = len(active)
    for a in range(k + 1):
        row = block[active[a] if a < k else -1]
        for i in range(len(row)):
            weighted[i] = row[i] / (1 + size * model.eigenvalues[i])
        for b in range(a + 1):
            out[a, b] = dot(weighted, block[active[b] if b < k else -1])


@compiled
def _evidence(
    model: Model, problem: RidgeProblem, active: Index, gram: Array, variance: float, floor: float
) -> float:
    """The log marginal likelihood, but for the background's own determinant."""
    k = len(active)
    energy = 0.0
    factor = np.empty((k, k))
    cross = np.empty(k)
    for a in range(k):
        cross[a] = gram[k, a]
        for b in range(a + 1):
            factor[a, b] = gram[a, b]
        ridge = 1 / variance if model.shared[active[a]] else problem.ridge[active[a]]
        factor[a, a] += ridge
        energy -= math.log(ridge)
    factorize(factor, k, 0.0)
    for a in range(k):
        energy += 2 * math.log(factor[a, a])
    return -(energy + _misfit(problem, gram[k, k] - forward_solve(factor, cross, k), floor)) / 2


@compiled
def _draw_variances(
    model: Model, problem: RidgeProblem, state: State, places: Index, rng: Generator
) -> float:
    """Draw the ``places`` on the two grids. Returns the probability of no background.

    Each grid is searched to either side of its present place, until the weights are negligible.
    """
    active = state.active[: state.sizes[ITEMS]]
    floor = state.sums[FLOOR]
    gram = np.empty((len(active) + 1, len(active) + 1))
    weights = np.full(len(model.sizes), -np.inf)
    s = places[0]
    while s >= 0:
        _gram(model, active, model.sizes[s], gram)
        weights[s] = model.size_priors[s] + model.variance_priors[s, places[1]]
        weights[s] += _evidence(model, problem, active, gram, model.variances[places[1]], floor)
        s = _next_place(weights, places[0], s)
    places[0] = _pick(weights, rng)
    _gram(model, active, model.sizes[places[0]], gram)
    others = np.full(len(model.variances), -np.inf)
    v = places[1]
    while v >= 0:
        others[v] = model.variance_priors[places[0], v]
        others[v] += _evidence(model, problem, active, gram, model.variances[v], floor)
        v = _next_place(others, places[1], v)
    places[1] = _pick(others, rng)
    return weights[0]


@compiled
def _next_place(log_weights: Array, start: int, last: int) -> int:
    """The place to weigh after the ``last``: upward from the start, and then downward; or -1."""
    top = -np.inf
    for value in log_weights:
        top = value if value > top else top
    matters = not log_weights[last] < top - _NEGLIGIBLE
    if last < start:
        return last - 1 if matters else -1
    return last + 1 if matters and last + 1 < len(log_weights) else start - 1


@compiled
def _reweigh(model: Model, problem: RidgeProblem, size: float) -> None:
    roots = np.empty(len(model.eigenvalues))
    for i in range(len(roots)):
        roots[i] = 1 / math.sqrt(1 + size * model.eigenvalues[i])
        problem.target[i] = model.block[-1, i] * roots[i]
    for j in range(len(problem.columns)):
        problem.known[j] = False
        for i in range(len(roots)):
            problem.columns[j, i] = model.block[j, i] * roots[i]
    for g in range(len(problem.term_cost)):
        for j in range(problem.bounds[g], problem.bounds[g + 1]):
            for other in range(problem.bounds[g], j):
                problem.gram[j, other] = dot(problem.columns[j], problem.columns[other])


@compiled
def _jointly(problem: RidgeProblem, state: State, first: int, width: int) -> tuple[float, float]:
    """What some columns explain together, given the others, and their log determinant."""
    k = state.sizes[ITEMS]
    inside = state.place[first] >= 0
    block = np.empty((width, width))
    side = np.empty(width)
    cross = np.empty((width, k))
    through = np.empty(k)
    for a in range(width):
        j = first + a
        at = state.place[first + a]
        if inside:
            side[a] = state.coef[at]
            for b in range(a + 1):
                block[a, b] = state.inverse[at, state.place[first + b]]
            continue
        side[a] = state.cross[j]
        block[a, a] = max(state.left[j], 0.0) + problem.ridge[j]
        for i in range(k):
            cross[a, i] = problem.gram[state.active[i], j]
        for i in range(k if a else 0):
            through[i] = dot(state.inverse[i, :k], cross[a])
        for b in range(a):
            block[a, b] = problem.gram[j, first + b] - dot(cross[b], through)
    factorize(block, width, 0.0)
    volume = 0.0
    for a in range(width):
        own = math.log(min(block[a, a], 1e150)) * (-2 if inside else 2)
        volume += own - math.log(problem.ridge[first + a])
    return forward_solve(block, side, width), volume


@compiled
def _log_odds(problem: RidgeProblem, state: State, term: int, gain: float, energy: float) -> float:
    """Of a term being in, given the others. One of several columns comes with its ``_jointly``,
    since a call in here would keep numba from dropping its reference counts."""
    first = problem.bounds[term]
    last = problem.bounds[term + 1]
    sums = state.sums
    inside = state.place[first] >= 0
    for j in range(first, last if last == first + 1 else first):
        at = state.place[j]
        pivot = 1 / state.inverse[at, at] if inside else max(state.left[j], 0.0) + problem.ridge[j]
        gain += state.coef[at] ** 2 * pivot if inside else state.cross[j] ** 2 / pivot
        energy += math.log(pivot / problem.ridge[j])
    main = problem.main[term]
    size = state.sizes[MAINS] - inside * main
    energy += problem.term_cost[term] + problem.size_cost[size + main] - problem.size_cost[size]
    if not problem.observations:
        return (gain - energy) / 2
    without = max(sums[SQUARES], sums[FLOOR]) + gain * inside
    share = max(without - gain, sums[FLOOR]) / without
    return -(energy + problem.observations * math.log(share)) / 2


@compiled
def _tally(
    model: Model,
    problem: RidgeProblem,
    state: State,
    chain: Chain,
    term: int,
    chance: float,
    size: float,
) -> None:
    """Add a term's probability, and the moments of its coefficients given that it is in.

    A coefficient is b + g. In units of the errors' variance, b has the prior precision r, and g is
    its part of the background, with the prior variance v. Given the other terms and with g
    integrated out, b has the mean m and the variance s, so the rows' information is q = 1 / s - r.
    Given b, g has the mean ``v (r m - q (b - m))`` and the variance v a, with a = 1 - v q. So b + g
    has the mean ``m (1 + v r)`` and the variance ``a (a s + v)``.
    """
    chain.inclusion[term] += chance
    variance = state.sums[SQUARES] / problem.observations if problem.observations else 1.0
    for j in range(problem.bounds[term], problem.bounds[term + 1]):
        at = state.place[j]
        ridge = problem.ridge[j]
        part = size * model.parts[j]
        spread = state.inverse[at, at] if at >= 0 else 1 / (max(state.left[j], 0.0) + ridge)
        mean = (state.coef[at] if at >= 0 else state.cross[j] * spread) * (1 + part * ridge)
        apart = max(1 - part * (1 / spread - ridge), 0.0)
        chain.moments[0, j] += chance * mean
        chain.moments[1, j] += chance * (mean**2 + abs(variance) * apart * (apart * spread + part))


@compiled
def _sweep(
    model: Model, problem: RidgeProblem, state: State, chain: Chain, size: float, rng: Generator
) -> None:
    """Draw each term in turn."""
    for g in range(len(problem.term_cost)):
        first = problem.bounds[g]
        width = problem.bounds[g + 1] - problem.bounds[g]
        inside = state.place[first] >= 0
        if math.isnan(problem.term_cost[g]) or state.children[g]:
            _tally(model, problem, state, chain, g, 1.0, size)
            continue
        is_interaction = problem.parent_bounds[g + 1] > problem.parent_bounds[g]
        if is_interaction and absent_parent(problem, state, g) >= 0:
            _tally(model, problem, state, chain, g, math.exp(-_LONGEST_ODDS), size)
            continue
        room = inside or state.sizes[ITEMS] + width <= len(state.active)
        gain, energy = _jointly(problem, state, first, width) if width > 1 else (0.0, 0.0)
        chance = 1 / (1 + math.exp(min(-_log_odds(problem, state, g, gain, energy), _LONGEST_ODDS)))
        if inside != (room and rng.random() < chance):
            move_term(problem, state, g)
        _tally(model, problem, state, chain, g, chance, size)


@compiled
def _swap(problem: RidgeProblem, state: State, weights: Array, rng: Generator) -> None:
    """Draw anew which term holds the place of one that is in, among those of its kind."""
    skipped = int(rng.random() * state.sizes[TERMS])
    leaving = -1
    for g in range(len(weights)):
        if state.place[problem.bounds[g]] >= 0 and not math.isnan(problem.term_cost[g]):
            leaving = g if skipped == 0 else leaving
            skipped -= 1
    if leaving < 0 or state.children[leaving]:
        return
    width = problem.bounds[leaving + 1] - problem.bounds[leaving]
    move_term(problem, state, leaving)
    for g in range(len(weights)):
        first = problem.bounds[g]
        weights[g] = -np.inf
        is_interaction = problem.parent_bounds[g + 1] > problem.parent_bounds[g]
        if is_interaction and absent_parent(problem, state, g) >= 0:
            continue
        if state.place[first] < 0 and problem.bounds[g + 1] - first == width:
            gain, energy = _jointly(problem, state, first, width) if width > 1 else (0.0, 0.0)
            weights[g] = _log_odds(problem, state, g, gain, energy)
    move_term(problem, state, _pick(weights, rng))


@compiled
def _draw_coefficients(
    problem: RidgeProblem, state: State, means: Array, draws: Array, rng: Generator
) -> float:
    """Fill in the coefficients' mean and a draw. Returns a draw of the errors' variance."""
    k = state.sizes[ITEMS]
    variance = 1.0
    if problem.observations:
        # Wilson and Hilferty's cube of a normal is chi-squared to ample accuracy.
        spread = 2 / (9 * problem.observations)
        cube = max(1 - spread + math.sqrt(spread) * rng.standard_normal(), 0.1) ** 3
        variance = max(state.sums[SQUARES], state.sums[FLOOR]) / (problem.observations * cube)
    factor = np.empty((k, k))
    noise = np.empty(k)
    for a in range(k):
        noise[a] = math.sqrt(variance) * rng.standard_normal()
        for b in range(a + 1):
            factor[a, b] = state.inverse[a, b]
    factorize(factor, k, 0.0)
    for a in range(k):
        factor[a, a] = factor[a, a] if factor[a, a] < np.inf else 0.0
        means[state.active[a]] = state.coef[a]
        draws[state.active[a]] = state.coef[a] + dot(factor[a, : a + 1], noise[: a + 1])
    return variance


@compiled
def sample(
    model: Model,
    problem: RidgeProblem,
    state: State,
    chain: Chain,
    inside: Mask,
    places: Index,
    rng: Generator,
) -> None:
    """Fill a chain from the terms ``inside`` and the ``places`` on the grids, which it moves on."""
    weights = np.empty(len(inside))
    weighed = -1
    for t in range(-1, len(chain.means)):
        if t >= 0:
            chain.scalars[t, 3] = _draw_variances(model, problem, state, places, rng)
        size = model.sizes[places[0]]
        variance = model.variances[places[1]]
        if weighed != places[0]:
            _reweigh(model, problem, size)
            weighed = places[0]
        for j in range(len(model.shared)):
            problem.ridge[j] = 1 / variance if model.shared[j] else problem.ridge[j]
        begin(problem, state)
        for g in range(len(inside)):
            if inside[g]:
                move_term(problem, state, g)
        if t < 0:
            continue
        for s in range(SWEEPS):
            _swap(problem, state, weights, rng)
            _sweep(model, problem, state, chain, size, rng)
            for g in range(len(inside)):
                inside[g] = chain.members[t * SWEEPS + s, g] = state.place[problem.bounds[g]] >= 0
        chain.scalars[t, 0] = size
        chain.scalars[t, 1] = variance
        chain.scalars[t, 2] = _draw_coefficients(
            problem, state, chain.means[t], chain.draws[t], rng
        )
