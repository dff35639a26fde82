"""A user's frame, read as named columns of either numbers or labels."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from robpen.inputs.frames import (
    as_frame,
    decoded,
    is_foreign,
    is_labelled,
    is_long,
    is_matrix,
    matrix_columns,
    matrix_names,
    shared_index,
    to_pandas,
)
from robpen.inputs.messages import listing, near_matches
from robpen.inputs.subset import Subset

Column: TypeAlias = NDArray[np.float64] | pd.Categorical

NUMBER_KINDS = "fiu"
_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


def normalize(values: pd.Series, name: str) -> Column:
    """Numbers of any dtype as float64, and everything else as a Categorical of the used levels."""
    values = decoded(values)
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


def as_labels_if_long(values: pd.Series, name: str) -> Column:
    """The same for values that may name levels, which must not pass through floats."""
    return pd.Categorical(values) if is_long(values) else normalize(values, name)


def used_levels(labels: pd.Categorical) -> pd.Categorical:
    """A copy of `labels` without the levels that no row has."""
    return labels.copy() if level_counts(labels).all() else labels.remove_unused_categories()


def level_counts(labels: pd.Categorical) -> NDArray[np.intp]:
    """The number of rows at each level."""
    return np.bincount(labels.codes[labels.codes >= 0], minlength=len(labels.categories))


class Table:
    """A frame whose columns are found by name, as text, and converted only when needed."""

    def __init__(self, data: Any, what: str, subset: Any = None) -> None:
        self.what = what
        self._columns: dict[int, Column] = {}
        frame = as_frame(data, what)
        parts = data if isinstance(data, Mapping) else {}
        #: Whether the rows' labels are the user's own, which other pandas objects must share.
        self.labelled = any(map(is_labelled, [data, *parts.values()])) or not isinstance(
            frame.index, pd.RangeIndex
        )
        #: The names of the columns of each matrix that was split up.
        self.matrices = {
            str(name): matrix_names(str(name), part.shape[1])
            for name, part in parts.items()
            if is_matrix(part)
        }
        #: The caller's arrays that have joined the columns, by name.
        self.joined: dict[str, Any] = {}
        subset = subset(frame) if callable(subset) else subset
        self.subset = None if subset is None else Subset.of(frame.index, subset)
        self._hold(frame if self.subset is None else frame.iloc[self.subset.positions])

    def _hold(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.index = frame.index
        self.dtypes = frame.dtypes.to_numpy()
        self._typed_as_numbers = np.array([d.kind in NUMBER_KINDS for d in self.dtypes], dtype=bool)
        names = frame.columns
        if names.inferred_type != "string" or names.hasnans:
            names = pd.Index([str(name) for name in names], dtype=str)
        self.names = names

    def find(self, name: str) -> int | None:
        """The position of the column `name`, if there is one."""
        try:
            position = self.names.get_loc(name)
        except KeyError:
            return None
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
        known = listing(list(map(repr, self.names))) or "no columns"
        return near_matches(name, self.names) or f" It has {known}."

    def on_subset(self, values: Any) -> Any:
        """`values` on the table's rows, if it has one for each row of the data that was passed."""
        return values if self.subset is None else self.subset.take(values)

    def join(self, name: str, values: Any) -> bool:
        """Add a vector or a matrix if it has the table's rows. The user's frame stays as it is."""
        if name in self.matrices or name in self.names:
            return True
        values = self.on_subset(values)
        frame = self.frame if self.frame.shape != (0, 0) else pd.DataFrame(index=range(len(values)))
        if len(values) != len(frame):
            return False
        if is_labelled(values) and not self.labelled:
            frame = frame.set_axis(values.index)
            self.labelled = True
        shared_index({self.what: frame, name: values})
        if is_foreign(values) and not is_matrix(values):
            values = to_pandas(values).iloc[:, 0]
        if is_matrix(values) or (isinstance(values, list) and values and np.ndim(values[0])):
            columns = matrix_columns(name, values)
            self.matrices[name] = list(columns)
        else:
            columns = {name: values}
        self.joined[name] = values
        added = pd.DataFrame({key: pd.Series(part).array for key, part in columns.items()})
        self._hold(pd.concat([frame, added.set_axis(frame.index)], axis=1))
        return True

    def series(self, position: int) -> pd.Series:
        """One column, as the user holds it."""
        return decoded(self.frame.iloc[:, position])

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
