"""The interface of a loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from robpen.arrays import Array
from robpen.families import Family, Rows

#: A row with less robustness weight than this is discarded.
DISCARDED = 1e-3


class Terms(NamedTuple):
    """What each row contributes to the estimating equations.

    The loss that the penalty is added to has the gradient ``-mean(score * x) / divisor``, where
    the divisor is ``mean(top) / mean(bottom)``.
    """

    #: The estimating function for the linear predictor.
    score: Array
    #: A positive stand-in for its curvature, which gives the solver's steps.
    weight: Array
    #: The robustness weight, scaled to have mean 1 under the model.
    kept: Array
    #: The estimating function for the log of a free scale, and its stand-in curvature.
    scale_score: Any
    scale_weight: Any
    top: Any
    bottom: Any

    def divisor(self, rows: Rows) -> float:
        """The number that the mean score is divided by."""
        return max(mean(self.top, rows), 1e-300) / max(mean(self.bottom, rows), 1e-300)


def mean(values: Any, rows: Rows) -> float:
    """The mean over the observations of an array, or of a number that all rows share."""
    return values if isinstance(values, float) else float(rows.share @ values)


def matrix(rows: Rows, free_scale: bool, ee: Any, et: Any, tt: Any) -> Array:
    """A symmetric matrix for each row, over eta and a free scale: shape (d, d, rows)."""
    entries = [ee, et, et, tt] if free_scale else [ee]
    size = 1 + free_scale
    return np.array([entry + np.zeros(len(rows.y)) for entry in entries]).reshape(size, size, -1)


@dataclass(frozen=True)
class Loss(ABC):
    """A divergence between the data and a family, as a function of eta and the scale."""

    family: Family
    #: Divide by the expected curvature, so that lambda means what it does in glmnet.
    normalize: bool = field(default=True, kw_only=True)
    name: ClassVar[str]

    @property
    @abstractmethod
    def robustness(self) -> float:
        """The alpha of the density power divergence that resists outliers about as well."""

    @abstractmethod
    def value(self, rows: Rows, eta: Array, scale: float) -> float:
        """The loss as its source defines it."""

    @abstractmethod
    def terms(self, rows: Rows, eta: Array, scale: float, memory: dict | None = None) -> Terms:
        """Each row's estimating functions. ``memory`` lasts for one run of the solver."""

    @abstractmethod
    def expected(self, rows: Rows, eta: Array, scale: float) -> tuple[Array, Array]:
        """Under the model, each row's curvature and the variance of its estimating functions."""

    def peak(self, rows: Rows, eta: Array, scale: float) -> Any:
        """The largest value that ``Terms.kept`` can take in each row."""
        return 1.0

    def row_scale(self, eta: Array, scale: float) -> Any:
        """The family's scale in each row."""
        return scale

    def calibrated(self, scale: float) -> "Loss":
        """This loss, with any constant that is left open set from the start's scale."""
        return self

    @property
    def norm_bound(self) -> float | None:
        """The largest Euclidean norm that the slopes may have."""
        return None
