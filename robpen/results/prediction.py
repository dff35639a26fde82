"""Predictions, with intervals for the mean and for a new observation."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.arrays import Array
from robpen.families import Rows, ZeroInflated
from robpen.inference.wald import interval
from robpen.inputs import NewRows
from robpen.inputs.arguments import checks
from robpen.inputs.rows import row_numbers
from robpen.inputs.weights import check_weights
from robpen.report.record import FitRecord

# A generalized linear model's prediction interval averages over this many values of eta.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_BISECTIONS = 60


class Prediction:
    """Predictions for some rows. The intervals take the selected set as given."""

    def __init__(
        self,
        record: FitRecord,
        exog: Any,
        offset: Any,
        exposure: Any,
        unseen: str,
        var_weights: Any,
    ) -> None:
        design, self._record = record.design, record
        self._given, self._weights = (exog, offset, exposure, unseen), var_weights
        if exog is not None:
            self._new = design.new_rows(exog, record.slopes, offset, exposure, unseen)
        elif offset is None and exposure is None:
            self._new = NewRows(design.exog[:, record.slopes], record.rows.offset, design.rows)
            self._weights = design.var_weights if var_weights is None else var_weights
        else:
            raise ValueError("offset and exposure go with new rows, so pass exog too.")

    @cached_property
    def _eta(self) -> Array:
        coef, lead = self._record.coef, int(self._record.design.intercept)
        with np.errstate(over="ignore"):
            return self._new.exog @ coef[lead:] + coef[:lead].sum() + self._new.offset

    @cached_property
    def _error(self) -> Array:
        """The standard error of eta, together with that of a share of zeros in the mean."""
        record, exog = self._record, self._new.exog
        errors, points, beyond = record.uncertainty("interval"), exog, None
        if record.design.intercept:
            ones = np.ones((exog.shape[0], 1))
            points = (
                sparse.hstack([ones, exog], "csr") if sparse.issparse(exog) else np.c_[ones, exog]
            )
        equations = errors.sandwich.equations
        if isinstance(record.family, ZeroInflated) and equations.with_shape:
            beyond = np.zeros(equations.size - len(record.fit.coef))
            beyond[-1] = -1 / (1 - record.family.share)
        with np.errstate(over="ignore", invalid="ignore"):
            return errors.of(points, beyond)

    @cached_property
    def _precision(self) -> Array:
        """Each row's inverse variance, over that of the row whose scale the fit holds."""
        index = self._new.index
        weights = row_numbers(
            1 if self._weights is None else self._weights, "var_weights", len(index)
        )
        check_weights({"var_weights": weights}, index)
        return weights / self._record.unit_weight

    @cached_property
    def _stretch(self) -> Array | None:
        """Each row's sigma over the typical one. Only this needs the columns of the spread."""
        record, (exog, *others) = self._record, self._given
        if record.spread is None or exog is None:
            return record.rows.stretch
        own = record.design.new_rows(exog, record.spread.own_columns, *others).exog
        return record.spread.stretch(record.spread.on_new_rows(own, self._eta))

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self._new.index)

    @property
    def linear(self) -> pd.Series:
        """The linear predictor."""
        return self._series(self._eta)

    @property
    def predicted_mean(self) -> pd.Series:
        """The mean of the response."""
        return self._series(self._record.family.mean(self._eta))

    @property
    def se_mean(self) -> pd.Series:
        """The standard error of the mean."""
        return self._series(self._error * self._record.family.mean_slope(self._eta))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the mean or, with ``obs``, for a new observation that is no outlier."""
        record, alpha = self._record, checks.level(alpha)
        if obs:
            bounds = [self._quantile(p) for p in (alpha / 2, 1 - alpha / 2)]
        else:
            bounds = [
                record.family.mean(b)
                for b in interval(self._eta, self._error, record.freedom, alpha)
            ]
        return pd.DataFrame(np.transpose(bounds), self._new.index)

    def _quantile(self, probability: float) -> Array:
        """A quantile of a new observation, allowing for the error in its mean."""
        record, eta = self._record, self._eta
        family, scale = record.family, record.fit.scale
        if family.linear:
            sigma = record.loss.row_scale(eta, scale) * np.sqrt(record.likelihood.inflation)
            sigma = sigma if self._stretch is None else sigma * self._stretch
            normal = interval(0.0, 1.0, np.inf, 2 * min(probability, 1 - probability))[1]
            student = interval(0.0, 1.0, record.df_resid, 2 * min(probability, 1 - probability))[1]
            own = family.quantile(
                probability, replace(Rows.of(eta), precision=self._precision), 0 * eta, sigma
            )
            return eta + np.sign(own) * np.hypot(own, normal * self._error) * student / normal
        etas = eta + np.multiply.outer(_NODES, self._error)
        ends = family.quantile(
            probability,
            replace(Rows.of(eta), precision=self._precision),
            etas[[0, -1]].clip(-30, 30),
            scale,
        )
        low, high = ends[0] - family.discrete, ends[1]
        if not family.discrete and not np.any(high > 0):
            return high
        for _ in range(_BISECTIONS):
            if family.discrete and not np.any(high - low > 1):
                break
            middle = np.ceil((low + high) / 2) if family.discrete else np.sqrt(low * high)
            below = (
                _WEIGHTS
                @ family.tails(replace(Rows.of(middle), precision=self._precision), etas, scale)[0]
                / _WEIGHTS.sum()
            )
            low, high = np.where(below < probability, [middle, high], [low, middle])
        return high

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean, its standard error and interval, and the interval for a new observation.

        The binomial family has no interval for an observation.
        """
        frame = pd.DataFrame({"mean": self.predicted_mean.to_numpy()}, self._new.index)
        frame["mean_se"] = self.se_mean.to_numpy()
        for name in ("mean", "obs")[: 1 if self._record.family.bounded else 2]:
            frame[[f"{name}_ci_lower", f"{name}_ci_upper"]] = self.conf_int(
                name == "obs", alpha
            ).to_numpy()
        return frame
