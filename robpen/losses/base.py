"""The interface of a loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from robpen.arrays import Array
from robpen.densities.base import Kink
from robpen.families import Family, Rows
from robpen.families.shape import at_shape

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
    robustness_weight: Array
    #: The same two for the log of a free scale; with a shape, for all the nuisance parameters.
    nuisance_score: Any
    nuisance_weight: Any
    top: Any
    bottom: Any
    kink: Kink | None = None
    #: If those must step together with eta: ``Coupling.ratio``. ``nuisance_weight`` is then their
    #: own part of their curvature.
    coupling: Array | None = None

    def divisor(self, rows: Rows) -> float:
        """The number that the mean score is divided by."""
        return max(mean(self.top, rows), 1e-300) / max(mean(self.bottom, rows), 1e-300)


def mean(values: Any, rows: Rows) -> float:
    """The mean over the observations of an array, or of a number that all rows share."""
    if isinstance(values, float):
        return values
    # Of a matrix for each row, over several linear predictors, it is the mean diagonal entry.
    found = values @ rows.share
    return float(found if values.ndim == 1 else found.diagonal().mean())


def matrix(rows: Rows, free_scale: bool, ee: Any, et: Any, tt: Any) -> Array:
    """A symmetric matrix for each row, over the linear predictors of eta and then the nuisance
    parameters. Its shape is (d, d, rows), though one that all share is stored once."""
    m = len(ee) if np.ndim(ee) == 3 else 1
    size = m + (len(tt) if np.ndim(tt) == 3 else free_scale)
    shared = not (np.ndim(ee) or np.ndim(et) or np.ndim(tt))
    found = np.empty((size, size, 1 if shared else len(rows.y)))
    found[:m, :m] = ee
    if size > m:
        found[m:, 0] = found[0, m:] = et
        found[m:, m:] = tt
    return np.broadcast_to(found, (size, size, len(rows.y)))


def outer(first: Any, second: Any) -> Any:
    """Each row's product of two scores, which is a matrix if there are several predictors."""
    return first[:, None] * second if np.ndim(first) == 2 else first * second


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
    def terms(self, rows: Rows, eta: Array, scale: float, kink: Kink | None = None) -> Terms:
        """Each row's estimating functions. The solver passes the ``kink`` of its last step."""

    @abstractmethod
    def expected(self, rows: Rows, eta: Array, scale: float) -> tuple[Array, Array]:
        """Under the model, each row's curvature and the variance of its estimating functions."""

    def peak(self, rows: Rows, eta: Array, scale: float) -> Any:
        """The largest value that ``Terms.robustness_weight`` can take in each row."""
        return 1.0

    def row_scale(self, eta: Array, scale: float) -> Any:
        """The family's scale in each row."""
        return scale

    def at_shape(self, shape: Array | None) -> Self:
        """This loss, whose family has the shape of some fit."""
        return self if shape is None else replace(self, family=at_shape(self.family, shape))

    def calibrated(self, scale: float) -> "Loss":
        """This loss, with any constant that is left open set from the start's scale."""
        return self

    @property
    def norm_bound(self) -> float | None:
        """The largest Euclidean norm that the slopes may have."""
        return None
