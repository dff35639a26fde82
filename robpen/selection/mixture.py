"""The likelihood by which fits are compared, in which discarding a row has a price."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robpen.arrays import Array, clip
from robpen.families import Family, Rows
from robpen.kernels.mixture import mix

#: A typical share of outliers, where it is not estimated.
OUTLYING = 0.05
# The shares of the fit, and of the contaminant's body and tail, start from these.
_FIRST_SHARES = (1 - 2 * OUTLYING, OUTLYING, OUTLYING)


class Weighed(NamedTuple):
    """The mixture at a fit."""

    #: Minus twice the log-likelihood.
    deviance: float
    #: Each row's probability of coming from the fit.
    inlier_probability: Array
    #: The estimated shares of the fit, and of the contaminant's body and tail.
    shares: Array


@dataclass(frozen=True)
class Mixture:
    """Each row comes from the fit or, if that is to be ``robust``, from a broad contaminant.

    By a divergence alone, a few columns that pass through half of the rows would beat the truth.
    The contaminant has one share for its tail and another for its body: otherwise gross outliers
    would give it so much weight that it blurs the comparison of fits on the sound rows.
    """

    family: Family
    rows: Rows
    robust: bool

    @cached_property
    def contaminant(self) -> tuple[Array, Array]:
        """Each row's log density as an outlier, and 1 where that lies in the tail."""
        log_g, tail = self.family.contaminant(self.rows)
        return log_g, tail.astype(float)

    def weigh(self, log_f: Array, shares: Array | None = None) -> Weighed:
        """The mixture for the fit's log densities, after a few EM steps from these ``shares``."""
        rows = self.rows
        shares = np.array(_FIRST_SHARES if shares is None else shares)
        if not self.robust:
            return Weighed(-2 * float(rows.mass @ log_f), np.ones(len(log_f)), shares)
        log_g, tail = self.contaminant
        # The floor spares the processor its slow arithmetic on denormal numbers.
        gap = log_f - log_g
        ratio = np.exp(clip(gap, -100, 300)) * (gap > -100)
        density = np.empty(len(log_f))
        mix(ratio, tail, rows.share, shares, density)
        deviance = -2 * float(rows.mass @ (np.log(density) + log_g))
        return Weighed(deviance, shares[0] * ratio / density, shares)
