"""The corrections of a clustered covariance for the coefficients that were fitted."""

import numpy as np

from robpen.arrays import Array, Index
from robpen.dependence import Clusters
from robpen.families import Rows
from robpen.levels import Levels
from robpen.solver.predictors import Predictors

# A share of the information that is this close to 0 or 1 is that but for rounding.
_ROUNDING = 1e-8


def nested_levels(rows: Rows, clusters: Clusters) -> int:
    """The absorbed levels that lie within clusters, whose sums they leave as they are."""
    factors = () if rows.levels is None else rows.levels.factors
    ways = clusters.codes.T
    nested = (each for each in factors if any(_is_nested(each.codes, way) for way in ways))
    return Levels(tuple(nested)).freedom(rows.mass)


def _is_nested(codes: Index, clusters: Index) -> bool:
    of_level = np.empty(codes.max() + 1, np.intp)
    of_level[codes] = clusters
    return np.array_equal(of_level[codes], clusters)


def left_out_sums(sums: Array, labels: Index, predictors: Predictors, weights: Array) -> Array:
    """The clusters' summed scores, as they would be if each cluster had been left out of the fit.

    With the information H, of which a cluster holds H_c, its sum s becomes ``H (H - H_c)^-1 s``.
    Their outer products give the jackknife covariance, CR3. A direction that only the cluster
    itself determines, as its own dummy does, is left as it is.
    """
    values, vectors = np.linalg.eigh(predictors.gram(weights))
    real = values > _ROUNDING**2 * values.max(initial=0.0)
    root = vectors[:, real] * np.sqrt(values[real])
    inverse_root = vectors[:, real] / np.sqrt(values[real])
    found = sums.copy()
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    for cluster, rows in enumerate(members):
        own = Predictors(predictors.Z[:, rows], predictors.count).gram(weights[..., rows])
        shares, axes = np.linalg.eigh(inverse_root.T @ own @ inverse_root)
        left = np.where(shares < 1 - _ROUNDING, 1 - shares, 1.0)
        along_axes = sums[: len(predictors), cluster] @ inverse_root @ axes
        found[: len(predictors), cluster] = root @ axes @ (along_axes / left)
    return found


def fewest_on_a_side(dummy: Array, labels: Index, freq: Array) -> float:
    """For a column of two values, the number of clusters that hold the one which fewer hold."""
    live = freq > 0
    dummy = dummy[live]
    labels = labels[live]
    low, high = dummy == dummy.min(), dummy == dummy.max()
    if not (low ^ high).all():
        return np.inf
    return min(len(np.unique(labels[low])), len(np.unique(labels[high])))
