"""A penalty at one lambda, applied to standardized coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robpen.arrays import Array, Index
from robpen.columns.groups import Groups
from robpen.penalties import Penalty


@dataclass(frozen=True)
class Shrinkage:
    """The penalty on some groups of columns. Every array has one entry for each group."""

    penalty: Penalty
    groups: Groups
    #: The group's own lambda: 0 if it is unpenalized, infinite if it may not enter.
    level: Array
    #: The curvature of the ridge part.
    ridge: Array
    #: The penalty's argument is the norm of the coefficients times ``unit * knot_factor``. It is
    #: divided by that factor again, which moves the knots of a concave penalty and nothing else.
    unit: Array
    knot_factor: float = 1.0

    def take(self, chosen: Index) -> "Shrinkage":
        """The penalty on the chosen groups."""
        parts = self.level[chosen], self.ridge[chosen], self.unit[chosen]
        return Shrinkage(self.penalty, self.groups.take(chosen), *parts, self.knot_factor)

    @cached_property
    def _penalized(self) -> tuple[Index, Array, Array, Array, Array]:
        at = np.flatnonzero((self.level > 0) & (self.level < np.inf))
        others = np.where(self.level == np.inf, np.inf, 0.0)
        return at, self.level[at], self.unit[at], self.unit[at] * self.knot_factor, others

    def slopes(self, coef: Array) -> Array:
        """The derivative of the penalty, without its ridge part, in each group's norm."""
        at, level, unit, factor, others = self._penalized
        slopes = others.copy()
        slopes[at] = self.penalty.slope(self.groups.norms(coef)[at] * factor, level) * unit
        return slopes

    @cached_property
    def thresholds(self) -> Array:
        """The norm of the loss's gradient up to which a group stays at zero."""
        return self.slopes(np.zeros(len(self.groups.order)))

    def derivatives(self, coef: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian of the whole penalty, where no group is zero."""
        owner = self.groups.owner
        at, level, unit, factor, _ = self._penalized
        norms = np.maximum(self.groups.norms(coef), 1e-300)
        slopes = self.slopes(coef)
        curvatures = np.zeros(len(norms))
        curvatures[at] = self.penalty.curvature(norms[at] * factor, level) * unit * factor
        direction = coef / norms[owner]
        along = np.outer(direction, direction) * (owner[:, None] == owner)
        across = (np.eye(len(coef)) - along) * (self.groups.sizes > 1)[owner]
        hessian = curvatures[owner] * along + (slopes / norms)[owner] * across
        ridge = self.ridge[owner]
        return slopes[owner] * direction + ridge * coef, hessian + np.diag(ridge)
