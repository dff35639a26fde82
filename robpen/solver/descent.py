"""Reweighted least squares on a fixed set of columns, with the scale estimated alongside."""

import math
from typing import Any, NamedTuple

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index, clip
from robpen.densities.base import Kink
from robpen.families import Family
from robpen.kernels.cholesky import solve_gram
from robpen.kernels.lasso import weighted_lasso
from robpen.kernels.pace import advance, first_pace, measure
from robpen.levels import Absorbed
from robpen.losses.base import Terms, mean
from robpen.parallel import tick
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.predictors import Predictors
from robpen.solver.shrinkage import Shrinkage

#: Steps are measured by the change in eta, in units of sigma where it has units.
TIGHT, LOOSE = 1e-10, 1e-4
MAX_STEPS = 500
# Steps along which the loss has this little curvature head for infinite coefficients.
_FLAT = 1e-8
# A concave penalty is linearized again at most this often before the rows are reweighted.
_LINEARIZATIONS = 10
# A density with a kink is solved with the kink rounded, which limits the accuracy to this.
_KINKED = 1e-7
# Among thousands of levels, a few lie in valleys so flat that more accuracy takes too long.
_ABSORBING = 1e-8


class Stride(NamedTuple):
    """How far a step moves the rows that count."""

    #: The root mean square and the largest of the moves, and the loss's curvature along them.
    length: float
    largest: float
    bend: float

    @classmethod
    def of(cls, family: Family, scale: float, moved: Array, eta: Array, *rows: Array) -> "Stride":
        """``rows`` are each row's share, robustness weight and curvature."""
        if moved.ndim > 1:
            bends = np.sum(moved * rowwise.times(rows[2], moved), axis=0)
            moved, eta = np.abs(moved).max(axis=0), np.abs(eta).max(axis=0)
            rows = (*rows[:2], bends / (moved**2 + 1e-300))
        return cls(*measure(moved, eta, *rows, family.unit(scale), family.fade))

    def reach(self, family: Family) -> float:
        """The share of the step that the quadratic approximation can be trusted for."""
        return 1.0 if self.largest <= family.trust else family.trust / self.largest


def descend(
    objective: Objective,
    Z: Array,
    groups: Index,
    coef: Array,
    scale: float,
    shrinkage: Shrinkage | None = None,
    *,
    quadratic: Array | None = None,
    floor: float = 0.0,
    tolerance: float = TIGHT,
    steps: int = MAX_STEPS,
) -> Fit:
    """Solve the estimating equations for the columns in the rows of ``Z``, from ``coef``.

    ``quadratic`` is the Hessian of a further, quadratic penalty. A free scale is held at
    ``floor`` if it would fall below it.
    """
    rows, family, k = objective.rows, objective.loss.family, len(coef)
    predictors, kink = Predictors(Z, family.predictors, rows.levels), Kink(tolerance)
    if rows.levels is not None:
        coef = np.append(coef, objective.first_effects(coef @ Z + rows.offset))
        tolerance = max(tolerance, _ABSORBING)
    # The iterate holds the coefficients and then the log scale, both in the units of eta.
    unit, (history, pace) = family.unit(scale), first_pace(len(coef) + 1)
    plain = shrinkage is None and quadratic is None
    fitted, signed = k * plain + rows.absorbed, k * (shrinkage is not None)
    tolerance = max(tolerance, 0.0 if family.smooth else _KINKED)
    may_separate = bool(family.weak_precision) and quadratic is None
    # If the loss is not defined at the start, the way back leads to the first column alone.
    defined = coef * (np.arange(len(coef)) < family.predictors)
    status, reach_of_level = Status.UNFINISHED, family.trust * unit
    for count in range(steps + 1):
        tick()
        coef, eta, terms = _evaluate(objective, predictors, coef, defined, scale, kink)
        if count == steps:
            break
        defined, weights, kink = coef, terms.weight * rows.share, terms.kink or kink
        scores, frame = terms.score * rows.share, _Frame(predictors, weights, reach_of_level)
        gram, gradient = frame.columns.gram(weights), frame.columns.total(scores)
        if not plain:
            divisor = terms.divisor(rows)
            gram, gradient = gram / divisor, gradient / divisor
        if quadratic is not None:
            gram, gradient = gram + quadratic, gradient - quadratic @ coef[:k]
        tie = terms.tie if plain else None
        # Where they are tied, the scale steps as if the coefficients followed it, and then they do.
        cross = None if tie is None else weights * tie.ratio
        follow = None if cross is None else solve_gram(gram.copy(), frame.columns.total(cross))
        if shrinkage is None:
            slopes = coef[:k] + solve_gram(gram, gradient)
        else:
            slopes = _shrink(gram, gradient, coef[:k], shrinkage)
        target = frame.completed(coef, slopes, scores)
        moved = predictors.at(target - coef)
        tied = (0.0, 1.0) if tie is None or cross is None else (cross @ moved, tie.left)
        new_scale, ending = _next_scale(objective, terms, eta, scale, floor, fitted, *tied)
        if follow is not None and cross is not None:
            growth = math.log(new_scale / scale)
            target = frame.completed(coef, slopes - follow * growth, scores - cross * growth)
            moved = predictors.at(target - coef)

        stride = own = Stride.of(family, scale, moved, eta, rows.share, terms.kept, weights)
        if rows.levels is not None:
            # A level whose responses all lie at a bound runs off alone, and loses its weight.
            counted = np.minimum(terms.kept, terms.weight / (weights.sum() + 1e-300))
            stride = Stride.of(family, scale, moved, eta, rows.share, counted, weights)
            stride = stride._replace(largest=min(stride.largest, 3 * stride.length))
            within = frame.columns.at(slopes - coef[:k])
            own = Stride.of(family, scale, within, eta, rows.share, terms.kept, weights)
        size = max(stride.length, stride.largest / 3) + abs(math.log(new_scale / scale))
        # Rounding in eta sets a limit to the accuracy.
        small = size < tolerance + 3e-15 * math.sqrt(coef @ coef) / family.unit(scale)
        if small and kink.settled and np.array_equal(target[:k] != 0, coef[:k] != 0):
            status = ending
            if not family.smooth:
                # At the kink, even so short a step changes a row's score: to its subgradient.
                terms = terms._replace(score=terms.score - terms.weight * moved)
            break
        flat = may_separate and own.bend < _FLAT * own.length**2 * terms.divisor(rows)
        if flat and own.length > 1e-3:
            status = Status.SEPARATED
            break
        reach = own.reach(family)
        if small or not family.smooth:
            coef, scale = target - (1 - reach) * (target - coef), new_scale
            continue
        point, goal = np.empty((2, len(coef) + 1))
        point[:-1], point[-1] = coef, unit * math.log(scale)
        goal[:-1], goal[-1] = target, unit * math.log(new_scale)
        advance(point, goal, history, pace, size, reach, signed)
        coef = point[:-1]
        if family.free_scale:
            low, high = objective.scale_range
            scale = min(max(math.exp(point[-1] / unit), low), high)
    effects = None if rows.levels is None else coef[k:]
    return Fit(groups, coef[:k], scale, eta, terms, status, effects=effects)


class _Frame:
    """The columns on which one step is taken: what the levels, if any, leave of them."""

    def __init__(self, predictors: Predictors, weights: Array, trust: float) -> None:
        self.columns, self._absorbed, self._trust = predictors, None, trust
        if predictors.levels is not None:
            self._absorbed = Absorbed(predictors.levels, weights)
            left, self._through = self._absorbed.within(predictors.Z)
            self.columns = Predictors(left)

    def completed(self, coef: Array, slopes: Array, scores: Array) -> Array:
        """New coefficients for the columns, followed by those that then suit the levels."""
        if self._absorbed is None:
            return slopes
        levels, k = self._absorbed.levels, len(slopes)
        limit = self._trust / levels.heights
        own = clip(self._absorbed.solve(levels.total(scores)), -limit, limit)
        return np.append(slopes, coef[k:] + own - (slopes - coef[:k]) @ self._through)


def _evaluate(
    objective: Objective,
    predictors: Predictors,
    coef: Array,
    defined: Array,
    scale: Any,
    kink: Kink,
) -> tuple[Array, Array, Terms]:
    """The rows' terms at ``coef``, or as near to it from ``defined`` as the loss is defined."""
    rows = objective.rows
    for _ in range(60):
        eta = predictors.at(coef) + rows.offset
        terms = objective.loss.terms(rows, eta, scale, kink)
        if math.isfinite((terms.score @ rows.share).sum()):
            return coef, eta, terms
        coef = (coef + defined) / 2
    raise ValueError(
        "the loss is not defined at the fitted means: q must be strictly concave, and a variance "
        "function positive, over the range of the response"
    )


def _shrink(gram: Array, gradient: Array, coef: Array, shrinkage: Shrinkage) -> Array:
    """Minimize the quadratic approximation plus the penalty, as a series of weighted lassos."""
    coef, slopes, first = coef.copy(), shrinkage.slopes(coef), 0.0
    for _ in range(_LINEARIZATIONS):
        weighted_lasso(gram, gradient, coef, shrinkage.groups.bounds, slopes, TIGHT)
        before, slopes = slopes, shrinkage.slopes(coef)
        change = np.abs(slopes - before).sum()
        first = first or change
        if change <= 0.3 * first:
            break
    return coef


def scale_step(family: Family, scale: float, step: float, robust: bool) -> float:
    """The scale after a scoring step in its log. In least squares this lands on the solution."""
    return scale * math.sqrt(min(max(1 + 2 * step, 0.1), 10 if robust else 10**family.trust))


def _next_scale(
    objective: Objective,
    terms: Terms,
    eta: Array,
    scale: float,
    floor: float,
    fitted: int,
    taken: float,
    left: float,
) -> tuple[float, Status]:
    """One scoring step for the scale, and the status if the iterations end there.

    The coefficients' own step has ``taken`` some of its score, and ``left`` some curvature.
    """
    if terms.scale_score is None:
        return scale, Status.CONVERGED
    rows, family, robust = objective.rows, objective.loss.family, objective.loss.robustness > 0
    curvature = max(mean(terms.scale_weight, rows), 1e-100) * left
    step = (mean(terms.scale_score, rows) - taken) / curvature
    new, (low, high) = scale_step(family, scale, step, robust), objective.scale_range
    if robust:
        floor = max(floor, family.supported_scale(rows, eta, fitted, new))
    if new < floor and floor > 1.001 * low:
        return min(floor, high), Status.COLLAPSED
    if new <= low:
        return low, Status.EXACT if family.exact_at_floor else Status.CONVERGED
    return min(new, high), Status.CONVERGED
