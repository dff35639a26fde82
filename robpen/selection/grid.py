"""The values of lambda: a grid that spreads out from the one that suits the start."""

import math
from dataclasses import dataclass

import numpy as np

from robpen.arrays import Array
from robpen.penalties import Penalty
from robpen.solver.problem import Problem

# Beside the anchor, where a tenth more seldom moves two columns at once, the steps in log lambda
# are short. Each is longer than the last, so that few reach the empty model or a dense one.
_STEPS = np.exp(np.cumsum(0.09 + 0.02 * np.arange(1, 61)))
# Below the anchor, the grid ends after this many steps: a factor of 300,000.
_BELOW = 31
# Under the papers' literal loss, only a narrow range lies between the empty model and a collapse.
_EVEN_STEPS = 1.04 ** np.arange(1, 241)
#: Ridge never empties the model; like glmnet, the grid treats it as this much of a lasso.
LEAST_L1 = 1e-3


@dataclass(frozen=True)
class Grid:
    """``anchor`` is just above the smallest lambda at which no column outside the start would
    enter, and ``top`` just above the smallest at which none would enter the empty model."""

    anchor: float
    top: float
    literal: bool = False

    @classmethod
    def of(cls, problem: Problem, thresholds: Array) -> "Grid":
        """The grid for a penalty with these thresholds for each unit of lambda."""
        groups = problem.columns.groups
        origin = problem.origin
        rows = problem.objective.rows
        open_ = groups.free & (thresholds > 0) & (thresholds < np.inf)
        scores = origin.terms.score / origin.terms.divisor(rows)
        noise = math.sqrt(np.mean(scores**2 @ rows.share) / rows.n)
        if not open_.any():
            return cls(noise or 1.0, noise or 1.0)
        norms = problem.gradient_norms(origin).copy()
        inside = np.zeros(len(groups), dtype=bool)
        inside[origin.groups] = True
        norms[inside] += problem.gradient_norms_if_dropped(origin)
        entry = np.divide(norms, thresholds, out=np.zeros(len(norms)), where=open_)
        # An exact fit has no noise, and an empty one of a constant has no gradient.
        slight = 1e-4 * problem.objective.loss.family.unit(origin.scale)
        least = max(0.1 * noise, slight) / thresholds[open_].max()
        top = max(entry.max(), least)
        return cls(
            1.02 * max(entry[~inside].max(initial=0.0), least),
            1.02 * top,
            not problem.objective.loss.normalize,
        )

    @property
    def above(self) -> Array:
        """The values above the anchor, rising."""
        return self.anchor * (_EVEN_STEPS if self.literal else _STEPS)

    @property
    def below(self) -> Array:
        """The anchor and the values below it, falling."""
        return self.anchor / np.append(1.0, _EVEN_STEPS if self.literal else _STEPS[:_BELOW])

    @property
    def falling(self) -> Array:
        """All the values, from just above the top."""
        return np.append(self.above[np.searchsorted(self.above, self.top) :: -1], self.below)


def unit_thresholds(problem: Problem, penalty: Penalty) -> Array:
    """The gradient at which each group enters, for each unit of lambda."""
    # At so large a lambda, no pilot can be beyond a knot.
    large = 1e30 * problem.objective.spread
    shrinkage = problem.shrinkage(penalty, large)
    least = LEAST_L1 * shrinkage.level * shrinkage.unit if penalty.ridge else 0.0
    return np.maximum(shrinkage.thresholds, least) / large
