"""Lassos whose weights come from a pilot fit."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import Array
from robpen.penalties.concave import SCAD
from robpen.penalties.convex import Lasso


@dataclass(frozen=True)
class AdaptiveLasso(Lasso):
    """The lasso weighted by ``s / |pilot|``, with s a robust scale of y.

    A column whose pilot coefficient is zero is left out.

    Parameters
    ----------
    weights : array_like or mapping, optional
        Your own weight for each column, in place of those from the robust pilot.
    """

    weights: Any = None
    adaptive: ClassVar[bool] = True

    def level(self, lam: Array, pilot: Array, spread: float) -> Array:
        if self.weights is not None:
            return lam
        return np.divide(lam * spread, pilot, out=np.full(len(pilot), np.inf), where=pilot > 0)


@dataclass(frozen=True)
class SCADWeightedLasso(Lasso):
    """The lasso weighted by SCAD's slope at a robust pilot fit."""

    a: float = 3.7
    shrinks_large: ClassVar[bool] = False
    adaptive: ClassVar[bool] = True

    def __post_init__(self) -> None:
        SCAD(self.a)

    def level(self, lam: Array, pilot: Array, spread: float) -> Array:
        return SCAD(self.a).slope(pilot, lam)
