"""Predictions, with intervals for the mean and for a new observation."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.arrays import Array, Index
from robpen.families import Family, Ordinal, Rows
from robpen.families.linked import direction_of
from robpen.inference.wald import interval
from robpen.inputs import Design, NewRows
from robpen.inputs.arguments import checks
from robpen.inputs.arguments.response import check_exposure
from robpen.inputs.matrix import with_ones
from robpen.inputs.rows import row_numbers
from robpen.inputs.weights import check_weights
from robpen.report.record import FitRecord
from robpen.results.class_prediction import ClassPrediction, NominalPrediction, OrderedPrediction
from robpen.rowwise import columns_of

# A generalized linear model's prediction interval averages over this many values of eta.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
# Enough to find a quantile to the last digit.
_BISECTIONS = 60
# The quantiles of counts are exact while the log of the mean is within this.
_LOG_LIMIT = 30.0


class Predicts:
    """What the results and their average share."""

    get_prediction: Callable[..., Any]

    def predict(
        self,
        exog: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        times: Any = None,
    ) -> Any:
        """The mean for each row of ``exog``; for classes, a frame of their probabilities.

        ``which`` may instead be ``"linear"``, ``"median"``, or ``"survival"``: a frame of the
        probabilities that the response exceeds each of the ``times``.

        ``exog`` holds the columns as the model took them. A fit needs only the selected ones, and
        gives NaN for a row that lacks one. Without ``exog``, the rows are those that were fitted.

        A level that the fit never saw is an error. With ``unseen="nan"`` it is a missing cell, and
        with ``"average"`` it has the average effect of the levels, over the rows of the fit.
        """
        prediction = self.get_prediction(exog, offset=offset, exposure=exposure, unseen=unseen)
        ordered = ("median", "survival") if isinstance(prediction, Prediction) else ()
        which = _which(which, times, ("mean", "linear", *ordered))
        if which == "survival":
            return prediction.survival(times)
        return getattr(prediction, which if which == "linear" else f"predicted_{which}")


def _which(which: Any, times: Any, choices: tuple[str, ...]) -> str:
    which = checks.choice("which", which, choices)
    if (which == "survival") == (times is None):
        raise ValueError('times and which="survival" go together.')
    return which


class Given(NamedTuple):
    """The arguments of ``get_prediction``."""

    exog: Any
    offset: Any
    exposure: Any
    unseen: str
    var_weights: Any


class Prediction:
    """Predictions for some rows.

    For a fit, the interval for the mean takes the selected set as given. That for an observation
    does so only if the selection is plain; otherwise it allows for the errors on held-out rows.
    """

    _averaged = False

    def __init__(self, record: FitRecord, design: Design, columns: Index, given: Given) -> None:
        self._record = record
        self._design = design
        self._given = given
        check_exposure(record.family, given.exposure)
        self._new = self._columns(columns)
        self._weights = given.var_weights
        if given.exog is None and given.var_weights is None:
            self._weights = design.var_weights

    @property
    def _held(self) -> dict[str, float]:
        """A curved effect stays level beyond the fitted rows, whereas a straight one goes on."""
        return dict.fromkeys(self._record.curved, 1.0)

    def _columns(self, columns: Index) -> NewRows:
        design = self._design
        exog, offset, exposure, unseen, _ = self._given
        if exog is not None:
            return design.new_rows(exog, columns, offset, exposure, unseen, self._held)
        if not len(design.rows):
            raise ValueError("The fitted rows went with remove_data(), so pass exog.")
        if offset is not None or exposure is not None:
            raise ValueError("offset and exposure go with new rows, so pass exog too.")
        exog = design.exog if len(columns) == len(design.names) else design.exog[:, columns]
        return NewRows(
            exog,
            np.zeros(len(design.rows)) if design.offset is None else design.offset,
            design.rows,
        )

    @cached_property
    def _eta(self) -> Array:
        coef = columns_of(self._record.coef, self._design.predictors)
        lead = int(self._design.intercept)
        with np.errstate(over="ignore"):
            return (self._new.exog @ coef[lead:] + coef[:lead].sum(axis=0)).T + self._new.offset

    def for_response(self) -> "Prediction | ClassPrediction":
        """These predictions, or their form for classes."""
        if self._design.classes is None:
            return self
        labels = (self._new.index, self._design.classes)
        family = self._family
        if isinstance(family, Ordinal):
            deviation = self._obs_error if self._averaged else None
            return OrderedPrediction(*labels, family, self._eta, self._error_of, deviation)
        logits = self._eta.reshape(self._design.predictors, -1)
        return NominalPrediction(*labels, logits, self._covariance, self._averaged)

    @property
    def _family(self) -> Family:
        return self._record.family

    def _error_of(self, in_eta: Array, in_shape: Array) -> Array:
        """The standard error of a function of eta and the shape that has these derivatives."""
        points = sparse.diags_array(in_eta) @ self._points
        return self._record.require_errors("interval").of(points, in_shape.T)

    def _covariance(self) -> Array:
        return self._record.require_errors("interval").by_row(self._points, self._design.predictors)

    @property
    def _points(self) -> Any:
        return with_ones(self._new.exog) if self._design.intercept else self._new.exog

    def _on_the_response(self, eta: Array) -> Array:
        return self._record.family.response_mean(eta, self._scale)

    @cached_property
    def _error(self) -> Array:
        """The standard error of eta, with what a share of zeros or sigma adds to the mean."""
        return self._error_with(self._record.log_mean_slopes)

    def _error_with(self, beyond: Array | None) -> Array:
        """That of eta plus the other parameters, by the weights ``beyond``."""
        record = self._record
        if record.obstacle and record.held_out_variance:
            return np.full(len(self._eta), record.held_out_variance**0.5)
        with np.errstate(over="ignore", invalid="ignore"):
            return record.require_errors("interval").of(self._points, beyond)

    def _error_at(self, y: Array) -> Array:
        """The standard error of the quantile that is estimated at y, on the scale of eta.

        In a location model y = eta + sigma z, so y - eta is its derivative in the log of sigma.
        """
        record = self._record
        moves = record.family.location and np.isfinite(record.scale_error)
        return self._error_with((y - self._eta)[:, None] if moves else None)

    @property
    def _obs_error(self) -> Array:
        """The same for a new observation."""
        return np.maximum(self._error, self._record.held_out_variance**0.5)

    @property
    def _scale(self) -> Any:
        return self._record.loss.row_scale(self._eta, self._record.scale)

    @property
    def _obs_scale(self) -> Any:
        """The scale for a new observation."""
        record = self._record
        scale = self._scale
        # The held-out errors make up for the degrees of freedom too.
        corrected = record.family.location and not record.held_out_variance
        return scale * np.sqrt(record.figures.inflation) if corrected else scale

    @property
    def _freedom(self) -> tuple[float, float]:
        """The degrees of freedom for the mean, and for an observation."""
        record = self._record
        return (
            record.freedom,
            record.n - 1 if record.held_out_variance else record.df_resid,
        )

    @property
    def _mean(self) -> Array:
        return self._on_the_response(self._eta)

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
    def _relative_sigma(self) -> Array | None:
        """Each row's sigma over the typical one. Only this needs the columns of the spread."""
        spread = self._record.scatter.spread
        if spread is None:
            return None
        return spread.relative_sigma(
            spread.on_new_rows(self._columns(spread.own_columns).exog, self._eta)
        )

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self._new.index)

    @property
    def linear(self) -> pd.Series:
        """The linear predictor."""
        return self._series(self._eta)

    @property
    def predicted_mean(self) -> pd.Series:
        """The mean of the response."""
        return self._series(self._mean)

    @property
    def predicted_median(self) -> pd.Series:
        """The median of the response."""
        return self._series(self._record.family.as_response(self._median(self._eta)))

    def _median(self, eta: Array) -> Array:
        """The median of y, which for times is their log."""
        scatter = self._record.scatter
        shifted = eta + scatter.shift
        scale = scatter.scale(self._scale)
        median = scatter.family.quantile(0.5, self._rows(eta), shifted, scale)
        return np.where(np.isnan(eta), np.nan, median)

    def survival(self, times: Any) -> pd.DataFrame:
        """For each row, the probability that its response exceeds each of the ``times``."""
        times, values = self._times(times)
        above = [self._above(y, self._eta) for y in values]
        return pd.DataFrame(np.transpose(above), self._new.index, times)

    def _times(self, times: Any) -> tuple[Array, Array]:
        """The times as numbers; and for each, the value of y in every row."""
        family = self._record.scatter.family
        times = row_numbers(times, "times", np.size(times))
        if np.isnan(times).any() or (family.logged and np.any(times < 0)):
            raise ValueError("times must be numbers, and a survival time is not negative.")
        values = np.log(np.maximum(times, 1e-300)) if family.logged else times
        values = np.floor(values) if family.discrete else values
        return times, np.repeat(values[:, None], len(self._eta), axis=1)

    def _above(self, y: Array, eta: Array) -> Array:
        scatter = self._record.scatter
        shifted = eta + scatter.shift
        scale = scatter.scale(self._scale)
        return 1 - scatter.family.tails(self._rows(y), shifted, scale)[0]

    def _rows(self, y: Array) -> Rows:
        return replace(Rows.of(y), precision=self._precision, relative_sigma=self._relative_sigma)

    @property
    def se_mean(self) -> pd.Series:
        """The standard error of the mean."""
        family = self._record.family
        slope = self._mean if family.logged else family.mean_slope(self._eta)
        with np.errstate(over="ignore"):
            return self._series(self._error * np.abs(slope))

    def conf_int(
        self, obs: bool = False, alpha: float = 0.05, *, which: str = "mean", times: Any = None
    ) -> pd.DataFrame:
        """Intervals for the mean or, with ``obs``, for a new observation that is no outlier.

        ``which`` may instead be ``"median"``, or ``"survival"`` with its ``times``. That gives
        the ``lower`` and the ``upper`` bounds, each with a column for every time.
        """
        alpha = checks.level(alpha)
        which = _which(which, times, ("mean", "median", "survival"))
        if obs and which != "mean":
            raise ValueError(f"obs=True is for a new observation, so it takes no which={which!r}.")
        if which == "survival":
            return self._survival_bounds(times, alpha)
        if obs:
            bounds = [self._quantile(p) for p in (alpha / 2, 1 - alpha / 2)]
        elif which == "median":
            etas = self._eta_bounds(self._error_at(self._median(self._eta)), alpha)
            bounds = [self._record.family.as_response(self._median(eta)) for eta in etas]
        else:
            bounds = [self._on_the_response(eta) for eta in self._eta_bounds(self._error, alpha)]
        return pd.DataFrame(np.transpose(bounds), self._new.index)

    def _eta_bounds(self, error: Array, alpha: float) -> tuple[Array, Array]:
        """Those that give the lower and the upper response."""
        error = error * direction_of(self._record.family)
        return interval(self._eta, error, self._freedom[0], alpha)

    def _survival_bounds(self, times: Any, alpha: float) -> pd.DataFrame:
        """The delta method on the standardized residual, which keeps the bounds within 0 and 1."""
        times, values = self._times(times)
        bounds = [
            [self._above(y, eta) for eta in self._eta_bounds(self._error_at(y), alpha)]
            for y in values
        ]
        columns = pd.MultiIndex.from_product([["lower", "upper"], times])
        return pd.DataFrame(
            np.transpose(bounds).reshape(len(self._eta), -1), self._new.index, columns
        )

    def _quantile(self, probability: float) -> Array:
        """A quantile of a new observation, allowing for the error in its mean."""
        scatter = self._record.scatter
        error = self._obs_error
        family = scatter.family
        eta = self._eta + scatter.shift
        scale = scatter.scale(self._obs_scale)
        if family.location:
            alpha = 2 * min(probability, 1 - probability)
            normal, student = (
                interval(0.0, 1.0, df, alpha)[1] for df in (np.inf, self._freedom[1])
            )
            own = family.quantile(probability, self._rows(eta), 0 * eta, scale)
            reach = np.sign(own) * np.hypot(own, normal * error) * student / normal
            return family.as_response(eta + reach)
        etas = eta + direction_of(family) * np.multiply.outer(_NODES, error)
        limit = _LOG_LIMIT * family.unit(scale)
        ends = family.quantile(
            probability, self._rows(eta), etas[[0, -1]].clip(-limit, limit), scale
        )
        low, high = ends[0] - family.discrete, ends[1]
        if not family.discrete and not np.any(high > 0):
            return high
        for _ in range(_BISECTIONS):
            if family.discrete and not np.any(high - low > 1):
                break
            middle = (low + high) / 2
            # Positive amounts may differ by many orders of magnitude.
            in_logs = np.where(low > 0, np.sqrt(np.abs(low * high)), middle)
            middle = np.ceil(middle) if family.discrete else in_logs
            below = _WEIGHTS @ family.tails(self._rows(middle), etas, scale)[0] / _WEIGHTS.sum()
            low, high = np.where(below < probability, [middle, high], [low, middle])
        return high

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean, its standard error and interval, and the interval for a new observation.

        The binomial family has no interval for an observation.
        """
        frame = pd.DataFrame({"mean": self.predicted_mean.to_numpy()}, self._new.index)
        frame["mean_se"] = self.se_mean.to_numpy()
        frame[["mean_ci_lower", "mean_ci_upper"]] = self.conf_int(False, alpha).to_numpy()
        if not self._record.family.bounded:
            frame[["obs_ci_lower", "obs_ci_upper"]] = self.conf_int(True, alpha).to_numpy()
        return frame
