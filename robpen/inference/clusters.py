"""Sums over clusters of rows. A row's clusters are numbered from 0, in a column for each way."""

import numpy as np

from robpen.arrays import Array, Index
from robpen.families import Rows
from robpen.levels import Levels


def nested_levels(rows: Rows, clusters: Index) -> int:
    """The absorbed levels that lie within clusters, whose sums they leave as they are."""
    factors = () if rows.levels is None else rows.levels.factors
    nested = (each for each in factors if any(_is_nested(each.codes, way) for way in clusters.T))
    return Levels(tuple(nested)).freedom(rows.mass)


def _is_nested(codes: Index, clusters: Index) -> bool:
    of_level = np.empty(codes.max() + 1, np.intp)
    of_level[codes] = clusters
    return np.array_equal(of_level[codes], clusters)


def cluster_counts(clusters: Index, freq: Array) -> list[int]:
    """For each way of clustering, the number of clusters that have weight."""
    return [int(np.count_nonzero(np.bincount(way, freq))) for way in clusters.T]


def clustered(scores: Array, freq: Array, clusters: Index) -> Array:
    """The summed outer products of the clusters' scores.

    Two ways count twice the pairs of rows that share both clusters, so those are taken off once
    (Cameron, Gelbach and Miller, 2011).
    """

    def one_way(labels: Index) -> Array:
        sums = np.array([np.bincount(labels, freq * score) for score in scores])
        sums = sums.reshape(len(scores), labels.max() + 1)
        (count,) = cluster_counts(labels[:, None], freq)
        return sums @ sums.T * (count / max(count - 1, 1))

    if clusters.shape[1] == 1:
        return one_way(clusters[:, 0])
    first, second = clusters.T
    both = np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
    return one_way(first) + one_way(second) - one_way(both)
