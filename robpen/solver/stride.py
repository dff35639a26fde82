"""How far a step moves the rows, and how much of it can be trusted."""

from typing import NamedTuple

import numpy as np

from robpen import rowwise
from robpen.arrays import Array
from robpen.families import Family
from robpen.kernels.anderson import measure


class Stride(NamedTuple):
    """How far a step moves the rows that count."""

    #: The root mean square and the largest of the moves, and the loss's curvature along them.
    length: float
    largest: float
    curvature: float

    @classmethod
    def of(cls, family: Family, scale: float, moved: Array, eta: Array, *rows: Array) -> "Stride":
        """``rows`` are each row's share, robustness weight and curvature."""
        if moved.ndim > 1:
            curvatures = np.sum(moved * rowwise.times(rows[2], moved), axis=0)
            moved = np.abs(moved).max(axis=0)
            eta = np.abs(eta).max(axis=0)
            rows = (*rows[:2], curvatures / (moved**2 + 1e-300))
        return cls(*measure(moved, eta, *rows, family.unit(scale), family.fade))

    def reach(self, family: Family) -> float:
        """The share of the step that the quadratic approximation can be trusted for."""
        return 1.0 if self.largest <= family.trust else family.trust / self.largest
