"""The values of lambda: a geometric grid through the one that suits the start."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robpen.penalties import Penalty
from robpen.solver.problem import Problem

# Neighbouring values differ by this factor, which seldom adds two columns at once at the top of
# the noise. Above the anchor it grows, if that is needed to reach the empty model in so many steps.
_RATIO, _STEPS_UP = 1.15, 30
# The grid ends this far below the anchor.
_DEPTH = 1e-3
# Ridge never empties the model; like glmnet, the grid treats it as this much of a lasso.
_LEAST_L1 = 1e-3


@dataclass(frozen=True)
class Grid:
    """``anchor`` is the smallest lambda at which no column outside the start would enter, and
    ``top`` the smallest at which none would enter the empty model."""

    anchor: float
    top: float

    @classmethod
    def of(cls, problem: Problem, penalty: Penalty) -> "Grid":
        """The grid for a penalty."""
        groups, origin, rows = problem.columns.groups, problem.origin, problem.objective.rows
        # The thresholds per unit of lambda, taken where no pilot can be beyond a knot.
        large = 1e30 * problem.objective.spread
        shrinkage = problem.shrinkage(penalty, large)
        thresholds = shrinkage.thresholds / large
        if penalty.ridge:
            thresholds = np.maximum(
                thresholds, _LEAST_L1 * shrinkage.level * shrinkage.unit / large
            )
        open_ = groups.free & (thresholds > 0) & (thresholds < np.inf)
        scores = origin.terms.score / origin.terms.divisor(rows)
        noise = math.sqrt(rows.share @ scores**2 / rows.n)
        if not open_.any():
            return cls(noise or 1.0, noise or 1.0)
        # A selected group would pull about as hard as its coefficients times the curvature.
        curvature = float(rows.share @ origin.terms.weight) / origin.terms.divisor(rows)
        curvature = curvature if problem.objective.loss.family.smooth else 1.0
        pull, inside = problem.pull(origin).copy(), np.zeros(len(groups), dtype=bool)
        inside[origin.groups] = True
        pull[inside] += curvature * groups.take(origin.groups).norms(origin.coef)
        entry = np.divide(pull, thresholds, out=np.zeros(len(pull)), where=open_)
        # An exact fit has no noise, and an empty one of a constant has no pull.
        slight = 1e-4 * (origin.scale if problem.objective.loss.family.linear else 1.0)
        least = max(0.1 * noise, slight) / thresholds[open_].max()
        top = max(entry.max(), least)
        return cls(1.02 * max(entry[~inside].max(initial=0.0), least), 1.02 * top)

    def upward(self) -> Iterator[float]:
        """The values above the anchor, without end."""
        lam, ratio = self.anchor, max(_RATIO, (self.top / self.anchor) ** (1 / _STEPS_UP))
        while True:
            lam *= ratio if lam < 4 * self.top else 2.0
            yield lam

    def downward(self) -> Iterator[float]:
        """The values below the anchor."""
        steps = int(math.log(_DEPTH) / -math.log(_RATIO))
        return (self.anchor / _RATIO**step for step in range(1, steps + 1))
