"""Tables of any library, and mappings of columns, as pandas frames."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_duckdb_relation
from pandas.api.types import infer_dtype
from scipy import sparse

from robpen.inputs.messages import listing

# A float holds every integer below this.
_EXACT = 2**53


def is_foreign(data: Any) -> bool:
    """Whether `data` is a table, a lazy table or a column of polars, Arrow or their like."""
    kind = type(data)
    return hasattr(kind, "to_pandas") or hasattr(kind, "collect") or is_duckdb_relation(data)


def is_long(values: pd.Series) -> bool:
    """Whether a column holds integers of which a float would lose digits."""
    whole = values.dtype.kind in "iu" or (
        values.dtype == object and infer_dtype(values) == "integer"
    )
    return bool(whole and (np.abs(values.dropna().to_numpy(float)) >= _EXACT).any())


def is_frame(data: Any) -> bool:
    """Whether `data` holds named columns: a mapping, or a pandas, polars or Arrow table."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    # A DOK matrix is a dict of its cells.
    mapping = isinstance(data, Mapping) and not sparse.issparse(data)
    return mapping or hasattr(type(data), "columns")


def is_labelled(data: Any) -> bool:
    """Whether `data` is a pandas object, whose rows have labels."""
    return isinstance(data, pd.Series | pd.DataFrame)


def shared_index(parts: Mapping[str, Any]) -> pd.Index | None:
    """The index of the pandas objects among `parts`, which must all have the same one."""
    labelled = [(name, part.index) for name, part in parts.items() if is_labelled(part)]
    for name, index in labelled[1:]:
        if not index.equals(labelled[0][1]):
            raise ValueError(
                f"{labelled[0][0]} and {name} have different indexes ({len(labelled[0][1])} and "
                f"{len(index)} rows), so their rows may not correspond. Align them with .loc, "
                "or pass .to_numpy() to match rows by position."
            )
    return labelled[0][1] if labelled else None


def to_pandas(data: Any) -> pd.DataFrame:
    """A polars, Arrow or DuckDB table or column as a pandas frame."""
    table = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        table = table.collect("pandas" if is_duckdb_relation(data) else None)
    elif isinstance(table, nw.Series):
        table = table.to_frame()
    if isinstance(table, nw.DataFrame) and table.implementation.is_polars():
        return _with_exact_integers(_from_polars(table), table)
    frame = pd.DataFrame(table.to_pandas())
    record = getattr(getattr(data, "schema", None), "pandas_metadata", None) or {"columns": []}
    chosen = {part["name"] for part in record["columns"] if part["pandas_type"] == "categorical"}
    # Unless it is ordered or comes from a pandas category, an Arrow dictionary is in order of
    # appearance, which would let the first row choose the reference level and the success.
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered and name not in chosen:
            levels = dtype.categories.sort_values()
            frame.isetitem(position, frame.iloc[:, position].cat.reorder_categories(levels))
    return _with_exact_integers(frame, table) if isinstance(table, nw.DataFrame) else frame


def _with_exact_integers(frame: pd.DataFrame, table: Any) -> pd.DataFrame:
    """The frame, with those of a narwhals table's integers restored that lost digits as floats."""
    integers = {name for name, dtype in table.schema.items() if dtype.is_integer()}
    for name, dtype in frame.dtypes.items():
        if name in integers and dtype.kind == "f" and frame[name].abs().max() >= _EXACT:
            frame[name] = pd.Series(table.get_column(name).to_list(), frame.index, object)
    return frame


def _from_polars(table: Any) -> pd.DataFrame:
    """A polars table without the help of pyarrow. Numbers move in blocks, as it may be wide."""
    if not table.columns:
        return pd.DataFrame()
    # polars selects by pattern, so a column named "*" would stand for all of them.
    own_names = table.columns
    table = table.rename({name: str(j) for j, name in enumerate(own_names)})
    # Missing cells turn integers into floats, which must not spread to the rest of their block.
    kinds = zip(table.schema.values(), map(bool, table.null_count().row(0)), strict=True)
    alike = defaultdict(list)
    for name, kind in zip(table.columns, kinds, strict=True):
        alike[kind].append(name)
    parts = []
    for (dtype, _), names in alike.items():
        block = table.select(names)
        if dtype in (nw.Int128, nw.UInt128, nw.Decimal):
            block = block.select(nw.all().cast(nw.Float64))
        if dtype.is_numeric():
            parts.append(pd.DataFrame(block.to_numpy(), columns=names))
        else:
            parts.append(pd.DataFrame({name: _labels(block[name]) for name in names}))
    return pd.concat(parts, axis=1)[table.columns].set_axis(own_names, axis=1)


def _labels(column: Any) -> Any:
    """A narwhals column of anything but numbers, in a form that pandas holds."""
    dtype = column.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(column.to_numpy(), dtype.categories, ordered=True)
    if dtype == nw.Categorical:
        return pd.Categorical(column.to_numpy())
    if dtype.is_nested() or dtype == nw.Datetime:
        return pd.Series(column.to_list())
    return column.to_numpy()


def decoded(values: pd.Series) -> pd.Series:
    """`values`, with an Arrow dictionary turned into a pandas category."""
    if not hasattr(getattr(values.dtype, "pyarrow_dtype", None), "ordered"):
        return values
    labels = to_pandas(values.array.__arrow_array__()).iloc[:, 0]
    return pd.Series(labels.array, values.index, name=values.name)


def matrix_columns(name: str, matrix: Any) -> dict[str, Any]:
    """The columns of a matrix, under the names that patsy gives them."""
    frame = as_frame(matrix, name) if is_frame(matrix) else pd.DataFrame(matrix)
    columns = [column if is_labelled(matrix) else column.array for _, column in frame.items()]
    return dict(zip(matrix_names(name, len(columns)), columns, strict=True))


def matrix_names(name: str, width: int) -> list[str]:
    """X[0], X[1], ..., or just X for one column."""
    return [name] if width == 1 else [f"{name}[{j}]" for j in range(width)]


def is_matrix(values: Any) -> bool:
    """Whether `values` is a dense array or a table of rows and columns."""
    return len(getattr(values, "shape", ())) == 2 and not sparse.issparse(values)


def as_frame(data: Any, what: str) -> pd.DataFrame:
    """`data` as a pandas frame, which may share its memory."""
    if isinstance(data, pd.DataFrame):
        return data
    if not is_frame(data):
        raise TypeError(
            f"{what} must be a DataFrame or a mapping of columns, not {type(data).__name__}."
        )
    if is_foreign(data):
        return to_pandas(data)
    if not isinstance(data, Mapping):
        return pd.DataFrame(data)
    shared_index({f"{what}[{key!r}]": values for key, values in data.items()})
    columns: dict[Any, Any] = {}
    for key, values in data.items():
        if is_matrix(values):
            columns |= matrix_columns(str(key), values)
        elif isinstance(values, list) and is_long(cells := pd.Series(values, dtype=object)):
            # Beside a None, pandas would make floats of them.
            columns[key] = cells.to_numpy()
        else:
            columns[key] = to_pandas(values).iloc[:, 0].array if is_foreign(values) else values
    try:
        return pd.DataFrame(columns)
    except ValueError as error:
        shapes = listing([f"{key!r} {np.shape(values)}" for key, values in data.items()])
        raise ValueError(f"{what} must hold columns of one length, but has {shapes}.") from error
