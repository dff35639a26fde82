"""One Newton or scoring step over two blocks: the coefficients b, and the log t of the scale.

Row i has the curvature w_i in its linear predictor. A unit step in t acts on it as a step of r_i in
that predictor does, and t has some curvature c of its own. So the step solves

    Z'WZ db + Z'Wr dt       = gradient in b
    r'WZ db + (r'Wr + c) dt = gradient in t.

Eliminating db leaves one equation for dt. With r = 0, the two blocks step apart.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from robpen.arrays import Array
from robpen.solver.predictors import Predictors

# Where every row is discarded the scale has no curvature, and must still take a finite step.
_LEAST = 1e-100


class ScaleStep(NamedTuple):
    """The step in the log of the scale, and how the coefficients follow each unit of it."""

    length: float
    following: Any = 0.0


def scale_block(
    gradient: float,
    curvature: float,
    ratio: Array | None,
    weights: Array,
    moved: Array,
    predictors: Predictors,
    solve: Callable[[Array], Array] | None,
) -> ScaleStep:
    """The step in t, given the move in eta that the coefficients make at a fixed scale.

    ``ratio`` is r, ``weights`` is w and ``curvature`` is c. ``solve`` gives ``(Z'WZ)^-1 Z'v`` for
    values v of the rows; with None, the coefficients do not follow the scale.
    """
    curvature = max(curvature, _LEAST)
    if ratio is None:
        return ScaleStep(gradient / curvature)
    cross = weights * ratio
    gradient -= float(cross @ moved)
    if solve is None:
        return ScaleStep(gradient / (curvature + float(cross @ ratio)))
    following = -solve(cross)
    # What the columns cannot take up of r is all that it adds to the scale's curvature.
    left = max(float(cross @ (ratio + predictors.at(following))), 0.0)
    return ScaleStep(gradient / (curvature + left), following)
