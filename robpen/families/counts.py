"""What the count families share: stable log densities, sums over y, and interpolation."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from robpen.arrays import Array, Mask, clip, compiled
from robpen.families.base import ETA_LIMIT
from robpen.families.rows import Rows

# The sums over y are smooth in eta, so they are taken on a lattice and interpolated. This spacing
# and number of points give a relative error near 1e-9.
SPACING, POINTS = 0.125, 10
# From the values at those points to the coefficients of their polynomial, around its middle.
_TO_POWERS = np.linalg.inv(np.vander(np.arange(POINTS) - (POINTS - 1) / 2)).T
# Beyond these values of eta the sums have reached their limiting forms.
LOWEST, HIGHEST = -30.0, 25.0
# Counts beyond this are as impossible as any larger ones, and keep every product finite.
LARGEST_COUNT = 1e100


def stirling_excess(y: Array) -> Array:
    """``log(y!) - y log y + y``, without the cancellation that large y would bring."""
    small = np.minimum(y, 1e3)
    direct = special.gammaln(small + 1) - special.xlogy(small, small) + small
    if y.max() <= 1e3:
        return direct
    large = np.maximum(y, 1e3)
    series = np.log(2 * np.pi * large) / 2 + (1 - large**-2.0 / 30) / (12 * large)
    return np.where(y <= 1e3, direct, series)


def half_deviance(y: Array, mean: Array) -> Array:
    """``y log(y / mean) - y + mean``, accurate where y is close to the mean."""
    gap = y - mean
    return special.xlog1py(y, np.maximum(gap / mean, -1 + 1e-16)) - gap


def log_poisson(y: Array, mean: Array) -> Array:
    """The log of the Poisson probability of y."""
    return -stirling_excess(y) - half_deviance(y, mean)


def window(mean: Array, sd: Array, top: Array | float) -> tuple[Array, Array]:
    """Nodes and weights, one row for each mean, that sum a light-tailed count distribution.

    Once the density is smooth across many counts, every few counts stand for those between
    them with no error to speak of, so there are never more than about 170 nodes.
    """
    stride = np.maximum(np.floor(sd / 3), 1.0)
    first = np.maximum(np.floor(mean - 9 * sd - 15), 0.0)
    last = np.minimum(np.ceil(mean + 9 * sd + 15), top)
    steps = np.arange(int(np.max((last - first) / stride)) + 1)
    nodes = first[:, None] + stride[:, None] * steps
    return np.minimum(nodes, last[:, None]), stride[:, None] * (nodes <= last[:, None])


def lattice(low: float, high: float) -> Array:
    """The lattice points needed to interpolate between ``low`` and ``high``."""
    return SPACING * np.arange(low // SPACING - POINTS // 2, high // SPACING + POINTS // 2 + 2)


def past_lattice(eta: Array) -> Array:
    """How far the log of each bounded mean lies above the lattice."""
    return clip(eta, HIGHEST, ETA_LIMIT) - HIGHEST


def interpolate(points: Array, table: Array, eta: Array) -> Array:
    """The rows of ``table``, given at the lattice ``points``, at each ``eta``."""
    out = np.empty((len(table), len(eta)))
    windows = sliding_window_view(table, POINTS, axis=1)
    first = points[POINTS // 2 - 1]
    _polynomials(windows @ _TO_POWERS, (clip(eta, LOWEST, HIGHEST) - first) / SPACING, out)
    return out


@compiled
def _polynomials(coefs: Array, position: Array, out: Array) -> None:
    """Evaluate, for each row of the table, the polynomial of the interval that holds a position."""
    for row in range(len(coefs)):
        for i in range(len(position)):
            interval = np.uintp(position[i] if position[i] > 0 else 0.0)
            x = position[i] - interval - 0.5
            value = 0.0
            for power in range(POINTS):
                value = value * x + coefs[row, interval, power]
            out[row, i] = value


def not_counts(rows: Rows) -> tuple[Mask, str]:
    """The responses that are not counts."""
    return (rows.y < 0) | (rows.y != np.floor(rows.y)), "a whole number, 0 or more"
