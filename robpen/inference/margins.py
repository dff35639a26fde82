"""Marginal effects on the mean m(eta), with eta = x'b, and their gradients in b.

If a variable moves x in the direction d, its effect is m'(eta) d'b, whose gradient is
m'(eta) d + m''(eta) (d'b) x. If it makes x jump from x0 to x1, its effect is m(eta1) - m(eta0),
whose gradient is m'(eta1) x1 - m'(eta0) x0. The delta method turns a gradient into a variance.

Arrays over the rows have them last. In front are the means (one, or one for each class) and the
linear predictors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import Array, Index
from robpen.families import Family

# The step in eta from which the second derivative of the mean is taken, in the family's unit.
_STEP = 1e-5


@dataclass(frozen=True)
class Mean:
    """The mean of the response, or its log, as a function of the linear predictors."""

    family: Family
    scale: float
    multinomial: bool
    logged: bool

    def at(self, eta: Array) -> tuple[Array, Array]:
        """Its values, and their derivatives in each linear predictor."""
        if self.multinomial:
            mean = special.softmax(np.insert(eta, 0, 0.0, axis=0), axis=0)
            own = np.eye(len(mean))[:, 1:, None]
            slope = mean[:, None] * (own - mean[None, 1:])
        else:
            mean = np.atleast_2d(self.family.response_mean(eta[0], self.scale))
            slope = mean if self.family.logged else np.atleast_2d(self.family.mean_slope(eta[0]))
            slope = slope[:, None]
        if not self.logged:
            return mean, slope
        if np.any(mean <= 0):
            raise ValueError("An effect on the log of the mean needs every mean to be positive.")
        return np.log(mean), slope / mean[:, None]


class Effect(NamedTuple):
    """A variable's effect on each mean."""

    by_row: Array
    #: That of the average over the rows: by mean, column and linear predictor.
    gradient: Array


@dataclass(frozen=True)
class Margins:
    """The effects at some rows ``X``, which have these ``shares`` in an average."""

    mean: Mean
    X: Any
    #: A line for each column of X, with a coefficient for each linear predictor.
    coef: Array
    offset: Array
    shares: Array

    @cached_property
    def _eta(self) -> Array:
        return (self.X @ self.coef).T + self.offset

    def _averaged(self, slopes: Array, columns: Any) -> Array:
        """The mean over the rows of each slope times each column."""
        lines = (slopes * self.shares).reshape(-1, len(self.shares))
        return (lines @ columns).reshape(*slopes.shape[:2], -1).transpose(0, 2, 1)

    def of_slope(self, at: Index, direction: Array) -> Effect:
        """The derivative of the mean, if the columns ``at`` move in this direction."""
        move = (direction @ self.coef[at]).T
        slope = self.mean.at(self._eta)[1]
        length = np.abs(move).max(axis=0)
        step = _STEP * self.mean.family.unit(self.mean.scale) / np.where(length > 0, length, 1.0)
        above, below = (self.mean.at(self._eta + sign * step * move)[1] for sign in (1, -1))
        gradient = self._averaged((above - below) / (2 * step), self.X)
        gradient[:, at] += self._averaged(slope, direction)
        return Effect(np.sum(slope * move, axis=1), gradient)

    def of_jump(self, at: Index, before: Array, after: Array) -> Effect:
        """The change in the mean, if the columns ``at`` jump."""
        others = self.coef.copy()
        others[at] = 0.0
        rest = (self.X @ others).T + self.offset
        mean_before, slope_before = self.mean.at(rest + (before @ self.coef[at]).T)
        mean_after, slope_after = self.mean.at(rest + (after @ self.coef[at]).T)
        gradient = self._averaged(slope_after - slope_before, self.X)
        gradient[:, at] = self._averaged(slope_after, after) - self._averaged(slope_before, before)
        return Effect(mean_after - mean_before, gradient)
