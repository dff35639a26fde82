"""The response as numbers: measurements, two labels, or successes and failures."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robpen.inputs.messages import in_full, listing
from robpen.inputs.rows import refuse_rows, require_numbers
from robpen.inputs.table import Column, used_levels

# The work of an ordinal model grows with the cube of the number of classes.
_MOST_ORDERED = 50


class Response(NamedTuple):
    endog: NDArray[np.float64]
    trials: NDArray[np.float64] | None = None
    success: str | None = None
    #: Whether it came as proportions of the ``var_weights``.
    proportions: bool = False
    #: The labels that ``endog`` numbers from 0, if it holds classes.
    classes: pd.Index | None = None


def read_response(
    columns: list[Column],
    names: list[str],
    rows: pd.Index,
    kind: str,
    var_weights: NDArray[np.float64] | None = None,
) -> Response:
    """The response from its complete rows.

    Its ``kind`` is "numbers", "binomial", "classes" or "ordered".
    """
    binomial = kind == "binomial"
    if len(columns) == 2 and binomial:
        return _counts(columns, names, rows)
    if len(columns) != 1:
        raise ValueError(
            f"The response has {len(columns)} columns ({listing(names)}). Give one, or successes "
            'and failures with family="binomial". In a formula, wrap a sum in I(...).'
        )
    column = columns[0]
    what = f"The response {names[0]!r}"
    if isinstance(column, pd.Categorical):
        column = used_levels(column)
    if kind == "ordered":
        return _ordered(column, what)
    if kind == "classes":
        return _classes(column, what)
    if binomial and var_weights is not None and isinstance(column, np.ndarray):
        successes = column * var_weights
        if (column % 1).any() and np.allclose(successes, successes.round(), rtol=0, atol=1e-6):
            counts: list[Column] = [successes.round(), var_weights - successes.round()]
            return _counts(counts, ["successes", "failures"], rows)._replace(proportions=True)
    if binomial:
        return _binary(column, what, rows)
    two = isinstance(column, pd.Categorical) and len(column.categories) == 2
    advice = ': for two labels, use family="binomial"'
    advice = (
        advice if two else ': convert them to numbers, or use family="ordinal" or "multinomial"'
    )
    return Response(np.array(require_numbers(column, what, advice)))


def _as_labels(column: Column) -> pd.Categorical:
    if isinstance(column, np.ndarray):
        return pd.Categorical(column if (column % 1).any() else column.astype(np.int64))
    return column


def _ordered(column: Column, what: str) -> Response:
    column = _as_labels(column)
    if not column.ordered and pd.api.types.is_numeric_dtype(column.categories):
        column = column.reorder_categories(column.categories.sort_values(), ordered=True)
    labels = column.categories
    if not 1 < len(labels) <= _MOST_ORDERED:
        raise ValueError(
            f"{what} has {len(labels)} different values, but an ordinal model takes from 2 to "
            f"{_MOST_ORDERED}. Group many values, or use the linear model."
        )
    if not column.ordered and len(labels) > 2:
        raise ValueError(
            f"{what} has labels with no order: {listing([repr(label) for label in labels])}. "
            "Give numbers, or pd.Categorical(values, categories=[lowest, ...], ordered=True)."
        )
    return Response(column.codes.astype(np.float64), classes=labels)


def _classes(column: Column, what: str) -> Response:
    column = _as_labels(column)
    labels = column.categories
    n = len(column)
    if not 1 < len(labels) <= max(n / 2, 3):
        raise ValueError(
            f"{what} has {len(labels)} different values in {n} rows. A multinomial model needs two "
            "classes or more, and several rows in a typical one."
        )
    return Response(column.codes.astype(np.float64), classes=labels)


def _binary(column: Column, what: str, rows: pd.Index) -> Response:
    if isinstance(column, np.ndarray):
        if ((column >= 0) & (column <= 1)).all():
            return Response(np.array(column))
        if len(np.unique(column)) != 2 or (column % 1).any():
            rule = f"{what} must be from 0 to 1 (give counts as two columns, successes + failures)"
            refuse_rows((column < 0) | (column > 1), column, rows, rule)
        return Response((column == column.max()).astype(np.float64), None, in_full(column.max()))
    labels = column.categories.tolist()
    if len(labels) == 1 and isinstance(labels[0], bool):
        return Response(require_numbers(column, what), None, "True")
    if len(labels) != 2:
        raise ValueError(
            f"{what} must have two labels for a binomial model, but has {len(labels)}: "
            f"{listing([repr(label) for label in labels])}. Recode it to two, or use "
            'family="multinomial".'
        )
    return Response(column.codes.astype(np.float64), None, str(labels[1]))


def _counts(columns: list[Column], names: list[str], rows: pd.Index) -> Response:
    counts = [require_numbers(c, repr(name)) for c, name in zip(columns, names, strict=True)]
    for count, name in zip(counts, names, strict=True):
        rule = f"{name!r} must be a whole number, 0 or more"
        refuse_rows((count < 0) | (count % 1 != 0), count, rows, rule)
    trials = counts[0] + counts[1]
    rule = f"{names[0]} + {names[1]} must be at least 1 (leave out rows with no trials)"
    refuse_rows(trials == 0, trials, rows, rule)
    return Response(np.array(counts[0]), trials)
