"""One variable of a formula: what it learns from the data, and its values on any rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy
from numpy.typing import NDArray

from robpen.inputs.expression import Expression, is_wrapper
from robpen.inputs.messages import listing, row_name
from robpen.inputs.rows import find_missing_cells, refuse_rows, require_numbers
from robpen.inputs.table import Column, Table, as_labels_if_long, normalize, used_levels

#: The codes of a factor's missing cell, and of a level that stands for the average one.
MISSING, AVERAGE = -1, -2
#: The level that a factor's missing cells form.
GAP_LEVEL = "missing"
#: What new rows may do about a level that the fit never saw.
UNSEEN = ("raise", "nan", "average")


@dataclass(frozen=True, eq=False)
class Variable:
    """A column or an expression: `width` numeric columns, or a factor with these `levels`."""

    name: str
    expression: Expression | None
    width: int
    levels: list[Any] | None = None
    #: How many of the fitted rows each level has, with their frequency weights.
    counts: NDArray[Any] | None = None
    #: The code of a missing cell.
    gap: int = MISSING

    @property
    def inputs(self) -> list[str]:
        """The names of the columns that it is computed from."""
        return list(self.expression.columns.values()) if self.expression else [self.name]

    def read(self, table: Table, unseen: str) -> NDArray[Any]:
        """Level codes or a matrix on new rows, with MISSING or NaN where a cell is missing."""
        expression = self.expression
        rows = _known(self.name, expression, table)
        values: NDArray[Any]
        if self.levels is None:
            values = np.full((len(rows), self.width), np.nan)
        else:
            values = np.full(len(rows), self.gap)
        if not rows.any():
            return values
        if self.levels is None:
            known = evaluate(expression, table, rows)[0] if expression else self._cells(table)[rows]
            values[rows] = require_numbers(known, repr(self.name)).reshape(rows.sum(), -1)
            return values
        known = _on_rows(expression, table, rows)[0] if expression else self._cells(table)[rows]
        # Code may itself give no level, as pandas.cut does beyond its last bin.
        has_level = ~pd.isna(known)
        rows[rows] = has_level
        known = known[has_level]
        codes = _codes(known, self.levels)
        if unseen == "raise":
            remedy = "Recode it, or predict with unseen='nan' or unseen='average'."
            _refuse_others(known, codes, self.levels, self.name, table.index[rows], remedy)
        values[rows] = np.where(codes < 0, AVERAGE if unseen == "average" else MISSING, codes)
        return values

    def _cells(self, table: Table) -> Column:
        position = table.require(self.name)
        if self.levels is None:
            return table.column(position)
        return as_labels_if_long(table.series(position), self.name)


def _codes(column: Column, levels: list[Any]) -> NDArray[np.intp]:
    """Each row's position among `levels`, or -1."""
    code_of = {level: code for code, level in enumerate(levels)}
    own_codes, own_levels = pd.factorize(column)
    return np.array([code_of.get(level, -1) for level in own_levels.tolist()], np.intp)[own_codes]


def _refuse_others(
    column: Column, codes: NDArray[Any], levels: list[Any], name: str, index: pd.Index, remedy: str
) -> None:
    if (codes < 0).any():
        first = codes.argmin()
        raise ValueError(
            f"{name!r} has the level {column[[first]].tolist()[0]!r} in {row_name(index, first)}, "
            "which is not among the model's levels: "
            f"{listing([repr(level) for level in levels])}. {remedy}"
        )


def _complete(table: Table, names: Iterable[str]) -> NDArray[np.bool_]:
    rows = np.ones(len(table.index), dtype=bool)
    for name in names:
        rows &= ~find_missing_cells(table.column(table.require(name)), [name], table.index)[0]
    return rows


def _known(name: str, expression: Expression | None, table: Table) -> NDArray[np.bool_]:
    return known_rows(expression, table) if expression else _complete(table, [name])


def _seen_rows(expression: Expression, table: Table) -> NDArray[np.bool_]:
    """The rows that the code sees: all, but for the gaps in columns whose gaps it does not mind."""
    return _complete(table, set(expression.columns.values()) - expression.filled)


def known_rows(expression: Expression, table: Table) -> NDArray[np.bool_]:
    """The rows that have all the expression's cells, or whose gaps its code fills. For a lag, they
    are those that it gives a value."""
    seen = _seen_rows(expression, table)
    if not expression.filled:
        return seen
    rows = _complete(table, expression.columns.values()) & (not expression.lags)
    if (seen != rows).any():
        missing = pd.isna(_compute(expression.for_trial(), table, seen)[0])
        rows[seen] |= ~missing.reshape(seen.sum(), -1).any(axis=1)
    return rows


def _compute(expression: Expression, table: Table, rows: NDArray[np.bool_]) -> tuple[Column, Any]:
    value = expression.evaluate(table, rows)
    name = expression.name
    count = int(rows.sum())
    wrapper = value if is_wrapper(value) else None
    value = wrapper.data if wrapper else value
    try:
        shape = np.shape(value)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name!r} must give one value for each of {count} rows, but gives a "
            f"{type(value).__name__} that is no array. Join terms with +, not with commas."
        ) from error
    if shape[:1] != (count,) or len(shape) > (1 if wrapper else 2):
        raise ValueError(
            f"{name!r} must give one value for each of {count} rows, but has shape {shape}."
        )
    if len(shape) == 2:
        matrix = np.asarray(value)
        if matrix.dtype.kind in "fiub":
            return matrix.astype(np.float64), None
        parts = [require_numbers(normalize(pd.Series(c), name), repr(name)) for c in matrix.T]
        return np.column_stack(parts), None
    series = pd.Series(value)
    column = normalize(series, name)
    return pd.Categorical(series) if wrapper and isinstance(column, np.ndarray) else column, wrapper


def _on_rows(expression: Expression, table: Table, rows: NDArray[np.bool_]) -> tuple[Column, Any]:
    """The value on some rows. As in patsy, the code also sees those that another column loses."""
    seen = _seen_rows(expression, table)
    column, wrapper = _compute(expression, table, seen)
    return column[rows[seen]], wrapper


def evaluate(expression: Expression, table: Table, rows: NDArray[np.bool_]) -> tuple[Column, Any]:
    """The checked value on these rows, and patsy's ``C(...)`` wrapper if the code returns one."""
    column, wrapper = _on_rows(expression, table, rows)
    index = table.index[rows]
    cells = column if isinstance(column, np.ndarray) else np.where(column.isna(), np.nan, 0)
    rule = f"{expression.name!r} must be finite (change the transform, or leave out the row)"
    for part in cells.reshape(len(index), -1).T:
        refuse_rows(~np.isfinite(part), part, index, rule)
    return column, wrapper


def learn(
    source: int | Expression, table: Table, keep: NDArray[np.bool_], weights: NDArray[Any] | None
) -> tuple[Variable, Column, Any]:
    """A variable, its values on the kept rows, and the contrast that the formula gives it.

    Missing cells are NaN in numbers. In a factor they form a level, unless its levels are
    declared or coded in a way that has no place for one more.
    """
    expression = source if isinstance(source, Expression) else None
    name = source.name if isinstance(source, Expression) else table.names[source]
    rows = keep & _known(name, expression, table)
    if isinstance(source, Expression):
        column, wrapper = evaluate(source, table, rows)
    else:
        column = table.column(source)[rows]
        wrapper = None
    if isinstance(column, np.ndarray):
        values = np.full((keep.sum(), np.prod(column.shape[1:], dtype=int)), np.nan)
        values[rows[keep]] = column.reshape(len(column), values.shape[1])
        return Variable(name, expression, values.shape[1]), values, None
    contrast = wrapper and wrapper.contrast
    declared = wrapper and wrapper.levels is not None
    if declared:
        levels = _declared_levels(wrapper.levels, name)
        known = _codes(column, levels)
        remedy = "Add it to levels=, or leave that row out."
        _refuse_others(column, known, levels, name, table.index[rows], remedy)
    else:
        column = used_levels(column)
        levels = column.categories.tolist()
        known = column.codes
    gap = MISSING
    if not rows[keep].all() and not declared and (contrast is None or _is_treatment(contrast)):
        levels = levels + [GAP_LEVEL] * (GAP_LEVEL not in levels)
        gap = levels.index(GAP_LEVEL)
    codes = np.full(keep.sum(), gap)
    codes[rows[keep]] = known
    counts = np.bincount(codes + 1, None if weights is None else weights[keep], len(levels) + 1)
    variable = Variable(name, expression, len(levels), levels, counts[1:], gap)
    labels = pd.Categorical.from_codes(codes, pd.Index(levels, tupleize_cols=False))
    return variable, labels, contrast


def _is_treatment(contrast: Any) -> bool:
    return contrast is patsy.Treatment or isinstance(contrast, patsy.Treatment)


def _declared_levels(levels: Any, name: str) -> list[Any]:
    try:
        listed = list(levels)
        pd.CategoricalDtype(listed)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"In {name!r}, levels must be a list of different labels, not {levels!r}."
        ) from error
    return listed
