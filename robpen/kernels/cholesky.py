"""Cholesky's method for Gram matrices that may be singular."""

import math

import numpy as np
from scipy.linalg import lapack

from robpen.arrays import Array, Mask, compiled
from robpen.kernels.gram import weighted_gram

# A column is aliased when those before it leave less than this share of its sum of squares.
ALIASED = 1e-11
#: From this many columns on, their Gram matrix and its factor cost more than all else in a step.
LARGE = 100


@compiled
def factorize(matrix: Array, size: int, tolerance: float) -> None:
    """Cholesky's factor, in place in the lower triangle. An aliased row gets an infinite pivot.

    The upper triangle is overwritten: it holds each finished column as a row, for fast updates.
    """
    for j in range(size):
        left = matrix[j, j]
        own = matrix[j, j]
        for k in range(j):
            own += matrix[j, k] ** 2
        pivot = math.sqrt(left) if left > tolerance * own and left > 0 else np.inf
        matrix[j, j], column = pivot, matrix[j, j + 1 :]
        for i in range(j + 1, size):
            value = matrix[i, j] = matrix[j, i] = matrix[i, j] / pivot
            row = matrix[i, j + 1 :]
            for k in range(i - j):
                row[k] -= value * column[k]


@compiled
def forward_solve(factor: Array, vector: Array, size: int) -> float:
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
def full_solve(factor: Array, vector: Array, size: int) -> None:
    """Solve with the factored matrix in place. Aliased entries come out as zero."""
    forward_solve(factor, vector, size)
    for i in range(size - 1, -1, -1):
        value = vector[i] / factor[i, i]
        vector[i] = value
        for k in range(i):
            vector[k] -= factor[i, k] * value


def factored(gram: Array) -> Array:
    """The factor of a Gram matrix. LAPACK is faster on a large one, but knows no aliased rows."""
    if len(gram) >= LARGE:
        upper, failed = lapack.dpotrf(gram.T)
        if not failed and np.all(upper.diagonal() ** 2 > ALIASED * gram.diagonal()):
            return upper.T
    factor = np.array(gram, order="C")
    factorize(factor, len(factor), ALIASED)
    return factor


def aliased(gram: Array) -> Mask:
    """Which columns are combinations of those before them."""
    return np.isinf(factored(gram).diagonal())


def invert(gram: Array, ridge: Array) -> tuple[Array, float]:
    """The inverse of ``gram + diag(ridge)``, and the log of its determinant. ``gram`` is lost."""
    if not len(gram):
        return gram, 0.0
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + ALIASED) + ridge + 1e-280
    factor = lapack.dpotrf(gram, lower=1)[0]
    root = lapack.dtrtri(factor, lower=1)[0]
    return root.T @ root, 2 * float(np.log(factor.diagonal()).sum())


def least_squares(Z: Array, weights: Array, values: Array) -> Array:
    """The weighted least squares coefficients of the columns in the rows of ``Z``.

    For several responses, a column's coefficients stand side by side.
    """
    if values.ndim > 1:
        return np.stack([least_squares(Z, weights, each) for each in values], axis=1).ravel()
    coef = Z @ (weights * values)
    full_solve(factored(weighted_gram(Z, weights)), coef, len(coef))
    return coef
