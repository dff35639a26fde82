"""How far each row's predictors lie from the bulk of the rows.

A leverage point stands apart from the bulk, whereas the tail of a skewed column merely continues
it. So the bulk sets out as a minimum covariance determinant core, and is refitted on the rows that
it finds plausible until it settles. A column that is skewed within the bulk is straightened.
"""

import numpy as np
from scipy import special

from robpen.arrays import MAD_TO_SD, Array, Mask
from robpen.columns.samples import spaced_rows
from robpen.families.base import FLAG_PROBABILITY

# The core is this share of the rows, so it resists a third of them being far out.
_CORE = 0.65
# The bulk first settles with this thickness in every direction, in robust standard deviations.
# Otherwise it shrinks onto the rows in which two columns agree, as most houses' years of building
# and of remodelling do.
_THICKNESS = 0.2
# The bulk is found among at most this many evenly spaced rows.
_BULK_ROWS = 5000
# It is concentrated in at most this many steps.
_CONCENTRATION_STEPS = 20
# Skewness is read off the outer deciles, which lie this many standard deviations out.
_DECILE = float(special.ndtri(0.9))
# It counts from this size over the root of the rows: two standard errors, for normal data.
_CLEAR_SKEW = 2 * 1.62
# A lognormal of this shape has a skewness of 33. Straightening more would hide gross values.
_MOST_SKEW = 1.5


def robust_distances(block: Array, freq: Array) -> tuple[Array, float]:
    """Mahalanobis distances from the bulk of the rows, and their cut-off.

    ``block`` has one column of the design in each row. Dummies and other columns that are tied in
    half of the rows have no spread to measure by: they are left out.
    """
    sample = spaced_rows(freq, _BULK_ROWS)
    center = np.median(block[:, sample], axis=1, keepdims=True)
    scale = MAD_TO_SD * np.median(np.abs(block[:, sample] - center), axis=1, keepdims=True)
    graded = np.array([len(np.unique(column)) > 2 for column in block[:, sample]], dtype=bool)
    graded &= (block[:, sample] == center).mean(axis=1) < 0.5
    k = int(graded.sum())
    n = len(sample)
    if not k:
        return np.zeros(len(freq)), np.inf
    limit = 1e40 * scale[graded]
    block = np.clip(block[graded] - center[graded], -limit, limit) / scale[graded]
    points = block[:, sample]
    cutoff = special.chdtri(k, FLAG_PROBABILITY)
    if n < 3 * k:
        # Too few rows for a scatter matrix: the columns are taken as uncorrelated.
        return np.linalg.norm(_straightened(block, points), axis=0), float(np.sqrt(cutoff))

    # A discrete column is known only to half of its step, however many of the rows tie.
    resolution = np.array(
        [np.quantile(np.diff(np.unique(x)), 0.5, method="lower") / 2 for x in points]
    )
    thick = np.maximum(resolution, _THICKNESS)
    squares = _from_core(points, thick)
    squares /= max(np.median(squares) / special.chdtri(k, 0.5), 1.0)
    # A row that is outside of a small sample looks farther than it would from within.
    reach = cutoff * (1 + 3 * k / n)
    bulk = _settled(points, _settled(points, squares <= reach, thick, reach), resolution, reach)
    block = _straightened(block, points[:, bulk])
    return np.sqrt(_squares(block, block[:, sample[bulk]], resolution)), float(np.sqrt(cutoff))


def _from_core(points: Array, resolution: Array) -> Array:
    """Squared distances from the core that concentration steps reach from the medians."""
    size = int(_CORE * sum(points.shape))
    core = np.argsort(np.sum(points**2, axis=0), kind="stable")[:size]
    for _ in range(_CONCENTRATION_STEPS):
        squares = _squares(points, points[:, core], resolution)
        before = core
        core = np.argsort(squares, kind="stable")[:size]
        if set(before) == set(core):
            break
    return squares


def _settled(points: Array, bulk: Mask, resolution: Array, reach: float) -> Mask:
    """The rows whose squared distance from the bulk is within ``reach``, once they are the bulk."""
    for _ in range(_CONCENTRATION_STEPS):
        straight = _straightened(points, points[:, bulk])
        before = bulk
        bulk = _squares(straight, straight[:, bulk], resolution) <= reach
        if np.array_equal(before, bulk) or bulk.sum() < 2:
            return before
    return bulk


def _straightened(points: Array, bulk: Array) -> Array:
    """``points``, with the long side of each column that is skewed in ``bulk`` drawn in.

    That side is read as Tukey's ``(exp(g z) - 1) / g`` of a normal z, a shifted lognormal.
    """
    points = points.copy()
    deciles = np.quantile(bulk, [0.1, 0.5, 0.9], axis=1).T
    for column, (low, middle, high) in zip(points, deciles, strict=True):
        short, long = sorted((middle - low, high - middle))
        g = np.log(long / short) / _DECILE if short else np.inf if long else 0.0
        if g > _CLEAR_SKEW / np.sqrt(bulk.shape[1]):
            g = min(g, _MOST_SKEW)
            side = np.sign(high + low - 2 * middle)
            beyond = side * (column - middle)
            z = np.log1p(np.maximum(beyond, 0) / long * np.expm1(g * _DECILE)) / g
            z += np.minimum(beyond, 0) / (short or long) * _DECILE
            column[:] = side * z * (high - low) / (2 * _DECILE)
    return points


def _squares(points: Array, core: Array, resolution: Array) -> Array:
    values, vectors = np.linalg.eigh(np.cov(core) + np.diag(resolution**2))
    whitened = (vectors / np.sqrt(np.maximum(values, 1e-10))).T @ (
        points - core.mean(axis=1, keepdims=True)
    )
    return np.einsum("ij,ij->j", whitened, whitened)
