"""A user's frame, read as named columns of either numbers or labels."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from robpen.inputs.messages import listing, near_matches

Column: TypeAlias = NDArray[np.float64] | pd.Categorical

NUMBER_KINDS = "fiu"
_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


def is_frame(data: Any) -> bool:
    """Whether `data` holds named columns: a mapping, or a pandas, polars or Arrow table."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, Mapping) or hasattr(type(data), "columns")


def shared_index(parts: Mapping[str, Any]) -> pd.Index | None:
    """The index of the pandas objects among `parts`, which must all have the same one."""
    labelled = [(k, v.index) for k, v in parts.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for name, index in labelled[1:]:
        if not index.equals(labelled[0][1]):
            raise ValueError(
                f"{labelled[0][0]} and {name} have different indexes ({len(labelled[0][1])} and "
                f"{len(index)} rows), so their rows may not correspond. Align them with .loc, "
                "or pass .to_numpy() to match rows by position."
            )
    return labelled[0][1] if labelled else None


def to_pandas(data: Any) -> pd.DataFrame:
    """A polars or Arrow table or column as a pandas frame."""
    frame = pd.DataFrame(data.to_pandas())
    # Their unordered levels come in order of appearance, which would let the first row choose the
    # reference level and the success.
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
            levels = dtype.categories.sort_values()
            frame.isetitem(position, frame.iloc[:, position].cat.reorder_categories(levels))
    return frame


def as_frame(data: Any, what: str) -> pd.DataFrame:
    """`data` as a pandas frame, which may share its memory."""
    if isinstance(data, pd.DataFrame):
        return data
    if not is_frame(data):
        raise TypeError(
            f"{what} must be a DataFrame or a mapping of columns, not {type(data).__name__}."
        )
    if hasattr(data, "to_pandas"):
        return to_pandas(data)
    if isinstance(data, Mapping):
        shared_index({f"{what}[{key!r}]": values for key, values in data.items()})
        data = dict(data)
    try:
        return pd.DataFrame(data)
    except ValueError as error:
        shapes = listing([f"{key!r} {np.shape(values)}" for key, values in data.items()])
        raise ValueError(
            f"{what} must hold one-dimensional columns of one length, but has {shapes}."
        ) from error


def normalize(values: pd.Series, name: str) -> Column:
    """Numbers of any dtype as float64, and everything else as a Categorical of the used levels."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return used_levels(values.array)
    if values.dtype.kind in NUMBER_KINDS:
        return values.to_numpy(np.float64, na_value=np.nan)
    cells = values.to_numpy(object)
    try:
        codes, levels = pd.factorize(cells, sort=True)
    except TypeError as error:
        raise TypeError(
            f"{name!r} holds values such as {values.dropna().iloc[0]!r} that are neither numbers "
            "nor labels of one kind. Convert it, or leave it out."
        ) from error
    if infer_dtype(levels) in _NUMBER_OBJECTS:
        return np.append(levels.astype(np.float64), np.nan)[codes]
    return pd.Categorical.from_codes(codes, pd.Index(levels.tolist(), tupleize_cols=False))


def used_levels(labels: pd.Categorical) -> pd.Categorical:
    """A copy of `labels` without the levels that no row has."""
    return labels.copy() if level_counts(labels).all() else labels.remove_unused_categories()


def level_counts(labels: pd.Categorical) -> NDArray[np.intp]:
    """The number of rows at each level."""
    return np.bincount(labels.codes[labels.codes >= 0], minlength=len(labels.categories))


class Table:
    """A frame whose columns are found by name, as text, and converted only when needed."""

    def __init__(self, data: Any, what: str) -> None:
        self.what = what
        self._columns: dict[int, Column] = {}
        self._hold(as_frame(data, what))

    def _hold(self, frame: pd.DataFrame) -> None:
        self.frame, self.index, self.dtypes = frame, frame.index, frame.dtypes.to_numpy()
        self._typed_as_numbers = np.array([d.kind in NUMBER_KINDS for d in self.dtypes], dtype=bool)
        names = frame.columns
        if names.inferred_type != "string" or names.hasnans:
            names = pd.Index([str(name) for name in names], dtype=str)
        self.names = names

    def find(self, name: str) -> int | None:
        """The position of the column `name`, if there is one."""
        if name not in self.names:
            return None
        position = self.names.get_loc(name)
        if not isinstance(position, int | np.integer):
            raise ValueError(f"{self.what} has several columns named {name!r}. Rename them.")
        return int(position)

    def require(self, name: str) -> int:
        """The position of the column `name`, or an error that says why it may be absent."""
        position = self.find(name)
        if position is None:
            raise ValueError(f"{name!r} is not a column of {self.what}.{self._hint(name)}")
        return position

    def _hint(self, name: str) -> str:
        first = self.names[0] if len(self.names) else ""
        for separator in ";\t|":
            if separator in first and name in first:
                return (
                    f" Its header reads {first[:40]!r}, so the file seems to be separated by "
                    f"{separator!r}: read it with sep={separator!r}."
                )
        top = self.frame.head().reset_index(allow_duplicates=True).to_numpy(object)
        if any(isinstance(cell, str) and cell == name for cell in top.flat):
            return (
                " The name appears among the first rows, so the file seems to have a title or "
                "empty rows above its header: read it with skiprows= or header=."
            )
        if name in self.index.names:
            return " It is in the index: call reset_index() first."
        return near_matches(name, self.names) or f" It has {listing(list(map(repr, self.names)))}."

    def append(self, name: str, values: Any) -> int:
        """Add a column, leaving the user's frame as it is, and return its position."""
        shared_index({self.what: self.frame, name: values})
        self._hold(self.frame.assign(**{name: values}))
        return len(self.names) - 1

    def series(self, position: int) -> pd.Series:
        """One column, as the user holds it."""
        return self.frame.iloc[:, position]

    def column(self, position: int) -> Column:
        """One column, as numbers or labels."""
        if position not in self._columns:
            self._columns[position] = normalize(self.series(position), self.names[position])
        return self._columns[position]

    def is_numeric(self, positions: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Which of these columns hold numbers."""
        numeric = self._typed_as_numbers[positions]
        for i in np.flatnonzero(~numeric):
            numeric[i] = isinstance(self.column(positions[i]), np.ndarray)
        return numeric

    def numbers(self, positions: NDArray[np.intp]) -> NDArray[np.float64]:
        """A private copy of these numeric columns, as one block."""
        typed = self._typed_as_numbers
        if typed.all() and 2 * len(positions) > len(typed):
            # Selecting in pandas costs a call for each block, and read_csv makes one per column.
            adjacent = bool((np.diff(positions) == 1).all())
            whole = self.frame.to_numpy(np.float64, na_value=np.nan, copy=adjacent)
            part = whole[:, slice(positions[0], positions[-1] + 1) if adjacent else positions]
            return part if part.flags.forc else part.copy("K")
        block = np.empty((len(self.index), len(positions)), order="F")
        typed = typed[positions]
        taken = self.frame.take(positions[typed], axis=1)
        block[:, typed] = taken.to_numpy(np.float64, na_value=np.nan)
        for i in np.flatnonzero(~typed):
            block[:, i] = self.column(positions[i])
        return block
