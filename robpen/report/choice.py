"""How a model's columns were chosen, in the terms that a report needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from robpen.arrays import Array, Index
from robpen.penalties import Penalty
from robpen.solver.objective import Fit


@dataclass(frozen=True, repr=False)
class PathResults:
    """The penalized solutions, from the largest lambda to the smallest.

    Attributes
    ----------
    lams : ndarray
        The values of lambda.
    params : DataFrame
        The coefficients at each, for the intercept and every column that is ever selected.
    table : DataFrame
        For each: ``size`` (penalized columns selected), ``scale``, ``criterion``, ``std_err`` (of
        a cross-validated criterion), ``status``, ``eligible`` and ``chosen``.
    criterion : str
        The name of the criterion.
    """

    lams: Array
    params: pd.DataFrame
    table: pd.DataFrame
    criterion: str

    def __len__(self) -> int:
        return len(self.lams)

    def __repr__(self) -> str:
        return repr(self.table)


class Selection(NamedTuple):
    """The part of a choice that is kept without the data."""

    penalty: Penalty | None
    lam: float
    unpenalized: Index
    confounders: Index | None


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """What the selection did. Columns are given by their numbers in the design."""

    penalty: Penalty | None
    lam: float
    #: What chose lambda: a criterion's name, or "given".
    criterion: str
    #: The penalized solution, and whether the fit that is reported is another one.
    solution: Fit
    refitted: bool
    #: The columns that the user asked to keep.
    unpenalized: Index
    #: Every column of the groups that were selected, though some may repeat others.
    selected: Index
    #: The columns that a row must have to be in the fit.
    needed: Index
    #: Whether the scale is meant to rest on its floor, as in a dense model for prediction.
    scale_held: bool
    max_steps: int
    #: Gives ``path``. It may have to solve for the values of lambda that the fit skipped.
    find_path: Callable[[], PathResults | None]
    #: These give ``held_out_variance``, ``inclusion`` and ``dense``, at some cost.
    find_held_out_variance: Callable[[], float]
    find_inclusion: Callable[[], Array | None]
    find_dense: Callable[[], bool]
    #: The columns that are in the model because they predict a kept term, if there are any.
    confounders: Index | None = None

    @cached_property
    def held_out_variance(self) -> float:
        """The variance of eta in a new row, if the fit's own covariance understates it; or 0."""
        return self.find_held_out_variance()

    @cached_property
    def inclusion(self) -> Array | None:
        """Each column's probability of belonging in the model, if that costs little."""
        return self.find_inclusion()

    @cached_property
    def dense(self) -> bool:
        """Whether the evidence is for small effects of many columns."""
        return self.find_dense()

    @cached_property
    def path(self) -> PathResults | None:
        """The penalized solutions along lambda; None without a penalty."""
        return self.find_path()
