"""The parameters that a fit estimates beside the mean and the scale, such as a skewness."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

import numpy as np

from robpen.arrays import Array, Mask
from robpen.densities.base import Moments
from robpen.families.rows import Rows

if TYPE_CHECKING:
    from robpen.families.base import Family

# A parameter that is this close to a bound rests on it.
_AT_BOUND = 1e-6


class Shape(NamedTuple):
    """A vector of parameters that all the rows share.

    The log of a free scale, followed by these, makes up a row's *nuisance parameters*.
    """

    names: tuple[str, ...]
    values: Array
    #: The bounds of each.
    low: float
    high: float
    #: The family at other values.
    family_at: Callable[[Array], Family]
    #: From the rows, eta and the scale: the derivatives of the log density, a line for each.
    scores: Callable[[Rows, Array, Any], Array]
    #: As ``Family.moments``, but ``t`` stands for the scores of all the nuisance parameters.
    moments: Callable[[Rows, Array, Any, float], Moments]

    @property
    def inside(self) -> Mask:
        """Which of them do not rest on a bound."""
        return (self.values > self.low + _AT_BOUND) & (self.values < self.high - _AT_BOUND)

    def difference(self, function: Callable[[Any], Any], which: SupportsIndex = 0) -> Any:
        """The derivative of a function of the family in one of them, by a central difference.

        That is narrower near a bound, where the family changes fast.
        """
        value = self.values[which]
        width = 1e-3 * min(value - self.low + 1e-5, self.high - value + 1e-3, 0.1)
        step = width * (np.arange(len(self.values)) == which)
        above = function(self.family_at(self.values + step))
        below = function(self.family_at(self.values - step))
        return (above - below) / (2 * width)


def values_of(family: Family) -> Array | None:
    """A family's shape, as a fit records it."""
    return None if family.shape is None else family.shape.values


def at_shape(family: Family, values: Array | None) -> Family:
    """The family at the shape that a fit has recorded, if it has any."""
    return family if values is None or family.shape is None else family.shape.family_at(values)


def beside_scale(of_scale: Any, of_shape: Array) -> Array:
    """The scores of all the nuisance parameters. That of the scale is None unless it is free."""
    return of_shape if of_scale is None else np.vstack([of_scale, of_shape])
