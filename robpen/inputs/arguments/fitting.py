"""The arguments of ``fit``."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from robpen.arrays import Array, Index
from robpen.families import Family, Rows
from robpen.families.base import trials_of
from robpen.inputs import Design
from robpen.inputs.arguments.checks import choice, count, number
from robpen.inputs.arguments.columns import as_numbers, per_column
from robpen.inputs.arguments.splits import from_pairs, from_splitter
from robpen.selection.cross_validation import Split, folds
from robpen.selection.prepare import StartChoice


def read_lams(lam: Any) -> Array | None:
    """The distinct values of lambda, largest first."""
    if lam is None:
        return None
    values = np.ravel(np.asarray(lam, dtype=object))
    if not len(values):
        raise ValueError("lam is empty. Pass None for an automatic path, or at least one value.")
    return np.unique([number("lam", value, zero=True) for value in values])[::-1]


def read_start(start: Any, design: Design, family: Family) -> StartChoice:
    """A start's name, or its coefficients for every column and then the intercept's."""
    if isinstance(start, str):
        choice("start", start, ("auto", "rlars"), "coefficients, or earlier results")
        if start == "rlars" and not family.linear:
            raise ValueError(
                f"start='rlars' is for the linear model, not for family={family.name!r}."
            )
        return "rlars" if start == "rlars" else "auto"
    if family.predictors > 1:
        raise ValueError("start must be 'auto' for a response of several classes.")
    start = getattr(start, "params", start)
    p = len(design.names)
    coef = np.zeros(p + 1)
    if isinstance(start, Mapping):
        start = pd.Series(start, dtype=object)
    if isinstance(start, pd.Series) and not isinstance(start.index, pd.RangeIndex):
        intercepts = [name for name in ("Intercept", "const") if name not in design.names]
        coef[-1] = start.filter(intercepts).sum()
        start = start.drop(intercepts, errors="ignore")
    elif np.shape(start) == (p + 1,) and design.intercept:
        values = as_numbers(start, "start")
        coef[-1] = values[design.ones or 0]
        start = np.delete(values, design.ones or 0)
    else:
        coef[-1] = np.nan
    columns, values = per_column(design, start, "start")
    coef[columns] = as_numbers(values, "start")
    if not np.isfinite(coef[:-1]).all() or np.isinf(coef[-1]):
        raise ValueError("start must hold finite coefficients.")
    return coef


def _labels(design: Design, values: Any, what: str) -> Index:
    codes = pd.factorize(design.per_row(values, what))[0]
    if not codes.max():
        raise ValueError(f"{what} puts all rows in one group, but at least two are needed.")
    return codes


def random_splits(
    parts: int,
    repeats: int,
    rows: Rows,
    family: Family,
    clusters: Index | None,
    seed: int,
    what: str,
) -> list[Split]:
    """Folds that keep clusters whole, and spread classes and censored rows evenly."""
    n = len(rows.y)
    clusters = np.arange(n) if clusters is None else clusters
    if parts > clusters.max() + 1:
        raise ValueError(
            f"{what} needs {parts} parts, but there are only {clusters.max() + 1} rows or groups."
        )
    strata = rows.y / trials_of(rows) if family.bounded else rows.censoring
    return folds(parts, repeats, strata, clusters, np.random.default_rng(seed))


def read_splits(
    cv: Any, repeats: Any, groups: Any, design: Design, rows: Rows, family: Family, seed: int
) -> list[Split]:
    """The training and test rows of each fold."""
    clusters = None if groups is None else _labels(design, groups, "cv_groups")
    repeats = count("cv_repeats", repeats)
    n = len(rows.y)
    if cv is None:
        cv = min(10, n if clusters is None else clusters.max() + 1)
    if not isinstance(cv, Iterable) and not hasattr(cv, "split"):
        return random_splits(count("cv", cv, 2), repeats, rows, family, clusters, seed, "cv")
    if isinstance(cv, str) or repeats != 1:
        raise ValueError(
            "cv must be a number of folds; or, without cv_repeats, splits or a splitter."
        )
    if hasattr(cv, "split"):
        return from_splitter(cv, clusters, design, rows.y)
    if clusters is not None:
        raise ValueError(
            "cv_groups has no effect on a list of splits. Leave it out, or give cv as a number of "
            "folds or as a splitter that takes groups, such as GroupKFold."
        )
    return from_pairs(cv, *design.passed)
