"""One model on one data set: its columns, its start, and the fit on any support."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import optimize

from robpen.arrays import Array, Index
from robpen.columns.scaled import Columns
from robpen.kernels.cholesky import invert, least_squares
from robpen.levels import Absorbed
from robpen.losses.base import mean
from robpen.penalties import Penalty
from robpen.solver.descent import MAX_STEPS, TIGHT, descend
from robpen.solver.objective import Fit, Objective, Status, curvature_unit
from robpen.solver.predictors import Predictors
from robpen.solver.row_space import RowSpace
from robpen.solver.separation import localized, with_finite_levels
from robpen.solver.shrinkage import Shrinkage


@dataclass(frozen=True)
class Solver:
    """Fits on given columns, which stay finite and within the loss's bound."""

    objective: Objective
    columns: Columns
    max_steps: int = MAX_STEPS

    def fit(
        self,
        chosen: Index,
        coef: Array,
        scale: float,
        shrinkage: Shrinkage | None = None,
        floor: float = 0.0,
        tolerance: float = TIGHT,
    ) -> Fit:
        """The fit on the groups ``chosen``, from ``coef`` and ``scale``."""
        Z = self.columns.take(chosen)
        ridge = self.roughness(chosen)
        if shrinkage is not None and shrinkage.penalty.ridge:
            ridge = np.diag(shrinkage.ridge[shrinkage.groups.owner]) + (
                0 if ridge is None else ridge
            )
            shrinkage = shrinkage if shrinkage.penalty.ridge < 1 else None
        limits: dict[str, Any] = {"floor": floor, "tolerance": tolerance, "steps": self.max_steps}
        run = partial(descend, self.objective, Z, chosen, coef, scale, shrinkage, **limits)

        def restrained(restraint: Array) -> Fit:
            quadratic = restraint if ridge is None else restraint + ridge
            return replace(run(quadratic=quadratic), restraint=restraint)

        fit = run(quadratic=ridge)
        # A robust loss may run off so slowly that the steps are spent first.
        creeps = fit.status is Status.UNFINISHED and self.objective.loss.family.weak_precision
        if fit.status is Status.SEPARATED or creeps:
            weak = restrained(self.weak_prior(len(coef), scale))
            if not (creeps and weak.status is Status.UNFINISHED):
                fit = localized(self.objective, Z, fit, weak, ridge)
        elif (bound := self.objective.loss.norm_bound) is not None:
            fit = self._within(bound, fit, restrained, tolerance)
        return self._with_freedom(with_finite_levels(self.objective, fit), Z)

    def roughness(self, chosen: Index) -> Array | None:
        """The Hessian P of the penalty that keeps the curves among some groups smooth, if any."""
        smoothing = self.columns.smoothing_of(chosen)
        return None if smoothing is None else np.diag(smoothing)

    def _with_freedom(self, fit: Fit, Z: Array) -> Fit:
        """The fit with each coefficient's effective degrees of freedom, the diagonal of
        ``(H + P)^-1 H``, where H is the Hessian of the loss."""
        smoothing = self.columns.smoothing_of(fit.groups)
        if smoothing is None:
            return fit
        rows = self.objective.rows
        weights = fit.terms.weight * rows.share / fit.terms.divisor(rows)
        Z = Z if rows.levels is None else Absorbed(rows.levels, weights).within(Z)[0]
        inverse = invert(Predictors(Z, self.columns.groups.count).gram(weights), smoothing)[0]
        freedom = np.clip(1 - inverse.diagonal() * smoothing, 0.0, 1.0)
        return replace(fit, smoothing=smoothing, freedom=freedom)

    def weak_prior(self, width: int, scale: float) -> Array:
        """The family's weak prior on the slopes, as a penalty on the mean loss."""
        family = self.objective.loss.family
        precision = (
            family.weak_precision * curvature_unit(family, scale) / self.objective.rows.effective
        )
        return np.diag(precision * (np.arange(width) >= self.columns.groups.lead))

    def _within(
        self, bound: float, fit: Fit, restrained: Callable[[Array], Fit], tolerance: float
    ) -> Fit:
        """The fit whose slopes have a norm of ``bound`` at most, in the user's units."""
        slopes = self.columns.to_user(fit.groups, np.eye(len(fit.coef)))
        slopes = slopes[self.columns.groups.intercept :]
        if np.linalg.norm(slopes @ fit.coef) <= bound:
            return fit
        # On the boundary, the bound acts as a ridge penalty whose weight is found by root finding.
        form = slopes.T @ slopes / np.sum(slopes**2)

        def excess(log_weight: float) -> float:
            found = restrained(math.exp(log_weight) * form)
            return float(np.linalg.norm(slopes @ found.coef)) - bound

        root = optimize.brentq(excess, -60, 60, xtol=tolerance)
        return restrained(math.exp(root + 2 * tolerance) * form)

    def at(self, chosen: Index, coef: Array, scale: float) -> Fit:
        """The rows' state under some coefficients, without a step."""
        Z = self.columns.take(chosen)
        fit = descend(self.objective, Z, chosen, coef, scale, steps=0)
        return self._with_freedom(replace(fit, status=Status.CONVERGED), Z)

    def project(self, chosen: Index, eta: Array, scale: float | None = None) -> tuple[Array, float]:
        """The coefficients on a support that come closest to ``eta``, and a scale for them."""
        Z = self.columns.take(chosen)
        rows = self.objective.rows
        weights = self.columns.weights
        if rows.levels is None:
            coef = least_squares(Z, weights, eta - rows.offset)
            return coef, self.objective.first_scale(
                Predictors(Z, self.columns.groups.count).at(coef) + rows.offset, scale
            )
        left = Absorbed(rows.levels, weights).within(Z)[0]
        coef = least_squares(left, weights, eta - rows.offset)
        eta = coef @ Z + rows.offset
        eta += rows.levels.at(self.objective.first_effects(eta))
        return coef, self.objective.first_scale(eta, scale)


@dataclass(frozen=True)
class Problem:
    """A solver, and the robust fit that anchors every solution."""

    solver: Solver
    #: The unpenalized fit on the search's best support.
    robust: Fit
    #: A scale below this, on a larger support, is taken for a collapse.
    floor: float
    #: The user's own start.
    given: Fit | None = None

    @property
    def objective(self) -> Objective:
        """The loss and the rows."""
        return self.solver.objective

    @property
    def columns(self) -> Columns:
        """The standardized columns."""
        return self.solver.columns

    @property
    def origin(self) -> Fit:
        """The point from which solutions are sought."""
        return self.robust if self.given is None else self.given

    def size(self, fit: Fit) -> int:
        """The number of penalized columns in a fit."""
        groups = self.columns.groups
        return int(groups.sizes[fit.groups] @ groups.free[fit.groups])

    def refit(self, chosen: Index, tolerance: float = TIGHT) -> Fit:
        """The unpenalized fit on a support with its parents. It starts from the origin, whatever
        led to it."""
        origin = self.origin
        chosen = self.columns.groups.with_parents(chosen)
        if self.given is None and np.array_equal(chosen, origin.groups):
            return origin
        coef = self.columns.groups.carry(origin.groups, origin.coef, chosen)
        scale = origin.scale
        if np.count_nonzero(coef) < np.count_nonzero(origin.coef):
            coef, scale = self.solver.project(chosen, origin.eta)
        return self.solver.fit(chosen, coef, scale, None, self.floor, tolerance)

    def gradient_norms(self, fit: Fit) -> Array:
        """The norm of the loss's gradient in each group."""
        return self._origin_norms if fit is self.origin else self._gradient_norms(fit)

    def _gradient_norms(self, fit: Fit) -> Array:
        rows = self.objective.rows
        scores = fit.terms.score * rows.share / fit.terms.divisor(rows)
        return self.columns.groups.norms(self.columns.products(scores))

    @cached_property
    def _origin_norms(self) -> Array:
        return self._gradient_norms(self.origin)

    def gradient_norms_if_dropped(self, fit: Fit) -> Array:
        """About the norm that the gradient in each of a fit's groups would have without it."""
        rows = self.objective.rows
        terms = fit.terms
        curvature = mean(terms.weight, rows) / terms.divisor(rows)
        curvature = curvature if self.objective.loss.family.smooth else 1.0
        local = self.columns.groups.take(fit.groups)
        return curvature * local.norms(fit.coef * self.columns.variances[local.order])

    def shrinkage(self, penalty: Penalty, lam: float) -> Shrinkage:
        """The penalty at ``lam`` on all the groups."""
        groups = self.columns.groups
        unit = self.columns.unit
        spread = self.objective.spread
        factor = lam * np.where(groups.free, groups.factor, 0.0)
        pilot = self._pilot if penalty.adaptive else factor
        level = penalty.level(factor * np.sqrt(groups.sizes), pilot, spread)
        level = np.where(groups.free, level, np.inf)
        level[groups.forced] = 0.0
        ridge = factor * (penalty.ridge / spread) * unit**2
        return Shrinkage(penalty, groups, level, ridge, unit, self._knot_factor)

    @cached_property
    def _knot_factor(self) -> float:
        # Large counts make the loss so steep that every coefficient would lie below lambda, where
        # a concave penalty is a lasso. Its knots are therefore set against the curvature, rounded
        # to a power of two, which small changes in the data leave as it is.
        curvature = mean(self.robust.terms.bottom, self.objective.rows)
        return 2.0 ** max(round(math.log2(curvature + 1e-300)), 0)

    @cached_property
    def _pilot(self) -> Array:
        """Each group's size in a robust fit: of all columns if they are few, else the start."""
        groups = self.columns.groups
        fit = self.origin
        if len(groups.order) <= min(self.objective.rows.n / 5, 200) and self.given is None:
            full = self.refit(groups.open)
            fit = full if full.status is Status.CONVERGED else fit
        sizes = np.zeros(len(groups))
        sizes[fit.groups] = groups.take(fit.groups).norms(fit.coef)
        return sizes * self.columns.unit * self._knot_factor

    @cached_property
    def row_space(self) -> RowSpace:
        """The columns as ridge regression needs them when they outnumber the rows."""
        return RowSpace(self.columns, self.objective.spread)
