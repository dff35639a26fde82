"""The estimating equations at a fit, and their derivatives."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robpen.arrays import Array
from robpen.families import LocationScale, Rows
from robpen.losses.base import DISCARDED, Terms, mean
from robpen.solver.objective import Fit, Objective, Status

# Central differences over this share of a standard deviation are accurate to about nine digits.
_WIDTH = 5e-5
# Standardized predictors beyond this are far out.
_FAR = 8.0


@dataclass(frozen=True)
class Equations:
    """The parameters are the standardized coefficients, then the log of the scale if it is free."""

    objective: Objective
    #: The columns of the fit, one in each row.
    Z: Array
    fit: Fit
    #: The gradient and the Hessian of the penalty, if the fit has one.
    penalty: tuple[Array, Array] | None = None

    @cached_property
    def with_scale(self) -> bool:
        """Whether the scale solves its equation, rather than resting on a bound."""
        if not self.objective.loss.family.free_scale or self.fit.status is Status.COLLAPSED:
            return False
        low, high = self.objective.scale_range
        return low * 1.001 < self.fit.scale < high / 1.001

    @cached_property
    def expected(self) -> tuple[Array, Array]:
        """Under the model, each row's curvature and variance in eta and the log scale."""
        objective, fit = self.objective, self.fit
        curvature, variance = objective.loss.expected(objective.rows, fit.eta, fit.scale)
        # A discarded row whose predictors are far out must not pass for a wealth of information.
        lost = np.flatnonzero(fit.terms.kept < DISCARDED)
        lost = lost[np.abs(self.Z[:, lost]).max(axis=0, initial=0.0) > _FAR]
        curvature[..., lost] = variance[..., lost] = 0.0
        return curvature, variance

    def total(self, each: Array) -> Array:
        """Sum matrices in (eta, log scale), one for each row, into one over the parameters."""
        Z, each = self.Z, each * self.objective.rows.freq
        block = (Z * each[0, 0]) @ Z.T
        if not self.with_scale:
            return block
        return np.block([[block, (Z @ each[0, 1])[:, None]], [Z @ each[1, 0], each[1, 1].sum()]])

    def scores_at(self, Z: Array, terms: Terms) -> Array:
        """The estimating functions of any rows, one column for each, with the penalty's share."""
        scores = Z * terms.score
        if self.penalty is not None:
            scores -= self.penalty[0][:, None] * (self._divisor[0] + self._divisor_shift(terms))
        return np.vstack([scores, terms.scale_score]) if self.with_scale else scores

    @cached_property
    def scores(self) -> Array:
        """The estimating functions of the rows that were fitted."""
        return self.scores_at(self.Z, self.fit.terms)

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        """Minus the derivatives of each row's scores, and those of its part in the divisor."""
        loss, rows, fit = self.objective.loss, self.objective.rows, self.fit
        information = loss.family.moments(rows, fit.eta, fit.scale, 1.0).ee
        unit = 1 / np.sqrt(information if loss.family.linear else np.maximum(information, 1.0))
        # The floor keeps the step from vanishing in the rounding of a large eta.
        step = np.maximum(_WIDTH * unit, 1e-13 * np.abs(fit.eta))
        up, down = fit.eta + step, fit.eta - step
        slopes = [
            (self._values(rows, up, fit.scale) - self._values(rows, down, fit.scale)) / (up - down)
        ]
        if self.with_scale:
            wider, narrower = (fit.scale * math.exp(sign * _WIDTH) for sign in (1, -1))
            change = self._values(rows, fit.eta, wider) - self._values(rows, fit.eta, narrower)
            slopes.append(change / (2 * _WIDTH))
        stacked = np.stack(slopes, axis=1)
        size = len(slopes)
        if not loss.family.smooth:
            # The curvature sits in the kink, where no row shows it; discarded rows have none.
            stacked[:-1] = -self.expected[0][:size, :size] * self.fit.terms.kept
        return -stacked[:-1], stacked[-1]

    @property
    def curvature(self) -> Array:
        """Each row's observed curvature in eta."""
        return self._derivatives[0][0, 0]

    def _values(self, rows: Rows, eta: Array, scale: float) -> Array:
        terms = self.objective.loss.terms(rows, eta, scale)
        parts: list[Any] = [terms.score, terms.scale_score][: 1 + self.with_scale]
        share = self._divisor_shift(terms) if self.penalty else 0.0
        return np.array([*parts, share + np.zeros(len(eta))])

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
        loss, rows, k = self.objective.loss, self.objective.rows, len(self.Z)
        if isinstance(loss.family, LocationScale):
            matrix[:k, :k] *= loss.family.density.curvature_left(1 + loss.robustness, k / rows.n)
        if self.penalty is not None:
            matrix[:k, :k] += rows.n * self._divisor[0] * self.penalty[1]
            if divisor_moves:
                moves = self._derivatives[1] * rows.freq
                matrix[:k] += np.outer(
                    self.penalty[0], np.r_[self.Z @ moves[0], moves[1:].sum(axis=1)]
                )
        return matrix

    def at(self, rows: Rows, Z: Array) -> Array:
        """The estimating functions of new rows."""
        eta = self.fit.coef @ Z + rows.offset
        return self.scores_at(Z, self.objective.loss.terms(rows, eta, self.fit.scale))
