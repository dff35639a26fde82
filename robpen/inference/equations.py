"""The estimating equations at a fit, and their derivatives."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index, beyond
from robpen.families import Family, Rows
from robpen.inference.reach import Reach
from robpen.levels import Absorbed
from robpen.losses.base import DISCARDED, Loss, Terms, mean
from robpen.solver.objective import Fit, Objective, Separation, Status
from robpen.solver.predictors import Predictors

# Central differences over this share of a standard deviation are accurate to about nine digits.
_WIDTH = 5e-5
# Standardized predictors beyond this are far out.
_FAR_PREDICTOR = 8.0


@dataclass(frozen=True)
class Equations:
    """The parameters are the standardized coefficients, those of the log of a free scale, and the
    family's shape.

    Matrices for each row run over its linear predictors in the same order.
    """

    objective: Objective
    #: Gives the columns of the fit. They are taken at each use, so that a result keeps no copy.
    take: Callable[[], Array]
    fit: Fit
    #: The gradient and the Hessian of the penalty, if the fit has one.
    penalty: tuple[Array, Array] | None = None
    #: The centered columns, one in each row, from which the rows' sigmas were estimated.
    spread_columns: Array | None = None
    #: If the fit sets rows aside, the residuals beyond which a new one would have no say either.
    reach: Reach | None = None

    @property
    def Z(self) -> Array:
        """The columns of the fit, one in each row."""
        return self.take()

    @cached_property
    def with_scale(self) -> bool:
        """Whether the scale solves its equation, rather than resting on a bound."""
        if not self.loss.family.free_scale or self.fit.status.floored:
            return False
        low, high = self.objective.scale_range
        return low * 1.001 < self.fit.scale < high / 1.001

    @cached_property
    def with_shape(self) -> Index:
        """The parameters of the family's shape that do so."""
        shape = self.loss.family.shape
        return np.flatnonzero([] if shape is None else shape.inside)

    @cached_property
    def _solved(self) -> Index:
        """The places of both among a row's nuisance parameters."""
        of_shape = self.with_shape + self.loss.family.free_scale
        return np.append(0, of_shape) if self.with_scale else of_shape

    @cached_property
    def loss(self) -> Loss:
        """The loss at the fit's shape."""
        return self.objective.loss.at_shape(self.fit.shape)

    @property
    def fitted(self) -> float:
        """The effective number of coefficients, those of absorbed levels included."""
        return self.fit.size + self.objective.rows.absorbed

    @cached_property
    def weights(self) -> Array:
        """Each row's expected curvature in eta, as far as the row is kept."""
        return self.of_eta(self.expected[0]) * self.fit.terms.robustness_weight

    def of_eta(self, each: Array) -> Array:
        """The part of each row's matrix that is about eta."""
        count = self.loss.family.predictors
        return each[0, 0] if count == 1 else each[:count, :count]

    @cached_property
    def absorbed(self) -> Absorbed | None:
        """The levels under those weights."""
        rows = self.objective.rows
        return None if rows.levels is None else Absorbed(rows.levels, self.weights * rows.mass)

    @cached_property
    def _on_levels(self) -> tuple[Array, Any]:
        """The columns' coefficients on the levels, and the columns that those explain."""
        assert self.absorbed is not None
        left, through = self.absorbed.within(self.Z)
        return through, ~left.any(axis=1)

    @property
    def through(self) -> Array:
        """The columns' coefficients on the levels, of a fit that has any."""
        return self._on_levels[0]

    @property
    def within(self) -> Array:
        """What the levels leave of the columns. On that, the equations are those with the levels'
        effects solved for."""
        if self.absorbed is None:
            return self.Z
        through, explained = self._on_levels
        return (self.Z - self.absorbed.levels.at(through)) * ~explained[:, None]

    def with_held(self, matrix: Array) -> Array:
        """A matrix over the parameters, with a 1 for each column that the levels take up."""
        held: Any = [] if self.absorbed is None else np.flatnonzero(self._on_levels[1])
        matrix[held, held] = 1.0
        return matrix

    @property
    def _blocks(self) -> list[tuple[slice, Predictors]]:
        """The predictors of the mean, the scale and the shape, each with its place in a row's."""
        count = self.loss.family.predictors
        level = np.ones((1, len(self.objective.rows.y)))
        blocks = [(slice(count), Predictors(self.within, count))]
        if self.with_scale:
            columns = self._scale_columns(self.spread_columns, level)
            blocks.append((slice(count, count + 1), Predictors(columns)))
        if len(self.with_shape):
            place = slice(count + self.with_scale, count + len(self._solved))
            blocks.append((place, Predictors(level, len(self.with_shape))))
        return blocks

    @staticmethod
    def _scale_columns(spread: Array | None, level: Array) -> Array:
        return level if spread is None else np.vstack([level, spread])

    @property
    def size(self) -> int:
        """The number of parameters."""
        spread = 0 if self.spread_columns is None else len(self.spread_columns)
        return len(self.fit.coef) + self.with_scale * (1 + spread) + len(self.with_shape)

    @cached_property
    def expected(self) -> tuple[Array, Array]:
        """Under the model, each row's curvature and variance."""
        objective = self.objective
        fit = self.fit
        curvature, variance = self.loss.expected(objective.rows, fit.eta, fit.scale)
        if objective.rows.censored is not None:
            share = self.loss.family.retained(objective.rows, fit.eta, fit.scale)
            curvature = curvature * share
            variance = variance * share
        # A discarded row whose predictors are far out must not pass for a wealth of information.
        lost = fit.terms.robustness_weight < DISCARDED
        if lost.any() and (lost := lost & beyond(self.Z, _FAR_PREDICTOR)).any():
            curvature = np.where(lost, 0.0, curvature)
            variance = np.where(lost, 0.0, variance)
        if self.fit.shape is None:
            return curvature, variance
        solved = np.ix_(*[np.append(0, 1 + self._solved)] * 2)
        return curvature[solved], variance[solved]

    @property
    def model_variance(self) -> Array:
        """Under the model, each row's variance, times the weight that it has beyond its mass."""
        family = self.loss.family
        rows = self.objective.rows
        # The part of the user's inverse variances that the family does not hold is in the weights.
        given = 1.0 if rows.precision is None else rows.precision / family.precision_of(rows)
        return self.expected[1] * (rows.relative / given)

    def total(self, each: Array) -> Array:
        """Sum a matrix for each row into one over the parameters."""
        mass = self.objective.rows.mass
        blocks = self._blocks
        sums = [[a.cross(each[i, j] * mass, b) for j, b in blocks] for i, a in blocks]
        return self.with_held(np.block(sums))

    def _scores_at(self, Z: Array, terms: Terms, spread: Array | None) -> Array:
        """The estimating functions of any rows, one column for each, with the penalty's share."""
        loss = self.loss
        k = len(self.fit.coef)
        n = len(terms.robustness_weight)
        scores = np.empty((self.size, n))
        by_column = scores[:k].reshape(len(Z), loss.family.predictors, n)
        np.multiply(Z[:, None], terms.score, out=by_column)
        if self.penalty is not None:
            scores[:k] -= self.penalty[0][:, None] * (self._divisor[0] + self._divisor_shift(terms))
        of_nuisance = self._of_nuisance(terms)
        last = self.size - len(self.with_shape)
        if self.with_scale:
            scores[k:last] = self._scale_columns(spread, np.ones(n)) * of_nuisance[0]
        scores[last:] = of_nuisance[self.with_scale :]
        return scores

    def _of_nuisance(self, terms: Terms) -> Array:
        """The rows' estimating functions for the nuisance parameters that solve their equations."""
        if terms.nuisance_score is None:
            return np.zeros((0, len(terms.robustness_weight)))
        return np.atleast_2d(terms.nuisance_score)[self._solved]

    @property
    def scores(self) -> Array:
        """The estimating functions of the rows that were fitted."""
        return self._scores_at(self.within, self.fit.terms, self.spread_columns)

    def at(self, rows: Rows, Z: Array, eta: Array, spread: Array | None = None) -> Array:
        """The estimating functions of new rows, whose columns are taken ``within`` the levels."""
        terms = self.loss.terms(rows, eta, self.fit.scale)
        scores = self._scores_at(Z, terms, spread)
        if self.reach is None:
            return scores
        residuals = self.loss.family.residuals(rows, eta, self.fit.scale)
        return np.where(self.reach.holds(residuals), scores, 0.0)

    def _derivatives(self) -> tuple[Array, Array]:
        """Minus the derivatives of each row's scores, and of its part in the divisor."""
        family = self.loss.family
        fit = self.fit
        scale = self.fit.scale
        information = family.fisher(self.objective.rows, fit.eta, scale)[0]
        information = np.diagonal(information).T if family.predictors > 1 else information
        unit = 1 / np.sqrt(np.maximum(information, family.unit(scale) ** -2.0))
        # The floor keeps the step from vanishing in the rounding of a large eta.
        steps = np.maximum(_WIDTH * unit, 1e-13 * np.abs(fit.eta))
        size = family.predictors
        size += len(self._solved)
        falls = np.empty((size + 1, size, len(fit.terms.robustness_weight)))
        for j, which in enumerate(np.eye(family.predictors)):
            step = (steps.T * which).T
            falls[:, j] = self._values(fit.eta - step, scale)
            falls[:, j] -= self._values(fit.eta + step, scale)
            falls[:, j] /= np.atleast_2d((fit.eta + step) - (fit.eta - step)).sum(axis=0)
        if self.with_scale:
            j = family.predictors
            falls[:, j] = self._values(fit.eta, scale * math.exp(-_WIDTH))
            falls[:, j] -= self._values(fit.eta, scale * math.exp(_WIDTH))
            falls[:, j] /= 2 * _WIDTH
        for j, which in enumerate(self.with_shape, family.predictors + self.with_scale):
            assert family.shape is not None
            falls[:, j] = -family.shape.difference(partial(self._values, fit.eta, scale), which)
        if not family.smooth:
            # The curvature sits in the kink, where no row shows it; discarded rows have none.
            falls[:-1] = self.expected[0][:size, :size] * self.fit.terms.robustness_weight
        return falls[:-1], falls[-1]

    @property
    def curvature(self) -> Array:
        """Each row's observed curvature in eta."""
        return self._derivatives()[0][0, 0]

    def _values(self, eta: Array, scale: float, family: Family | None = None) -> Array:
        loss = self.loss if family is None else replace(self.loss, family=family)
        terms = loss.terms(self.objective.rows, eta, scale)
        share = self._divisor_shift(terms) if self.penalty else 0.0
        return np.vstack(
            [terms.score, self._of_nuisance(terms), share + np.zeros(len(terms.robustness_weight))]
        )

    def _divisor_shift(self, terms: Terms) -> Any:
        """How each row moves the divisor that sets the loss against the penalty."""
        divisor, bottom = self._divisor
        return (rowwise.size(terms.top) - divisor * rowwise.size(terms.bottom)) / bottom

    @cached_property
    def _divisor(self) -> tuple[float, float]:
        rows = self.objective.rows
        return self.fit.terms.divisor(rows), max(
            mean(rowwise.size(self.fit.terms.bottom), rows), 1e-300
        )

    def jacobian(self, model_based: bool = False, divisor_moves: bool = True) -> Array:
        """Minus the derivative of the summed estimating functions: Psi_n."""
        observed, falls = self._derivatives()
        matrix = self.total(self.expected[0] if model_based else observed)
        loss = self.loss
        rows = self.objective.rows
        k = len(self.fit.coef)
        matrix[:k, :k] *= loss.family.curvature_left(1 + loss.robustness, self.fitted / rows.n)
        if self.penalty is not None:
            matrix[:k, :k] += rows.effective * self._divisor[0] * self.penalty[1]
            if divisor_moves:
                moves = falls * rows.mass
                shifts = np.concatenate([block.total(moves[at]) for at, block in self._blocks])
                matrix[:k] -= np.outer(self.penalty[0], shifts)
        return matrix

    def at_limit(self, separation: Separation) -> "Equations":
        """The equations far out along the unbounded directions. There the weak prior is gone, and
        a penalty on those directions alone keeps the Jacobian invertible."""
        fit = self.fit
        loss = self.loss
        rows = self.objective.rows
        terms = loss.terms(rows, separation.eta, fit.scale)
        limit = Fit(fit.groups, fit.coef, fit.scale, separation.eta, terms, Status.CONVERGED)
        limit = replace(limit, shape=fit.shape, smoothing=fit.smoothing, freedom=fit.freedom)
        gradient = np.zeros(len(fit.coef))
        hessian = separation.coordinates.T @ separation.coordinates
        if self.penalty is not None:
            restraint = np.zeros(hessian.shape) if fit.restraint is None else fit.restraint
            gradient = self.penalty[0] - restraint @ fit.coef
            hessian = hessian + self.penalty[1] - restraint
        return replace(
            self, fit=limit.without(fit.terms.robustness_weight == 0), penalty=(gradient, hessian)
        )

    @property
    def roughness(self) -> Array:
        """What the smoothing of curves adds to the diagonal of the coefficients' Jacobian."""
        if self.fit.smoothing is None:
            return np.zeros(len(self.fit.coef))
        return self.objective.rows.effective * self._divisor[0] * self.fit.smoothing

    def prior_variance(self) -> Array:
        """What a prior that is the fit's restraint adds to the variance of the summed scores."""
        k = len(self.fit.coef)
        matrix = np.zeros((self.size, self.size))
        if self.fit.restraint is not None:
            matrix[:k, :k] = (
                self.objective.rows.effective * self._divisor[0] ** 2 * self.fit.restraint
            )
        return matrix
