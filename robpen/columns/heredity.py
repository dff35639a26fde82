"""Heredity: an interaction is in a model only with its parents, the terms that it is made of.

A product changes by a multiple of its parents when a column is shifted or a factor is recoded. What
its parents leave of it does not change. So the models are fitted to those *centered* columns,
``X - X S``, and their coefficients t are reported as ``t - S t``, which go with X itself.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from robpen.arrays import Array, Index
from robpen.columns.bulk import Bulk


@dataclass(frozen=True, eq=False)
class Heredity:
    """The interactions that the penalty decides on."""

    #: A sparse matrix whose row g is true for the groups that group g needs, directly or not.
    parents: Any
    #: S, a sparse matrix over the design's columns and then the intercept.
    overlap: Any
    #: The centered columns, and their bulk. A cell of one is far only if a parent's is.
    columns: Index
    bulk: Bulk

    def in_bulk(self, bulk: Bulk) -> Bulk:
        """The bulk of all the columns, with that of the centered ones put in."""
        parts = np.array(bulk)
        parts[:, self.columns] = self.bulk
        return Bulk(*parts)

    def behind(self, columns: Index) -> Index:
        """These columns and those that were taken off them, in the order of the design."""
        return np.union1d(columns, self.overlap[:, columns].nonzero()[0])

    def centered(self, X: Any, columns: Index) -> Any:
        """``X - X S`` for any rows, of which X holds these columns."""
        return centered(X, self.overlap[:, columns][columns])

    def reported(self, coef: Array, columns: Index) -> Array:
        """``t - S t``, for coefficients that have a line for each of these columns."""
        return coef - self.overlap[:, columns][columns] @ coef

    def of_reported(self, coef: Array) -> Array:
        """The reverse, for all the columns."""
        return linalg.spsolve(sparse.identity(len(coef), format="csc") - self.overlap, coef)


def centered(X: Any, overlap: Any) -> Any:
    """``X - X S``, dense or sparse as X is."""
    with np.errstate(over="ignore", invalid="ignore"):
        found = X - X @ overlap
    return sparse.csc_array(found) if sparse.issparse(X) else found
