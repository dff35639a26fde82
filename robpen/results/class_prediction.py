"""Predicted probabilities of classes, with their intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from robpen import rowwise
from robpen.arrays import HUGE, Array
from robpen.inference.wald import interval
from robpen.inputs.arguments import checks


def _probabilities(logits: Array) -> Array:
    return special.softmax(np.insert(logits.clip(-HUGE, HUGE), 0, 0.0, axis=0), axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class ClassPrediction:
    """Predictions for some rows, as frames with a column for each class."""

    _index: pd.Index
    _classes: pd.Index
    #: The log odds against the first class, and what gives their covariance in each row.
    _logits: Array
    _find_covariance: Callable[[], Array]
    #: Whether the probabilities are averaged over that uncertainty.
    _averaged: bool = False

    @cached_property
    def _covariance(self) -> Array:
        return self._find_covariance()

    @cached_property
    def _mean(self) -> Array:
        if not self._averaged:
            return _probabilities(self._logits)
        shifts = rowwise.normal_points(self._covariance)
        total = sum((_probabilities(self._logits + shift) for shift in shifts), np.zeros(1))
        return total / rowwise.POINTS

    @cached_property
    def _error(self) -> Array:
        """The standard error of each class's log odds against all the others together."""
        logits, found = np.insert(self._logits.clip(-HUGE, HUGE), 0, 0.0, axis=0), []
        for own in np.eye(len(logits), dtype=bool)[..., None]:
            slopes = (own - special.softmax(np.where(own, -np.inf, logits), axis=0))[1:]
            found.append(np.sum(slopes * rowwise.times(self._covariance, slopes), axis=0))
        return np.sqrt(found)

    def _frame(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values.T, self._index, self._classes[-len(values) :])

    @property
    def linear(self) -> pd.DataFrame:
        """The log odds of each class against the first."""
        return self._frame(self._logits)

    @property
    def predicted_mean(self) -> pd.DataFrame:
        """The probability of each class."""
        return self._frame(self._mean)

    @property
    def se_mean(self) -> pd.DataFrame:
        """The standard errors of the probabilities."""
        return self._frame(self._error * self._mean * (1 - self._mean))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The ``lower`` and ``upper`` bounds of the probabilities."""
        center = special.logit(self._mean.clip(1e-300, 1 - 1e-16))
        bounds = special.expit(interval(center, self._error, np.inf, checks.level(alpha)))
        return pd.concat(map(self._frame, bounds), axis=1, keys=["lower", "upper"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The probabilities, their standard errors and their intervals."""
        bounds = self.conf_int(alpha)
        parts = self.predicted_mean, self.se_mean, bounds["lower"], bounds["upper"]
        return pd.concat(parts, axis=1, keys=["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"])
