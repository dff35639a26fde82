"""Which rows matter, and how much."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robpen.arrays import Array
from robpen.columns.groups import INTERCEPT
from robpen.families import Rows
from robpen.inference.sandwich import Sandwich
from robpen.inference.sensitivity import gross_error_sensitivity, standardized_sensitivity
from robpen.inference.unusual import x_distances
from robpen.inputs.messages import in_full
from robpen.report.record import FitRecord
from robpen.report.rows import CLASSES
from robpen.solver.predictors import Predictors


class Influence:
    """The influence of rows on the intercept, the selected coefficients and any other parameters.

    The influence function is the derivative of the estimates in the share of the data that is
    moved to one point, with the selected set held fixed. Deleting a row changes the estimates by
    about minus its influence over n. The levels of a large factor have no columns here, and beside
    them neither has the intercept.
    """

    def __init__(self, record: FitRecord) -> None:
        self._record = record
        self._index = record.design.rows

    @property
    def _sandwich(self) -> Sandwich:
        return self._record.require("influence function")

    @property
    def _mapping(self) -> Array:
        return self._record.full_mapping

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
            The responses. For the binomial family, the successes out of ``trials``; for classes,
            their labels.
        x : DataFrame, Series, mapping or array_like
            The predictors, as ``predict`` takes them: one row for all the responses, or one each.
        trials, offset, exposure : array_like, optional
            If the model has them.
        """
        record = self._record
        new = record.design.new_rows(x, record.slopes, offset, exposure)
        if record.design.classes is not None:
            y = record.design.classes.get_indexer(np.atleast_1d(np.asarray(y, dtype=object)))
        y = np.atleast_1d(np.asarray(y, dtype=float))
        if record.family.logged:
            if not np.all(y > 0):
                raise ValueError(f"y must be a positive time, not {in_full(y.min())}.")
            y = np.log(y)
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
        used = record.coefficients.own[:: record.design.predictors]
        exog = new.exog[which]
        places = np.where(used == INTERCEPT, INTERCEPT, np.searchsorted(record.slopes, used))
        heredity = record.columns.groups.heredity
        centered = exog if heredity is None else heredity.centered(exog, record.slopes)
        Z = record.columns.of_new(centered, record.fit.groups, places)
        spread = None
        lead = int(record.design.intercept)
        eta = Predictors(Z, record.design.predictors).at(record.fit.coef) + rows.offset
        if (from_levels := record.coefficients.from_levels) is not None:
            dummies = exog @ from_levels[lead:] + from_levels[:lead].sum(axis=0)
            eta = eta + dummies @ record.fit.effects
            Z = Z - self._sandwich.equations.through @ dummies.T
        if record.spread is not None:
            own = record.design.new_rows(x, record.spread.own_columns, offset, exposure).exog
            spread = record.spread.on_new_rows(own[which], eta)
            rows = replace(rows, relative_sigma=record.spread.relative_sigma(spread))
        scores = self._sandwich.equations.at(rows, Z, eta, spread)
        index = new.index if len(new.index) == len(y) else None
        found = pd.DataFrame(
            (self._mapping @ self._sandwich.influence_of(scores)).T, index, self._names
        )
        names = record.all_coefficient_names.drop(record.names.delete(record.explicit))
        return found.reindex(
            columns=names.append(self._names[len(record.explicit) :]), fill_value=0.0
        )

    @cached_property
    def gross_error_sensitivity(self) -> pd.Series:
        """For each parameter, the supremum of its influence over y, at the x that were observed."""
        return pd.Series(gross_error_sensitivity(self._sandwich, self._mapping), self._names)

    @cached_property
    def standardized_sensitivity(self) -> pd.Series:
        """The gross-error sensitivity in y under the model, free of the units and of x."""
        record = self._record
        values = standardized_sensitivity(record.loss, record.rows, record.fit, record.reach)
        return pd.Series(values, ["coef", record.family.scale_name][: len(values)])

    @property
    def distance_cutoff(self) -> float:
        """The robust distance beyond which a row counts as a leverage point."""
        return self._record.by_row.distances[1]

    @cached_property
    def x_distance(self) -> pd.Series:
        """How odd each row is over all the numeric columns, selected or not. The cut-off is 1."""
        record = self._record
        design = self._record.design
        measured = np.flatnonzero(~record.terms.coded)
        return pd.Series(x_distances(design.exog, measured, record.counts), self._index)

    @property
    def unusual_x(self) -> pd.Series:
        """True for the rows beyond that cut-off."""
        return self.x_distance > 1

    def summary_frame(self) -> pd.DataFrame:
        """One line for each row.

        The columns are ``std_resid`` (Pearson's residual), ``weight`` (robustness weight),
        ``distance`` (robust distance in the selected columns), ``leverage``, ``cooks_d``,
        ``outlier``, ``class``, ``x_distance``, ``unusual_x``, and a ``dfb_`` column of DFBETAS for
        each coefficient. A fit with as many coefficients as rows has NaN for ``leverage`` and
        ``cooks_d``, and no DFBETAS.
        """
        record = self._record
        sandwich = self._record.sandwich
        columns = {
            "std_resid": record.by_row.standardized,
            "weight": record.by_row.weights,
            "distance": record.by_row.distances[0],
            "leverage": np.nan if sandwich is None else sandwich.leverage,
            "cooks_d": np.nan if sandwich is None else sandwich.cooks,
            "outlier": record.by_row.flags,
            "class": pd.Categorical.from_codes(record.by_row.classes, CLASSES),
            "x_distance": self.x_distance.to_numpy(),
            "unusual_x": self.unusual_x.to_numpy(),
        }
        if sandwich is not None:
            at = record.explicit
            dfbetas = (
                record.coefficients.direct[at] @ sandwich.deletions / record.errors_at(at)[:, None]
            )
            columns |= zip(record.names[at].map("dfb_{}".format), dfbetas, strict=True)
        return pd.DataFrame(columns, self._index)
