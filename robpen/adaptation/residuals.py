"""The residuals of a fit, made comparable from row to row."""

import math
from dataclasses import dataclass

import numpy as np

from robpen.adaptation.fence import Resolution
from robpen.arrays import Array, Mask
from robpen.families import Rows
from robpen.families.linked import direction_of
from robpen.families.quasi import phi_of
from robpen.selection.evidence import Evidence, Working
from robpen.selection.mode import Mode
from robpen.solver.predictors import Curvature, Predictors

# The error of its prediction adds at most this many variances to a row that was not fitted.
# Otherwise a gross cell, whose prediction is as uncertain as it is far off, would excuse itself.
_MOST_LEVERAGE = 3.0
# A row that the fit passes through keeps this share of its residual's variance.
_LEAST_LEFT = 0.05
# A limit is common if this share of the rows lie on it.
_COMMON_SHARE = 0.05
# They must also number this many.
_COMMON_COUNT = 5


@dataclass(frozen=True)
class Residuals:
    """Every row's residual at a mode, whether or not the row was fitted."""

    evidence: Evidence
    mode: Mode
    rows: Rows
    eta: Array
    #: The rows that the mode was fitted to.
    fitted: Mask
    #: The family's distances, studentized: over the root of 1 - h in a row of leverage h that was
    #: fitted, and of 1 + h in one that was not.
    z: Array
    #: Each row's squared score, corrected in the same way; and its variance under the named model.
    squared_scores: Array
    variances: Array
    #: The zeros or the censored responses that share their value with many. They vouch for each
    #: other: the value is a limit of the measurement, and no slip.
    at_limit: Mask
    #: The rows that the search has already set aside for a wrong cell, if there are any.
    wrong_cell: Mask | bool = False

    @classmethod
    def at(
        cls, evidence: Evidence, mode: Mode, working: Working, rows: Rows, fitted: Mask
    ) -> "Residuals":
        """The residuals of ``rows``, which may count more of them than the evidence does."""
        evidence = evidence.at_shape(mode.shape)
        family = evidence.family
        information = working.information
        leverage = information * _eta_variances(evidence, mode, working, rows.mass * fitted)
        left = np.maximum(1 - leverage * rows.relative, _LEAST_LEFT)
        variance = np.where(fitted, left, 1 + np.minimum(leverage, _MOST_LEVERAGE))
        variance += working.imputation_variance * information
        z = family.distances(rows, working.eta, mode.scale) / np.sqrt(variance)
        phi = phi_of(family)
        scores = phi * family.likelihood(rows, working.eta, mode.scale).e
        rising = direction_of(family) * working.eta
        at_limit = _at_common_limit(family.at_limit(rows), rows, rising, z, fitted)
        squares = scores**2 / variance
        return cls(
            evidence, mode, rows, working.eta, fitted, z, squares, phi * information, at_limit
        )

    @property
    def counts(self) -> Array:
        """How much each residual says about the tails."""
        counts = self.rows.mass * ~(self.at_limit | self.wrong_cell)
        return counts if counts.any() else self.rows.mass

    @property
    def resolution(self) -> Resolution:
        """That of the response, in the units of ``z``. A count has one of about 1 in any row."""
        family = self.evidence.family
        if family.discrete:
            unit = phi_of(family) ** -0.5
            return Resolution(unit, unit)
        if not family.linear:
            return Resolution()
        least, step = Resolution.of(self.rows.y, self.rows.mass)
        return Resolution(least / self.mode.scale, step / self.mode.scale)

    def dispersion(self, sound: Mask) -> tuple[float, float]:
        """The observed variance of the sound rows' summed score over the model's, phi; and the
        standard error of that. A Poisson count of variance v gives its square the variance
        ``2 v^2 + v``."""
        mass = self.rows.mass * sound
        variances = self.variances
        expected = mass @ variances + 1e-300
        error = math.sqrt(mass @ (2 * variances**2 + variances)) / expected
        return float(mass @ self.squared_scores / expected), float(error)


def _eta_variances(evidence: Evidence, mode: Mode, working: Working, mass: Array) -> Array:
    """The variance of each row's fitted value, under the priors of the evidence."""
    Z = evidence.columns.take(mode.groups) if working.Z is None else working.Z
    vague = evidence.family.spread(evidence.rows) ** -2
    precision = np.where(mode.precision > 0, mode.precision, vague)
    precision = np.append(precision, mode.effects_precision)
    predictors = Predictors(Z, 1, evidence.rows.levels)
    return Curvature(predictors, mass * working.information, precision).eta_variances()


def _at_common_limit(at_limit: Mask, rows: Rows, eta: Array, z: Array, fitted: Mask) -> Mask:
    """Those of the rows at a limit that share it with many, unless their fitted values lie
    further from the limit than that of any fitted row."""
    if not (at_limit.any() and fitted.any()):
        return np.zeros(len(eta), dtype=bool)
    which = np.unique(rows.y[at_limit], return_inverse=True)[1]
    sharing = np.zeros(len(eta))
    sharing[at_limit] = np.bincount(which, rows.mass[at_limit])[which]
    ordinary = np.where(z < 0, eta <= eta[fitted].max(), eta >= eta[fitted].min())
    return ordinary & (sharing >= max(_COMMON_SHARE * rows.effective, _COMMON_COUNT))
