"""Dense and sparse arrays as predictors, left where they are in memory."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.columns.passes import has_plain_lines
from robpen.inputs.rows import CHUNK_CELLS


class NamedMatrix(NamedTuple):
    """A sparse matrix with the names of its columns, which it has no place for."""

    matrix: Any
    names: pd.Index


def numbered_names(count: int) -> pd.Index:
    """x1, x2, ..."""
    return _numbered(count).copy()


@lru_cache(maxsize=1)
def _numbered(count: int) -> pd.Index:
    return pd.Index([f"x{j}" for j in range(1, count + 1)], dtype=str)


def as_matrix(values: Any, what: str) -> Any:
    """A CSC or dense array of one or two dimensions: floats, or objects if not all are numbers."""
    if sparse.issparse(values):
        matrix = sparse.csc_array(values.reshape(-1, 1) if values.ndim == 1 else values)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        parts = matrix.data, matrix.indices, matrix.indptr
        matrix.data, matrix.indices, matrix.indptr = map(_as_plain_memory, parts)
    else:
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        try:
            matrix = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"The rows of {what} must all have the same length.") from error
    if matrix.ndim not in (1, 2):
        found = f"shape {matrix.shape}" if matrix.ndim else f"type {type(values).__name__}"
        raise ValueError(f"{what} must be a matrix with a row for each case, but has {found}.")
    if matrix.dtype.kind not in "fiub":
        if matrix.dtype.kind not in "OUS":
            raise TypeError(f"{what} must hold real numbers, not {matrix.dtype}. Convert it.")
        return np.asarray(values, dtype=object)
    if matrix.dtype not in (np.float32, np.float64):
        return matrix.astype(np.float64)
    return matrix if sparse.issparse(matrix) else _as_plain_memory(matrix)


def _as_plain_memory(array: np.ndarray) -> np.ndarray:
    """The same memory, with no trace of a file behind it.

    joblib has its workers open a mapped file again, and they find neither the edits to a
    copy-on-write map nor the order of a transposed one.
    """
    return np.asarray(array.data)


def find_ones(matrix: Any) -> int | None:
    """The position of a column of ones, at either end if there is a choice."""
    n_rows, n_columns = matrix.shape
    if sparse.issparse(matrix):
        full = np.flatnonzero(np.diff(matrix.indptr) == n_rows)
        candidates = full[(matrix[:, full] == 1).sum(axis=0) == n_rows]
    else:
        candidates = np.flatnonzero((matrix[:1] == 1).any(axis=0))
        start = 1
        while len(candidates) and start < n_rows:
            stop = start + CHUNK_CELLS // len(candidates) + 1
            candidates = candidates[(matrix[start:stop, candidates] == 1).all(axis=0)]
            start = stop
    if not len(candidates):
        return None
    return int(candidates[-1 if candidates[0] > 0 and candidates[-1] == n_columns - 1 else 0])


def without_column(matrix: Any, position: int | None) -> Any:
    """`matrix` less one column, by rows or by columns in memory: a view wherever that can be."""
    if position == 0:
        matrix = matrix[:, 1:]
    elif position == matrix.shape[1] - 1:
        matrix = matrix[:, :-1]
    elif position is not None:
        matrix = matrix[:, np.arange(matrix.shape[1]) != position]
    if sparse.issparse(matrix) or has_plain_lines(matrix) or has_plain_lines(matrix.T):
        return matrix
    return matrix.copy("K")


def with_ones(matrix: Any) -> Any:
    """A copy of a dense or sparse matrix, with a column of ones in front."""
    ones = np.ones((matrix.shape[0], 1))
    if sparse.issparse(matrix):
        return sparse.csc_array(sparse.hstack([sparse.csc_array(ones), matrix]))
    return np.hstack([ones, matrix])
