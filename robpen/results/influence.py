"""Which rows matter, and how much."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robpen.arrays import Array
from robpen.columns.groups import INTERCEPT
from robpen.families import Rows
from robpen.inference.distances import robust_distances
from robpen.inference.sensitivity import gross_error_sensitivity, standardized_sensitivity
from robpen.results.estimates import Estimates

CLASSES = ["regular", "vertical outlier", "good leverage", "bad leverage"]


class Influence:
    """The influence of rows on the intercept, the selected coefficients and the scale.

    The influence function is the derivative of the estimates in the share of the data that is
    moved to one point, with the selected set held fixed. Deleting a row changes the estimates by
    about minus its influence over n.
    """

    def __init__(self, results: Estimates) -> None:
        self._results = results
        self._sandwich = results._require("influence function")
        self._mapping, self._index = results._full_mapping, results._design.rows

    @property
    def _names(self) -> pd.Index:
        return self._results._full_names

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
        results = self._results
        new = results._design.new_rows(x, results._slopes, offset, exposure)
        y = np.atleast_1d(np.asarray(y, dtype=float))
        if y.ndim != 1 or (len(y) != len(new.index) and 1 not in (len(y), len(new.index))):
            raise ValueError(f"y has the shape {y.shape}, but x has {len(new.index)} rows.")
        y, which = np.broadcast_arrays(y, np.arange(len(new.index)))
        trials = (
            None if trials is None else np.broadcast_to(np.asarray(trials, dtype=float), y.shape)
        )
        rows = Rows.of(y, new.offset[which], None, trials)
        wrong, allowed = results._family.invalid(rows)
        if wrong.any():
            raise ValueError(f"y must be {allowed}, not {y[wrong][0]:g}.")
        groups, columns = results._fit.groups, results._columns
        used = columns.groups.columns(groups)
        block = np.ones((len(used), len(y)))
        block[used != INTERCEPT] = new.exog[which].T[
            np.searchsorted(results._slopes, used[used != INTERCEPT])
        ]
        scores = self._sandwich.equations.at(rows, columns.standardized(groups, block))
        index = new.index if len(new.index) == len(y) else None
        found = pd.DataFrame(
            (self._mapping @ self._sandwich.influence_of(scores)).T, index, self._names
        )
        return found.reindex(
            columns=results._all_names.append(self._names[len(used) :]), fill_value=0.0
        )

    @cached_property
    def gross_error_sensitivity(self) -> pd.Series:
        """For each parameter, the supremum of its influence over y, at the x that were observed."""
        return pd.Series(gross_error_sensitivity(self._sandwich, self._mapping), self._names)

    @cached_property
    def standardized_sensitivity(self) -> pd.Series:
        """The gross-error sensitivity in y under the model, free of the units and of x."""
        values = standardized_sensitivity(
            self._results._loss, self._results._rows, self._results._fit
        )
        return pd.Series(values, ["coef", self._results._family.scale_name][: len(values)])

    @cached_property
    def _deletions(self) -> Array:
        """How far deleting each row would move the standardized coefficients, to first order."""
        sandwich, results = self._sandwich, self._results
        remaining = np.maximum(1 - sandwich.leverage, 0.01)
        return sandwich.influence[: len(results._used)] / (results.nobs * remaining)

    @cached_property
    def _cooks(self) -> Array:
        k = len(self._results._used)
        if self._sandwich.obstacle or not k:
            return np.full(len(self._index), np.nan)
        return (
            np.einsum("ij,ij->j", self._sandwich.precision @ self._deletions, self._deletions) / k
        )

    @cached_property
    def _distances(self) -> tuple[Array, float]:
        results = self._results
        return robust_distances(self._sandwich.equations.Z[results._design.intercept :])

    @property
    def distance_cutoff(self) -> float:
        """The robust distance beyond which a row counts as a leverage point."""
        return self._distances[1]

    def summary_frame(self) -> pd.DataFrame:
        """One line for each row.

        The columns are ``std_resid`` (Pearson's residual), ``weight`` (robustness weight),
        ``distance`` (robust distance in the selected columns), ``leverage``, ``cooks_d``,
        ``outlier``, ``class``, and a ``dfb_`` column of DFBETAS for each coefficient.
        """
        results, (distance, cutoff) = self._results, self._distances
        k = len(results._used)
        dfbetas = self._mapping[:k, :k] @ self._deletions / results._errors[:k, None]
        kind = pd.Categorical.from_codes(results._flags + 2 * (distance > cutoff), CLASSES)
        columns = {
            "std_resid": results._standardized,
            "weight": results._weights,
            "distance": distance,
            "leverage": self._sandwich.leverage,
            "cooks_d": self._cooks,
            "outlier": results._flags,
            "class": kind,
        }
        columns |= {
            f"dfb_{name}": values for name, values in zip(results._names, dfbetas, strict=True)
        }
        return pd.DataFrame(columns, self._index)
