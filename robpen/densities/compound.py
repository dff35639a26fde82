"""The sum U of N gamma variables with the shape a and the scale 1, where N is Poisson(rate).

U is 0 with the probability exp(-rate). Otherwise x = log U has the density

    f(x) = exp(-rate - u) W(s),   W(s) = sum_j exp(j s) / (j! Gamma(j a)),   s = log(rate) + a x,

in which the term j is that of N = j (Jorgensen and de Souza, 1994). The largest term is near
``m = (exp(s) / a^a)^(1 / (1 + a))``, and the sum is taken outward from it (Dunn and Smyth, 2005).
"""

import math

import numpy as np
from scipy import special

from robpen.arrays import Array, compiled

# Terms whose logs are this far below the largest are lost in rounding.
_NEGLIGIBLE = 37.0
# From this m on, rounding in the terms exceeds the error of Laplace's method for their sum.
_LAPLACE = 1e4
# The quadrature's step.
_NODE_SPACING = 0.25
# Its reach on either side, in standard deviations of the root of U.
_NODE_REACH = 13.0


def half_deviance(x: Array, log_rate: Array, a: float) -> Array:
    """``rate + u - (1 + a) m``, in a form that stays accurate where u is near its mean."""
    log_ratio = x - log_rate - math.log(a)
    excess = a * np.expm1(log_ratio) - (1 + a) * np.expm1(log_ratio * a / (1 + a))
    return np.exp(log_rate) * np.maximum(excess, 0.0)


def series(s: Array, a: float) -> tuple[Array, Array]:
    """``log W(s) - (1 + a) m``; and its derivative in s, which is the mean of N given U, less m."""
    log_m = (s - a * math.log(a)) / (1 + a)
    # These are Laplace's approximations.
    log_sum = (log_m + math.log(a / (2 * np.pi * (1 + a)))) / 2
    count = np.full(s.shape, 1 / (2 * (1 + a)))
    summed = log_m < math.log(_LAPLACE)
    m = np.exp(log_m[summed])
    largest = m.max(initial=0.0)
    j = np.arange(largest + 10 * math.sqrt(largest) + _NEGLIGIBLE)
    sums = _sum_terms(s[summed], m, a, special.gammaln(j + 1) + special.gammaln(j * a))
    log_sum[summed] = sums[0] - (1 + a) * m
    count[summed] = sums[1] - m
    return log_sum, count


@compiled
def _sum_terms(s: Array, m: Array, a: float, log_divisors: Array) -> Array:
    """log W(s) and the mean of j, given ``log(j! Gamma(j a))`` for every j that matters."""
    found = np.empty((2, len(s)))
    for i in range(len(s)):
        middle = max(int(m[i] + 0.5), 1)
        # Where the terms change slowly, every few stand for those between them.
        stride = max(int(math.sqrt(m[i] / (1 + a)) / 2), 1)
        largest = middle * s[i] - log_divisors[middle]
        total = 1.0
        moment = float(middle)
        for step in (-stride, stride):
            j = middle + step
            while 1 <= j < len(log_divisors):
                gap = j * s[i] - log_divisors[j] - largest
                if gap < -_NEGLIGIBLE:
                    break
                term = math.exp(gap)
                total += term
                moment += j * term
                j += step
        found[0, i] = largest + math.log(stride * total)
        found[1, i] = moment / total
    return found


def nodes(rate: Array, a: float) -> tuple[Array, Array]:
    """Nodes and weights for integrals over x, with a row for each rate.

    The root of a gamma variable has a standard deviation near 1/2 whatever its shape, so nodes that
    are even in the root of U resolve every term of the series. Toward U = 0 they thin out
    double-exponentially: the root is softplus(q), with q = t - exp(-t) and t even.
    """
    reach = _NODE_REACH * math.sqrt(1 + a) / 2
    # Below t = -7, U is under exp(-2000).
    first = np.maximum(np.sqrt(a * rate) - reach, -7.0)
    t = first[:, None] + np.arange(0.0, 2 * reach + _NODE_SPACING, _NODE_SPACING)
    q = t - np.exp(-t)
    # Far below 0, softplus(q) is exp(q), which would underflow.
    log_root = np.log(np.logaddexp(0.0, np.maximum(q, -40.0))) + np.minimum(q + 40, 0.0)
    slope = 2 * np.exp(special.log_expit(q) - log_root) * (1 + np.exp(-t))
    return 2 * log_root, _NODE_SPACING * slope
