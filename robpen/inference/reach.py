"""How far a row may lie from a fit that sets rows aside, and still count."""

from typing import NamedTuple

import numpy as np

from robpen.adaptation.fence import NEAREST
from robpen.arrays import Array, Mask

# One further row is about this many times as far out as the farthest sound one when the gap
# between the two becomes a fence.
_BEYOND_THE_FARTHEST = 2.0


class Reach(NamedTuple):
    """The lowest and the highest standardized residual that have any influence."""

    low: float
    high: float

    @classmethod
    def of(cls, residuals: Array, wrong: Mask, mass: Array) -> "Reach":
        """On either side, it ends halfway to the next wrong row, if that is nearer."""
        ends = []
        for outward in (-residuals, residuals):
            farthest = outward[~wrong & (mass > 0)].max(initial=0.0)
            next_wrong = outward[wrong & (outward > farthest)].min(initial=np.inf)
            alone = max(_BEYOND_THE_FARTHEST * farthest, NEAREST)
            ends.append(min(alone, farthest / 2 + next_wrong / 2))
        return cls(-ends[0], ends[1])

    def holds(self, residuals: Array) -> Mask:
        """Which of some standardized residuals are within reach."""
        return (residuals >= self.low) & (residuals <= self.high)
