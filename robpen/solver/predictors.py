"""The linear predictors of each row, and the sums that pass from them to the coefficients."""

from dataclasses import dataclass

import numpy as np

from robpen.arrays import Array, blocks
from robpen.kernels.cholesky import invert
from robpen.kernels.gram import quadratic_forms, weighted_gram
from robpen.levels import Absorbed, Levels


@dataclass(frozen=True)
class Predictors:
    """``count`` linear predictors on the columns in the rows of ``Z``.

    A column's coefficients stand side by side, so that a penalty can take them as a group. Values
    for the rows have the shape (n,) for one predictor and (count, n) for several, and curvatures
    (n,) and (count, count, n). The coefficients of any ``levels`` follow those of the columns.
    """

    Z: Array
    count: int = 1
    levels: Levels | None = None

    def __len__(self) -> int:
        """The number of coefficients for the columns."""
        return len(self.Z) * self.count

    def at(self, coef: Array) -> Array:
        """The predictors."""
        if self.levels is not None:
            return coef[: len(self)] @ self.Z + self.levels.at(coef[len(self) :])
        return (coef if self.count == 1 else coef.reshape(-1, self.count).T) @ self.Z

    def total(self, scores: Array) -> Array:
        """The rows' scores for the predictors, summed into scores for the coefficients."""
        found = (self.Z @ scores.T).ravel()
        return found if self.levels is None else np.append(found, self.levels.total(scores))

    def cross(self, curvature: Array, other: "Predictors") -> Array:
        """The rows' curvatures between these predictors and others, summed likewise."""
        curvature = curvature.reshape(self.count, other.count, -1)
        if len(self.Z) == len(other.Z) == 1:
            return curvature @ (self.Z[0] * other.Z[0])
        found = np.zeros((self.count, other.count, len(self.Z), len(other.Z)))
        for part in blocks(curvature.shape[-1]):
            own = self.Z[:, part]
            theirs = other.Z[:, part].T
            for pair in np.ndindex(self.count, other.count):
                found[pair] += (own * curvature[pair][part]) @ theirs
        return found.transpose(2, 0, 3, 1).reshape(len(self), len(other))

    def gram(self, curvature: Array) -> Array:
        """The same among these predictors, for curvatures that are positive."""
        if self.count > 1:
            return self.cross(curvature, self)
        return weighted_gram(self.Z, curvature)


class Curvature:
    """The Gram matrix of some predictors plus a ridge, ready to be solved with."""

    def __init__(self, predictors: Predictors, weights: Array, ridge: Array) -> None:
        self._predictors = predictors
        self._k = k = len(predictors)
        self._absorbed = None
        self._columns = predictors.Z
        if predictors.levels is None:
            self._inverse, self.log_determinant = invert(predictors.gram(weights), ridge)
            return
        self._absorbed = Absorbed(predictors.levels, weights, ridge[k:])
        left, self._through = self._absorbed.within(predictors.Z)
        self._columns = left
        gram = Predictors(left).gram(weights) + Predictors(self._through).gram(ridge[k:])
        self._inverse, self.log_determinant = invert(gram, ridge[:k])
        # Several factors count as orthogonal.
        self.log_determinant += float(np.log(self._absorbed.diagonal).sum())

    def solve(self, totals: Array) -> Array:
        """The inverse times ``totals``."""
        if self._absorbed is None:
            return self._inverse @ totals
        own = totals[self._k :]
        slopes = self._inverse @ (totals[: self._k] - self._through @ own)
        return np.append(slopes, self._absorbed.solve(own) - slopes @ self._through)

    def regress(self, values: Array) -> Array:
        """The inverse times ``Z'v``, for values v of the rows that hold their weights already."""
        return self.solve(self._predictors.total(values))

    def eta_variances(self) -> Array:
        """The variance ``z' H^-1 z`` of each row's fitted value, for one linear predictor."""
        found = quadratic_forms(self._inverse, self._columns)
        return found if self._absorbed is None else found + self._absorbed.leverage

    def variances(self) -> Array:
        """The diagonal of the inverse."""
        if self._absorbed is None:
            return self._inverse.diagonal()
        shared = np.sum(self._inverse @ self._through * self._through, axis=0)
        return np.append(self._inverse.diagonal(), self._absorbed.inverse + shared)
