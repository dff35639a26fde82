"""The scale, the log-likelihood and Pearson's residuals, by statsmodels' conventions.

Those differ by family. A count's variance follows from its mean, so its scale is 1, and a
dispersion in it is one more parameter. A continuous response has a variance that is proportional
to the scale, which is estimated on the residual degrees of freedom and not counted as a parameter.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robpen.arrays import Array
from robpen.families.quasi import phi_of
from robpen.solver.objective import Fit, Objective, Status


@dataclass(frozen=True)
class LikelihoodStatistics:
    """The plain likelihood of a fit's family, at that fit."""

    objective: Objective
    fit: Fit
    #: The number of parameters in the spread and the shape.
    others: int = 0
    #: The inverse variance of the row whose scale the fit holds.
    unit_weight: float = 1.0

    @property
    def _by_pearson(self) -> bool:
        """Whether statsmodels takes the family's own parameter from Pearson's statistic."""
        family = self.objective.loss.family
        return not (family.discrete or family.location) and family.scale_name is not None

    @cached_property
    def inflation(self) -> float:
        """The variance by statsmodels' estimate, over that by the fit's own scale."""
        loss = self.objective.loss
        rows = self.objective.rows
        fit = self.fit
        if (
            loss.family.discrete
            or loss.family.censorable
            or not loss.family.free_scale
            or fit.status is Status.HELD
        ):
            return 1.0
        left = rows.n - fit.size - rows.absorbed
        if left <= 0:
            return math.nan
        if not self._by_pearson:
            return rows.n / left
        # The squared scores over their expectation: at alpha = 0, the mean squared standardized
        # residual. A discarded row adds to neither sum.
        expected = loss.expected(rows, fit.eta, fit.scale)[1][0, 0] * fit.terms.robustness_weight
        mass = rows.mass / loss.family.fisher(rows, fit.eta, fit.scale)[0]
        return float(mass @ fit.terms.score**2 / (mass @ expected)) * rows.n / left

    @property
    def _factor(self) -> float:
        """The factor in the variance that is due to the fit's own scale."""
        return self.objective.loss.family.variance_factor(self.fit.scale)

    @property
    def scale(self) -> float:
        """The variance of an observation, over the family's variance function."""
        return (
            0.0
            if self.fit.status is Status.EXACT
            else self._factor * self.inflation * self.unit_weight
        )

    def pearson(self, standardized: Array) -> Array:
        """Standardized residuals in the units of ``resid_pearson``.

        ``GLM`` divides a residual by the root of the variance function, and ``OLS`` by that of
        the scale.
        """
        factor = 1 / self.inflation if self.objective.loss.family.location else self._factor
        return standardized * np.sqrt(factor * self._count_weights)

    @property
    def _count_weights(self) -> Any:
        """The user's inverse variances, where the family's density does not hold them."""
        rows = self.objective.rows
        return (
            1.0
            if rows.precision is None or not self.objective.loss.family.discrete
            else rows.precision
        )

    @cached_property
    def llf(self) -> float:
        """The log-likelihood of the rows that were fitted."""
        rows = self.objective.rows
        scale = self.fit.scale
        if self._by_pearson and self.scale > 0:
            is_sigma = self.objective.loss.family.scale_name == "sigma"
            scale *= math.sqrt(self.inflation) if is_sigma else self.inflation
        counted = rows.freq > 0
        log_f = self.objective.log_density(self.fit.eta, scale) * phi_of(self.objective.loss.family)
        log_f = log_f + self.objective.loss.family.log_jacobian(rows)
        weights = rows.mass / self._count_weights
        weights = weights * (rows.n / weights.sum()) * self._count_weights
        return float(weights[counted] @ log_f[counted])

    @property
    def _parameters(self) -> float:
        family = self.objective.loss.family
        fitted = self.fit.size + self.objective.rows.absorbed
        return fitted + ((family.discrete or family.censorable) and family.free_scale) + self.others

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self._parameters

    @property
    def bic(self) -> float:
        return -2 * self.llf + math.log(self.objective.rows.n) * self._parameters
