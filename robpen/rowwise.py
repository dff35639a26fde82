"""Arithmetic on a number for each row or, with several linear predictors, on a small matrix.

Weights have the shape (n,) or (m, m, n), and values (n,) or (m, n).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from robpen.arrays import Array

#: The points over which a probability is averaged.
POINTS = 96


def size(weights: Any) -> Any:
    """Each row's weight, or the mean diagonal entry of its matrix."""
    return weights if np.ndim(weights) < 3 else np.trace(weights) / len(weights)


def plus(weights: Any, extra: Any) -> Any:
    """The weights with ``extra`` added in every direction."""
    return weights + (extra if np.ndim(weights) < 3 else np.eye(len(weights))[..., None] * extra)


def positive(weights: Any, n: int) -> Array:
    """The weights of n rows, raised just enough to be solved with."""
    if np.ndim(weights) < 3:
        return np.maximum(weights, np.full(n, 1e-250))
    return plus(weights, 1e-9 * size(weights) + 1e-100)


def times(weights: Array, values: Array) -> Array:
    """Each row's weight times its values, which may be a matrix too."""
    return weights * values if weights.ndim < 3 else np.einsum("abn,b...n->a...n", weights, values)


def transposed(weights: Array) -> Array:
    """Each row's matrix, transposed."""
    return weights if weights.ndim < 3 else weights.swapaxes(0, 1)


def inverse(weights: Array) -> Any:
    """Each row's inverse weight."""
    return 1 / weights if weights.ndim < 3 else np.linalg.inv(weights.T).T


def solve(weights: Array, values: Array) -> Any:
    """Each row's values over its weight."""
    return values / weights if weights.ndim < 3 else times(inverse(weights), values)


def root(weights: Array) -> Array:
    """Each row's A with A'A equal to its weight, which must not be singular unless it is zero."""
    if weights.ndim < 3:
        return np.sqrt(weights)
    sizes = size(weights)
    return np.linalg.cholesky(plus(weights / (sizes + 1e-300), 1e-10).T).T * np.sqrt(sizes)


def stacked(roots: Array, Z: Array) -> Array:
    """The columns in the rows of ``Z`` as those of one least squares problem.

    With m predictors, each gives m columns side by side, on m times as many rows.
    """
    if roots.ndim < 3:
        return Z * roots
    return (Z[:, None, None] * roots.swapaxes(0, 1)).reshape(len(Z) * len(roots), roots[0].size)


def normal_points(variances: Array) -> Iterator[Array]:
    """``POINTS`` evenly spread values for each row, of mean zero and with its covariance matrix."""
    count = len(variances)
    half = np.random.default_rng(0).standard_normal((POINTS // 2, count))
    half = np.linalg.qr(half)[0] * np.sqrt(POINTS // 2) if count <= POINTS // 2 else half
    roots = root(variances)
    return (np.tensordot(point, roots, 1) for point in np.vstack([half, -half]))


def columns_of(coef: Array, count: int) -> Array:
    """Coefficients that stand side by side, with a line for each column if it has several."""
    return coef if count == 1 else coef.reshape(-1, count)
