"""The one step of every fit: Newton's, or Fisher's scoring, over blocks of parameters.

The first block holds the coefficients b of the columns Z and of any levels. The *nuisance* blocks v
are the log of the scale, the family's shape, and the slopes of a spread. Row i has the curvature
w_i in its linear predictor. A step dv acts on the row as a step of r_i'dv in that predictor does,
and v has some curvature C of its own. So the step solves

    Z'WZ db + Z'WR dv       = gradient in b
    R'WZ db + (R'WR + C) dv = gradient in v.

The objective supplies the rows' terms, and the step in b at a fixed v under its own prior or
penalty. Eliminating db leaves a small system for dv. With R = 0, the blocks step apart.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from robpen.arrays import Array, clip
from robpen.columns.spread import Spread
from robpen.families import Family, Rows
from robpen.families.shape import at_shape
from robpen.kernels.cholesky import factored, full_solve
from robpen.solver.objective import Status
from robpen.solver.predictors import Predictors

# Where every row is discarded the scale has no curvature, and must still take a finite step.
_LEAST_CURVATURE = 1e-100
# A step takes a parameter of a shape at most this share of the way to a bound.
_TOWARD_A_BOUND = 0.9


@dataclass(frozen=True)
class Nuisance:
    """The values of the nuisance blocks. The family holds its shape."""

    family: Family
    scale: float
    spread: Spread | None = None

    @property
    def others(self) -> Array:
        """All but the scale: the shape, and then the slopes of the spread."""
        shape = self.family.shape
        of_shape = np.zeros(0) if shape is None else shape.values
        return of_shape if self.spread is None else np.append(of_shape, self.spread.coef)

    def with_others(self, values: Array) -> "Nuisance":
        """The same scale with other such values, as far as they are in range."""
        family = self.family
        spread = self.spread
        shape = self.family.shape
        count = 0 if shape is None else len(shape.values)
        if shape is not None:
            family = at_shape(family, clip(values[:count], shape.low, shape.high))
        if spread is not None:
            spread = replace(spread, coef=values[count:].copy())
        return Nuisance(family, self.scale, spread)

    def step_bounds(self, radius: Any) -> tuple[Array, Array]:
        """The least and the most that a step may add to each of those."""
        high = radius * np.ones(len(self.others))
        low = -high
        if (shape := self.family.shape) is not None:
            own = slice(len(shape.values))
            low[own] = np.maximum(_TOWARD_A_BOUND * (shape.low - shape.values), low[own])
            high[own] = np.minimum(_TOWARD_A_BOUND * (shape.high - shape.values), high[own])
        return low, high


class Limits(NamedTuple):
    """What keeps the nuisance blocks from running off, or from closing in on a few rows."""

    #: The bounds of a free scale.
    low: float
    high: float
    robust: bool
    #: The number of coefficients, each of which can take the fit through one row.
    fitted: int
    #: A robust fit's scale is held here if it would fall lower.
    floor: float = 0.0
    #: The longest step in each parameter of a shape or a spread.
    radius: Any = 1.0

    def next_scale(
        self, step: float, now: Nuisance, rows: Rows, eta: Array
    ) -> tuple[float, Status]:
        """The scale after a step in its log, and the fit's status if it stays there."""
        family = now.family
        floor = self.floor
        scale = scale_step(family, now.scale, step, self.robust)
        if self.robust:
            floor = max(floor, family.supported_scale(rows, eta, self.fitted, scale))
        if scale < floor and floor > 1.001 * self.low:
            return min(floor, self.high), Status.COLLAPSED
        if scale <= self.low:
            return self.low, Status.EXACT if family.exact_at_floor else Status.CONVERGED
        return min(scale, self.high), Status.CONVERGED


def scale_step(family: Family, scale: float, step: float, robust: bool) -> float:
    """The scale after a scoring step in its log. In least squares this lands on the solution."""
    return scale * math.sqrt(min(max(1 + 2 * step, 0.1), 10 if robust else 10**family.trust))


class MeanStep(NamedTuple):
    """The first block's step at fixed nuisance parameters."""

    predictors: Predictors
    #: w, and the move Z db.
    weights: Array
    moved: Array
    #: Gives ``(Z'WZ)^-1 Z'u`` for values u of the rows, with the prior's curvature added to Z'WZ.
    solve: Callable[[Array], Array]


class NuisanceTerms(NamedTuple):
    """The gradient in v; C; and R', unless that is 0. A scale alone has numbers for the two."""

    gradient: Any
    curvature: Any
    ratio: Array | None

    def with_spread(self, scores: Array, curvatures: Array, columns: Array) -> "NuisanceTerms":
        """These terms and those of a spread, whose ``columns`` are a design for the log of the
        scale. ``scores`` and ``curvatures`` are the rows' parts in the gradient and in C."""
        count = np.size(self.gradient)
        with_scale = curvatures.reshape(count, count, -1)[0]
        between = with_scale @ columns.T
        within = (columns * with_scale[0]) @ columns.T
        curvature = np.block([[np.atleast_2d(self.curvature), between], [between.T, within]])
        gradient = np.append(self.gradient, columns @ np.atleast_2d(scores)[0])
        ratio = self.ratio
        if ratio is not None:
            ratio = np.vstack([ratio, columns * np.atleast_2d(ratio)[0]])
        return NuisanceTerms(gradient, curvature, ratio)


class Step(NamedTuple):
    """Where a step takes the nuisance blocks."""

    nuisance: Nuisance
    status: Status
    #: dv, and what db gains by following it.
    change: Any = 0.0
    following: Any = 0.0


def joint_step(
    now: Nuisance, terms: NuisanceTerms, mean: MeanStep, limits: Limits, rows: Rows, eta: Array
) -> Step:
    """The step over all the blocks. The limits judge the scale by the ``rows`` at ``eta``."""
    gradient, curvature, following = _without_the_mean(terms, mean)
    if np.ndim(gradient) == 0:
        scale, status = limits.next_scale(
            gradient / max(curvature, _LEAST_CURVATURE), now, rows, eta
        )
        taken = math.log(scale / now.scale)
        return Step(Nuisance(now.family, scale), status, taken, taken * following)

    low, high = now.step_bounds(limits.radius)
    scale = now.scale
    status = Status.CONVERGED
    if now.family.free_scale:
        # The scale has limits of its own. So it moves first, and the others then allow for that.
        wanted = _within(curvature, gradient, np.append(-np.inf, low), np.append(np.inf, high))
        scale, status = limits.next_scale(wanted[0], now, rows, eta)
        taken = math.log(scale / now.scale)
        low, high = np.append(taken, low), np.append(taken, high)
    change = _within(curvature, gradient, low, high)
    new = replace(now, scale=scale).with_others(now.others + change[now.family.free_scale :])
    return Step(new, status, change, 0.0 if terms.ratio is None else change @ following)


def _without_the_mean(terms: NuisanceTerms, mean: MeanStep) -> tuple[Any, Any, Any]:
    """The gradient and the curvature in v once db is eliminated; and how b follows each unit."""
    if terms.ratio is None:
        return terms.gradient, terms.curvature, 0.0
    cross = mean.weights * terms.ratio
    lines = np.atleast_2d(cross)
    following = -np.array([mean.solve(line) for line in lines])
    # What the columns cannot take up of R is all that it adds to C.
    left = terms.ratio + np.array([mean.predictors.at(each) for each in following])
    added = lines @ left.T
    if cross.ndim == 1:
        added = max(added.item(), 0.0)
        following = following[0]
    return terms.gradient - cross @ mean.moved, terms.curvature + added, following


def _within(curvature: Array, gradient: Array, low: Array, high: Array) -> Array:
    """Newton's step within bounds: the entry that most exceeds its bound is held there, in turn."""
    free = low < high
    step = np.where(free, 0.0, low)
    while free.any():
        own = gradient[free] - curvature[np.ix_(free, ~free)] @ step[~free]
        full_solve(factored(curvature[np.ix_(free, free)]), own, len(own))
        step[free] = own
        bounded = clip(step, low, high)
        excess = (step - bounded) ** 2 * (np.abs(curvature.diagonal()) + _LEAST_CURVATURE)
        if not excess.max() > 0:
            break
        worst = excess.argmax()
        step[worst] = bounded[worst]
        free[worst] = False
    return step
