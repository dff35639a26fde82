"""The weighted group lasso on a Gram matrix."""

import math

import numpy as np

from robpen.arrays import Array, Index, compiled
from robpen.kernels.cholesky import factorize, full_solve

# A safeguard: Newton's steps usually end it within ten.
_MAX_SWEEPS = 2000
# Among collinear columns rounding sets the limit, which shows as this many rounds without a gain.
_STALLED = 5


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
    active = np.empty(len(coef), np.intp)
    size = 0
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
        first = bounds[g]
        width = bounds[g + 1] - bounds[g]
        if norms[g] > 0 and slopes[g] > 0:
            for i in range(width):
                direction = coef[first + i] / norms[g]
                step[at + i] -= slopes[g] * direction
                for k in range(i + 1 if width > 1 else 0):
                    across = (i == k) - direction * coef[first + k] / norms[g]
                    hessian[at + i, at + k] += slopes[g] / norms[g] * across
        at += width if norms[g] > 0 or slopes[g] == 0 else 0
    # A trace of ridge sends the step down a flat valley until a coefficient reaches zero.
    for i in range(size):
        hessian[i, i] *= 1 + 1e-12
    factorize(hessian, size, 1e-14)
    full_solve(hessian, step, size)
    length = 1.0
    blocked = -1
    at = 0
    for g in range(len(slopes)):
        first = bounds[g]
        width = bounds[g + 1] - bounds[g]
        if norms[g] > 0 and slopes[g] > 0:
            inward = 0.0
            for i in range(width):
                inward -= step[at + i] * coef[first + i] / norms[g]
            if inward * length > norms[g]:
                length = norms[g] / inward
                blocked = g
        at += width if norms[g] > 0 or slopes[g] == 0 else 0
    for i in range(size):
        j = active[i]
        zero = blocked >= 0 and bounds[blocked] <= j < bounds[blocked + 1]
        _move(gram, gradient, coef, j, 0.0 if zero else coef[j] + length * step[i])
    return blocked < 0


@compiled
def weighted_lasso(
    gram: Array, gradient: Array, coef: Array, bounds: Index, slopes: Array, tolerance: float
) -> None:
    """Minimize ``d'Gd / 2 - gradient'd + sum(slopes * norm(coef + d))`` over the step d.

    Each group of ``bounds`` has one slope. ``coef`` and ``gradient`` are updated in place.
    Coordinate sweeps find the nonzero groups, and Newton's steps solve for them, which keeps
    highly correlated columns from slowing it down. It ends once a sweep's squared change is within
    ``tolerance`` of the first one's.
    """
    scratch = np.empty(len(coef))
    rounding = 0.0
    for j in range(len(coef)):
        rounding += 1e-30 * coef[j] * coef[j] * gram[j, j]
    # This many sweeps cost as much as one factorization.
    between = 1 + len(coef) // 16
    goal = rounding + tolerance * _sweep(gram, gradient, coef, bounds, slopes, scratch)
    least = np.inf
    stalled = 0
    for _ in range(_MAX_SWEEPS // between + 10):
        for _ in range(between - 1):
            _sweep(gram, gradient, coef, bounds, slopes, scratch)
        for _ in range(len(slopes)):
            if _newton(gram, gradient, coef, bounds, slopes, scratch):
                break
        change = _sweep(gram, gradient, coef, bounds, slopes, scratch)
        least, stalled = (change, 0) if change < least else (least, stalled + 1)
        if not change > goal or stalled > _STALLED:
            return
