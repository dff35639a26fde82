"""The two ways to make a design: from a formula and from arrays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import patsy
from numpy.typing import NDArray
from scipy import sparse

from robpen.inputs.censoring import ARGUMENTS, censoring, refuse_empty_limits
from robpen.inputs.derived import with_curves
from robpen.inputs.expand import Expanded, RightSide, with_missing_cells
from robpen.inputs.formula import Formula, columns_behind, parse, variables_of
from robpen.inputs.frames import as_frame, is_frame, shared_index
from robpen.inputs.layout import Layout
from robpen.inputs.leaks import refuse_as_predictors, sources_of_status
from robpen.inputs.matrix import NamedMatrix, as_matrix, find_ones, numbered_names, without_column
from robpen.inputs.record import Design
from robpen.inputs.response import read_response
from robpen.inputs.rows import (
    as_series,
    complete_rows,
    find_missing_cells,
    row_numbers,
    total_offset,
)
from robpen.inputs.source import Source
from robpen.inputs.table import Column, Table, as_labels_if_long, normalize
from robpen.inputs.variable import evaluate
from robpen.inputs.weights import check_weights

# So few rows rule out nearly every column of a frame as the column of ones, at no cost.
HEAD_ROWS = 20
_OFFSETS = ("offset", "exposure")


def from_formula(
    formula: str,
    data: Any,
    *,
    eval_env: patsy.EvalEnvironment,
    subset: Any = None,
    missing: str = "drop",
    kind: str = "numbers",
    defer_pairs: bool = False,
    **per_row: Any,
) -> Design:
    """The design for a patsy formula, in which ``.`` stands for all other columns.

    With ``defer_pairs``, the pairs of a large square are left for the fit to choose from.

    Examples
    --------
    >>> data = {"y": [1.0, 2.0, 4.0], "dose mg": [1, 2, 3], "g": ["a", "b", "a"]}
    >>> from_formula("y ~ .", data, eval_env=patsy.EvalEnvironment([])).names.tolist()
    ['g[T.b]', 'dose mg']
    """
    table = Table({} if data is None else data, "data", subset)
    given = _given(per_row)
    by_name = {what: table.require(name) for what, name in given.items() if isinstance(name, str)}
    offsets = {w: given[w] if w in by_name else None for w in given if w in _OFFSETS}
    parsed = parse(formula, table, eval_env, list(by_name.values()), defer_pairs)
    given = {what: table.on_subset(values) for what, values in given.items()}
    shared_index({"data": table.frame if table.labelled else None} | given)
    given |= {what: table.series(position) for what, position in by_name.items()}
    extras = {what: row_numbers(v, what, len(table.index)) for what, v in given.items()}

    parsed, empty = _without_empty(parsed, table) if missing == "available" else (parsed, [])
    parsed, leaks = _without_leaks(parsed, table, extras)
    # An ordinal model has its thresholds, with or without "- 1".
    parsed = replace(parsed, intercept=True) if kind == "ordered" else parsed
    predictors = RightSide(table, parsed)
    if "left_censored" in extras:
        lacking = [
            find_missing_cells(*cells, table.index)[0] for cells in predictors.cells("available")
        ]
        refuse_empty_limits(extras, np.any(lacking, axis=0), table.index)
    keep, lost = complete_rows(predictors.cells(missing) + _cells(extras), table.index, missing)
    response: list[Column] = []
    names: list[str] = []
    for variable in parsed.response:
        if variable >= 0:
            name = table.names[variable]
            column = _response_column(table.series(variable), name, kind)[keep]
        else:
            expression = parsed.expressions[-1 - variable]
            name = expression.name
            column = evaluate(expression, table, keep)[0]
        response += [column] if column.ndim == 1 else list(column.T)
        names += [name] * (len(response) - len(names))
    labels = table.index if table.labelled else None
    source = Source(labels, keep, offsets, _spare(predictors, keep), subset=table.subset)
    expanded = predictors.expand(keep, extras.get("freq_weights"))
    design = _finish(response, names, kind, expanded, parsed.intercept, extras, source, lost, empty)
    return _with_smooth_terms(replace(design, leaks=leaks, formula=formula), parsed, table)


def _with_smooth_terms(design: Design, formula: Formula, table: Table) -> Design:
    """The design with the formula's curves, and with the names of the terms that it pairs."""
    for name in (formula.name(v, table) for v in formula.named_smooth):
        if name in design.terms and name not in design.names:
            raise ValueError(
                f"s({name}) needs one column of numbers, but {name!r} is a factor or has several "
                "columns. Write it without s()."
            )
    paired = tuple(tuple(formula.name(v, table) for v in each) for each in formula.paired)
    curved = [formula.name(v, table) for v in formula.smooth]
    return with_curves(replace(design, paired=paired), curved)


def _without_leaks(
    formula: Formula, table: Table, extras: dict[str, NDArray[np.float64]]
) -> tuple[Formula, tuple[str, ...]]:
    """The formula less the columns of the dot from which the status was made, and their names."""
    if extras.keys().isdisjoint(ARGUMENTS):
        return formula, ()
    variables = {v for term in formula.terms for v in variables_of(term)}
    behind = {v: columns_behind(v, formula.expressions, table) for v in variables}
    columns = np.array(sorted(set().union(*behind.values())), np.intp)
    found = sources_of_status(table, columns, extras)
    named = formula.named | {j for v in variables if v < 0 for j in behind[v]}
    refuse_as_predictors({j: found[j] for j in found.keys() & named}, table.names)
    in_dot = found.keys() - named
    terms = [term for term in formula.terms if in_dot.isdisjoint(variables_of(term))]
    return replace(formula, terms=terms), tuple(table.names[sorted(in_dot)])


def _without_empty(formula: Formula, table: Table) -> tuple[Formula, list[str]]:
    """The formula less the terms that need a wholly empty column, and those columns' names."""
    suspects = np.flatnonzero(pd.isna(table.frame.iloc[:1].to_numpy()).any(axis=0))
    empty = set(suspects[table.frame.take(suspects, axis=1).isna().all().to_numpy()].tolist())
    if not empty:
        return formula, []
    kept = []
    needed = set()
    for term in formula.terms:
        unfilled = (v for v in variables_of(term) if v >= 0 or not formula.expressions[~v].filled)
        lacks = empty & {j for v in unfilled for j in columns_behind(v, formula.expressions, table)}
        kept += [term] * (not lacks)
        needed |= lacks
    return replace(formula, terms=kept), table.names[sorted(needed)].tolist()


def from_arrays(
    endog: Any,
    exog: Any,
    *,
    intercept: bool = True,
    missing: str = "raise",
    kind: str = "numbers",
    **per_row: Any,
) -> Design:
    """The design for a response and a dense array, a sparse array or a frame of predictors.

    Examples
    --------
    >>> design = from_arrays([1.0, 2.0, 4.0], [[1, 5], [1, 6], [1, 8]])
    >>> design.names.tolist(), design.intercept
    (['x1'], True)
    """
    given = _given(per_row)
    intercept = intercept or kind == "ordered"
    labels = shared_index({"endog": endog, "exog": exog} | given)
    response, names = _endog_columns(endog, kind)
    n_rows = len(response[0])
    index = pd.RangeIndex(n_rows) if labels is None else labels
    exog, given_names = exog if isinstance(exog, NamedMatrix) else (exog, None)
    named = is_frame(exog) or (isinstance(exog, pd.Series) and exog.name is not None)
    exog = _frame_or_matrix(np.empty((n_rows, 0)) if exog is None else exog)
    if exog.shape[0] != n_rows:
        raise ValueError(f"endog has {n_rows} rows, but exog has {exog.shape[0]}.")
    extras = {what: row_numbers(values, what, n_rows) for what, values in given.items()}
    cells = [(c, [name]) for c, name in zip(response, names, strict=True)] + _cells(extras)
    refuse_empty_limits(extras, np.asarray(pd.isna(response[0])), index)

    if isinstance(exog, pd.DataFrame):
        table = Table(exog, "exog")
        refuse_as_predictors(
            sources_of_status(table, np.arange(exog.shape[1]), extras), table.names
        )
        ones = _ones_in_frame(table)
        terms: list[Any] = [j for j in range(exog.shape[1]) if j != ones]
        predictors = RightSide(table, Formula([], terms, intercept or ones is not None, [], set()))
        keep, lost = complete_rows(cells + predictors.cells(missing), index, missing)
        expanded = predictors.expand(keep, extras.get("freq_weights"))
        spare = _spare(predictors, keep)
        inputs = table.names if ones is None else table.names.delete(ones)
    else:
        ones = find_ones(exog)
        exog = without_column(exog, ones)
        inputs = numbered_names(exog.shape[1])
        spare = None
        if given_names is not None:
            inputs = given_names if ones is None else given_names.delete(ones)
            named = True
        refuse_as_predictors(sources_of_status(exog, np.arange(exog.shape[1]), extras), inputs)
        available = missing == "available"
        missing_cells = None
        keep, lost = complete_rows(cells + [(exog, inputs)] * (not available), index, missing)
        exog = exog if keep.all() else exog[keep]
        if available:
            exog, missing_cells = with_missing_cells(exog, inputs, index[keep])
        expanded = Expanded(exog, Layout(inputs), {}, {}, missing_cells)
    offsets = dict.fromkeys(what for what in given if what in _OFFSETS)
    source = Source(labels, keep, offsets, spare, inputs, ones, named)
    response = [column[keep] for column in response]
    intercept = bool(intercept) or ones is not None
    return _finish(response, names, kind, expanded, intercept, extras, source, lost)


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {what: values for what, values in arguments.items() if values is not None}


def _cells(extras: dict[str, NDArray[np.float64]]) -> list[tuple[Any, Any]]:
    return [(values, [what]) for what, values in extras.items()]


def _spare(predictors: RightSide, keep: NDArray[np.bool_]) -> pd.DataFrame:
    """A copy of the columns that the matrix lacks, for arguments that name one later."""
    frame = predictors.table.frame
    others = np.ones(frame.shape[1], dtype=bool)
    others[predictors.plain] = False
    spare = frame.take(np.flatnonzero(others), axis=1)
    return spare if keep.all() else spare[keep]


def _response_column(values: pd.Series, name: str, kind: str) -> Column:
    return normalize(values, name) if kind == "numbers" else as_labels_if_long(values, name)


def _endog_columns(endog: Any, kind: str) -> tuple[list[Column], list[str]]:
    endog = endog.toarray() if sparse.issparse(endog) else endog
    if is_frame(endog) or np.ndim(endog) == 2:
        frame = as_frame(endog, "endog") if is_frame(endog) else pd.DataFrame(endog)
        if not frame.shape[1]:
            raise ValueError("endog has no columns.")
        parts = [frame.iloc[:, j] for j in range(frame.shape[1])]
    else:
        parts = [as_series(endog, "endog")]
    defaults = ["y"] if len(parts) == 1 else [f"y{j + 1}" for j in range(len(parts))]
    names = [
        part.name if part.name and isinstance(part.name, str) else default
        for part, default in zip(parts, defaults, strict=True)
    ]
    pairs = zip(parts, names, strict=True)
    return [_response_column(part, name, kind) for part, name in pairs], names


def _frame_or_matrix(exog: Any) -> Any:
    if isinstance(exog, pd.Series):
        return exog.to_frame("x1" if exog.name is None else exog.name)
    if is_frame(exog):
        return as_frame(exog, "exog")
    matrix = as_matrix(exog, "exog")
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.dtype == object:
        return pd.DataFrame(matrix, columns=numbered_names(matrix.shape[1]))
    return matrix


def _ones_in_frame(table: Table) -> int | None:
    numeric = np.flatnonzero(table.is_numeric(np.arange(len(table.names))))
    head = Table(table.frame.iloc[:HEAD_ROWS], table.what).numbers(numeric)
    candidates = numeric[(head == 1).all(axis=0)]
    found = find_ones(table.numbers(candidates)) if len(candidates) else None
    return None if found is None else int(candidates[found])


def _finish(
    columns: list[Column],
    names: list[str],
    kind: str,
    expanded: Expanded,
    intercept: bool,
    extras: dict[str, NDArray[np.float64]],
    source: Source,
    lost: Counter[str],
    empty: Sequence[str] = (),
) -> Design:
    keep = source.keep
    index = source.labels
    rows, dropped = (index, index[:0]) if keep.all() else (index[keep], index[~keep])
    extras = {what: values[keep] for what, values in extras.items()}
    check_weights(extras, rows)
    response = read_response(columns, names, rows, kind, extras.get("var_weights"))
    missing_cells = expanded.missing_cells
    blank = np.zeros(0, np.intp)
    if missing_cells is not None:
        # An empty column holds one placeholder throughout, so no model selects it.
        whole = np.diff(missing_cells.indptr) == len(rows)
        missing_cells = sparse.csc_array(missing_cells.multiply(~whole))
        blank = np.flatnonzero(whole)
        missing_cells.eliminate_zeros()
    return Design(
        endog=response.endog,
        trials=response.trials,
        exog=expanded.exog,
        intercept=intercept,
        names=expanded.layout.names,
        terms=expanded.terms,
        factors=expanded.factors,
        endog_name=names[0],
        success=response.success,
        rows=rows,
        dropped=dropped,
        offset=total_offset(extras, rows),
        freq_weights=extras.get("freq_weights"),
        sampling_weights=extras.get("sampling_weights"),
        # Proportions have taken theirs for the numbers of trials.
        var_weights=None if response.proportions else extras.get("var_weights"),
        missing_cells=missing_cells if missing_cells is not None and missing_cells.nnz else None,
        empty=[*empty, *(expanded.layout.names[blank] if np.size(blank) else ())],
        lost=lost,
        classes=response.classes,
        ordered=kind == "ordered",
        censored=censoring(extras, rows),
        _layout=expanded.layout,
        _source=source,
    )
