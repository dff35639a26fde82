"""A response that is one of several classes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import Array, Index, Mask, class_basis
from robpen.densities.base import Moments
from robpen.families.base import Family, Likelihood
from robpen.families.binomial import flag_limits
from robpen.families.rows import Rows

# No class is less probable than the exponential of this.
_LEAST = -300.0


@dataclass(frozen=True)
class Multinomial(Family):
    """The multinomial logit. ``y`` numbers the classes from 0, of which there are three or more.

    eta holds the logits in an orthonormal basis that favours no class, so neither does a penalty or
    a prior. A mean is a probability for each class.
    """

    classes: int = 3
    bounded: ClassVar[bool] = True
    name = "multinomial"
    link_name = "logit"
    ratio_name = "odds ratio"

    @property
    def predictors(self) -> int:  # type: ignore[override]
        return self.classes - 1

    def _log_mean(self, eta: Array) -> Array:
        logits = class_basis(self.classes) @ eta
        logits = np.maximum(logits - logits.max(axis=0), _LEAST)
        return logits - np.log(np.exp(logits).sum(axis=0))

    def _own(self, rows: Rows) -> tuple[Index, Index]:
        return rows.y.astype(np.intp), np.arange(len(rows.y))

    def mean(self, eta: Array) -> Array:
        return np.exp(self._log_mean(eta))

    def observed(self, rows: Rows) -> Array:
        return 1.0 * (np.arange(self.classes)[:, None] == rows.y)

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        log_p, basis = self._log_mean(eta), class_basis(self.classes)
        return Likelihood(log_p[self._own(rows)], basis.T @ (self.observed(rows) - np.exp(log_p)))

    def moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        log_p, basis = self._log_mean(eta), class_basis(self.classes)
        tilted, scores = np.exp(power * log_p), basis[:, :, None] - basis.T @ np.exp(log_p)
        mass = tilted.sum(axis=0)
        weighted = scores * (tilted / mass)[:, None]
        return Moments(
            np.log(mass), weighted.sum(axis=0), np.einsum("can,cbn->abn", weighted, scores)
        )

    def variance(self, mean: Array, scale: Any) -> Array:
        return mean * np.maximum(1 - mean, 1e-17)

    def residuals(self, rows: Rows, eta: Array, scale: Any) -> Array:
        """The root of the row's part in Pearson's statistic."""
        return np.sqrt(np.expm1(-self._log_mean(eta)[self._own(rows)]))

    def unexplained(self, rows: Rows, mean: Array, scale: Any) -> Array:
        return np.sum((self.observed(rows) - mean) ** 2, axis=0)

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        """The classes are ordered from the most probable down."""
        p = self.mean(eta)
        own = p[self._own(rows)]
        return np.sum(p * (p >= own), axis=0), np.sum(p * (p <= own), axis=0)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        p = self.mean(eta)
        order = np.argsort(-p, axis=0)
        rank = np.sum(np.cumsum(np.take_along_axis(p, order, 0), axis=0)[:-1] < probability, axis=0)
        return order[rank, np.arange(len(rank))].astype(float)

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return ~np.isin(rows.y, np.arange(self.classes)), "one of its classes"

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        return self._log_mean(eta).argmax(axis=0).astype(float)

    def linearized(self, rows: Rows) -> Array:
        return class_basis(self.classes).T @ np.log(self.observed(rows) + 1 / self.classes)

    def center(self, rows: Rows) -> Any:
        return class_basis(self.classes).T @ np.log(self.observed(rows) @ rows.mass + 0.5)

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        return np.full(len(rows.y), -np.log(self.classes)), np.zeros(len(rows.y), dtype=bool)

    def _limits(self, rows: Rows) -> Array:
        return flag_limits(self.observed(rows) @ rows.share)

    def outliers(self, rows: Rows, eta: Array, scale: Any) -> Mask:
        return (self.mean(eta) < self._limits(rows)[:, None])[self._own(rows)]

    def chance_of_flag(self, rows: Rows, eta: Array, scale: Any) -> Any:
        p = self.mean(eta)
        return np.sum(p * (p < self._limits(rows)[:, None]), axis=0)

    def cutoffs(self, rows: Rows, row: Rows, eta: Array, scale: float) -> Array:
        return np.sqrt(1 / self._limits(rows).max(keepdims=True) - 1)

    def probes(self, row: Rows, eta: Any, scale: float, z: Array) -> Array:
        return np.arange(self.classes, dtype=float)
