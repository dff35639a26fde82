"""Which rows are complete, and the arguments that hold one value for each row."""

import inspect
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from robpen.columns.missing import FEWEST_ROWS
from robpen.exceptions import MissingDataWarning
from robpen.inputs.arguments.checks import choice
from robpen.inputs.frames import is_foreign, to_pandas
from robpen.inputs.messages import in_full, listing, row_name
from robpen.inputs.table import Column, normalize
from robpen.inputs.text import numbers_as_text

# Smaller losses are routine, and the summary counts them.
LARGE_SHARE_LOST = 0.25
# Scans of a matrix go in pieces of this many cells, so that their temporaries stay in cache.
CHUNK_CELLS = 2**16


def finite_rows(matrix: NDArray[Any]) -> NDArray[np.bool_]:
    """Which rows are finite throughout, in one pass and without a temporary matrix."""
    # Half the mean of finite numbers cannot overflow, and NaN and infinity carry through it.
    share = np.full(matrix.shape[1], 0.5 / max(matrix.shape[1], 1), dtype=matrix.dtype)
    with np.errstate(all="ignore"):
        return np.isfinite(matrix @ share)


def find_missing_cells(
    values: Any, names: Any, index: pd.Index
) -> tuple[NDArray[np.bool_], dict[str, int]]:
    """The rows with a missing cell, and the count for each column. Infinity is an error."""
    if isinstance(values, pd.Categorical):
        missing_cells = values.codes < 0
        return missing_cells, {names[0]: int(missing_cells.sum())} if missing_cells.any() else {}
    missing_cells = np.zeros(len(index), dtype=bool)
    counts = np.zeros(len(names), dtype=np.intp)
    for rows, columns, cells in _cells_not_finite(values):
        if np.isinf(cells).any():
            first = np.isinf(cells).argmax()
            raise ValueError(
                f"{names[columns[first]]!r} is {cells[first]} in {row_name(index, rows[first])}. "
                "Correct the value, or set it to NaN to mark it as missing."
            )
        missing_cells[rows] = True
        counts += np.bincount(columns, minlength=len(names))
    return missing_cells, {names[j]: int(counts[j]) for j in np.flatnonzero(counts)}


def _cells_not_finite(values: Any) -> Iterable[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
    if sparse.issparse(values):
        stored = np.flatnonzero(~np.isfinite(values.data))
        columns = np.searchsorted(values.indptr, stored, side="right") - 1
        yield values.indices[stored], columns, values.data[stored]
        return
    matrix = values[:, None] if values.ndim == 1 else values
    suspects = np.flatnonzero(~(np.isfinite(values) if values.ndim == 1 else finite_rows(values)))
    step = CHUNK_CELLS // max(matrix.shape[1], 1) + 1
    for start in range(0, len(suspects), step):
        rows = suspects[start : start + step]
        within, columns = np.nonzero(~np.isfinite(matrix[rows]))
        yield rows[within], columns, matrix[rows[within], columns]


def complete_rows(
    parts: Iterable[tuple[Any, Sequence[str] | pd.Index]], index: pd.Index, missing: str
) -> tuple[NDArray[np.bool_], Counter[str]]:
    """The rows to keep and each column's missing cells, given pairs of a column or matrix and its
    column names."""
    choice("missing", missing, ("available", "drop", "raise"))
    if not len(index):
        raise ValueError("The data has no rows.")
    lost = np.zeros(len(index), dtype=bool)
    counts: Counter[str] = Counter()
    for values, names in parts:
        missing_cells, found = find_missing_cells(values, names, index)
        lost |= missing_cells
        dict.update(counts, found)
    if counts and missing == "raise":
        raise ValueError(
            f"{loss_report(int(lost.sum()), len(index), counts)} The first is "
            f"{row_name(index, lost.argmax())}. Pass missing='available' to lose only the rows "
            "that the selected model needs, or missing='drop' to leave them all out."
        )
    check_loss(int(lost.sum()), len(index), counts)
    return ~lost, counts


def loss_report(lost: int, total: int, counts: Counter[str]) -> str:
    """How many rows are lost, and to which columns."""
    worst = listing([f"{name!r} ({count})" for name, count in counts.most_common()])
    return f"{lost} of {total} rows have missing cells, in {worst}."


def check_loss(lost: int, total: int, counts: Counter[str]) -> None:
    """Warn of a large loss of rows, and refuse one that leaves too few."""
    if lost > LARGE_SHARE_LOST * total:
        report = loss_report(lost, total, counts)
        remedy = "Leave out or fill the emptiest columns to keep more."
        if total - lost < FEWEST_ROWS:
            raise ValueError(f"{report} Too few rows remain to fit. {remedy}")
        message = f"{report} These rows are dropped. {remedy}"
        warnings.warn(message, MissingDataWarning, stacklevel=_levels_to_user())


def _levels_to_user() -> int:
    frame = inspect.currentframe()
    level = 0
    while frame and frame.f_globals.get("__name__", "").startswith("robpen."):
        frame = frame.f_back
        level = level + 1
    return level


def as_series(values: Any, what: str) -> pd.Series:
    """One value for each row, from a Series, a list, an array or a single column."""
    values = to_pandas(values) if is_foreign(values) else values
    values = values.toarray() if sparse.issparse(values) else values
    if isinstance(values, pd.Series):
        return values
    shape = np.shape(values)
    if len(shape) == 2 and shape[1] == 1:
        return pd.DataFrame(values).iloc[:, 0]
    if len(shape) != 1:
        found = f"shape {shape}" if shape else f"type {type(values).__name__}"
        raise ValueError(f"{what} must hold one value for each row, but has {found}.")
    return pd.Series(values)


def require_numbers(column: Column, what: str, advice: str = "") -> NDArray[np.float64]:
    """`column` as numbers, with False and True as 0 and 1."""
    if isinstance(column, np.ndarray):
        return column
    if column.categories.inferred_type == "boolean" or not len(column.categories):
        return np.append(column.categories.to_numpy(np.float64), np.nan)[column.codes]
    if column.categories.dtype.kind in "fiu":
        fault = "is a category: convert it with .astype(float)"
    else:
        example = column.categories.tolist()[0]
        fault = numbers_as_text(column) or f"holds labels such as {example!r}{advice}"
    raise ValueError(f"{what} must be numeric, but {fault}.")


def row_numbers(values: Any, what: str, n_rows: int) -> NDArray[np.float64]:
    """A numeric argument with one value for each row, or one for all."""
    if isinstance(values, int | float | np.number):
        return np.full(n_rows, float(values))
    series = as_series(values, what)
    if len(series) != n_rows:
        raise ValueError(f"{what} has {len(series)} values, but the data has {n_rows} rows.")
    return require_numbers(normalize(series, what), what)


def refuse_rows(
    bad: NDArray[np.bool_], values: NDArray[Any], index: pd.Index, rule: str, remedy: str = ""
) -> None:
    """Raise `rule` with the first value that breaks it, if any does."""
    if bad.any():
        first = bad.argmax()
        fault = f"{rule}, but is {in_full(values[first])} in {row_name(index, first)}."
        raise ValueError(f"{fault} {remedy}." if remedy else fault)


def total_offset(given: dict[str, NDArray[np.float64]], index: pd.Index) -> NDArray[Any] | None:
    """offset + log(exposure), from whichever of the two is given."""
    if "exposure" not in given:
        return given.get("offset")
    exposure = given["exposure"]
    refuse_rows(exposure <= 0, exposure, index, "exposure must be positive")
    return np.log(exposure) + given.get("offset", 0.0)
