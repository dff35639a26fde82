"""High-breakdown starts for one support, from small subsets of the rows."""

import numpy as np
from scipy import special

from robpen.arrays import HUGE, Array, Mask, clip

#: Random subsets of the rows are of use for up to about this many columns.
FEW_COLUMNS = 25
# With this many subsets, one is clean with probability 0.99 for 10 columns and 30% of outliers.
_SUBSETS = 200
# This many of them, the best by their median residual, are refined.
_REFINED = 12
# Each takes this many steps.
_REFINING_STEPS = 8
# Tukey's biweight with this constant gives the scale a breakdown point of one half.
_BIWEIGHT = 1.547645


def s_estimate(
    Z: Array, y: Array, known: Array, usable: Mask, least: float, rng: np.random.Generator
) -> tuple[Array, float]:
    """The coefficients, for the columns in the rows of ``Z``, with the least M-scale; and that.

    The search starts from the ``known`` fit and from subsets of the ``usable`` rows. The known fit
    fills in what a subset leaves open, such as a rare level's effect.
    """
    k, n = Z.shape
    start = clip(y - known @ Z, -HUGE * least, HUGE * least)
    middle = min((n + k) // 2, n - 1)
    among = np.flatnonzero(usable) if usable.sum() > max(k, n / 2) else np.arange(n)
    subsets = among[rng.integers(len(among), size=(_SUBSETS, k + 1))]
    blocks = np.moveaxis(Z[:, subsets], 0, 1)
    trials = _solve(blocks @ blocks.swapaxes(1, 2), (blocks @ start[subsets][..., None])[..., 0])
    medians = np.partition(np.abs(start - trials @ Z), middle, axis=1)[:, middle]
    shifts = np.vstack([np.zeros(k), trials[np.argsort(medians, kind="stable")[:_REFINED]]])

    residuals = start - shifts @ Z
    scales = np.partition(np.abs(residuals), middle, axis=1)[:, middle] / special.ndtri(0.75)
    # As in R's lmrob, the scale equation allows for the k residuals that a fit can make zero.
    share = 0.5 * max(1 - k / n, 0.1)
    for step in range(_REFINING_STEPS + 1):
        for _ in range(2 if step < _REFINING_STEPS else 10):
            scales = np.maximum(scales, least)
            inside = 1 - np.minimum(np.abs(residuals) / (_BIWEIGHT * scales[:, None]), 1.0) ** 2
            scales *= np.sqrt((1 - inside * inside * inside).mean(axis=1) / share)
        if step < _REFINING_STEPS:
            weighted = (inside * inside)[:, None, :] * Z
            shifts += _solve(weighted @ Z.T, (weighted @ residuals[..., None])[..., 0])
            residuals = start - shifts @ Z
    best = scales.argmin()
    return known + shifts[best], max(float(scales[best]), least)


def _solve(grams: Array, vectors: Array) -> Array:
    """Solve many small systems, leaving at zero the directions that one does not determine."""
    norms = np.sqrt(np.diagonal(grams, axis1=1, axis2=2)) + 1e-150
    grams = grams / norms[:, :, None] / norms[:, None, :] + 1e-9 * np.eye(vectors.shape[1])
    return np.linalg.solve(grams, (vectors / norms)[..., None])[..., 0] / norms
