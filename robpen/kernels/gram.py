"""Weighted inner products among the columns in the rows of a block."""

from __future__ import annotations

import numpy as np

from robpen.arrays import Array, blocks, compiled

# Up to this many columns, BLAS spends longer on packing them than a plain loop on their products.
_THIN = 40
# So many rows of those columns stay in the processor's first cache.
_TILE = 256


@compiled
def dot(left: Array, right: Array) -> float:
    """The inner product. numba's own needs BLAS, and takes far longer to compile."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@compiled
def _add_thin(Z: Array, weights: Array, out: Array) -> None:
    scratch = np.empty(_TILE)
    for first in range(0, len(weights), _TILE):
        part = weights[first : first + _TILE]
        weighted = scratch[: len(part)]
        for a in range(len(Z)):
            own = Z[a, first : first + _TILE]
            for i in range(len(part)):
                weighted[i] = own[i] * part[i]
            for b in range(a + 1):
                out[a, b] += dot(weighted, Z[b, first : first + _TILE])
                out[b, a] = out[a, b]


def weighted_gram(Z: Array, weights: Array) -> Array:
    """``Z diag(weights) Z'`` for weights that are not negative, without a copy of ``Z``."""
    found = np.zeros((len(Z), len(Z)))
    if len(Z) <= _THIN:
        _add_thin(np.ascontiguousarray(Z), np.ascontiguousarray(weights), found)
        return found
    for part in blocks(len(weights)):
        # BLAS forms only half of a matrix times its own transpose.
        rooted = Z[:, part] * np.sqrt(weights[part])
        found += rooted @ rooted.T
    return found


def quadratic_forms(matrix: Array, Z: Array) -> Array:
    """The diagonal of ``Z' matrix Z``."""
    parts = (Z[:, part] for part in blocks(Z.shape[1]))
    return np.concatenate([np.einsum("ij,ij->j", matrix @ part, part) for part in parts])


@compiled
def weigh(columns: Array, root: Array, limit: float) -> None:
    """Cut off the cells at ``limit`` and multiply each by its row's ``root``, in one pass."""
    for j in range(len(columns)):
        for i in range(len(root)):
            columns[j, i] = min(max(columns[j, i], -limit), limit) * root[i]
