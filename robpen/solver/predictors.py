"""The linear predictors of each row, and the sums that pass from them to the coefficients."""

from dataclasses import dataclass

import numpy as np

from robpen.arrays import Array


@dataclass(frozen=True)
class Predictors:
    """``count`` linear predictors on the columns in the rows of ``Z``.

    A column's coefficients stand side by side, so that a penalty can take them as a group. Values
    for the rows have the shape (n,) for one predictor and (count, n) for several, and curvatures
    (n,) and (count, count, n).
    """

    Z: Array
    count: int = 1

    def __len__(self) -> int:
        return len(self.Z) * self.count

    def at(self, coef: Array) -> Array:
        """The predictors."""
        return (coef if self.count == 1 else coef.reshape(-1, self.count).T) @ self.Z

    def total(self, scores: Array) -> Array:
        """The rows' scores for the predictors, summed into scores for the coefficients."""
        return (self.Z @ scores.T).ravel()

    def each(self, scores: Array) -> Array:
        """The same before the sum: one column for each row."""
        return (self.Z[:, None] * np.atleast_2d(scores)).reshape(len(self), self.Z.shape[1])

    def cross(self, curvature: Array, other: "Predictors") -> Array:
        """The rows' curvatures between these predictors and others, summed likewise."""
        curvature = curvature.reshape(self.count, other.count, -1)
        blocks = np.array([[(self.Z * each) @ other.Z.T for each in line] for line in curvature])
        return blocks.transpose(2, 0, 3, 1).reshape(len(self), len(other))

    def gram(self, curvature: Array) -> Array:
        """The same among these predictors, for curvatures that are positive."""
        if self.count > 1:
            return self.cross(curvature, self)
        # BLAS forms only half of a matrix times its own transpose.
        rooted = self.Z * np.sqrt(curvature)
        return rooted @ rooted.T
