"""Centering the interactions of a design, and finding which groups need which."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from robpen.arrays import BLOCK_CELLS, HUGE, Array, Index, Mask, clip
from robpen.columns.bulk import FAR, GROSS, Bulk
from robpen.columns.groups import Groups
from robpen.columns.heredity import Heredity
from robpen.columns.passes import dense
from robpen.kernels.cholesky import ALIASED

# If its parents leave less than this share of a product's variance, that is rounding.
_NOTHING_LEFT = 1e-20


class Interaction(NamedTuple):
    """A term's columns, those of the other terms within it, and those of its main effects."""

    columns: Index
    parents: Index
    mains: Index


def needs_among(labels: Index, interactions: Sequence[Interaction]) -> Any:
    """A sparse matrix whose row g is true for the labels of the parents of columns labelled g."""
    pairs = [
        (own, other)
        for term in interactions
        for own in set(labels[term.columns].tolist())
        for other in set(labels[term.parents].tolist()) - {own}
    ]
    count = labels.max() + 1
    where = np.array(pairs, np.intp).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(pairs), bool), tuple(where)), (count, count))


def merged_where_mutual(labels: Index, interactions: Sequence[Interaction]) -> Index:
    """The labels, of which those that need each other become one. A user's groups can do that."""
    needs = needs_among(labels, interactions)
    return csgraph.connected_components(needs, connection="strong")[1][labels]


def with_heredity(
    X: Any,
    missing_cells: Any,
    mass: Array,
    groups: Groups,
    interactions: Sequence[Interaction],
    raw: Index,
) -> tuple[Any, Groups]:
    """A copy of X whose interactions are centered, unless their columns must stay ``raw``; and the
    groups with their heredity."""
    labels = groups.of_columns(X.shape[1])
    parents = needs_among(labels, interactions)
    while (wider := parents + parents @ parents).nnz > parents.nnz:
        parents = wider
    # A curve comes centered on its line.
    interactions = [term for term in interactions if not groups.curves[labels[term.columns[0]]]]
    if len(raw):
        interactions = [term for term in interactions if not np.isin(term.columns, raw).any()]

    rows = _UsableRows(X, missing_cells, mass, Bulk.of(X, mass, groups.intercept))
    size = X.shape[1] + 1
    found = [_center(rows, batch, groups.intercept) for batch in _batches(interactions, len(mass))]
    columns = np.concatenate([raw[:0], *(each.columns for each in found)])
    slopes, *where = np.hstack([np.zeros((3, 0)), *(each.overlap for each in found)])
    overlap = sparse.csc_array((slopes, tuple(np.array(where, np.intp))), (size, size))
    overlap.eliminate_zeros()
    bulk = Bulk(*np.hstack([np.zeros((3, 0)), *(each.bulk for each in found)]))

    centered = X.toarray(order="F") if sparse.issparse(X) else X.copy("F")
    for each in found:
        centered[:, each.columns] = each.values.T
    centered = sparse.csc_array(centered) if sparse.issparse(X) else centered
    return centered, replace(groups, heredity=Heredity(parents, overlap, columns, bulk))


def _batches(interactions: Sequence[Interaction], rows: int) -> Iterator[Interaction]:
    """Terms of one shape, stacked, as many at a time as make a block of cells."""
    by_shape = defaultdict(list)
    for term in interactions:
        by_shape[tuple(map(len, term))].append(term)
    for shape, terms in by_shape.items():
        step = 1 + BLOCK_CELLS // (rows * sum(shape))
        for first in range(0, len(terms), step):
            yield Interaction(*map(np.array, zip(*terms[first : first + step], strict=True)))


class _UsableRows(NamedTuple):
    """The design. The methods take columns with a line for each term, and add an axis of rows."""

    X: Any
    missing_cells: Any
    mass: Array
    bulk: Bulk

    def cells(self, columns: Index) -> Array:
        block = dense(self.X, columns.ravel()).reshape(*columns.shape, len(self.mass))
        return clip(block, -(HUGE**2), HUGE**2)

    def missing(self, columns: Index) -> Mask:
        if self.missing_cells is None:
            return np.zeros((*columns.shape, len(self.mass)), bool)
        return self.missing_cells[:, columns.ravel()].T.toarray().reshape(*columns.shape, -1)

    def beyond(self, columns: Index, reach: float) -> Mask:
        center = self.bulk.center[columns, None]
        spread = self.bulk.spread[columns, None]
        return (np.abs(self.cells(columns) - center) > reach * spread) & (spread > 0)

    def gross(self, columns: Index) -> Mask:
        """A product is judged by its size alone, since a dummy makes many of its cells 0."""
        usual = np.abs(self.bulk.center[columns, None]) + self.bulk.spread[columns, None]
        return (np.abs(self.cells(columns)) > GROSS * usual) & (usual > 0)

    def weights(self, terms: Interaction) -> Array:
        """For each term, the shares of the rows in which no cell of it is missing or far.

        Which of a term's several columns has a far cell depends on how its factors are coded. So
        there only gross cells count as far.
        """
        reach = FAR if terms.columns.shape[1] == 1 else GROSS
        left_out = self.missing(terms.columns) | self.gross(terms.columns)
        weights = self.mass * ~left_out.any(axis=1) * ~self.beyond(terms.mains, reach).any(axis=1)
        return weights[:, None] / (weights.sum(axis=1)[:, None, None] + 1e-300)


class _Centered(NamedTuple):
    columns: Index
    values: Array
    #: The entries of S: their values, rows and columns.
    overlap: Array
    bulk: Array


def _center(rows: _UsableRows, terms: Interaction, intercept: bool) -> _Centered:
    """The residuals of each term's columns from weighted least squares on its parents."""
    weights = rows.weights(terms)

    def mean(block: Array) -> Array:
        return np.sum(block * weights, axis=-1, keepdims=True)

    products = rows.cells(terms.columns)
    parents = rows.cells(terms.parents)
    parent_means = intercept * mean(parents)
    scales = np.sqrt(mean((parents - parent_means) ** 2))
    scales[scales <= np.sqrt(_NOTHING_LEFT) * np.abs(parent_means)] = np.inf
    Z = (parents - parent_means) / scales
    inverse = np.linalg.pinv((Z * weights) @ Z.swapaxes(1, 2), ALIASED, hermitian=True)
    center = intercept * mean(products)
    left = products - center
    slopes = np.zeros((*terms.columns.shape, Z.shape[1]))
    # The second pass takes up the rounding errors of the first.
    for _ in range(2):
        step = (left * weights) @ Z.swapaxes(1, 2) @ inverse
        left = left - step @ Z
        slopes = slopes + step
    slopes = slopes / scales.swapaxes(1, 2)

    spread = np.sqrt(mean(left**2))
    varies = spread**2 > _NOTHING_LEFT * mean(products**2)
    left = left * varies * ~rows.missing(terms.columns)
    center = (center - slopes @ parent_means) * varies
    farthest = np.abs(left * (weights > 0)).max(axis=-1, keepdims=True)
    reach = np.maximum(1.001 * farthest / (spread + 1e-300), FAR)
    overlap = np.broadcast_arrays(slopes * varies, terms.parents[:, None], terms.columns[..., None])
    return _Centered(
        terms.columns.ravel(),
        (left + center).reshape(terms.columns.size, -1),
        np.reshape(overlap, (3, -1)),
        np.reshape([center, spread * varies, reach], (3, -1)),
    )
