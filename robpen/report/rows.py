"""What a fit says about each of its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robpen.arrays import Array, Index, Mask
from robpen.columns.passes import dense, raw_block
from robpen.families import Family, Rows
from robpen.inference.concordance import concordance
from robpen.inference.distances import robust_distances
from robpen.inference.reach import Reach
from robpen.inputs import Design
from robpen.inputs.arguments.response import counts_of
from robpen.report.coefficients import Coefficients
from robpen.report.terms import DesignTerms
from robpen.solver.objective import Fit, Objective

#: By whether a row is flagged, plus two if it is far out in x.
CLASSES = ["regular", "vertical outlier", "good leverage", "bad leverage"]


@dataclass(frozen=True, eq=False, repr=False)
class ByRow:
    """Residuals, weights, flags and distances, and the statistics that sum them up."""

    design: Design
    objective: Objective
    fit: Fit
    coefficients: Coefficients
    terms: DesignTerms
    #: The selected columns.
    slopes: Index
    #: The rows beyond the fences, if the model's own tail is no guide to the sound ones.
    wrong: Mask | None = None

    @property
    def family(self) -> Family:
        return self.objective.loss.family

    @property
    def rows(self) -> Rows:
        return self.objective.rows

    @cached_property
    def eta(self) -> Array:
        """The linear predictor. The solver's own is cut off in rows with gross predictors."""
        eta = self.fit.eta.copy()
        coefficients = self.coefficients
        gross = np.flatnonzero(np.abs(eta - self.rows.offset) > 1e30 * self.objective.spread)
        if len(gross) and eta.ndim == 1:
            with np.errstate(over="ignore"):
                eta[gross] = coefficients.values @ raw_block(
                    self.design.exog[gross], coefficients.used
                )
        return eta

    @cached_property
    def row_scale(self) -> Any:
        return self.objective.loss.row_scale(self.fit.eta, self.fit.scale)

    @cached_property
    def standardized(self) -> Array:
        """Each residual over its standard deviation under the fit."""
        return self.family.residuals(self.rows, self.fit.eta, self.row_scale)

    @cached_property
    def weights(self) -> Array:
        """The robustness weights, from 1 at the most probable response down to 0."""
        peak = self.objective.loss.peak(self.rows, self.fit.eta, self.fit.scale)
        return np.minimum(self.fit.terms.robustness_weight / peak, 1.0)

    @cached_property
    def flags(self) -> Mask:
        """The wrong rows. Where the model holds, they are those that it makes improbable."""
        if self.wrong is not None:
            return self.wrong
        return self.family.outliers(self.rows, self.fit.eta, self.row_scale)

    @cached_property
    def reach(self) -> Reach:
        """The standardized residuals between which rows are taken for sound."""
        return Reach.of(self.standardized, self.flags, self.rows.mass)

    @cached_property
    def looks_like(self) -> pd.Index:
        """Each row's most probable class."""
        likeliest = self.family.mode(self.rows, self.fit.eta, 1.0).astype(np.intp)
        return self.design.classes[likeliest]  # type: ignore[index]

    @cached_property
    def concordance(self) -> float:
        return concordance(self.family, self.rows, self.eta)

    @cached_property
    def distances(self) -> tuple[Array, float]:
        """Each row's robust distance in the selected columns, and their cut-off."""
        measured = self.slopes[~(self.terms.coded | self.terms.of_curves)[self.slopes]]
        return robust_distances(dense(self.design.exog, measured), counts_of(self.design))

    @property
    def classes(self) -> Index:
        """Each row's position in ``CLASSES``."""
        distance, cutoff = self.distances
        return self.flags + 2 * (distance > cutoff)

    @cached_property
    def rsquared(self) -> float:
        """The share of the variance that the fit explains, under the robustness weights."""
        weights = self.weights * self.rows.mass * self.family.precision_of(self.rows)
        live = weights > 1e-12 * weights.max()
        weights = weights[live] / weights[live].sum()
        mean = self.family.moderate_mean(self.fit.eta)
        scale = self.row_scale
        unexplained = self.family.unexplained(self.rows, mean, scale)[live] @ weights
        mean = mean[..., live].T
        explained = np.sum(weights @ (mean - self.design.intercept * (weights @ mean)) ** 2)
        return float(explained / (explained + unexplained + 1e-300))
