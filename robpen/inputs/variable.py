"""One variable of a formula: what it learns from the data, and its values on any rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robpen.inputs.expression import Expression
from robpen.inputs.messages import listing, row_name
from robpen.inputs.rows import find_gaps, refuse_rows, require_numbers
from robpen.inputs.table import Column, Table, normalize, used_levels


@dataclass(frozen=True, eq=False)
class Variable:
    """A column or an expression: `width` numeric columns, or a factor with these `levels`."""

    name: str
    expression: Expression | None
    width: int
    levels: list[Any] | None = None

    @property
    def inputs(self) -> list[str]:
        """The names of the columns that it is computed from."""
        return list(self.expression.columns.values()) if self.expression else [self.name]

    def read(self, table: Table) -> NDArray[Any]:
        """Level codes or a matrix on new rows, with -1 or NaN where a cell is missing."""
        columns = [table.column(table.require(name)) for name in self.inputs]
        rows = np.ones(len(table.index), dtype=bool)
        for name, column in zip(self.inputs, columns, strict=True):
            rows &= ~find_gaps(column, [name], table.index)[0]
        is_factor = self.levels is not None
        values = np.full(len(rows), -1) if is_factor else np.full((len(rows), self.width), np.nan)
        if not rows.any():
            return values
        known = evaluate(self.expression, table, rows)[0] if self.expression else columns[0][rows]
        if self.levels is None:
            values[rows] = require_numbers(known, repr(self.name)).reshape(rows.sum(), -1)
        else:
            values[rows] = _codes(known, self.levels, self.name, table.index[rows])
        return values


def _codes(column: Column, levels: list[Any], name: str, index: pd.Index) -> NDArray[np.intp]:
    code_of = {level: code for code, level in enumerate(levels)}
    own_codes, own_levels = pd.factorize(column)
    codes = np.array([code_of.get(level, -1) for level in own_levels.tolist()])[own_codes]
    if (codes < 0).any():
        first = codes.argmin()
        raise ValueError(
            f"{name!r} has the level {own_levels.tolist()[own_codes[first]]!r} in "
            f"{row_name(index, first)}, which is not among the model's levels: "
            f"{listing([repr(level) for level in levels])}. Recode it, or leave that row out."
        )
    return codes


def evaluate(expression: Expression, table: Table, rows: NDArray[np.bool_]) -> tuple[Column, Any]:
    """The checked value on these rows, and patsy's ``C(...)`` wrapper if the code returns one."""
    value, name, index = expression.evaluate(table, rows), expression.name, table.index[rows]
    wrapper = value if hasattr(value, "contrast") and hasattr(value, "levels") else None
    value = wrapper.data if wrapper else value
    shape = np.shape(value)
    if shape[:1] != index.shape or len(shape) > (1 if wrapper else 2):
        raise ValueError(
            f"{name!r} must give one value for each of {len(index)} rows, but has shape {shape}."
        )
    column: Column
    if len(shape) == 2:
        column = np.asarray(value, dtype=np.float64)
    else:
        series = pd.Series(value)
        column = normalize(series, name)
        if wrapper and isinstance(column, np.ndarray):
            column = pd.Categorical(series)
    cells = column if isinstance(column, np.ndarray) else np.where(column.isna(), np.nan, 0)
    rule = f"{name!r} must be finite (change the transform, or leave out the row)"
    for part in cells.reshape(len(index), -1).T:
        refuse_rows(~np.isfinite(part), part, index, rule)
    return column, wrapper


def learn(
    source: int | Expression, table: Table, rows: NDArray[np.bool_]
) -> tuple[Variable, Column, Any]:
    """A variable, its values on the kept rows, and the contrast that the formula gives it."""
    if isinstance(source, Expression):
        name, expression = source.name, source
        column, wrapper = evaluate(source, table, rows)
    else:
        name, expression = table.names[source], None
        column, wrapper = table.column(source)[rows], None
    if isinstance(column, np.ndarray):
        column = column.reshape(len(column), -1)
        return Variable(name, expression, column.shape[1]), column, None
    if wrapper and wrapper.levels is not None:
        levels = list(wrapper.levels)
        column = pd.Categorical.from_codes(_codes(column, levels, name, table.index[rows]), levels)
    else:
        column = used_levels(column)
        levels = column.categories.tolist()
    return Variable(name, expression, len(levels), levels), column, wrapper and wrapper.contrast
