"""Columns from which a censoring status was plainly made. They foretell the response's fate."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.arrays import Array, Index
from robpen.inputs.censoring import ARGUMENTS
from robpen.inputs.table import Table

# A code of outcomes has at most this many values.
_FEW = 10
# So many rows on each side of the status rule out nearly every other column, at no cost.
_HEAD = 2 * _FEW
# The log of the chance below which a column cannot agree with the status by luck.
_BEYOND_LUCK = math.log(1e-7)


def sources_of_status(data: Any, columns: Index, given: Mapping[str, Array]) -> dict[int, str]:
    """Those of some columns of a table or a matrix that determine ``status`` or ``left_censored``,
    each with that argument's name."""
    found = {}
    for what in ARGUMENTS:
        status = given.get(what, np.zeros(0))
        ones, zeros = (np.flatnonzero(status == value)[:_HEAD] for value in (1, 0))
        if len(ones) and len(zeros):
            known = ~np.isnan(status)
            for j in _suspects(data, columns, ones, zeros).tolist():
                values = pd.Series(_column(data, j))[known]
                if _determines(values, status[known]) or _determines(values.isna(), status[known]):
                    found[j] = what
    return found


def _column(data: Any, j: int) -> Any:
    if isinstance(data, Table):
        return data.column(j)
    return data[:, [j]].toarray().ravel() if sparse.issparse(data) else data[:, j]


def _suspects(data: Any, columns: Index, ones: Index, zeros: Index) -> Index:
    """The columns of labels, and those of numbers that could tell these two sets of rows apart."""
    rows = np.append(ones, zeros)
    labels = columns[:0]
    if isinstance(data, Table):
        numeric = data.is_numeric(columns)
        labels = columns[~numeric]
        columns = columns[numeric]
        head = Table(data.frame.iloc[rows], data.what).numbers(columns)
    else:
        head = (data[rows].toarray() if sparse.issparse(data) else data[rows])[:, columns]
    few = np.count_nonzero(np.diff(np.sort(head, axis=0), axis=0) > 0, axis=0) < _FEW
    apart = ~(head[len(ones) :] == head[0]).any(axis=0)
    gap_on_one_side = np.isnan(head[0]) != np.isnan(head[-1])
    return np.append(labels, columns[(few & apart) | gap_on_one_side])


def _determines(values: pd.Series, status: Array) -> bool:
    """Whether all the rows that share a value share their status, which chance would not give.

    If the status is 1 with probability q, then m rows agree with probability q^m + (1 - q)^m.
    """
    codes, levels = pd.factorize(values, use_na_sentinel=False)
    sizes = np.bincount(codes)
    ones = np.bincount(codes, status)
    if len(levels) > _FEW or np.any((ones > 0) & (ones < sizes)):
        return False
    q = status.mean()
    return bool(np.logaddexp(sizes * math.log(q), sizes * math.log1p(-q)).sum() < _BEYOND_LUCK)


def refuse_as_predictors(sources: Mapping[int, str], names: pd.Index) -> None:
    """Raise an error for a source of ``status`` that the user put among the predictors.

    One of ``left_censored`` may be meant: a vaccine can lift every titre above its limit.
    """
    for j, what in sources.items():
        if what == "status":
            raise ValueError(
                f"{names[j]!r} determines status in every row, so it is part of the response and "
                "no predictor. Leave it out."
            )
