"""One pass over a matrix, standardizing each cell on the fly so that nothing is copied."""

from typing import Any

import numpy as np
from scipy import sparse

from robpen.arrays import HUGE, Array, Index, compiled
from robpen.columns.groups import INTERCEPT
from robpen.parallel import tick

SIGNED, ABSOLUTE, SQUARED = 0, 1, 2
# Columns handled together in a row-major matrix: their constants and sums stay in the cache.
_TILE = 2048
# Rows handled together when columns are picked from it, so that each is fetched only once.
_PICKED_ROWS = 128


def products(
    X: Any, vectors: Array, center: Array, scale: Array, power: Any = SIGNED, limit: Any = np.inf
) -> Array:
    """``vectors @ z``, ``@ |z|`` or ``@ z^2`` for ``z = (X - center) / scale``.

    Cells with ``|z| > limit`` count as zero. Each vector may have its own ``power``.
    """
    tick()
    p = X.shape[1]
    out = np.zeros((len(vectors), p))
    constants = _constants(p, center, scale, limit)
    vectors = _read_only(np.ascontiguousarray(vectors))
    power = np.full(len(vectors), power)
    if sparse.issparse(X):
        starts, rows = (index.astype(np.intp, copy=False) for index in (X.indptr, X.indices))
        _sparse(_read_only(X.data), rows, starts, vectors, constants, power, out)
    elif _is_by_column(X):
        _by_column(*_flat(X.T), vectors, constants, power, out)
    else:
        _by_row(*_flat(X), vectors, constants, power, out)
    return out


def standardized(
    X: Any,
    columns: Index,
    center: Array,
    scale: Array,
    limit: Any = np.inf,
    rows: Index | slice | None = None,
) -> Array:
    """The same z for some columns, one in each row of the result, on all or some ``rows``.

    The constants are those of these columns. The intercept's cells are 1.
    """
    if isinstance(rows, slice):
        X = X if rows == slice(None) else X[rows]
        rows = None
    if sparse.issparse(X):
        X = raw_block(X, columns, rows).T
        columns = np.arange(len(columns))
        rows = None
    out = np.empty((len(columns), X.shape[0] if rows is None else len(rows)))
    data, pitch = _flat(X.T if _is_by_column(X) else X)
    steps = (1, pitch) if _is_by_column(X) else (pitch, 1)
    rows = columns[:0] if rows is None else rows
    _pick(data, *steps, rows, columns, _constants(len(columns), center, scale, limit), out)
    return out


def raw_block(X: Any, columns: Index, rows: Index | None = None) -> Array:
    """The given columns, one in each row, with ones for the intercept; on all or some ``rows``."""
    if not X.shape[1]:
        return np.ones((len(columns), X.shape[0] if rows is None else len(rows)))
    if rows is not None:
        X = X[:, columns][rows] if sparse.issparse(X) else X[np.ix_(rows, columns)]
    block = dense(X, columns if rows is None else np.arange(len(columns)))
    block[columns == INTERCEPT] = 1.0
    return block


def dense(X: Any, columns: Index) -> Array:
    """A float64 copy of some columns, one in each row of the result."""
    if sparse.issparse(X):
        return X[:, columns].T.toarray().astype(float, copy=False)
    return np.ascontiguousarray(X.T[columns], dtype=float)


def has_plain_lines(lines: np.ndarray) -> bool:
    """Whether a pass can read the rows in place: each contiguous, and whole cells apart."""
    pitch, step = lines.strides
    return step == lines.itemsize and pitch >= 0 and pitch % step == 0 and lines.flags.aligned


def _is_by_column(X: np.ndarray) -> bool:
    return X.strides[0] < X.strides[1] or X.shape[1] == 1


def _constants(count: int, center: Array, scale: Array, limit: Any) -> Array:
    constants = np.empty((3, count))
    constants[0] = center
    constants[1] = 1 / scale
    constants[2] = limit
    return constants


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
    if lines.flags.c_contiguous:
        return _read_only(lines.ravel()), length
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
def _pick(
    data: Array, down: int, across: int, rows: Index, columns: Index, constants: Array, out: Array
) -> None:
    """``down`` and ``across`` are the steps between rows and columns. No ``rows`` means all."""
    for first in range(0, out.shape[1], _PICKED_ROWS):
        for a in range(len(columns)):
            line = out[a, first : first + _PICKED_ROWS]
            start = columns[a] * across
            # Fetching in a loop of its own lets the compiler vectorize the arithmetic.
            for i in range(len(line)):
                row = rows[first + i] if len(rows) else first + i
                line[i] = 1.0 if columns[a] == INTERCEPT else data[np.uintp(start + row * down)]
            center = constants[0, a]
            factor = constants[1, a]
            limit = constants[2, a]
            for i in range(len(line)):
                line[i] = _cell(line[i], center, factor, limit, SIGNED)


@compiled
def _by_column(
    data: Array, pitch: int, vectors: Array, constants: Array, powers: Index, out: Array
) -> None:
    n = vectors.shape[1]
    for j in range(out.shape[1]):
        column = data[j * pitch : j * pitch + n]
        center = constants[0, j]
        factor = constants[1, j]
        limit = constants[2, j]
        for b in range(len(vectors)):
            total = 0.0
            power = powers[b]
            for i in range(n):
                total += _cell(column[i], center, factor, limit, power) * vectors[b, i]
            out[b, j] = total


@compiled
def _by_row(
    data: Array, pitch: int, vectors: Array, constants: Array, powers: Index, out: Array
) -> None:
    """Four rows at a time share the loads of a column's constants. Those past the last weigh 0."""
    n, p = vectors.shape[1], out.shape[1]
    starts = np.empty(4, np.uintp)
    weights = np.empty(4)
    for first in range(0, p, _TILE):
        last = min(first + _TILE, p)
        center = constants[0, first:last]
        factor = constants[1, first:last]
        limit = constants[2, first:last]
        for i in range(0, n, 4):
            for b in range(len(vectors)):
                for k in range(4):
                    starts[k] = min(i + k, n - 1) * pitch + first
                    weights[k] = vectors[b, i + k] if i + k < n else 0.0
                total = out[b, first:last]
                power = powers[b]
                r0, r1, r2, r3 = starts
                w0, w1, w2, w3 = weights
                for j in range(np.uintp(last - first)):
                    own = center[j], factor[j], limit[j], power
                    total[j] += (
                        w0 * _cell(data[r0 + j], *own)
                        + w1 * _cell(data[r1 + j], *own)
                        + w2 * _cell(data[r2 + j], *own)
                        + w3 * _cell(data[r3 + j], *own)
                    )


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
        everything = 0.0
        power = powers[b]
        for i in range(n):
            everything += vectors[b, i]
        for j in range(out.shape[1]):
            center = constants[0, j]
            factor = constants[1, j]
            limit = constants[2, j]
            total = 0.0
            stored = 0.0
            for at in range(starts[j], starts[j + 1]):
                weight = vectors[b, rows[at]]
                total += _cell(data[at], center, factor, limit, power) * weight
                stored += weight
            if starts[j + 1] - starts[j] < n:
                total += _cell(0.0, center, factor, limit, power) * (everything - stored)
            out[b, j] = total
