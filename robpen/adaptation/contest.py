"""How models of the sound rows are compared: by the mixture's likelihood, on one support.

A long tail can pass for a cluster of outliers, and such a cluster for a long tail. So in a linear
model the contaminant may also hold a copy of the fit that is shifted clear of it, and that may
gather at one end of the fitted values.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from robpen.adaptation.joint import ROUGH, Candidate, fit_jointly
from robpen.arrays import Array, median
from robpen.densities import Normal
from robpen.families import Family, Rows
from robpen.families.location import sigma_of, standardized
from robpen.selection.mixture import Mixture, first_shares

# A cluster lies at least the first number of sigmas out. Beyond the second, no model of the sound
# rows could reach it, and the broad contaminant serves.
_APART, _REMOTE = 3.5, 12.0
# The bound of a cluster's log odds, and of their slope.
_STEEPEST = 30.0


@dataclass(frozen=True)
class Entry:
    """A fitted candidate."""

    candidate: Candidate
    deviance: float


@dataclass(frozen=True)
class Contest:
    """Fits and scores candidates against one contaminant. Their ``extra`` parameters, if any, are
    a cluster's log odds, its shift, and the slope of those odds."""

    mixture: Mixture
    #: What that slope is along: the rows' ranks by their fitted values, from -1 to 1.
    along: Array

    def _misfit(
        self, family: Family, rows: Rows, eta: Array, scale: float, extra: Array
    ) -> tuple[float, Array, Any]:
        log_f, e, t = family.likelihood(rows, eta, scale)[:3]
        if len(extra):
            z, other = _in_cluster(rows, eta, scale, extra[1])
            odds = extra[0] + extra[2] * self.along
            own = log_f - np.logaddexp(0.0, odds)
            log_f = np.logaddexp(own, other - np.logaddexp(0.0, -odds))
            part = np.exp(own - log_f)
            e = part * e + (1 - part) * z / sigma_of(rows, scale)
            t = part * t + (1 - part) * (z * z - 1)
        deviance, sound = self.mixture.weigh(log_f, first_shares())
        mass = sound * rows.mass
        return deviance / 2, mass * e, None if t is None else mass * t

    def deviance(self, candidate: Candidate) -> float:
        """Minus twice the log-likelihood as the candidate stands."""
        at = candidate.family, candidate.rows, candidate.eta, candidate.scale, candidate.extra
        return 2 * self._misfit(*at)[0]

    def sound(self, candidate: Candidate) -> Array:
        """Each row's probability of being from the fit rather than from the broad contaminant."""
        at = candidate.family.likelihood(candidate.rows, candidate.eta, candidate.scale)
        return self.mixture.weigh(at.log_f, first_shares())[1]

    def enter(self, candidate: Candidate) -> Entry:
        """The candidate at its best. A cluster that turns out to be a tail is given up."""
        weights = (self.sound(candidate) + 1e-12) * candidate.rows.mass
        found = fit_jointly(candidate, self._misfit, weights, ROUGH)
        if len(found.extra) and _is_a_tail(found):
            return self.enter(without_cluster(candidate))
        return Entry(found, self.deviance(found))


def _in_cluster(rows: Rows, eta: Array, scale: float, shift: float) -> tuple[Array, Array]:
    """Each row's standardized residual and log density as a member of a cluster."""
    sigma = sigma_of(rows, scale)
    z = standardized(rows.y, eta + shift, sigma)
    return z, Normal().log_pdf(z) - np.log(sigma)


def cluster_density(candidate: Candidate) -> Array:
    """Each row's log density as a member of the candidate's cluster."""
    return _in_cluster(candidate.rows, candidate.eta, candidate.scale, candidate.extra[1])[1]


def _is_a_tail(candidate: Candidate) -> bool:
    """Whether more rows lie on the way to the cluster than at it, by 1.5 standard errors."""
    rows, scale, shift = candidate.rows, candidate.scale, candidate.extra[1]
    there, between = (
        rows.mass @ (np.abs(_in_cluster(rows, candidate.eta, scale, part * shift)[0]) < 0.75)
        for part in (1.0, 0.6)
    )
    return bool(between - there > 1.5 * np.sqrt(between + there))


def residuals(candidate: Candidate) -> Array:
    """The standardized residuals of a linear model."""
    rows = candidate.rows
    return standardized(rows.y, candidate.eta, sigma_of(rows, candidate.scale))


def without_cluster(candidate: Candidate) -> Candidate:
    """The candidate against the broad contaminant alone."""
    return replace(candidate, extra=np.zeros(0), bounds=())


def with_cluster(candidate: Candidate) -> Candidate:
    """The candidate beside a cluster of the rows that lie beyond it on one side, if any do."""
    z, share = residuals(candidate), candidate.rows.share
    near = share * (np.abs(z) > _APART - 1) * (np.abs(z) < _REMOTE)
    side = 1.0 if near @ np.sign(z) > 0 else -1.0
    near *= side * z > 0
    if not near.any():
        return without_cluster(candidate)
    shift = side * max(median(side * z, near), _APART)
    scale = candidate.scale
    low, high = sorted((side * (_APART - 1) * scale, side * 2 * _REMOTE * scale))
    extra = np.array([special.logit(min(near.sum(), 0.5)), shift * scale, 0.0])
    bounds = (-_STEEPEST, 0.0, 4.0), (low, high, 3 * scale), (-_STEEPEST, _STEEPEST, 8.0)
    return replace(candidate, extra=extra, bounds=bounds)
