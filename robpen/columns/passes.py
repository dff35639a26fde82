"""One pass over a matrix, standardizing each cell on the fly so that nothing is copied."""

from typing import Any

import numpy as np
from scipy import sparse

from robpen.arrays import HUGE, Array, Index, compiled
from robpen.parallel import tick

SIGNED, ABSOLUTE, SQUARED = 0, 1, 2
# Columns handled together in a row-major matrix: their constants and sums stay in the cache.
_TILE = 2048


def products(
    X: Any, vectors: Array, center: Array, scale: Array, power: Any = SIGNED, limit: Any = np.inf
) -> Array:
    """``vectors @ z``, ``@ |z|`` or ``@ z^2`` for ``z = (X - center) / scale``.

    Cells with ``|z| > limit`` count as zero. Each vector may have its own ``power``.
    """
    tick()
    p = X.shape[1]
    out = np.zeros((len(vectors), p))
    constants = np.empty((3, p))
    constants[0], constants[1], constants[2] = center, 1 / scale, limit
    vectors = _read_only(np.ascontiguousarray(vectors))
    power = np.full(len(vectors), power)
    if sparse.issparse(X):
        starts, rows = (index.astype(np.intp, copy=False) for index in (X.indptr, X.indices))
        _sparse(_read_only(X.data), rows, starts, vectors, constants, power, out)
    elif X.strides[0] < X.strides[1] or p == 1:
        _by_column(*_flat(X.T), vectors, constants, power, out)
    else:
        _by_row(*_flat(X), vectors, constants, power, out)
    return out


def dense(X: Any, columns: Index) -> Array:
    """A float64 copy of some columns, one in each row of the result."""
    if sparse.issparse(X):
        return X[:, columns].T.toarray().astype(float, copy=False)
    return np.ascontiguousarray(X.T[columns], dtype=float)


def has_plain_lines(lines: np.ndarray) -> bool:
    """Whether a pass can read the rows in place: each contiguous, and whole cells apart."""
    pitch, step = lines.strides
    return step == lines.itemsize and pitch >= 0 and pitch % step == 0 and lines.flags.aligned


def _read_only(array: np.ndarray) -> np.ndarray:
    """Writable and read-only arrays would each cost a compilation."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _flat(lines: np.ndarray) -> tuple[np.ndarray, int]:
    """The memory of a matrix whose lines are contiguous, and the distance between its lines."""
    count, length = lines.shape
    if not has_plain_lines(lines):
        lines = lines.copy("C")
    pitch = lines.strides[0] // lines.itemsize
    size = max((count - 1) * pitch + length, 0)
    return _read_only(np.lib.stride_tricks.as_strided(lines, (size,), (lines.itemsize,))), pitch


@compiled
def _cell(value: float, center: float, factor: float, limit: float, power: int) -> float:
    z = (value - center) * factor
    z = HUGE if z > HUGE else z
    z = -HUGE if z < -HUGE else z
    z = 0.0 if abs(z) > limit else z
    return z if power == SIGNED else abs(z) if power == ABSOLUTE else z * z


@compiled
def _by_column(
    data: Array, pitch: int, vectors: Array, constants: Array, powers: Index, out: Array
) -> None:
    n = vectors.shape[1]
    for j in range(out.shape[1]):
        column = data[j * pitch : j * pitch + n]
        center, factor, limit = constants[0, j], constants[1, j], constants[2, j]
        for b in range(len(vectors)):
            total, power = 0.0, powers[b]
            for i in range(n):
                total += _cell(column[i], center, factor, limit, power) * vectors[b, i]
            out[b, j] = total


@compiled
def _by_row(
    data: Array, pitch: int, vectors: Array, constants: Array, powers: Index, out: Array
) -> None:
    p = out.shape[1]
    for first in range(0, p, _TILE):
        last = min(first + _TILE, p)
        center, factor = constants[0, first:last], constants[1, first:last]
        limit = constants[2, first:last]
        for i in range(vectors.shape[1]):
            row = data[i * pitch + first : i * pitch + last]
            for b in range(len(vectors)):
                total, weight, power = out[b, first:last], vectors[b, i], powers[b]
                for j in range(last - first):
                    total[j] += _cell(row[j], center[j], factor[j], limit[j], power) * weight


@compiled
def _sparse(
    data: Array,
    rows: Index,
    starts: Index,
    vectors: Array,
    constants: Array,
    powers: Index,
    out: Array,
) -> None:
    n = vectors.shape[1]
    for b in range(len(vectors)):
        everything, power = 0.0, powers[b]
        for i in range(n):
            everything += vectors[b, i]
        for j in range(out.shape[1]):
            center, factor, limit = constants[0, j], constants[1, j], constants[2, j]
            total, stored = 0.0, 0.0
            for at in range(starts[j], starts[j + 1]):
                weight = vectors[b, rows[at]]
                total += _cell(data[at], center, factor, limit, power) * weight
                stored += weight
            if starts[j + 1] - starts[j] < n:
                total += _cell(0.0, center, factor, limit, power) * (everything - stored)
            out[b, j] = total
