"""Compiled linear algebra on small dense matrices.

The kernels share a file because numba's cache does not notice edits to helpers in other files.
"""

import math

import numpy as np

from robpen.arrays import Array, Index, Mask, compiled

# A column is aliased when those before it leave less than this share of its sum of squares.
ALIASED = 1e-11
# The stepwise search is stricter: it has no use for a column that adds so little.
_REDUNDANT = 1e-8
_MAX_SWEEPS = 2000


@compiled
def _factor(matrix: Array, size: int, tolerance: float) -> None:
    """Cholesky's factor, in place in the lower triangle. An aliased row gets an infinite pivot."""
    for i in range(size):
        row, own = matrix[i], matrix[i, i]
        for j in range(i + 1):
            other, value = matrix[j], row[j]
            for k in range(j):
                value -= row[k] * other[k]
            if j < i:
                row[j] = value / other[j]
            else:
                row[j] = math.sqrt(value) if value > tolerance * own and value > 0 else np.inf


@compiled
def _forward(factor: Array, vector: Array, size: int) -> float:
    """Solve with the factor in place, and return the squared norm of the solution."""
    total = 0.0
    for i in range(size):
        value = vector[i]
        for k in range(i):
            value -= factor[i, k] * vector[k]
        vector[i] = value / factor[i, i]
        total += vector[i] * vector[i]
    return total


@compiled
def _solve(factor: Array, vector: Array, size: int) -> None:
    """Solve with the factored matrix in place. Aliased entries come out as zero."""
    _forward(factor, vector, size)
    for i in range(size - 1, -1, -1):
        value = vector[i] / factor[i, i]
        vector[i] = value
        for k in range(i):
            vector[k] -= factor[i, k] * value


def aliased(gram: Array) -> Mask:
    """Which columns are combinations of those before them."""
    factor = np.array(gram, order="C")
    _factor(factor, len(factor), ALIASED)
    return np.isinf(factor.diagonal())


def solve_gram(gram: Array, vector: Array) -> Array:
    """``gram^-1 vector``, with zeros for aliased columns. Both arguments are overwritten."""
    _factor(gram, len(gram), ALIASED)
    _solve(gram, vector, len(gram))
    return vector


@compiled
def _move(gram: Array, gradient: Array, coef: Array, j: int, value: float) -> float:
    step = value - coef[j]
    if step != 0:
        coef[j] = value
        row = gram[j]
        for k in range(len(coef)):
            gradient[k] -= step * row[k]
    return step * step * gram[j, j]


@compiled
def _norm(coef: Array, first: int, last: int) -> float:
    total = 0.0
    for j in range(first, last):
        total += coef[j] * coef[j]
    return math.sqrt(total)


@compiled
def _sweep(
    gram: Array, gradient: Array, coef: Array, bounds: Index, slopes: Array, trial: Array
) -> float:
    """Soft-threshold each group in turn. Returns the size of the change, squared."""
    change = 0.0
    for g in range(len(slopes)):
        first, last = bounds[g], bounds[g + 1]
        # The largest absolute row sum bounds the curvature within the group.
        curvature = 0.0
        for j in range(first, last):
            total = 0.0
            for k in range(first, last):
                total += abs(gram[j, k])
            curvature = total if total > curvature else curvature
        if not curvature > 1e-300:
            continue
        for j in range(first, last):
            trial[j] = coef[j] * curvature + gradient[j]
        size = _norm(trial, first, last)
        shrink = (1 - slopes[g] / size) / curvature if size > slopes[g] * (1 + 1e-12) else 0.0
        for j in range(first, last):
            change += _move(gram, gradient, coef, j, trial[j] * shrink)
    return change


@compiled
def _newton(
    gram: Array, gradient: Array, coef: Array, bounds: Index, slopes: Array, step: Array
) -> bool:
    """Step to the minimum over the nonzero groups, or as far as the first that reaches zero."""
    active, size = np.empty(len(coef), np.intp), 0
    norms = np.empty(len(slopes))
    for g in range(len(slopes)):
        norms[g] = _norm(coef, bounds[g], bounds[g + 1])
        if norms[g] > 0 or slopes[g] == 0:
            for j in range(bounds[g], bounds[g + 1]):
                active[size] = j
                size += 1
    hessian = np.empty((size, size))
    for i in range(size):
        step[i] = gradient[active[i]]
        for k in range(i + 1):
            hessian[i, k] = gram[active[i], active[k]]
    at = 0
    for g in range(len(slopes)):
        first, width = bounds[g], bounds[g + 1] - bounds[g]
        if norms[g] > 0 and slopes[g] > 0:
            for i in range(width):
                direction = coef[first + i] / norms[g]
                step[at + i] -= slopes[g] * direction
                for k in range(i + 1 if width > 1 else 0):
                    bend = (i == k) - direction * coef[first + k] / norms[g]
                    hessian[at + i, at + k] += slopes[g] / norms[g] * bend
        at += width if norms[g] > 0 or slopes[g] == 0 else 0
    # A trace of ridge sends the step down a flat valley until a coefficient reaches zero.
    for i in range(size):
        hessian[i, i] *= 1 + 1e-12
    _factor(hessian, size, 1e-14)
    _solve(hessian, step, size)
    length, blocked, at = 1.0, -1, 0
    for g in range(len(slopes)):
        first, width = bounds[g], bounds[g + 1] - bounds[g]
        if norms[g] > 0 and slopes[g] > 0:
            inward = 0.0
            for i in range(width):
                inward -= step[at + i] * coef[first + i] / norms[g]
            if inward * length > norms[g]:
                length, blocked = norms[g] / inward, g
        at += width if norms[g] > 0 or slopes[g] == 0 else 0
    for i in range(size):
        j = active[i]
        zero = blocked >= 0 and bounds[blocked] <= j < bounds[blocked + 1]
        _move(gram, gradient, coef, j, 0.0 if zero else coef[j] + length * step[i])
    return blocked < 0


@compiled
def weighted_lasso(gram: Array, gradient: Array, coef: Array, bounds: Index, slopes: Array) -> None:
    """Minimize ``d'Gd / 2 - gradient'd + sum(slopes * norm(coef + d))`` over the step d.

    Each group of ``bounds`` has one slope. ``coef`` and ``gradient`` are updated in place.
    Coordinate sweeps find the nonzero groups, and Newton's steps solve for them, which keeps
    highly correlated columns from slowing it down.
    """
    scratch = np.empty(len(coef))
    rounding = 0.0
    for j in range(len(coef)):
        rounding += 1e-30 * coef[j] * coef[j] * gram[j, j]
    # This many sweeps cost as much as one factorization.
    between = 1 + len(coef) // 40
    goal = rounding + 1e-10 * _sweep(gram, gradient, coef, bounds, slopes, scratch)
    for _ in range(_MAX_SWEEPS // between + 10):
        for _ in range(between - 1):
            _sweep(gram, gradient, coef, bounds, slopes, scratch)
        for _ in range(len(slopes)):
            if _newton(gram, gradient, coef, bounds, slopes, scratch):
                break
        if not _sweep(gram, gradient, coef, bounds, slopes, scratch) > goal:
            return


@compiled
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@compiled
def forward_selection(
    columns: Array,
    target: Array,
    bounds: Index,
    cost: Array,
    first_in: Index,
    taken: Index,
    factor: Array,
    projected: Array,
) -> int:
    """Least squares forward selection of groups, by the drop in the sum of squares per cost.

    ``columns`` has one column of the design in each row. The groups ``first_in`` enter first, and
    others until ``taken`` is full. It receives the columns that entered, ``factor`` their
    Cholesky factor and ``projected`` the target in its basis. Returns their number.
    """
    m, room, widest = len(columns), len(taken), 1
    for g in range(len(cost)):
        widest = bounds[g + 1] - bounds[g] if bounds[g + 1] - bounds[g] > widest else widest
    # What the columns taken so far leave of each group's Gram matrix and products with the target.
    left, cross, own = np.empty((m, widest)), np.empty(m), np.empty(m)
    for g in range(len(cost)):
        for j in range(bounds[g], bounds[g + 1]):
            cross[j] = _dot(columns[j], target)
            for k in range(bounds[g], j + 1):
                left[j, k - bounds[g]] = _dot(columns[j], columns[k])
            own[j] = left[j, j - bounds[g]]
    basis, block, vector = np.empty((room, m)), np.empty((widest, widest)), np.empty(widest)
    size = 0
    for turn in range(len(cost)):
        best, most = (first_in[turn] if turn < len(first_in) else -1), 0.0
        for g in range(len(cost) if best < 0 else 0):
            first, width = bounds[g], bounds[g + 1] - bounds[g]
            if width == 1:
                useful = left[first, 0] > _REDUNDANT * own[first]
                gain = cross[first] * cross[first] / left[first, 0] if useful else 0.0
            else:
                for i in range(width):
                    vector[i] = cross[first + i]
                    for k in range(i + 1):
                        block[i, k] = left[first + i, k]
                    block[i, i] *= block[i, i] > _REDUNDANT * own[first + i]
                _factor(block, width, _REDUNDANT)
                gain = _forward(block, vector, width)
            # The margin lets the earlier of two equal columns win, whatever the rounding.
            if gain > most * cost[g] * (1 + 1e-9) and size + width <= room:
                best, most = g, gain / cost[g]
        if best < 0:
            break
        for j in range(bounds[best], bounds[best + 1]):
            pivot = left[j, j - bounds[best]]
            if not pivot > ALIASED * own[j]:
                continue
            pivot, row = math.sqrt(pivot), basis[size]
            for i in range(m):
                row[i] = _dot(columns[i], columns[j]) / pivot
            for k in range(size):
                factor[size, k], earlier = basis[k, j], basis[k]
                share = earlier[j] / pivot
                for i in range(m):
                    row[i] -= share * earlier[i]
            factor[size, size], projected[size], taken[size] = pivot, cross[j] / pivot, j
            for g in range(len(cost)):
                for i in range(bounds[g], bounds[g + 1]):
                    cross[i] -= row[i] * projected[size]
                    for k in range(bounds[g], i + 1):
                        left[i, k - bounds[g]] -= row[i] * row[k]
            size += 1
    return size


@compiled
def backward_elimination(
    inverse: Array, bounds: Index, cost: Array, coefs: Array, rise: Array, dropped: Index
) -> None:
    """Drop ``len(dropped)`` groups, each time the one that matters least for its cost.

    ``inverse`` is the inverse Gram matrix and ``coefs[0]`` the least squares solution. Row t of
    ``coefs`` and ``rise`` receive the solution and the rise in the sum of squares after t drops.
    A group of cost zero is never dropped.
    """
    size = len(inverse)
    block, vector = np.empty((size, size)), np.empty(size)
    for turn in range(len(dropped)):
        before, coef = coefs[turn], coefs[turn + 1]
        worst, least = -1, np.inf
        for g in range(len(cost)):
            first, width = bounds[g], bounds[g + 1] - bounds[g]
            if cost[g] > 0:
                for i in range(width):
                    vector[i] = before[first + i]
                    for k in range(i + 1):
                        block[i, k] = inverse[first + i, first + k]
                _factor(block, width, 0.0)
                loss = _forward(block, vector, width)
                if worst < 0 or loss / cost[g] < least:
                    worst, least = g, loss / cost[g]
        dropped[turn], rise[turn + 1] = worst, rise[turn] + least * cost[worst]
        cost[worst] = 0.0
        for i in range(size):
            coef[i] = before[i]
        for j in range(bounds[worst], bounds[worst + 1]):
            pivot, value = inverse[j, j], coef[j]
            for i in range(size):
                vector[i] = inverse[j, i]
            for i in range(size if pivot > 0 else 0):
                share = vector[i] / pivot
                coef[i] -= share * value
                for k in range(size):
                    inverse[i, k] -= share * vector[k]
