"""Coefficients and means under the user's names. A response of classes makes them frames."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from robpen.arrays import Array, Index
from robpen.columns.groups import INTERCEPT
from robpen.inputs import Design


def column_names(design: Design, columns: Index) -> pd.Index:
    """The names of columns of the design, of which the first may be the intercept."""
    names = design.names[columns[columns != INTERCEPT]]
    return names.insert(0, "Intercept") if len(names) < len(columns) else names


def coefficient_names(design: Design, columns: Index) -> pd.Index:
    """The same for each coefficient: ``x1[B]`` is that of x1 for the class B against the first."""
    names = column_names(design, columns[:: design.predictors])
    if design.contrasted is None:
        return names
    return pd.Index([f"{name}[{label}]" for name in names for label in design.contrasted])


def by_name(design: Design, values: Array, names: pd.Index) -> Any:
    """A number for each coefficient of the named columns."""
    if design.contrasted is None:
        return pd.Series(values, names, copy=False)
    return pd.DataFrame(values.reshape(-1, design.predictors), names, design.contrasted)


def by_class(design: Design, values: Array, names: pd.Index, headings: Any = None) -> pd.DataFrame:
    """A line for each of those coefficients; as in ``MNLogit``, one class after another."""
    if design.contrasted is None:
        return pd.DataFrame(values, names, headings)
    index = pd.MultiIndex.from_product([design.contrasted, names], names=[design.endog_name, None])
    return pd.DataFrame(values[class_order(design, len(values))], index, headings)


def class_order(design: Design, count: int) -> Index:
    """The positions of so many coefficients, which stand column by column, in that order."""
    return np.arange(count).reshape(-1, design.predictors).T.ravel()


def threshold_names(design: Design) -> pd.Index:
    """``low/high`` for each pair of neighbouring classes, as in statsmodels' ``OrderedModel``."""
    assert design.classes is not None
    return pd.Index([f"{low}/{high}" for low, high in pairwise(design.classes)])


def by_row(design: Design, means: Array) -> Any:
    """A mean for each fitted row, or the probability of each class."""
    if design.classes is None:
        return pd.Series(means, design.rows)
    means = means if means.ndim > 1 else np.array([1 - means, means])
    return pd.DataFrame(means.T, design.rows, design.classes)
