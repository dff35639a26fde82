"""A loss bound to its data."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from robpen.arrays import Array, Index, Mask, clip
from robpen.families import Rows
from robpen.losses import Loss, Terms

# The mixture may give the contaminant half of the rows at most, or it would be the model.
_MOST_CONTAMINATION = 0.5
# A fixed number of steps keeps the deviance a smooth function of the fit.
_EM_STEPS = 10


class Status(Enum):
    """How the iterations ended."""

    CONVERGED = "converged"
    UNFINISHED = "not converged"
    #: Converged, with the scale held at its floor.
    COLLAPSED = "collapsed"
    #: Converged, through half of the rows or more.
    EXACT = "exact fit"
    SEPARATED = "separated"


@dataclass(frozen=True)
class Fit:
    """Standardized coefficients for the columns of some groups, and the rows' state under them."""

    groups: Index
    coef: Array
    scale: float
    eta: Array
    terms: Terms
    status: Status
    #: The Hessian of the quadratic penalty that keeps the slopes within their bound, if it binds.
    restraint: Array | None = None


@dataclass(frozen=True)
class Objective:
    """A loss and the rows that it is taken over."""

    loss: Loss
    rows: Rows

    @cached_property
    def scale_range(self) -> tuple[float, float]:
        """The bounds of a free scale."""
        return self.loss.family.scale_range(self.rows, self.loss.robustness)

    @cached_property
    def spread(self) -> float:
        """A robust scale of y in the linear model; 1 where eta has no units."""
        return self.rows.location[1] if self.loss.family.linear else 1.0

    def first_scale(self, eta: Array) -> float:
        """A rough scale from which to start at ``eta``."""
        scale = self.loss.family.first_scale(self.rows, eta)
        return float(clip(scale, *self.scale_range)) if self.loss.family.free_scale else scale

    @cached_property
    def _contaminant(self) -> tuple[Array, Mask]:
        return self.loss.family.contaminant(self.rows)

    def log_density(self, eta: Array, scale: float) -> Array:
        """Each row's log density under the fit."""
        return self.loss.family.likelihood(self.rows, eta, self.loss.row_scale(eta, scale)).log_f

    def deviance(self, fit: Fit) -> float:
        """Minus twice the log-likelihood by which fits are compared.

        For a robust loss it is that of a mixture of the fit and a broad contaminant, so that
        discarding a row has a price. By the divergence alone, a few columns that pass through
        half of the rows would beat the truth.
        """
        log_f, rows = self.log_density(fit.eta, fit.scale), self.rows
        if not self.loss.robustness:
            return -2 * float(rows.freq @ log_f)
        log_g, tail = self._contaminant
        ratio = np.exp(clip(log_f - log_g, -300, 300))
        return -2 * float(rows.freq @ (np.log(_mixture(ratio, tail, rows.share)) + log_g))


def _mixture(ratio: Array, tail: Mask, share: Array) -> Array:
    """The best mixture's density, in units of the contaminant's, by the EM algorithm.

    The contaminant has one weight in its tail and another in its body. Otherwise gross outliers
    would give it so much weight that it blurs the comparison of fits on the good rows.
    """
    parts = np.array([ratio, ~tail, tail])
    weights = np.array([0.9, 0.05, 0.05])
    for _ in range(_EM_STEPS):
        weights *= parts @ (share / (weights @ parts))
        if weights[0] < 1 - _MOST_CONTAMINATION:
            weights *= _MOST_CONTAMINATION / (1 - weights[0])
            weights[0] = 1 - _MOST_CONTAMINATION
    return weights @ parts
