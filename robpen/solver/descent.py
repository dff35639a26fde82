"""Reweighted least squares on a fixed set of columns, with the scale estimated alongside."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robpen.arrays import Array, Index
from robpen.kernels import solve_gram, weighted_lasso
from robpen.losses import Terms
from robpen.solver.objective import Fit, Objective, Status

#: Steps are measured as the root mean square change in eta, in units of sigma where it has units.
TIGHT, LOOSE = 1e-10, 1e-4
MAX_STEPS = 500
# Where eta has no units, a longer step than this outruns the quadratic approximation.
_TRUST = 1.5
# Steps along which the loss has this little curvature head for infinite coefficients.
_FLAT = 1e-8
# A concave penalty is linearized again at most this often before the rows are reweighted.
_LINEARIZATIONS = 10
# Extrapolation uses this many earlier steps, and only once steps are this short.
_HISTORY, _NEAR = 3, 0.2


@dataclass(frozen=True)
class Shrinkage:
    """A penalty as the kernel needs it: group bounds, slopes at given coefficients, a ridge."""

    bounds: Index
    slopes: Callable[[Array], Array]
    #: The Hessian of the quadratic part.
    ridge: Array | None = None


def descend(
    objective: Objective,
    Z: Array,
    groups: Index,
    coef: Array,
    scale: float,
    shrinkage: Shrinkage | None = None,
    *,
    floor: float = 0.0,
    tolerance: float = TIGHT,
    steps: int = MAX_STEPS,
) -> Fit:
    """Solve the estimating equations for the columns in the rows of ``Z``, from ``coef``.

    A free scale is held at ``floor`` if it would fall below it.
    """
    loss, rows, family = objective.loss, objective.rows, objective.loss.family
    memory: dict = {}
    pace = _Pace(family.smooth, scale if family.linear else 1.0, shrinkage is not None)
    # If the loss is not defined at the start, the way back leads to the first column alone.
    sound = coef * (np.arange(len(coef)) == 0)
    status = Status.UNFINISHED
    for count in range(steps + 1):
        coef, eta, terms, gradient = _evaluate(objective, Z, coef, sound, scale, memory)
        if count == steps:
            break
        sound, divisor = coef, terms.divisor(rows)
        weights = terms.weight * rows.share
        gram = (Z * weights) @ Z.T
        if shrinkage is None:
            target = coef + solve_gram(gram, gradient)
        else:
            target = _shrink(gram / divisor, gradient / divisor, coef, shrinkage)
        new_scale, ending = _next_scale(objective, terms, eta, scale, floor, len(Z) * (not shrinkage))

        moved = (target - coef) @ Z
        if family.linear:
            moved = np.minimum(np.abs(moved) / scale, 1e30)
            # Rounding in eta sets a limit to the accuracy.
            slack = 1e-15 * math.sqrt(coef @ coef) / scale
        else:
            bend = weights @ moved**2 / divisor
            # Far out in the tails, eta may move a lot without moving the mean.
            moved, slack = moved / (1 + np.abs(eta) / 20), 0.0
        length = math.sqrt((rows.share * terms.kept) @ moved**2)
        size = length + abs(math.log(new_scale / scale))
        settled = memory.get("settled", True) and np.array_equal(target != 0, coef != 0)
        if size < max(tolerance, slack, 0 if family.smooth else 1e-7) and (settled or not size):
            status = ending
            break
        reach = 1.0
        if not family.linear:
            if length > 1e-3 and bend < _FLAT * length**2:
                status = Status.SEPARATED
                break
            reach = min(1.0, _TRUST / max(math.sqrt(bend * divisor / (weights.sum() + 1e-300)), 1e-9))
        coef, scale = pace.advance(coef, scale, target, new_scale, size, reach)
        if family.free_scale:
            scale = min(max(scale, objective.scale_range[0]), objective.scale_range[1])
    return Fit(groups, coef, scale, eta, terms, status)


def _evaluate(
    objective: Objective, Z: Array, coef: Array, sound: Array, scale: float, memory: dict
) -> tuple[Array, Array, Terms, Array]:
    """The rows' terms at ``coef``, or as near to it from ``sound`` as the loss is defined."""
    rows = objective.rows
    for _ in range(60):
        eta = coef @ Z + rows.offset
        terms = objective.loss.terms(rows, eta, scale, memory)
        scores = terms.score * rows.share
        if math.isfinite(scores.sum()):
            return coef, eta, terms, Z @ scores
        coef = (coef + sound) / 2
    raise ValueError(
        "the loss is not defined at the fitted means: q must be strictly concave, and a variance "
        "function positive, over the range of the response"
    )


def _shrink(gram: Array, gradient: Array, coef: Array, shrinkage: Shrinkage) -> Array:
    """Minimize the quadratic approximation plus the penalty, as a series of weighted lassos."""
    if shrinkage.ridge is not None:
        gram += shrinkage.ridge
        gradient -= shrinkage.ridge @ coef
    coef, slopes, first = coef.copy(), shrinkage.slopes(coef), 0.0
    for _ in range(_LINEARIZATIONS):
        weighted_lasso(gram, gradient, coef, shrinkage.bounds, slopes)
        before, slopes = slopes, shrinkage.slopes(coef)
        change = 0.0 if slopes is before else np.abs(slopes - before).sum()
        first = first or change
        if change <= 0.1 * first:
            break
    return coef


def _next_scale(
    objective: Objective, terms: Terms, eta: Array, scale: float, floor: float, fitted: int
) -> tuple[float, Status]:
    """One scoring step for the scale, and the status if the iterations end there."""
    if terms.scale_score is None:
        return scale, Status.CONVERGED
    rows, family = objective.rows, objective.loss.family
    curvature = terms.scale_weight
    curvature = curvature if np.ndim(curvature) == 0 else rows.share @ curvature
    step = float(rows.share @ terms.scale_score) / max(float(curvature), 1e-100)
    # This form of the step lands on the solution at once in least squares.
    robust = objective.loss.robustness > 0
    new = scale * math.sqrt(min(max(1 + 2 * step, 0.1), 10 if robust or not family.linear else 1e100))
    low, high = objective.scale_range
    if robust and rows.share @ terms.kept < 0.9:
        floor = max(floor, family.least_scale(rows, eta, fitted))
    if new < floor and floor > 1.001 * low:
        return floor, Status.COLLAPSED
    if new <= low:
        return low, Status.EXACT if family.name != "negative_binomial" else Status.CONVERGED
    return min(new, high), Status.CONVERGED


class _Pace:
    """Chooses each iterate: damped when the steps swing back and forth, and extrapolated by
    Anderson's method while they shrink, so that only a stable solution attracts it."""

    def __init__(self, smooth: bool, unit: float, sparse: bool) -> None:
        self._smooth, self._unit, self._sparse = smooth, unit, sparse
        self._targets: list[Array] = []
        self._steps: list[Array] = []
        self._size, self._damping = math.inf, 1.0

    def advance(
        self, coef: Array, scale: float, target: Array, new_scale: float, size: float, reach: float
    ) -> tuple[Array, float]:
        """The next coefficients and scale, given the ones that a plain step leads to."""
        if not self._smooth:
            return target, new_scale
        goal, step = np.empty((2, len(coef) + 1))
        goal[:-1], goal[-1] = target, self._unit * math.log(new_scale)
        step[:-1], step[-1] = target - coef, self._unit * math.log(new_scale / scale)
        if size > 0.8 * self._size and step @ self._steps[-1] < 0:
            self._damping /= 2
        elif size < 0.5 * self._size or step @ self._steps[-1] > 0:
            self._damping = min(1.0, 1.25 * self._damping)
        steady = size < min(self._size, _NEAR) and (
            not self._sparse or np.array_equal(target != 0, coef != 0)
        )
        keep = 1 + _HISTORY * steady
        self._targets, self._steps = [*self._targets, goal][-keep:], [*self._steps, step][-keep:]
        self._size = size
        point = self._extrapolate(goal, step) if len(self._steps) > 1 else None
        if point is None:
            reach *= self._damping
            if reach == 1:
                return target, new_scale
            point = goal - (1 - reach) * step
        return point[:-1], math.exp(point[-1] / self._unit)

    def _extrapolate(self, goal: Array, step: Array) -> Array | None:
        changes = step - np.array(self._steps[-2::-1])
        shares = solve_gram(changes @ changes.T, changes @ step)
        jump = shares @ (goal - np.array(self._targets[-2::-1]))
        if self._sparse:
            jump *= goal != 0
        point = goal - jump
        if jump @ jump > 400 * (step @ step) or abs(jump[-1]) > self._unit:
            return None
        return None if self._sparse and np.any(point[:-1] * goal[:-1] < 0) else point
