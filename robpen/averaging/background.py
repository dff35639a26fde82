"""A small effect of every column, as a few features that stand for them all.

The effects are independent, and on standardized columns their variances add up to 1. A curve
or an interaction has less than a main term, by the odds that the prior gives it. With more
columns than rows, the features span the rows, or a sample of them if those are many too.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from robpen.arrays import BLOCK_CELLS, Array, Index, Mask
from robpen.columns.passes import standardized
from robpen.columns.samples import spaced_rows
from robpen.columns.scaled import Columns
from robpen.selection.prior import Prior

# There are at most this many features.
_MOST_FEATURES = 1500
# Together they have at most this many cells.
_FEATURE_CELLS = 20_000_000
# A cell counts up to this many standard deviations, which keeps the digits of the others.
_LARGEST_CELL = 1e3


@dataclass(frozen=True, eq=False)
class Axes:
    """The features of a wide background, as combinations of its standardized columns."""

    columns: Index
    center: Array
    scale: Array
    rotation: Any
    #: An orthonormal axis in each column.
    basis: NDArray[np.float32]

    def on_rows(self, X: Any) -> tuple[Array, Array]:
        """The features of any rows, and the variance of the part that the features lack."""
        features = []
        norms = []
        for part in np.array_split(np.arange(X.shape[0]), 1 + np.prod(X.shape) // BLOCK_CELLS):
            block = standardized(X[part], self.columns, self.center, self.scale)
            block = block if self.rotation is None else self.rotation @ block
            features.append(self.basis.T @ _drawn_in(block, len(self.columns)))
            norms.append(np.sum(block**2, axis=0))
        found = np.hstack(features)
        return found, np.maximum(np.hstack(norms) - np.sum(found**2, axis=0), 0.0)


def _drawn_in(block: Array, count: int) -> Array:
    """Some of so many standardized columns, with their farthest cells cut off in place."""
    limit = _LARGEST_CELL / np.sqrt(count)
    return block.clip(-limit, limit, out=block)


class Background:
    """The features of the free columns, under the scaling of the rows that count."""

    #: From the products with the landmarks, if there are any, to the features.
    _basis: Array
    #: Makes each term's columns orthonormal, so that its effects do not depend on its coding.
    _rotation: Any = None

    def __init__(self, scaled: Columns, prior: Prior) -> None:
        groups = scaled.distinct
        self._X = scaled.X
        #: The design's columns that take part.
        self.columns = np.sort(groups.columns(np.flatnonzero(groups.free)))
        n, p = self._X.shape[0], len(self.columns)
        most = max(
            min(_MOST_FEATURES, _FEATURE_CELLS // (n * scaled.groups.count)) // scaled.groups.count,
            100,
        )
        # Centering would fill in a sparse matrix, and the intercept makes up for it.
        self.center = scaled.center[self.columns] * (
            p <= min(n, most) or not sparse.issparse(self._X)
        )
        of_term = prior.shares / prior.groups.sizes.clip(1)
        shares = np.zeros(len(scaled.scale))
        shares[groups.order] = of_term[groups.owner]
        shares = shares[self.columns]
        self.scale = scaled.scale[self.columns] * np.sqrt(shares.sum() / shares)
        if p <= min(n, most) or not sparse.issparse(self._X):
            self._rotation = scaled.rotation_among(self.columns)
        self._landmarks: Index | None = None
        if p > min(n, most):
            self._landmarks = np.flatnonzero(scaled.weights)
            if len(self._landmarks) > most:
                self._landmarks = np.unique(spaced_rows(n * scaled.weights, most))

    @classmethod
    def of(cls, scaled: Columns, prior: Prior) -> tuple[Background, Array]:
        """The background, and apart from it the fitted rows' features, one in each row."""
        self = cls(scaled, prior)
        found = self._products(self._X)[0]
        if self._landmarks is None:
            return self, found
        values, vectors = np.linalg.eigh(found[:, self._landmarks])
        real = values > 1e-12 * values[-1]
        self._basis = vectors[:, real] / np.sqrt(values[real])
        return self, self._basis.T @ found

    def _blocks(self, X: Any) -> Iterator[Any]:
        """The standardized columns, one in each row, a block at a time."""
        if sparse.issparse(self._X) and self._landmarks is not None:
            yield sparse.csr_array(sparse.csc_array(X)[:, self.columns].multiply(1 / self.scale).T)
            return
        step = 1 + BLOCK_CELLS // self._X.shape[0]
        for part in (slice(first, first + step) for first in range(0, len(self.columns), step)):
            yield _drawn_in(self._standardized(X, part), len(self.columns))

    def _standardized(self, X: Any, part: slice) -> Array:
        rotation = None if self._rotation is None else self._rotation[part]
        needed = part if rotation is None else np.unique(rotation.indices)
        block = standardized(X, self.columns[needed], self.center[needed], self.scale[needed])
        return block if rotation is None else rotation[:, needed] @ block

    def _products(self, X: Any) -> tuple[Array, Array]:
        """Some rows' columns, or their products with the landmarks; and their squared norms."""
        if self._landmarks is None:
            block = np.vstack([np.zeros((0, X.shape[0])), *self._blocks(X)])
            return block, np.sum(block**2, axis=0)
        products = np.zeros((len(self._landmarks), X.shape[0]))
        norms = np.zeros(X.shape[0])
        others = None if X is self._X else self._blocks(self._X)
        for block in self._blocks(X):
            own = (block if others is None else next(others))[:, self._landmarks]
            found = own.T @ block
            products += found.toarray() if sparse.issparse(found) else found
            norms += 0.0 if others is None else (block * block).sum(axis=0)
        return products, norms

    def on_rows(self, X: Any) -> tuple[Array, Array]:
        """The features of any rows, and the variance of the part that the features lack."""
        found, norms = self._products(X)
        found = found if self._landmarks is None else self._basis.T @ found
        return found, np.maximum(norms - np.sum(found**2, axis=0), 0.0)

    @property
    def is_narrow(self) -> bool:
        """Whether the features are the standardized columns themselves."""
        return self._landmarks is None

    def _spanned(self, coef: Array) -> Array:
        """The standardized columns' effects, from those of a wide background's features."""
        dual = np.zeros((self._X.shape[0], *coef.shape[1:]))
        dual[self._landmarks] = self._basis @ coef
        return np.concatenate([block @ dual for block in self._blocks(self._X)])

    def axes(self) -> Axes:
        """A wide background in a form that needs none of the rows."""
        basis = self._spanned(np.eye(self._basis.shape[1])).astype(np.float32)
        return Axes(self.columns, self.center, self.scale, self._rotation, basis)

    def slopes(self, coef: Array) -> Array:
        """The columns' effects in the user's units, from the features' coefficients."""
        coef = coef if self.is_narrow else self._spanned(coef)
        coef = coef if self._rotation is None else self._rotation.T @ coef
        return (coef.T / self.scale).T

    def parts(self, columns: Index, scale: Array, single: Mask) -> Array:
        """The variances of the effects of some single columns, which are divided by ``scale``."""
        found = np.zeros(len(columns))
        single = single & np.isin(columns, self.columns)
        found[single] = (
            scale[single] / self.scale[np.searchsorted(self.columns, columns[single])]
        ) ** 2
        return found
