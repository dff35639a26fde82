"""The kinds of values that belong to Python, pandas and SciPy: each with its fields, and back."""

import datetime as dt
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.inputs.frames import decoded


class Kind(NamedTuple):
    """The classes that are stored under one name."""

    classes: Any
    fields: Callable[[Any], dict[str, Any]]
    build: Callable[..., Any]


def _as_text(classes: Any, parse: Callable[[str], Any], text: Callable[[Any], str] = str) -> Kind:
    return Kind(classes, lambda value: {"text": text(value)}, lambda text: parse(text))


def _as_items(classes: Any, build: Callable[[list[Any]], Any], items: Any = list) -> Kind:
    return Kind(classes, lambda value: {"items": items(value)}, lambda items: build(items))


def _pairs(mapping: dict[Any, Any]) -> list[list[Any]]:
    return [[key, value] for key, value in mapping.items()]


def _cell(value: Any) -> Any:
    """A cell of a column. One that no model could read is kept as its text."""
    if isinstance(value, str | int | float | np.generic) or value is None:
        return value
    return value if any(isinstance(value, kind.classes) for kind in KINDS.values()) else str(value)


def _cells(values: pd.Series | pd.Index) -> Any:
    """A column in a form that has a kind of its own."""
    values = decoded(pd.Series(values.array, copy=False, dtype=values.dtype))
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _extension_fields(values: Any) -> dict[str, Any]:
    cells = [_cell(each) for each in values.to_numpy(object, na_value=None)]
    try:
        dtype = str(pd.api.types.pandas_dtype(str(values.dtype)))
    except (TypeError, NotImplementedError):
        dtype = "object"
    return {"dtype": dtype, "cells": cells}


def _extension(dtype: str, cells: list[Any]) -> Any:
    return (
        _objects(cells, [len(cells)]) if dtype == "object" else pd.Series(cells, dtype=dtype).array
    )


def _objects(cells: list[Any], shape: list[int]) -> np.ndarray:
    return np.fromiter(cells, object, len(cells)).reshape(shape)


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(text) if zone is None else pd.Timestamp(text).tz_convert(zone)


def _frame(names: pd.Index, index: pd.Index, columns: list[Any]) -> pd.DataFrame:
    parts = {j: pd.Series(cells, dtype=cells.dtype) for j, cells in enumerate(columns)}
    frame = pd.DataFrame(parts, pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(names, axis=1)


def _sparse_fields(matrix: Any) -> dict[str, Any]:
    own = sparse.csr_array(matrix) if matrix.format == "csr" else sparse.csc_array(matrix)
    parts = {"data": own.data, "indices": own.indices, "indptr": own.indptr}
    return {"layout": own.format, "shape": list(own.shape)} | parts


def _sparse(layout: str, shape: list[int], data: Any, indices: Any, indptr: Any) -> Any:
    kind = sparse.csr_array if layout == "csr" else sparse.csc_array
    matrix = kind((data, indices, indptr), tuple(shape))
    matrix.check_format()
    return matrix


# The first kind that fits a value is taken, so a subclass stands before its base.
KINDS: dict[str, Kind] = {
    "float": _as_text(float, float),
    "missing": Kind((type(pd.NA), type(pd.NaT)), lambda _: {}, lambda: None),
    "bytes": _as_text(bytes, bytes.fromhex, bytes.hex),
    "decimal": _as_text(Decimal, Decimal),
    "timestamp": Kind(
        (dt.datetime, np.datetime64),
        lambda time: {
            "text": pd.Timestamp(time).isoformat(),
            "zone": getattr(pd.Timestamp(time).tz, "key", None),
        },
        _timestamp,
    ),
    "date": _as_text(dt.date, dt.date.fromisoformat),
    "time": _as_text(dt.time, dt.time.fromisoformat),
    "duration": _as_text(
        (dt.timedelta, np.timedelta64), pd.Timedelta, lambda span: pd.Timedelta(span).isoformat()
    ),
    "period": Kind(
        pd.Period, lambda span: {"ordinal": span.ordinal, "freq": span.freqstr}, pd.Period
    ),
    "interval": Kind(
        pd.Interval,
        lambda of: {"left": of.left, "right": of.right, "closed": of.closed},
        pd.Interval,
    ),
    "tuple": _as_items((tuple, range), tuple),
    "set": _as_items((set, frozenset), set),
    "counts": _as_items(Counter, lambda items: Counter(dict(items)), _pairs),
    "mapping": _as_items(dict, dict, _pairs),
    "objects": Kind(
        np.ndarray,
        lambda array: {"cells": [*map(_cell, array.flat)], "shape": list(array.shape)},
        _objects,
    ),
    "categorical": Kind(
        pd.Categorical,
        lambda of: {"codes": of.codes, "categories": of.categories, "ordered": of.ordered},
        pd.Categorical.from_codes,
    ),
    "column": Kind(pd.api.extensions.ExtensionArray, _extension_fields, _extension),
    "range": Kind(
        pd.RangeIndex,
        lambda of: {"start": of.start, "stop": of.stop, "step": of.step, "name": of.name},
        pd.RangeIndex,
    ),
    "multi_index": Kind(
        pd.MultiIndex,
        lambda of: {"levels": list(of.levels), "codes": list(of.codes), "names": list(of.names)},
        pd.MultiIndex,
    ),
    "index": Kind(
        pd.Index,
        lambda index: {"cells": _cells(index), "name": index.name},
        lambda cells, name: pd.Index(cells, cells.dtype, name=name, tupleize_cols=False),
    ),
    "series": Kind(
        pd.Series,
        lambda of: {"cells": _cells(of), "index": of.index, "name": of.name},
        lambda cells, index, name: pd.Series(cells, index, cells.dtype, name),
    ),
    "frame": Kind(
        pd.DataFrame,
        lambda frame: {
            "names": frame.columns,
            "index": frame.index,
            "columns": [_cells(column) for _, column in frame.items()],
        },
        _frame,
    ),
    "sparse": Kind((sparse.sparray, sparse.spmatrix), _sparse_fields, _sparse),
}
