"""Which rows matter, and how much."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robpen.columns.groups import INTERCEPT
from robpen.families import Rows
from robpen.inference.sensitivity import gross_error_sensitivity, standardized_sensitivity
from robpen.inputs.messages import in_full
from robpen.report.record import CLASSES, FitRecord


class Influence:
    """The influence of rows on the intercept, the selected coefficients and any other parameters.

    The influence function is the derivative of the estimates in the share of the data that is
    moved to one point, with the selected set held fixed. Deleting a row changes the estimates by
    about minus its influence over n.
    """

    def __init__(self, record: FitRecord) -> None:
        self._record = record
        self._sandwich = record.require("influence function")
        self._mapping, self._index = record.full_mapping, record.design.rows

    @property
    def _names(self) -> pd.Index:
        return self._record.full_names

    @cached_property
    def influence(self) -> pd.DataFrame:
        """The influence function at each row: rows by parameters, in the user's units."""
        return pd.DataFrame((self._mapping @ self._sandwich.influence).T, self._index, self._names)

    def function(
        self, y: Any, x: Any, *, trials: Any = None, offset: Any = None, exposure: Any = None
    ) -> pd.DataFrame:
        """The influence function at any points, on every column: zero where not selected.

        Parameters
        ----------
        y : float or array_like
            The responses. For the binomial family, the successes out of ``trials``.
        x : DataFrame, Series, mapping or array_like
            The predictors, as ``predict`` takes them: one row for all the responses, or one each.
        trials, offset, exposure : array_like, optional
            If the model has them.
        """
        record = self._record
        new = record.design.new_rows(x, record.slopes, offset, exposure)
        y = np.atleast_1d(np.asarray(y, dtype=float))
        if y.ndim != 1 or (len(y) != len(new.index) and 1 not in (len(y), len(new.index))):
            raise ValueError(f"y has the shape {y.shape}, but x has {len(new.index)} rows.")
        y, which = np.broadcast_arrays(y, np.arange(len(new.index)))
        trials = (
            None if trials is None else np.broadcast_to(np.asarray(trials, dtype=float), y.shape)
        )
        rows = Rows.of(y, new.offset[which], None, trials)
        wrong, allowed = record.family.invalid(rows)
        if wrong.any():
            raise ValueError(f"y must be {allowed}, not {in_full(y[wrong][0])}.")
        groups, columns, used = record.fit.groups, record.columns, record.fit_columns
        block = np.ones((len(used), len(y)))
        block[used != INTERCEPT] = new.exog[which].T[
            np.searchsorted(record.slopes, used[used != INTERCEPT])
        ]
        Z, spread = columns.standardized(groups, block), None
        if record.spread is not None:
            own = record.design.new_rows(x, record.spread.own_columns, offset, exposure).exog
            spread = record.spread.on_new_rows(own[which], record.fit.coef @ Z + rows.offset)
            rows = replace(rows, stretch=record.spread.stretch(spread))
        scores = self._sandwich.equations.at(rows, Z, spread)
        index = new.index if len(new.index) == len(y) else None
        found = pd.DataFrame(
            (self._mapping @ self._sandwich.influence_of(scores)).T, index, self._names
        )
        return found.reindex(
            columns=record.all_names.append(self._names[len(used) :]), fill_value=0.0
        )

    @cached_property
    def gross_error_sensitivity(self) -> pd.Series:
        """For each parameter, the supremum of its influence over y, at the x that were observed."""
        return pd.Series(gross_error_sensitivity(self._sandwich, self._mapping), self._names)

    @cached_property
    def standardized_sensitivity(self) -> pd.Series:
        """The gross-error sensitivity in y under the model, free of the units and of x."""
        values = standardized_sensitivity(self._record.loss, self._record.rows, self._record.fit)
        return pd.Series(values, ["coef", self._record.family.scale_name][: len(values)])

    @property
    def distance_cutoff(self) -> float:
        """The robust distance beyond which a row counts as a leverage point."""
        return self._record.distances[1]

    def summary_frame(self) -> pd.DataFrame:
        """One line for each row.

        The columns are ``std_resid`` (Pearson's residual), ``weight`` (robustness weight),
        ``distance`` (robust distance in the selected columns), ``leverage``, ``cooks_d``,
        ``outlier``, ``class``, and a ``dfb_`` column of DFBETAS for each coefficient.
        """
        record = self._record
        dfbetas = record.mapping @ self._sandwich.deletions / record.errors[:, None]
        columns = {
            "std_resid": record.standardized,
            "weight": record.weights,
            "distance": record.distances[0],
            "leverage": self._sandwich.leverage,
            "cooks_d": self._sandwich.cooks,
            "outlier": record.flags,
            "class": pd.Categorical.from_codes(record.classes, CLASSES),
        }
        columns |= {
            f"dfb_{name}": values for name, values in zip(record.names, dfbetas, strict=True)
        }
        return pd.DataFrame(columns, self._index)
