"""Reweighted least squares on a fixed set of columns, with the nuisance parameters alongside."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from robpen.arrays import Array, Index, clip
from robpen.columns.spread import Spread
from robpen.densities.base import Kink
from robpen.families.shape import values_of
from robpen.kernels.anderson import advance, first_state
from robpen.kernels.lasso import weighted_lasso
from robpen.levels import Absorbed
from robpen.losses.base import Terms
from robpen.parallel import tick
from robpen.solver.blocks import Limits, MeanStep, Nuisance, NuisanceTerms, Step, joint_step
from robpen.solver.objective import Fit, Objective, Status, curvature_unit
from robpen.solver.predictors import Predictors
from robpen.solver.shrinkage import Shrinkage
from robpen.solver.steering import Steering
from robpen.solver.stride import Stride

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
# Steps this short that no longer shrink are rounding. Nor is more accuracy worth its time among
# thousands of levels, of which a few lie in very flat valleys.
_ATTAINABLE = 1e-8


def rough_tolerance(objective: Objective) -> float:
    """A quarter of a coefficient's standard error, which is enough to compare fits by."""
    # Outside the linear model, steps are not in units of the noise, which may be much smaller.
    share = 0.25 if objective.loss.family.location else 0.05
    return share / math.sqrt(max(objective.rows.n, 100))


class FreeSpread(NamedTuple):
    """A spread whose slopes are to be fitted too, and the matrix that holds its columns."""

    start: Spread
    X: Any


def descend(
    objective: Objective,
    Z: Array,
    groups: Index,
    coef: Array,
    scale: float,
    shrinkage: Shrinkage | None = None,
    *,
    quadratic: Array | None = None,
    spread: FreeSpread | None = None,
    floor: float = 0.0,
    tolerance: float = TIGHT,
    steps: int = MAX_STEPS,
) -> Fit:
    """Solve the estimating equations for the columns in the rows of ``Z``, from ``coef``.

    ``quadratic`` is the Hessian of a further, quadratic penalty. A free scale is held at
    ``floor`` if it would fall below it. A shape sets out from that of the objective's family.
    """
    start = Nuisance(objective.loss.family, scale, spread and spread.start)
    X = spread and spread.X
    descent = _Descent(objective, Z, X, groups, coef, start, shrinkage, quadratic, floor, tolerance)
    for _ in range(steps):
        tick()
        if (fit := descent.step()) is not None:
            return fit
    return descent.unfinished()


class _Goal(NamedTuple):
    """Where an undamped step leads: the coefficients, their move in eta, and the other blocks."""

    coef: Array
    moved: Array
    step: Step
    #: The loss's curvature along the whole step, if the blocks step together.
    curvature: float | None = None


class _Descent:
    """The iterate: the coefficients of the columns and of any levels, and the nuisance blocks."""

    def __init__(
        self,
        objective: Objective,
        Z: Array,
        X: Any,
        groups: Index,
        coef: Array,
        nuisance: Nuisance,
        shrinkage: Shrinkage | None,
        quadratic: Array | None,
        floor: float,
        tolerance: float,
    ) -> None:
        rows = objective.rows
        family = nuisance.family
        self.loss = objective.loss
        self.rows = rows
        self.shrinkage = shrinkage
        self.quadratic = quadratic
        self.groups = groups
        #: The matrix that holds the columns of a free spread.
        self.X = X
        self.k = len(coef)
        self.predictors = Predictors(Z, family.predictors, rows.levels)
        self.kink = Kink(tolerance)
        self.steering = Steering(quadratic, exact=rows.levels is not None or not family.smooth)
        self.unpenalized = shrinkage is None and quadratic is None
        fitted = self.k * self.unpenalized + rows.absorbed
        self.limits = Limits(*objective.scale_range, self.loss.robustness > 0, fitted, floor)
        if rows.levels is not None:
            coef = np.append(coef, objective.first_effects(coef @ Z + rows.offset))
            tolerance = max(tolerance, _ATTAINABLE)
        self.coef = coef
        self.nuisance = nuisance
        self.unit = family.unit(nuisance.scale)
        self.has_others = len(nuisance.others) > 0
        self.last_size = math.inf
        self.last_change = np.zeros(len(nuisance.others))
        self.tolerance = max(tolerance, 0.0 if family.smooth else _KINKED)
        self.history, self.damping = first_state(len(coef) + 1 + len(nuisance.others))
        held = quadratic is not None and quadratic.diagonal()[family.predictors :].all()
        self.may_separate = bool(family.weak_precision) and not held
        # If the loss is not defined at the start, the way back leads to the first column alone.
        self.defined = coef * (np.arange(len(coef)) < family.predictors)

    def step(self) -> Fit | None:
        """Move the iterate; or give the fit, if the iterations end here."""
        eta, terms = self._evaluate()
        rows = self.rows
        coef = self.coef
        k = self.k
        family = self.nuisance.family
        scale = self.nuisance.scale
        weights = terms.weight * rows.share
        within_levels = _WithinLevels(self.predictors, weights, family.trust * self.unit)
        goal = self._goal(within_levels, eta, terms, weights)
        stride = own = Stride.of(
            family, scale, goal.moved, eta, rows.share, terms.robustness_weight, weights
        )
        if rows.levels is not None:
            # A level whose responses all lie at a bound runs off alone, and loses its weight.
            counted = np.minimum(terms.robustness_weight, terms.weight / (weights.sum() + 1e-300))
            stride = Stride.of(family, scale, goal.moved, eta, rows.share, counted, weights)
            stride = stride._replace(largest=min(stride.largest, 3 * stride.length))
            within = within_levels.columns.at(goal.coef[:k] - coef[:k])
            own = Stride.of(
                family, scale, within, eta, rows.share, terms.robustness_weight, weights
            )
        elif goal.curvature is not None:
            own = own._replace(curvature=goal.curvature / family.unit(scale) ** 2)

        change = goal.step.change
        size = max(stride.length, stride.largest / 3)
        size += np.abs(change).max() if self.has_others else abs(change)
        # Rounding in eta sets a limit to the accuracy.
        small = size < self.tolerance + 3e-15 * math.sqrt(coef @ coef) / family.unit(scale)
        small |= self.last_size <= size < _ATTAINABLE
        self.last_size = size
        if small and self.kink.settled and np.array_equal(goal.coef[:k] != 0, coef[:k] != 0):
            if not family.smooth:
                # At the kink, even so short a step changes a row's score: to its subgradient.
                terms = terms._replace(score=terms.score - terms.weight * goal.moved)
            # A step has no part along a direction whose rows have run so far as to lose all weight.
            ran_off = self.steering.lost_a_direction
            # Between separated classes, only the bound on the gap has stopped the slopes.
            ran_off |= family.shape is not None and not family.shape.inside.all() and self._far_out
            ran_off &= self.may_separate
            return self._fit(eta, terms, Status.SEPARATED if ran_off else goal.step.status)
        if self.may_separate and own.length > 1e-3:
            least = _FLAT * curvature_unit(family, scale) * terms.divisor(rows)
            if own.curvature < least * own.length**2:
                return self._fit(eta, terms, Status.SEPARATED)

        if self.has_others:
            self._adapt_radius(np.atleast_1d(change)[family.free_scale :])
        reach = own.reach(family)
        if small or not family.smooth:
            self.coef = goal.coef - (1 - reach) * (goal.coef - coef)
            self.nuisance = goal.step.nuisance
        else:
            self._advance(goal, size, reach)
        return None

    def _adapt_radius(self, change: Array) -> None:
        """Halve the longest step of a parameter that swings back and forth. The expected curvature
        is no guide to it, as for a skewness near 0, where the loss has a cusp."""
        swings = change * self.last_change < -(self.last_change**2) / 2
        radius = self.limits.radius * np.where(swings, 0.5, 1.1)
        self.limits = self.limits._replace(radius=np.minimum(radius, 1.0))
        self.last_change = change

    def unfinished(self) -> Fit:
        """The fit at the iterate, once the steps have run out."""
        status = Status.SEPARATED if self._far_out and self.may_separate else Status.UNFINISHED
        return self._fit(*self._evaluate(), status)

    @property
    def _far_out(self) -> bool:
        """Whether the coefficients of a bounded response are too large to be believed."""
        slopes = self.coef[: self.k]
        family = self.nuisance.family
        return bool(family.bounded and family.weak_precision * (slopes @ slopes) > _RUNAWAY**2)

    def _fit(self, eta: Array, terms: Terms, status: Status) -> Fit:
        return Fit(
            groups=self.groups,
            coef=self.coef[: self.k],
            scale=self.nuisance.scale,
            eta=eta,
            terms=terms,
            status=status,
            effects=None if self.rows.levels is None else self.coef[self.k :],
            shape=values_of(self.nuisance.family),
            spread=self.nuisance.spread,
        )

    def _evaluate(self) -> tuple[Array, Terms]:
        """eta and the rows' terms. The iterate first goes back to where the loss is defined."""
        now = self.nuisance
        if now.family is not self.loss.family:
            self.loss = replace(self.loss, family=now.family)
        for _ in range(_HALVINGS):
            eta = self.predictors.at(self.coef) + self.rows.offset
            if now.spread is not None:
                self.spread_columns = now.spread.standardized(self.X, eta)
                self.rows = replace(
                    self.rows, relative_sigma=now.spread.relative_sigma(self.spread_columns)
                )
            terms = self.loss.terms(self.rows, eta, now.scale, self.kink)
            if math.isfinite((terms.score @ self.rows.share).sum()):
                self.defined = self.coef
                self.kink = terms.kink or self.kink
                return eta, terms
            self.coef = (self.coef + self.defined) / 2
        raise ValueError(
            "the loss is not defined at the fitted means: q must be strictly concave, and a "
            "variance function positive, over the range of the response"
        )

    def _goal(self, within: "_WithinLevels", eta: Array, terms: Terms, weights: Array) -> _Goal:
        rows = self.rows
        coef = self.coef
        steering = self.steering
        divisor = 1.0 if self.unpenalized else terms.divisor(rows)
        steering.update(within.columns, weights if self.unpenalized else weights / divisor)
        scores = terms.score * rows.share
        slopes = coef[: self.k]
        gradient = within.columns.total(scores) / divisor
        if self.quadratic is not None:
            gradient -= self.quadratic @ slopes
        if self.shrinkage is None:
            slopes = slopes + steering.solve(gradient)
        else:
            slopes = _shrink(steering.matrix, gradient, slopes, self.shrinkage)
        target = within.completed(coef, slopes, scores)
        moved = self.predictors.at(target - coef)
        if terms.nuisance_score is None:
            return _Goal(target, moved, Step(self.nuisance, Status.CONVERGED))

        def solve(values: Array) -> Array:
            totals = within.columns.total(values) / divisor
            if self.shrinkage is None:
                return within.linear(steering.solve(totals), values)
            # Which coefficients a lasso will move is not known, so only unshrunk ones follow.
            unshrunk = (self.shrinkage.slopes(slopes) == 0)[self.shrinkage.groups.owner]
            return within.linear(steering.solve_among(unshrunk, totals), values)

        others = self._nuisance_terms(terms)
        mean = MeanStep(self.predictors, weights, moved, solve)
        step = joint_step(self.nuisance, others, mean, self.limits, rows, eta)
        if others.ratio is None:
            return _Goal(target, moved, step)
        target = target + step.following
        moved = self.predictors.at(target - coef)
        along = weights @ (moved + np.dot(step.change, others.ratio)) ** 2
        along += np.dot(step.change, np.dot(others.curvature, step.change))
        return _Goal(target, moved, step, float(along))

    def _nuisance_terms(self, terms: Terms) -> NuisanceTerms:
        share = self.rows.share
        spread = self.nuisance.spread
        scores = terms.nuisance_score
        curvatures = terms.nuisance_weight
        curvature = curvatures if isinstance(curvatures, float) else curvatures @ share
        found = NuisanceTerms(scores @ share, curvature, terms.coupling)
        if spread is None:
            return found
        columns = self.spread_columns * spread.follows(self.spread_columns)
        return found.with_spread(scores * share, curvatures * share, columns)

    def _advance(self, goal: _Goal, size: float, reach: float) -> None:
        """Damp or extrapolate the step. The nuisance parameters join in, in the units of eta."""
        point = self._as_vector(self.coef, self.nuisance)
        target = self._as_vector(goal.coef, goal.step.nuisance)
        signed = self.k * (self.shrinkage is not None)
        advance(point, target, self.history, self.damping, size, reach, signed)
        count = len(self.coef)
        now = self.nuisance
        self.coef = point[:count]
        if now.family.free_scale:
            scale = math.exp(point[count] / self.unit)
            now = Nuisance(
                now.family, min(max(scale, self.limits.low), self.limits.high), now.spread
            )
        self.nuisance = now.with_others(point[count + 1 :] / self.unit) if self.has_others else now

    def _as_vector(self, coef: Array, nuisance: Nuisance) -> Array:
        vector = np.empty(self.history.shape[-1])
        vector[: len(coef)] = coef
        vector[len(coef)] = self.unit * math.log(nuisance.scale)
        if self.has_others:
            vector[len(coef) + 1 :] = self.unit * nuisance.others
        return vector


class _WithinLevels:
    """The columns on which one step is taken: what the levels, if any, leave of them."""

    def __init__(self, predictors: Predictors, weights: Array, trust: float) -> None:
        self.columns = predictors
        self._absorbed = None
        self._trust = trust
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
        levels = self._absorbed.levels
        k = len(slopes)
        limit = self._trust / levels.heights
        own = clip(self._absorbed.solve(levels.total(scores)), -limit, limit)
        return np.append(slopes, coef[k:] + own - (slopes - coef[:k]) @ self._through)


def _shrink(gram: Array, gradient: Array, coef: Array, shrinkage: Shrinkage) -> Array:
    """Minimize the quadratic approximation plus the penalty, as a series of weighted lassos."""
    coef, slopes, first = coef.copy(), shrinkage.slopes(coef), 0.0
    for _ in range(_LINEARIZATIONS):
        weighted_lasso(gram, gradient, coef, shrinkage.groups.bounds, slopes, TIGHT)
        before = slopes
        slopes = shrinkage.slopes(coef)
        change = np.abs(slopes - before).sum()
        first = first or change
        if change <= 0.3 * first:
            break
    return coef
