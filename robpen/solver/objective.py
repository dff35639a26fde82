"""A loss bound to its data, and a fit of it."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from robpen.arrays import Array, Index, clip
from robpen.families import Rows
from robpen.losses import Loss, Terms
from robpen.solver.predictors import Predictors


class Status(Enum):
    """How the iterations ended."""

    CONVERGED = "converged"
    UNFINISHED = "not converged"
    #: Converged, with the scale held at its floor.
    COLLAPSED = "collapsed"
    #: Converged, with the scale held at an estimate that allows for the degrees of freedom.
    HELD = "scale held"
    #: Converged, through half of the rows or more.
    EXACT = "exact fit"
    #: The loss has no finite minimum. With a restraint, the fit is the one under a weak prior.
    SEPARATED = "separated"

    @property
    def floored(self) -> bool:
        """Whether the scale rests on a lower bound instead of solving its equation."""
        return self in (Status.COLLAPSED, Status.HELD)


@dataclass(frozen=True)
class Fit:
    """Standardized coefficients for the columns of some groups, and the rows' state under them."""

    groups: Index
    coef: Array
    #: The scale, in a row that has zeros in the objective's ``scale_columns``.
    scale: float
    eta: Array
    terms: Terms
    status: Status
    #: The Hessian of a quadratic penalty that holds the slopes: a bound's, or a weak prior's.
    restraint: Array | None = None
    #: The slopes of the log scale on the ``scale_columns``.
    scale_coef: Array = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True)
class Objective:
    """A loss and the rows that it is taken over."""

    loss: Loss
    rows: Rows
    #: Centered columns, one in each row, in which the log of a free scale is linear.
    scale_columns: Array | None = None

    @cached_property
    def scale_range(self) -> tuple[float, float]:
        """The bounds of a free scale."""
        return self.loss.family.scale_range(self.rows, self.loss.robustness)

    @cached_property
    def spread(self) -> float:
        """A robust scale of y in the linear model; 1 where eta has no units."""
        return self.loss.family.spread(self.rows)

    @cached_property
    def scale_predictors(self) -> Predictors:
        """The log scale as a linear predictor: its level, then the ``scale_columns``."""
        level, others = np.ones((1, len(self.rows.y))), self.scale_columns
        return Predictors(level if others is None else np.vstack([level, others]))

    def scales(self, scale: float, scale_coef: Array) -> Any:
        """Each row's scale, or the one that all rows share."""
        columns = self.scale_columns
        return scale if columns is None else scale * np.exp(scale_coef @ columns)

    def first_scale(self, eta: Array, scale: float | None = None) -> float:
        """A scale in range from which to start at ``eta``: the given one, or a rough estimate."""
        scale = self.loss.family.first_scale(self.rows, eta) if scale is None else scale
        return float(clip(scale, *self.scale_range)) if self.loss.family.free_scale else scale

    def log_density(self, eta: Array, scale: Any) -> Array:
        """Each row's log density under the fit."""
        return self.loss.family.likelihood(self.rows, eta, self.loss.row_scale(eta, scale)).log_f
