"""What the families with a dispersion share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from robpen.arrays import Array, spread
from robpen.families.base import Family
from robpen.families.rows import Rows


@dataclass(frozen=True)
class Dispersed(Family):
    """A family with a log link whose variance holds a term ``dispersion * mean^2``."""

    dispersion: float | None = None
    scale_name: ClassVar[str] = "dispersion"

    @property
    def free_scale(self) -> bool:
        return self.dispersion is None

    def first_scale(self, rows: Rows, eta: Array) -> float:
        if self.dispersion is not None:
            return self.dispersion
        # A gamma's log spreads like the root of a small dispersion, or like a large one itself.
        width = min(spread(self.linearized(rows) - eta, rows.mass), 30.0)
        return min(width, width**2) * float(np.median(self.precision_of(rows)))
