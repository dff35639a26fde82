"""Reweighted least squares on a fixed set of columns, with the scale estimated alongside."""

import math
from typing import NamedTuple

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index, clip
from robpen.densities.base import Kink
from robpen.families import Family
from robpen.kernels.anderson import advance, first_state, measure
from robpen.kernels.lasso import weighted_lasso
from robpen.levels import Absorbed
from robpen.losses.base import Terms, mean
from robpen.parallel import tick
from robpen.solver.blocks import scale_block
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.predictors import Predictors
from robpen.solver.shrinkage import Shrinkage
from robpen.solver.steering import Steering

#: Steps are measured by the change in eta, in units of sigma where it has units.
TIGHT, LOOSE = 1e-10, 1e-4
# The default of ``maxiter``. A fit usually takes ten to thirty steps.
MAX_STEPS = 500
# Steps along which the loss has this little curvature head for infinite coefficients.
_FLAT = 1e-8
# Where only some classes separate, the steps can circle far out instead: beyond this many standard
# deviations of the weak prior.
_RUNAWAY = 10.0
# A concave penalty is linearized again at most this often before the rows are reweighted.
_LINEARIZATIONS = 10
# So many halvings take a step back to its start, but for rounding.
_HALVINGS = 60
# A density with a kink is solved with the kink rounded, which limits the accuracy to this.
_KINKED = 1e-7
# Among thousands of levels, a few lie in valleys so flat that more accuracy takes too long.
_ABSORBING = 1e-8


def rough_tolerance(objective: Objective) -> float:
    """A quarter of a coefficient's standard error, which is enough to compare fits by."""
    # Outside the linear model, steps are not in units of the noise, which may be much smaller.
    share = 0.25 if objective.loss.family.location else 0.05
    return share / math.sqrt(max(objective.rows.n, 100))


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
            moved, eta = np.abs(moved).max(axis=0), np.abs(eta).max(axis=0)
            rows = (*rows[:2], curvatures / (moved**2 + 1e-300))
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
    descent = _Descent(objective, Z, groups, coef, scale, shrinkage, quadratic, floor, tolerance)
    for _ in range(steps):
        tick()
        if (fit := descent.step()) is not None:
            return fit
    return descent.unfinished()


class _Descent:
    """The iterate: the coefficients of the columns and of any levels, and the scale."""

    def __init__(
        self,
        objective: Objective,
        Z: Array,
        groups: Index,
        coef: Array,
        scale: float,
        shrinkage: Shrinkage | None,
        quadratic: Array | None,
        floor: float,
        tolerance: float,
    ) -> None:
        self.objective, self.rows, self.family = objective, objective.rows, objective.loss.family
        self.groups, self.k, self.floor = groups, len(coef), floor
        self.shrinkage, self.quadratic = shrinkage, quadratic
        rows, family = self.rows, self.family
        self.predictors, self.kink = Predictors(Z, family.predictors, rows.levels), Kink(tolerance)
        self.steering = Steering(quadratic, exact=rows.levels is not None or not family.smooth)
        if rows.levels is not None:
            coef = np.append(coef, objective.first_effects(coef @ Z + rows.offset))
            tolerance = max(tolerance, _ABSORBING)
        self.tolerance = max(tolerance, 0.0 if family.smooth else _KINKED)
        self.coef, self.scale, self.unit = coef, scale, family.unit(scale)
        self.history, self.damping = first_state(len(coef) + 1)
        held = quadratic is not None and quadratic.diagonal()[family.predictors :].all()
        self.may_separate = bool(family.weak_precision) and not held
        # If the loss is not defined at the start, the way back leads to the first column alone.
        self.defined = coef * (np.arange(len(coef)) < family.predictors)

    def step(self) -> Fit | None:
        """Move the iterate; or give the fit, if the iterations end here."""
        (eta, terms), rows, family, k = self._evaluate(), self.rows, self.family, self.k
        coef, scale = self.coef, self.scale
        weights = terms.weight * rows.share
        frame = _Frame(self.predictors, weights, family.trust * self.unit)
        target, moved, new_scale, ending = self._goal(frame, eta, terms, weights)
        stride = own = Stride.of(family, scale, moved, eta, rows.share, terms.kept, weights)
        if rows.levels is not None:
            # A level whose responses all lie at a bound runs off alone, and loses its weight.
            counted = np.minimum(terms.kept, terms.weight / (weights.sum() + 1e-300))
            stride = Stride.of(family, scale, moved, eta, rows.share, counted, weights)
            stride = stride._replace(largest=min(stride.largest, 3 * stride.length))
            within = frame.columns.at(target[:k] - coef[:k])
            own = Stride.of(family, scale, within, eta, rows.share, terms.kept, weights)
        size = max(stride.length, stride.largest / 3) + abs(math.log(new_scale / scale))
        # Rounding in eta sets a limit to the accuracy.
        small = size < self.tolerance + 3e-15 * math.sqrt(coef @ coef) / family.unit(scale)
        if small and self.kink.settled and np.array_equal(target[:k] != 0, coef[:k] != 0):
            if not family.smooth:
                # At the kink, even so short a step changes a row's score: to its subgradient.
                terms = terms._replace(score=terms.score - terms.weight * moved)
            # A step has no part along a direction whose rows have run so far as to lose all weight.
            ran_off = self.may_separate and self.steering.lost_a_direction
            return self._fit(eta, terms, Status.SEPARATED if ran_off else ending)
        flat = self.may_separate and own.curvature < _FLAT * own.length**2 * terms.divisor(rows)
        if flat and own.length > 1e-3:
            return self._fit(eta, terms, Status.SEPARATED)
        reach = own.reach(family)
        if small or not family.smooth:
            self.coef, self.scale = target - (1 - reach) * (target - coef), new_scale
        else:
            self._advance(target, new_scale, size, reach)
        return None

    def unfinished(self) -> Fit:
        """The fit at the iterate, once the steps have run out."""
        slopes = self.coef[: self.k]
        far = self.family.bounded and self.family.weak_precision * (slopes @ slopes) > _RUNAWAY**2
        status = Status.SEPARATED if far and self.may_separate else Status.UNFINISHED
        return self._fit(*self._evaluate(), status)

    def _fit(self, eta: Array, terms: Terms, status: Status) -> Fit:
        effects = None if self.rows.levels is None else self.coef[self.k :]
        coef = self.coef[: self.k]
        return Fit(self.groups, coef, self.scale, eta, terms, status, effects=effects)

    def _evaluate(self) -> tuple[Array, Terms]:
        """eta and the rows' terms. The iterate first goes back to where the loss is defined."""
        for _ in range(_HALVINGS):
            eta = self.predictors.at(self.coef) + self.rows.offset
            terms = self.objective.loss.terms(self.rows, eta, self.scale, self.kink)
            if math.isfinite((terms.score @ self.rows.share).sum()):
                self.defined, self.kink = self.coef, terms.kink or self.kink
                return eta, terms
            self.coef = (self.coef + self.defined) / 2
        raise ValueError(
            "the loss is not defined at the fitted means: q must be strictly concave, and a "
            "variance function positive, over the range of the response"
        )

    def _goal(
        self, frame: "_Frame", eta: Array, terms: Terms, weights: Array
    ) -> tuple[Array, Array, float, Status]:
        """Where a plain step leads: the coefficients, the move in eta, the scale and its status."""
        rows, coef, steering = self.rows, self.coef, self.steering
        plain, slopes = self.shrinkage is None and self.quadratic is None, coef[: self.k]
        scores, divisor = terms.score * rows.share, 1.0 if plain else terms.divisor(rows)
        steering.update(frame.columns, weights if plain else weights / divisor)
        gradient = frame.columns.total(scores) / divisor
        if self.quadratic is not None:
            gradient -= self.quadratic @ slopes
        if self.shrinkage is None:
            slopes = slopes + steering.solve(gradient)
        else:
            slopes = _shrink(steering.matrix, gradient, slopes, self.shrinkage)
        target = frame.completed(coef, slopes, scores)
        moved = self.predictors.at(target - coef)
        if terms.scale_score is None:
            return target, moved, self.scale, Status.CONVERGED

        def solve(values: Array) -> Array:
            return frame.linear(steering.solve(frame.columns.total(values) / divisor), values)

        step = scale_block(
            mean(terms.scale_score, rows),
            mean(terms.scale_weight, rows),
            terms.coupling,
            weights,
            moved,
            self.predictors,
            # Under a lasso, which coefficients may move is not known beforehand.
            solve if self.shrinkage is None else None,
        )
        fitted = self.k * plain + rows.absorbed
        scale, ending = _next_scale(
            self.objective, eta, self.scale, step.length, self.floor, fitted
        )
        if terms.coupling is not None:
            target = target + step.following * math.log(scale / self.scale)
            moved = self.predictors.at(target - coef)
        return target, moved, scale, ending

    def _advance(self, target: Array, scale: float, size: float, reach: float) -> None:
        """Damp or extrapolate the step. The log of the scale joins in, in the units of eta."""
        point, goal = np.empty((2, len(target) + 1))
        point[:-1], point[-1] = self.coef, self.unit * math.log(self.scale)
        goal[:-1], goal[-1] = target, self.unit * math.log(scale)
        signed = self.k * (self.shrinkage is not None)
        advance(point, goal, self.history, self.damping, size, reach, signed)
        self.coef = point[:-1]
        if self.family.free_scale:
            low, high = self.objective.scale_range
            self.scale = min(max(math.exp(point[-1] / self.unit), low), high)


class _Frame:
    """The columns on which one step is taken: what the levels, if any, leave of them."""

    def __init__(self, predictors: Predictors, weights: Array, trust: float) -> None:
        self.columns, self._absorbed, self._trust = predictors, None, trust
        if predictors.levels is not None:
            self._absorbed = Absorbed(predictors.levels, weights)
            left, self._through = self._absorbed.within(predictors.Z)
            self.columns = Predictors(left)

    def linear(self, slopes: Array, values: Array) -> Array:
        """The least squares coefficients for weighted ``values``, given those of the columns."""
        if self._absorbed is None:
            return slopes
        own = self._absorbed.solve(self._absorbed.levels.total(values))
        return np.append(slopes, own - slopes @ self._through)

    def completed(self, coef: Array, slopes: Array, scores: Array) -> Array:
        """New coefficients for the columns, followed by those that then suit the levels."""
        if self._absorbed is None:
            return slopes
        levels, k = self._absorbed.levels, len(slopes)
        limit = self._trust / levels.heights
        own = clip(self._absorbed.solve(levels.total(scores)), -limit, limit)
        return np.append(slopes, coef[k:] + own - (slopes - coef[:k]) @ self._through)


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
    objective: Objective, eta: Array, scale: float, step: float, floor: float, fitted: int
) -> tuple[float, Status]:
    """The scale after a step in its log, within its bounds; and the status if it stays there."""
    rows, family, robust = objective.rows, objective.loss.family, objective.loss.robustness > 0
    new, (low, high) = scale_step(family, scale, step, robust), objective.scale_range
    if robust:
        floor = max(floor, family.supported_scale(rows, eta, fitted, new))
    if new < floor and floor > 1.001 * low:
        return min(floor, high), Status.COLLAPSED
    if new <= low:
        return low, Status.EXACT if family.exact_at_floor else Status.CONVERGED
    return min(new, high), Status.CONVERGED
