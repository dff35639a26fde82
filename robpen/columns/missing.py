"""The missing cells of a design, as a sparse matrix that is true in each."""

from typing import Any

import numpy as np
from scipy import sparse

from robpen.arrays import Index, Mask
from robpen.columns.groups import INTERCEPT

#: What a large loss of rows must leave for a location, a slope and a scale to mean anything.
FEWEST_ROWS = 5


def filled(X: Any) -> tuple[Any, Any]:
    """A copy of ``X`` with a placeholder for each NaN, and its gaps.

    The placeholder is the column's median, which leaves its bulk as it is; in a sparse matrix it
    is 0.
    """
    X = X.copy() if sparse.issparse(X) else X.copy("K")
    if sparse.issparse(X):
        missing_cells = sparse.csc_array(
            (np.isnan(X.data), X.indices.copy(), X.indptr.copy()), X.shape
        )
        X.data[missing_cells.data] = 0.0
        missing_cells.eliminate_zeros()
        return X, missing_cells
    columns, rows = np.nonzero(np.isnan(X.T))
    some, which, counts = np.unique(columns, return_inverse=True, return_counts=True)
    # NaN sorts last.
    middle = np.sort(X.T[some], axis=1)[np.arange(len(some)), (len(X) - counts) // 2]
    X[rows, columns] = np.nan_to_num(middle)[which]
    return X, sparse.csc_array((np.ones(len(rows), dtype=bool), (rows, columns)), X.shape)


def lacking(missing_cells: Any, columns: Index) -> Mask:
    """The rows that lack a cell in any of these columns."""
    found = np.zeros(missing_cells.shape[0], dtype=bool)
    starts = missing_cells.indptr
    columns = columns[columns != INTERCEPT]
    for j in columns[starts[columns + 1] > starts[columns]].tolist():
        found[missing_cells.indices[starts[j] : starts[j + 1]]] = True
    return found
