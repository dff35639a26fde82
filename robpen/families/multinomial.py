"""A response that is one of several classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robpen.arrays import Array, Mask, class_basis
from robpen.densities.base import Moments
from robpen.families.base import Likelihood
from robpen.families.binomial import flag_limits
from robpen.families.classes import Classes
from robpen.families.rows import Rows

# No class is less probable than the exponential of this.
_LEAST_LOG_CHANCE = -300.0


@dataclass(frozen=True)
class Multinomial(Classes):
    """The multinomial logit, for three classes or more.

    eta holds the logits in an orthonormal basis that favours no class, so neither does a penalty or
    a prior.
    """

    classes: int = 3
    name = "multinomial"
    link_name = "logit"
    ratio_name = "odds ratio"

    @property
    def predictors(self) -> int:  # type: ignore[override]
        return self.classes - 1

    def log_mean(self, eta: Array) -> Array:
        logits = class_basis(self.classes) @ eta
        logits = np.maximum(logits - logits.max(axis=0), _LEAST_LOG_CHANCE)
        return logits - np.log(np.exp(logits).sum(axis=0))

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        log_p = self.log_mean(eta)
        basis = class_basis(self.classes)
        return Likelihood(log_p[self.own(rows)], basis.T @ (self.observed(rows) - np.exp(log_p)))

    def moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        log_p = self.log_mean(eta)
        basis = class_basis(self.classes)
        tilted = np.exp(power * log_p)
        scores = basis[:, :, None] - basis.T @ np.exp(log_p)
        mass = tilted.sum(axis=0)
        weighted = scores * (tilted / mass)[:, None]
        return Moments(
            np.log(mass), weighted.sum(axis=0), np.einsum("can,cbn->abn", weighted, scores)
        )

    def residuals(self, rows: Rows, eta: Array, scale: Any) -> Array:
        """The root of the row's part in Pearson's statistic."""
        return np.sqrt(np.expm1(-self.log_mean(eta)[self.own(rows)]))

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        """The classes are ordered from the most probable down."""
        p = self.mean(eta)
        own = p[self.own(rows)]
        return np.sum(p * (p >= own), axis=0), np.sum(p * (p <= own), axis=0)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        p = self.mean(eta)
        order = np.argsort(-p, axis=0)
        rank = np.sum(np.cumsum(np.take_along_axis(p, order, 0), axis=0)[:-1] < probability, axis=0)
        return order[rank, np.arange(len(rank))].astype(float)

    def linearized(self, rows: Rows) -> Array:
        return class_basis(self.classes).T @ np.log(self.observed(rows) + 1 / self.classes)

    def center(self, rows: Rows) -> Any:
        return class_basis(self.classes).T @ np.log(self.observed(rows) @ rows.mass + 0.5)

    def _limits(self, rows: Rows) -> Array:
        return flag_limits(self.observed(rows) @ rows.share)

    def outliers(self, rows: Rows, eta: Array, scale: Any) -> Mask:
        return (self.mean(eta) < self._limits(rows)[:, None])[self.own(rows)]

    def chance_of_flag(self, rows: Rows, eta: Array, scale: Any) -> Any:
        p = self.mean(eta)
        return np.sum(p * (p < self._limits(rows)[:, None]), axis=0)

    def cutoffs(self, rows: Rows, row: Rows, eta: Array, scale: float) -> Array:
        return np.sqrt(1 / self._limits(rows).max(keepdims=True) - 1)
