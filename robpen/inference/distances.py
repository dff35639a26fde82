"""How far each row's predictors lie from the bulk of the rows."""

import numpy as np
from scipy import special

from robpen.arrays import MAD_TO_SD, Array
from robpen.families.base import FLAG_PROBABILITY

# The scatter rests on this share of the rows, so it resists a third of them being far out.
_CORE = 0.65
# It is estimated from at most this many evenly spaced rows, in at most this many steps.
_SAMPLE, _STEPS = 5000, 20


def robust_distances(block: Array) -> tuple[Array, float]:
    """Mahalanobis distances from a minimum covariance determinant fit, and their cut-off.

    ``block`` has one column of the design in each row. Dummies and other columns that are tied in
    much of their range have no outlying values, and would make the scatter singular: they are
    left out.
    """
    sample = block[:, :: 1 + block.shape[1] // _SAMPLE]
    center = np.median(sample, axis=1, keepdims=True)
    deviations = np.abs(sample - center)
    scale = MAD_TO_SD * np.median(deviations, axis=1, keepdims=True)
    graded = np.array([len(np.unique(column)) > 2 for column in sample], dtype=bool)
    graded &= (deviations == 0).mean(axis=1) < 0.5
    k, n = int(graded.sum()), sample.shape[1]
    if not k:
        return np.zeros(block.shape[1]), np.inf
    limit = 1e40 * scale[graded]
    block, sample = (
        np.clip(part[graded] - center[graded], -limit, limit) / scale[graded]
        for part in (block, sample)
    )
    cutoff, size = special.chdtri(k, FLAG_PROBABILITY), int(_CORE * (n + k))
    if n < 3 * k:
        # Too few rows for a scatter matrix: the columns are taken as uncorrelated.
        return np.linalg.norm(block, axis=0), float(np.sqrt(cutoff))

    core = np.argsort(np.sum(sample**2, axis=0), kind="stable")[:size]
    for _ in range(_STEPS):
        squares = _squares(sample, sample[:, core])
        before, core = core, np.argsort(squares, kind="stable")[:size]
        if set(before) == set(core):
            break
    # Refit on every row that the core finds plausible, which restores most of the efficiency.
    for _ in range(2):
        squares *= special.chdtri(k, 0.5) / max(np.median(squares), 1e-300)
        inside = sample[:, squares <= cutoff * (1 + 3 * k / n)]
        squares = _squares(sample, inside)
    return np.sqrt(_squares(block, inside)), float(np.sqrt(cutoff))


def _squares(points: Array, core: Array) -> Array:
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(core)))
    whitened = (vectors / np.sqrt(np.maximum(values, 1e-10))).T @ (
        points - core.mean(axis=1, keepdims=True)
    )
    return np.einsum("ij,ij->j", whitened, whitened)
