"""What the families share in telling the bulk of the rows from the rest."""

import math
from statistics import NormalDist

import numpy as np
from scipy import special

from robpen.arrays import Array, Mask, clip, quantile
from robpen.families.rows import Rows

# The body of the contaminant reaches this many robust scales, which hold 99% of normal data.
_BODY = 2.5
# Its tail is level from here on, so that no one row can buy a column its way in.
_LEVEL = 20.0


def broad_density(z: Array) -> tuple[Array, Mask]:
    """The log of a density that is level in its body, and falls in its tail like Student's t on 3
    degrees of freedom; and which ``z`` lie in the tail."""
    size = clip(np.abs(z), _BODY, _LEVEL)
    return -math.log(2 * _BODY) - 4 * np.log(size / _BODY), size > _BODY


def broad_tail(z: Array) -> Array:
    """The log of that density's mass above z."""
    tail = (_BODY / clip(z, _BODY, _LEVEL)) ** 3 / 6
    return np.log(clip((_BODY - z) / (2 * _BODY), 0, 1) * 5 / 6 + tail)


def student(squares: Array, freedom: float) -> Array:
    """The log of Student's density at values with these squares."""
    peak = -special.betaln(freedom / 2, 0.5) - math.log(freedom) / 2
    return peak - (freedom + 1) / 2 * np.log1p(squares / freedom)


def least_spread(residuals: Array, rows: Rows, fitted: int, at_least: float) -> float:
    """``at_least``, or more if the fit would then describe under half of the rows.

    The least is a third of the normal scale that covers half of the rows not fitted exactly.
    """
    share = min(0.5 + fitted / (2 * rows.n), 0.99)
    sizes = np.abs(residuals)
    reach = 3 * NormalDist().inv_cdf((1 + share) / 2)
    if rows.share @ (sizes < reach * at_least) >= share:
        return at_least
    return max(quantile(sizes, rows.mass, share) / reach, at_least)
