"""The estimating equations at a fit, and their derivatives."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robpen.arrays import Array
from robpen.families import Rows
from robpen.losses.base import DISCARDED, Terms, mean
from robpen.solver.objective import Fit, Objective
from robpen.solver.predictors import Predictors

# Central differences over this share of a standard deviation are accurate to about nine digits.
_WIDTH = 5e-5
# Standardized predictors beyond this are far out.
_FAR = 8.0


@dataclass(frozen=True)
class Equations:
    """The parameters are the standardized coefficients, then those of the log of a free scale.

    Matrices for each row run over its linear predictors in the same order.
    """

    objective: Objective
    #: The columns of the fit, one in each row.
    Z: Array
    fit: Fit
    #: The gradient and the Hessian of the penalty, if the fit has one.
    penalty: tuple[Array, Array] | None = None

    @cached_property
    def with_scale(self) -> bool:
        """Whether the scale solves its equation, rather than resting on a bound."""
        if not self.objective.loss.family.free_scale or self.fit.status.floored:
            return False
        low, high = self.objective.scale_range
        return low * 1.001 < self.fit.scale < high / 1.001

    @cached_property
    def _blocks(self) -> list[tuple[slice, Predictors]]:
        """The mean's predictors and the scale's, each with its place among a row's."""
        count = self.objective.loss.family.predictors
        blocks = [(slice(count), Predictors(self.Z, count))]
        return blocks + [(slice(count, None), self.objective.scale_predictors)] * self.with_scale

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(len(predictors) for _, predictors in self._blocks)

    @cached_property
    def _scales(self) -> Any:
        return self.objective.scales(self.fit.scale, self.fit.scale_coef)

    @cached_property
    def expected(self) -> tuple[Array, Array]:
        """Under the model, each row's curvature and variance."""
        objective, fit = self.objective, self.fit
        curvature, variance = objective.loss.expected(objective.rows, fit.eta, self._scales)
        # A discarded row whose predictors are far out must not pass for a wealth of information.
        lost = np.flatnonzero(fit.terms.kept < DISCARDED)
        lost = lost[np.abs(self.Z[:, lost]).max(axis=0, initial=0.0) > _FAR]
        curvature[..., lost] = variance[..., lost] = 0.0
        return curvature, variance

    def total(self, each: Array) -> Array:
        """Sum a matrix for each row into one over the parameters."""
        each, blocks = each * self.objective.rows.mass, self._blocks
        return np.block([[a.cross(each[i, j], b) for j, b in blocks] for i, a in blocks])

    def _scores_at(self, Z: Array, terms: Terms, scale_columns: Array) -> Array:
        """The estimating functions of any rows, one column for each, with the penalty's share."""
        scores = Predictors(Z, self.objective.loss.family.predictors).each(terms.score)
        if self.penalty is not None:
            scores -= self.penalty[0][:, None] * (self._divisor[0] + self._divisor_shift(terms))
        return np.vstack([scores, scale_columns * terms.scale_score]) if self.with_scale else scores

    @cached_property
    def scores(self) -> Array:
        """The estimating functions of the rows that were fitted."""
        return self._scores_at(self.Z, self.fit.terms, self.objective.scale_predictors.Z)

    def at(self, rows: Rows, Z: Array) -> Array:
        """The estimating functions of new rows that have the typical scale."""
        eta = self.fit.coef @ Z + rows.offset
        typical = np.eye(1 + len(self.fit.scale_coef), 1)
        return self._scores_at(Z, self.objective.loss.terms(rows, eta, self.fit.scale), typical)

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        """Minus the derivatives of each row's scores, and those of its part in the divisor."""
        family, fit, scales = self.objective.loss.family, self.fit, self._scales
        information = family.fisher(self.objective.rows, fit.eta, scales)[0]
        information = np.diagonal(information).T if family.predictors > 1 else information
        unit = 1 / np.sqrt(np.maximum(information, family.unit(scales) ** -2.0))
        # The floor keeps the step from vanishing in the rounding of a large eta.
        steps, slopes = np.maximum(_WIDTH * unit, 1e-13 * np.abs(fit.eta)), []
        for which in np.eye(family.predictors):
            step = (steps.T * which).T
            up, down = fit.eta + step, fit.eta - step
            width = np.atleast_2d(up - down).sum(axis=0)
            slopes.append((self._values(up, scales) - self._values(down, scales)) / width)
        if self.with_scale:
            wider, narrower = (
                self._values(fit.eta, scales * math.exp(s)) for s in (_WIDTH, -_WIDTH)
            )
            slopes.append((wider - narrower) / (2 * _WIDTH))
        stacked, size = np.stack(slopes, axis=1), len(slopes)
        if not family.smooth:
            # The curvature sits in the kink, where no row shows it; discarded rows have none.
            stacked[:-1] = -self.expected[0][:size, :size] * self.fit.terms.kept
        return -stacked[:-1], stacked[-1]

    @property
    def curvature(self) -> Array:
        """Each row's observed curvature in eta."""
        return self._derivatives[0][0, 0]

    def _values(self, eta: Array, scale: Any) -> Array:
        terms = self.objective.loss.terms(self.objective.rows, eta, scale)
        share = self._divisor_shift(terms) if self.penalty else 0.0
        parts: list[Any] = [terms.score, terms.scale_score][: 1 + self.with_scale]
        return np.vstack([*parts, share + np.zeros(len(terms.kept))])

    def _divisor_shift(self, terms: Terms) -> Any:
        """How each row moves the divisor that sets the loss against the penalty."""
        divisor, bottom = self._divisor
        return (terms.top - divisor * terms.bottom) / bottom

    @cached_property
    def _divisor(self) -> tuple[float, float]:
        rows = self.objective.rows
        return self.fit.terms.divisor(rows), max(mean(self.fit.terms.bottom, rows), 1e-300)

    def jacobian(self, model_based: bool = False, divisor_moves: bool = True) -> Array:
        """Minus the derivative of the summed estimating functions: Psi_n."""
        matrix = self.total(self.expected[0] if model_based else self._derivatives[0])
        loss, rows, k = self.objective.loss, self.objective.rows, len(self.fit.coef)
        matrix[:k, :k] *= loss.family.curvature_left(1 + loss.robustness, k / rows.n)
        if self.penalty is not None:
            matrix[:k, :k] += rows.n * self._divisor[0] * self.penalty[1]
            if divisor_moves:
                moves = self._derivatives[1] * rows.mass
                shifts = np.concatenate([block.total(moves[at]) for at, block in self._blocks])
                matrix[:k] += np.outer(self.penalty[0], shifts)
        return matrix

    def prior_variance(self) -> Array:
        """What a prior that is the fit's restraint adds to the variance of the summed scores."""
        k, matrix = len(self.fit.coef), np.zeros((self.size, self.size))
        if self.fit.restraint is not None:
            matrix[:k, :k] = self.objective.rows.n * self._divisor[0] ** 2 * self.fit.restraint
        return matrix
