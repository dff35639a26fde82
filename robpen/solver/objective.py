"""A loss bound to its data, and a fit of it."""

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from robpen.arrays import HUGE, Array, Index, Mask, clip, spread
from robpen.columns.bulk import FAR
from robpen.columns.spread import Spread
from robpen.families import Family, Rows
from robpen.losses import Loss, Terms

# A combination with a smaller share than this along the unbounded directions has none, but for the
# iterations having stopped short of infinity.
_INVOLVED = 1e-4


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
class Separation:
    """The directions along which the loss has no minimum, where those are not all."""

    #: One in each column; and in each row, what gives a vector's coordinate along one of them.
    directions: Array
    coordinates: Array
    #: The linear predictor far out along them.
    eta: Array
    #: The absorbed levels that have no finite effect either, if there are any.
    levels: Mask | None = None

    def of_coefficients(self, keep: Mask) -> "Separation":
        """The same among some of the coefficients, of which the others have no part in them."""
        return replace(
            self, directions=self.directions[keep], coordinates=self.coordinates[:, keep]
        )


def lie_along(directions: Array, combinations: Array) -> Mask:
    """Which combinations, one in each row, change along some directions, one in each column."""
    basis = np.linalg.qr(directions)[0]
    along = np.abs(combinations @ basis).max(axis=1, initial=0.0)
    return along > _INVOLVED * np.abs(combinations).max(axis=1, initial=0.0)


@dataclass(frozen=True)
class Fit:
    """Standardized coefficients for the columns of some groups, and the rows' state under them."""

    groups: Index
    coef: Array
    #: The scale of a typical row.
    scale: float
    eta: Array
    terms: Terms
    status: Status
    #: The Hessian of a quadratic penalty that holds the slopes: a bound's, or a weak prior's.
    restraint: Array | None = None
    #: The coefficients of the absorbed levels.
    effects: Array | None = None
    #: Where the weak prior acts in a separated fit. If this is None, it acts on every slope.
    separation: Separation | None = None
    #: The family's shape, if it has one; and the spread, if that was fitted too.
    shape: Array | None = None
    spread: Spread | None = None
    #: If it has curves: the penalty on each squared coefficient, and its degrees of freedom.
    smoothing: Array | None = None
    freedom: Array | None = None

    @property
    def size(self) -> float:
        """The number of coefficients, with each curve at its effective degrees of freedom."""
        return len(self.coef) if self.freedom is None else float(self.freedom.sum())

    def unbounded(self, combinations: Array) -> Mask:
        """Which combinations of the coefficients, one in each row, have no finite estimate."""
        if self.separation is None:
            return np.full(len(combinations), self.status is Status.SEPARATED)
        return lie_along(self.separation.directions, combinations)

    def without(self, wrong: Mask) -> "Fit":
        """The same fit, in which some rows that it left out have neither weight nor influence."""
        terms = self.terms._replace(
            score=np.where(wrong, 0.0, self.terms.score),
            robustness_weight=np.where(wrong, 0.0, self.terms.robustness_weight),
        )
        if terms.nuisance_score is not None:
            terms = terms._replace(nuisance_score=np.where(wrong, 0.0, terms.nuisance_score))
        return replace(self, terms=terms)

    def on_rows(self, index: Index | Mask) -> "Fit":
        """The same fit, with the state of only some rows."""
        terms: Any = (
            part[..., index] if isinstance(part, np.ndarray) else part for part in self.terms
        )
        separation = self.separation and replace(
            self.separation, eta=self.separation.eta[..., index]
        )
        return replace(self, eta=self.eta[..., index], terms=Terms(*terms), separation=separation)


@dataclass(frozen=True)
class Objective:
    """A loss and the rows that it is taken over."""

    loss: Loss
    rows: Rows

    @cached_property
    def scale_range(self) -> tuple[float, float]:
        """The bounds of a free scale."""
        return self.loss.family.scale_range(self.rows)

    @cached_property
    def spread(self) -> float:
        """A robust scale of y in the linear model; 1 where eta has no units."""
        return self.loss.family.spread(self.rows)

    def at_shape(self, shape: Array | None) -> "Objective":
        """The same objective, whose family has the shape of some fit."""
        return self if shape is None else replace(self, loss=self.loss.at_shape(shape))

    def first_scale(self, eta: Array, scale: float | None = None) -> float:
        """A scale in range from which to start at ``eta``: the given one, or a rough estimate."""
        scale = self.loss.family.first_scale(self.rows, eta) if scale is None else scale
        return float(clip(scale, *self.scale_range)) if self.loss.family.free_scale else scale

    def first_effects(self, eta: Array) -> Array:
        """The coefficients of the rows' levels from which to start, beside ``eta``."""
        return first_effects(self.loss.family, self.rows, eta)

    def log_density(self, eta: Array, scale: Any) -> Array:
        """Each row's log density under the fit, as the family defines it."""
        return self.loss.family.likelihood(self.rows, eta, self.loss.row_scale(eta, scale)).log_f


def curvature_unit(family: Family, scale: float) -> float:
    """The curvature of the normalized loss where a row's information is 1 in the units of eta."""
    return float(family.variance_factor(scale) / family.unit(scale) ** 2)


def first_effects(family: Family, rows: Rows, eta: Array) -> Array:
    """Coefficients of the levels that take ``eta`` to the rows' anchor, or else to the responses.

    A random effect that would be far from the others starts at 0, and its rows as outliers.
    """
    levels = rows.levels
    if levels is None:
        return np.zeros(0)
    target = family.linearized(rows) if rows.anchor is None else rows.anchor
    effects = levels.medians(clip(target - eta, -(HUGE**2), HUGE**2), rows.mass > 0)
    for factor, own in zip(levels.factors, np.split(effects, levels.bounds[1:-1]), strict=True):
        if factor.random:
            deviations = own - np.median(own)
            own[np.abs(deviations) > FAR * spread(deviations, np.ones(len(own)))] = np.median(own)
    return effects
