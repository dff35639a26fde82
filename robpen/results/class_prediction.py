"""Predicted probabilities of classes, with their intervals."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from robpen import rowwise
from robpen.arrays import HUGE, Array
from robpen.families import Ordinal, Rows
from robpen.inference.wald import interval
from robpen.inputs.arguments import checks

# An averaged probability is the mean over this many values of eta.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


@dataclass(frozen=True, eq=False, repr=False)
class ClassPrediction(ABC):
    """Predictions for some rows, as frames with a column for each class."""

    _index: pd.Index
    _classes: pd.Index

    @property
    @abstractmethod
    def linear(self) -> Any:
        """The log odds of each class against the first; for ordered ones, the linear predictor."""

    @property
    @abstractmethod
    def _mean(self) -> Array:
        """The probabilities, with the rows last."""

    @property
    @abstractmethod
    def _error(self) -> Array:
        """The standard error of each class's log odds against all the others together."""

    def _frame(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values.T, self._index, self._classes[-len(values) :])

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


@dataclass(frozen=True, eq=False, repr=False)
class NominalPrediction(ClassPrediction):
    """Those of a multinomial model."""

    #: The log odds against the first class, and what gives their covariance in each row.
    _logits: Array
    _find_covariance: Callable[[], Array]
    #: Whether the probabilities are averaged over that uncertainty.
    _averaged: bool

    @property
    def linear(self) -> pd.DataFrame:
        return self._frame(self._logits)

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
        logits = np.insert(self._logits.clip(-HUGE, HUGE), 0, 0.0, axis=0)
        found = []
        for own in np.eye(len(logits), dtype=bool)[..., None]:
            slopes = (own - special.softmax(np.where(own, -np.inf, logits), axis=0))[1:]
            found.append(np.sum(slopes * rowwise.times(self._covariance, slopes), axis=0))
        return np.sqrt(found)


def _probabilities(logits: Array) -> Array:
    return special.softmax(np.insert(logits.clip(-HUGE, HUGE), 0, 0.0, axis=0), axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class OrderedPrediction(ClassPrediction):
    """Those of an ordinal model."""

    _family: Ordinal
    _eta: Array
    #: Gives the standard error of a function, from its derivatives in eta and in the gaps.
    _error_of: Callable[[Array, Array], Array]
    #: The standard deviation of eta, if the probabilities are averaged over that.
    _deviation: Array | None

    @property
    def linear(self) -> pd.Series:
        return pd.Series(self._eta, self._index)

    @cached_property
    def _mean(self) -> Array:
        if self._deviation is None:
            return self._family.mean(self._eta)
        each = (self._family.mean(self._eta + node * self._deviation) for node in _NODES)
        return (
            sum(weight * mean for weight, mean in zip(_WEIGHTS, each, strict=True)) / _WEIGHTS.sum()
        )

    @cached_property
    def _error(self) -> Array:
        """A class's scores are the derivatives of log p, and d logit(p) = d log(p) / (1 - p)."""
        family = self._family
        eta = self._eta
        shape = self._family.shape
        found = []
        chances = family.mean(eta)
        for number in range(family.classes):
            rows = Rows.of(np.full(len(eta), float(number)))
            rest = np.delete(chances, number, axis=0).sum(axis=0) + 1e-300
            in_gaps = np.zeros((0, len(eta)))
            if shape is not None:
                in_gaps = shape.scores(rows, eta, 1.0)[shape.inside]
            found.append(self._error_of(family.likelihood(rows, eta, 1.0).e / rest, in_gaps / rest))
        return np.array(found)
