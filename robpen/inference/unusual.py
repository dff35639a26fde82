"""How odd each row is over all the columns, however many those are.

With many columns, the bulk of the rows lies near a few principal components. A row is odd if it is
far out along those, or far from them (Hubert, Rousseeuw and Vanden Branden, 2005).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse, special

from robpen.arrays import BLOCK_CELLS, MAD_TO_SD, Array, Index
from robpen.columns.bulk import Bulk, spaced_rows
from robpen.columns.passes import dense, standardized
from robpen.families.base import FLAG_PROBABILITY
from robpen.inference.distances import robust_distances

# Up to this many columns, with five rows for each, have a scatter matrix of their own.
_FEW_COLUMNS = 10
# The components come from at most this many rows. They are at most the second number, and one for
# each five rows.
_SAMPLE, _MOST_COMPONENTS = 300, 10
# The core is this share of the rows.
_CORE, _STEPS = 0.7, 10
# A cell counts up to this many robust scales, which keeps the digits of the others.
_FARTHEST = 1e3


def x_distances(X: Any, columns: Index, freq: Array) -> Array:
    """Each row's distance from the bulk in these columns, over the cut-off for an unusual row."""
    if len(columns) <= min(_FEW_COLUMNS, freq.sum() / 5):
        distances, cutoff = robust_distances(dense(X, columns), freq)
        return distances / cutoff
    sample = np.unique(spaced_rows(freq, _SAMPLE))
    norms, kernel = np.zeros(len(freq)), np.zeros((len(freq), len(sample)))
    for block in _standardized(X, columns, freq):
        norms += (block.multiply(block) if sparse.issparse(block) else block**2).sum(axis=1)
        product = block @ block[sample].T
        kernel += product.toarray() if sparse.issparse(product) else product
    size, own = max(int(_CORE * len(sample)), 2), (norms[sample], kernel[sample])
    core = np.sort(np.argsort(own[0], kind="stable")[:size])
    for _ in range(_STEPS):
        oddness = _oddness(*_split(*own, core, core), np.ones(len(sample)))
        before, core = core, np.sort(np.argsort(oddness, kind="stable")[:size])
        if np.array_equal(before, core):
            break
    bulk = np.union1d(core, np.flatnonzero(oddness <= 1))
    return _oddness(*_split(norms, kernel, bulk, sample[bulk]), freq)


def _standardized(X: Any, columns: Index, freq: Array) -> Iterator[Any]:
    """Blocks of the columns on a robust scale. Sparse ones are not centered."""
    if sparse.issparse(X) and X[:, columns].nnz < X.shape[0] * len(columns) / 4:
        block = X[:, columns]
        sizes = abs(block).sum(axis=0) / np.maximum(np.diff(block.indptr), 1)
        yield sparse.csr_array(block.multiply(1 / np.where(sizes > 0, sizes, 1.0)))
        return
    for part in np.array_split(columns, 1 + len(columns) * X.shape[0] // BLOCK_CELLS):
        block = dense(X, part).T
        center, spread, _ = Bulk.of(block, freq, True)
        spread = np.where(spread > 0, spread, np.inf)
        yield (
            standardized(block, np.arange(len(part)), center, spread).clip(-_FARTHEST, _FARTHEST).T
        )


def _split(norms: Array, kernel: Array, core: Index, places: Index) -> tuple[Array, Array]:
    """The rows' scores on the core's components, and their distances from those.

    ``core`` holds columns of the kernel, and ``places`` the same rows. A row of the core is judged
    as if it were left out, to first order: it has drawn the components toward itself.
    """
    kernel, m = kernel[:, core], len(core)
    means = kernel.mean(axis=1)
    norms = norms - 2 * means + means[places].mean()
    kernel = kernel - means[:, None] - means[places] + means[places].mean()
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(kernel[places]))
    # A component with four times the variance of the average one after it is no noise.
    after = (values.sum() - np.cumsum(values)) / np.maximum(m - 2 - np.arange(m), 1)
    clear = (values > 4 * after) & (values > 1e-9 * values[0])
    count = min(int(np.argmin(np.append(clear, False))), _MOST_COMPONENTS, m // 5)
    scores = kernel @ vectors[:, :count] / np.sqrt(values[:count])
    left = np.sqrt(np.maximum(norms - np.sum(scores**2, axis=1), 1e-12 * np.abs(norms)))
    left[places] /= np.sqrt(np.maximum(1 - 1 / m - np.sum(vectors[:, :count] ** 2, axis=1), 0.05))
    outside = np.ones(len(left), dtype=bool)
    outside[places] = False
    left[outside] /= np.sqrt(
        1 + 1 / m + np.sum(scores[outside] ** 2 / values[:count], axis=1)
    ).clip(max=2)
    return scores.T, left


def _oddness(scores: Array, left: Array, freq: Array) -> Array:
    """The larger of the two distances, each over its cut-off."""
    distances, cutoff = robust_distances(scores, freq)
    logs = np.log(left + 1e-300)
    counted = logs[freq > 0]
    middle = np.median(counted)
    reach = -special.ndtri(FLAG_PROBABILITY / 2) * MAD_TO_SD * np.median(np.abs(counted - middle))
    return np.maximum(distances / cutoff, np.exp(np.minimum(logs - middle - reach - 1e-6, 300)))
