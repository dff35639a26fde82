"""Picking the columns worth a closer look, when there are too many to search them all."""

from typing import Any

import numpy as np
from scipy import sparse

from robpen.arrays import Array, Index
from robpen.columns import passes
from robpen.columns.groups import Groups
from robpen.selection.starts.pool import SUSPECT, robust_scales

# Medians come from about this many cells, but from no fewer and no more rows than these. They
# only decide which cells are suspect.
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2_000_000, 64, 1000
_BLOCK_CELLS = 200_000


class Screen:
    """Ranks all the groups by their correlation with given scores, suspect cells left out."""

    def __init__(self, X: Any, groups: Groups, share: Array, rng: np.random.Generator) -> None:
        self._X, self._groups, self._share = X, groups, share
        self._center, self._scale, self._limit = _rough_scales(X, groups.intercept, rng)
        self._variance = self._products(share[None], passes.SQUARED)[0]

    def _products(self, vectors: Array, power: int = passes.SIGNED) -> Array:
        return passes.products(self._X, vectors, self._center, self._scale, power, self._limit)

    def ranks(self, scores: Array) -> Array:
        """For each group, its best standing under any of the score vectors: higher is better."""
        groups, share = self._groups, self._share
        if groups.intercept:
            scores = scores - (scores @ share)[:, None]
        scores = scores / (np.abs(scores).max(axis=1, keepdims=True) + 1e-300)
        scores *= share / np.sqrt(scores**2 @ share**2 + 1e-300)[:, None]
        squares = (self._products(scores) ** 2).max(axis=0) / (self._variance + 1e-300)
        squares = groups.sums(np.append(squares, 0.0)[groups.order])
        standing = (squares - groups.sizes) / np.sqrt(np.maximum(groups.sizes, 1))
        return np.where(groups.free, standing, -np.inf)

    def best(self, scores: Array, width: int) -> Index:
        """The best groups, as many as hold about ``width`` columns."""
        ranks = self.ranks(scores)
        count = min(max(int(width / self._groups.sizes.mean()), 1), int(self._groups.free.sum()))
        return np.argpartition(-ranks, count - 1)[:count]


def _rough_scales(X: Any, centered: bool, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Each column's center and scale, and the size from which a cell is suspect."""
    n, p = X.shape
    center, scale = np.zeros(p), np.zeros(p)
    # A column with few nonzeros has no bulk for a cell to be far from, nor needs centering.
    some = np.flatnonzero(np.diff(X.indptr) > n / 4) if sparse.issparse(X) else np.arange(p)
    count = int(np.clip(_CELLS // max(len(some), 1), _FEWEST_ROWS, _MOST_ROWS))
    sample = slice(None) if count >= n else np.sort(rng.choice(n, count, replace=False))
    step = _BLOCK_CELLS // min(count, n)
    for first in range(0, len(some), step):
        part = some[first : first + step]
        if sparse.issparse(X):
            block = X[:, part][sample].toarray()
        else:
            block = X[sample, first : first + step]
        center[part], scale[part] = robust_scales(np.ascontiguousarray(block.T), centered)
    return center, np.where(scale > 0, scale, 1.0), np.where(scale > 0, SUSPECT, np.inf)
