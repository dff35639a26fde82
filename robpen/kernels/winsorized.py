"""Robust correlations by bivariate winsorization (Khan, Van Aelst and Zamar, 2007)."""

import math

import numpy as np

from robpen.arrays import Array, compiled

# The cut-off of the univariate winsorization, as in the source.
_CLIP = 2.0
# That of the bivariate one: the 95% point of a chi-squared on two degrees of freedom.
_ELLIPSE = -2 * math.log(0.05)


@compiled
def _correlation(a: Array, b: Array) -> float:
    n = len(a)
    sa = 0.0
    sb = 0.0
    aa = 0.0
    ab = 0.0
    bb = 0.0
    for i in range(n):
        sa = sa + a[i]
        sb = sb + b[i]
        aa = aa + a[i] * a[i]
        ab = ab + a[i] * b[i]
        bb = bb + b[i] * b[i]
    return (ab - sa * sb / n) / math.sqrt(abs((aa - sa * sa / n) * (bb - sb * sb / n)) + 1e-300)


@compiled
def winsorized_correlations(Z: Array, v: Array) -> Array:
    """The correlation of each robustly standardized row of ``Z`` with ``v``.

    Points are first pulled into squares, smaller in the two quadrants that hold fewer of them,
    and then onto the tolerance ellipse of the correlation that this gives.
    """
    n = len(v)
    found = np.empty(len(Z))
    a = np.empty(n)
    b = np.empty(n)
    for j in range(len(Z)):
        z = Z[j]
        positive = 0
        negative = 0
        for i in range(n):
            positive += z[i] * v[i] > 0
            negative += z[i] * v[i] < 0
        major, fewer = (1.0, negative) if positive >= negative else (-1.0, positive)
        smaller = _CLIP * math.sqrt(fewer / (n - fewer))
        for i in range(n):
            limit = smaller if major * z[i] * v[i] < 0 else _CLIP
            a[i] = min(max(z[i], -limit), limit)
            b[i] = min(max(v[i], -limit), limit)
        first = _correlation(a, b)
        edge = _ELLIPSE * max(1 - first * first, 1e-12)
        for i in range(n):
            distance = z[i] * z[i] - 2 * first * z[i] * v[i] + v[i] * v[i]
            shrinkage = math.sqrt(edge / max(distance, edge))
            a[i] = shrinkage * z[i]
            b[i] = shrinkage * v[i]
        found[j] = _correlation(a, b)
    return found
