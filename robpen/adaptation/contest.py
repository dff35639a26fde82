"""How models of the sound rows are compared: by the mixture's likelihood, on one support.

A long tail can pass for a cluster of outliers, and such a cluster for a long tail. So in a linear
model the contaminant may also hold a copy of the fit that is shifted clear of it.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robpen.adaptation.joint import ROUGH, Candidate, fit_jointly
from robpen.arrays import Array, median
from robpen.densities import Normal
from robpen.families import Family, Rows
from robpen.families.location import sigma_of, standardized
from robpen.selection.mixture import Mixture, first_shares

# A cluster lies at least the first number of sigmas out. Beyond the second, no model of the sound
# rows could reach it, and the broad contaminant serves.
_APART, _REMOTE = 3.5, 12.0
# The bounds of a cluster's share of the rows.
_SHARES = (1e-4, 0.45)


@dataclass(frozen=True)
class Entry:
    """A fitted candidate."""

    candidate: Candidate
    deviance: float


@dataclass(frozen=True)
class Contest:
    """Fits and scores candidates against one contaminant. Their ``extra`` parameters, if any, are
    a cluster's share and shift."""

    mixture: Mixture

    def _misfit(
        self, family: Family, rows: Rows, eta: Array, scale: float, extra: Array
    ) -> tuple[float, Array, Any]:
        log_f, e, t = family.likelihood(rows, eta, scale)[:3]
        if len(extra):
            z, sigma = standardized(rows.y, eta, sigma := sigma_of(rows, scale)), sigma
            own = log_f + math.log1p(-extra[0])
            log_f = np.logaddexp(own, cluster_density(z, sigma, extra) + math.log(extra[0]))
            part = np.exp(own - log_f)
            e = part * e + (1 - part) * (z - extra[1]) / sigma
            t = part * t + (1 - part) * (z * (z - extra[1]) - 1)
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
        """The candidate at its best."""
        weights = (self.sound(candidate) + 1e-12) * candidate.rows.mass
        found, misfit = fit_jointly(candidate, self._misfit, weights, ROUGH)
        return Entry(found, 2 * misfit)


def cluster_density(z: Array, sigma: Any, cluster: Array) -> Array:
    """The log density, as members of a cluster, of rows with these standardized residuals."""
    return Normal().log_pdf(z - cluster[1]) - np.log(sigma)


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
    low, high = sorted((side * _APART, side * 2 * _REMOTE))
    extra = np.array([np.clip(near.sum(), *_SHARES), shift])
    return replace(candidate, extra=extra, bounds=(_SHARES, (low, high)))
