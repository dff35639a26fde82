"""Forward selection and backward elimination of groups of columns in least squares."""

import math

import numpy as np

from robpen.arrays import Array, Index, compiled
from robpen.kernels.cholesky import ALIASED, factorize, forward_solve

# The search has no use for a column of which the others leave less than this share.
_REDUNDANT = 1e-8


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
                factorize(block, width, _REDUNDANT)
                gain = forward_solve(block, vector, width)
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
                factorize(block, width, 0.0)
                loss = forward_solve(block, vector, width)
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
