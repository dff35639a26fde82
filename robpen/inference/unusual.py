"""How odd each row is over all the columns, however many those are.

With many columns, the bulk of the rows lies near a few principal components. A row is odd if it is
far out along those, or far from them (Hubert, Rousseeuw and Vanden Branden, 2005).
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special

from robpen.arrays import BLOCK_CELLS, MAD_TO_SD, Array, Index
from robpen.columns.bulk import Bulk
from robpen.columns.passes import dense, standardized
from robpen.columns.samples import spaced_rows
from robpen.families.base import FLAG_PROBABILITY
from robpen.inference.distances import robust_distances

# Up to this many columns, with five rows for each, have a scatter matrix of their own.
_FEW_COLUMNS = 10
# The components come from at most this many rows.
_COMPONENT_ROWS = 300
# There is one for each five rows, up to this many.
_MOST_COMPONENTS = 10
# The core is this share of the rows.
_CORE = 0.7
# It is found in at most this many steps.
_CORE_STEPS = 10
# A cell counts up to this many robust scales, which keeps the digits of the others.
_LARGEST_CELL = 1e3


def x_distances(X: Any, columns: Index, freq: Array) -> Array:
    """Each row's distance from the bulk in these columns, over the cut-off for an unusual row."""
    if len(columns) <= min(_FEW_COLUMNS, freq.sum() / 5):
        distances, cutoff = robust_distances(dense(X, columns), freq)
        return distances / cutoff
    sample = np.unique(spaced_rows(freq, _COMPONENT_ROWS))
    parts = list(_standardized(X, columns, freq))
    kernel = sum(
        (_dense(block @ block.T) for block in (part(sample) for part in parts)), np.zeros(())
    )
    size = max(int(_CORE * len(sample)), 2)
    own = kernel.diagonal()
    core = np.sort(np.argsort(own, kind="stable")[:size])
    for _ in range(_CORE_STEPS):
        space = _Space(kernel[np.ix_(core, core)])
        found = space.split(own, kernel[:, core] @ space.weights, core)
        oddness = _oddness(*found, np.ones(len(sample)))
        before = core
        core = np.sort(np.argsort(oddness, kind="stable")[:size])
        if np.array_equal(before, core):
            break
    bulk = np.union1d(core, np.flatnonzero(oddness <= 1))
    space = _Space(kernel[np.ix_(bulk, bulk)])
    norms = np.zeros(len(freq))
    products = np.zeros((len(freq), space.weights.shape[1]))
    for block in (part(None) for part in parts):
        norms += (block * block).sum(axis=1)
        products += block @ (block[sample[bulk]].T @ space.weights)
    return _oddness(*space.split(norms, products, sample[bulk]), freq)


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _standardized(X: Any, columns: Index, freq: Array) -> Iterator[Callable[[Index | None], Any]]:
    """For each block of the columns, what gives some or all of its rows on a robust scale. Sparse
    ones are not centered."""
    if sparse.issparse(X) and X[:, columns].nnz < X.shape[0] * len(columns) / 4:
        block = X[:, columns]
        sizes = abs(block).sum(axis=0) / np.maximum(np.diff(block.indptr), 1)
        block = sparse.csr_array(block.multiply(1 / np.where(sizes > 0, sizes, 1.0)))
        yield lambda rows: block if rows is None else block[rows]
        return
    for part in np.array_split(
        columns, min(1 + len(columns) * len(freq) // BLOCK_CELLS, len(columns))
    ):
        center, spread, _ = Bulk.of(dense(X, part).T, freq, True)
        yield partial(_scaled, X, part, center, np.where(spread > 0, spread, np.inf))


def _scaled(X: Any, columns: Index, center: Array, spread: Array, rows: Index | None) -> Array:
    return standardized(X, columns, center, spread, rows=rows).clip(-_LARGEST_CELL, _LARGEST_CELL).T


class _Space:
    """The mean and the principal components of a core of rows, from their inner products."""

    def __init__(self, kernel: Array) -> None:
        m = len(kernel)
        self._means = kernel.mean(axis=1)
        kernel = kernel - self._means[:, None] - self._means + self._means.mean()
        values, vectors = (part[..., ::-1] for part in np.linalg.eigh(kernel))
        # A component with four times the variance of the average one after it is no noise.
        after = (values.sum() - np.cumsum(values)) / np.maximum(m - 2 - np.arange(m), 1)
        clear = (values > 4 * after) & (values > 1e-9 * values[0])
        count = min(int(np.argmin(np.append(clear, False))), _MOST_COMPONENTS, m // 5)
        self._values = values[:count]
        self._vectors = vectors[:, :count]
        #: The combinations of the core's rows that give its mean, and then each component.
        self.weights = np.c_[np.full(m, 1 / m), self._vectors / np.sqrt(self._values)]

    def split(self, norms: Array, products: Array, core: Index) -> tuple[Array, Array]:
        """Some rows' scores on the components, and their distances from those.

        The rows come as their squared norms and their products with those combinations. A row of
        the ``core`` is judged as if it were left out, to first order: it has drawn the components
        toward itself.
        """
        norms = norms - 2 * products[:, 0] + self._means.mean()
        scores = products[:, 1:] - self._means @ self.weights[:, 1:]
        left = np.sqrt(np.maximum(norms - np.sum(scores**2, axis=1), 1e-12 * np.abs(norms)))
        leverage = 1 / len(core) + np.sum(scores**2 / self._values, axis=1)
        share = np.minimum(1 + leverage, 4.0)
        share[core] = np.maximum(1 - leverage[core], 0.05)
        return scores.T, left / np.sqrt(share)


def _oddness(scores: Array, left: Array, freq: Array) -> Array:
    """The larger of the two distances, each over its cut-off."""
    distances, cutoff = robust_distances(scores, freq)
    logs = np.log(left + 1e-300)
    counted = logs[freq > 0]
    middle = np.median(counted)
    reach = -special.ndtri(FLAG_PROBABILITY / 2) * MAD_TO_SD * np.median(np.abs(counted - middle))
    return np.maximum(distances / cutoff, np.exp(np.minimum(logs - middle - reach - 1e-6, 300)))
