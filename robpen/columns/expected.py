"""What a cell is expected to be, given the other cells of its row."""

import math
from typing import Any, NamedTuple

import numpy as np

from robpen.arrays import Array, Index, Mask
from robpen.columns.missing import lacking
from robpen.columns.scaled import Columns

# A column is predicted from among this many that correlate most with it.
_CANDIDATES = 12
# Even a column that others repeat keeps this share of its variance.
_LEAST = 1e-4


class Expected(NamedTuple):
    """The mean and the variance of each standardized cell of a column."""

    mean: Array
    variance: Array


def known_cells(columns: Columns, missing_cells: Any, chosen: Index) -> tuple[Array, Mask]:
    """Single columns with zeros for their missing and far cells, and which cells are left."""
    Z = columns.take(chosen)
    known = ~columns.far(chosen, Z)
    if missing_cells is not None:
        known &= ~np.array(
            [lacking(missing_cells, j) for j in columns.distinct.columns(chosen)[:, None]]
        )
    return Z * known, known


def expected(columns: Columns, missing_cells: Any, group: int) -> Expected:
    """A single column's regression on those that clearly predict it, chosen one by one.

    Where one of those lacks its own cell, that part of the variance stays unexplained.
    """
    groups = columns.distinct
    (target,), (seen,) = known_cells(columns, missing_cells, np.array([group]))
    weights = columns.weights * seen + 1e-300
    weights /= weights.sum()
    level = weights @ target * groups.intercept
    target = (target - level) * seen
    covariances = groups.norms(columns.products(weights * target)) * (groups.sizes == 1)
    covariances[group] = covariances[: groups.lead] = 0.0
    near = np.argsort(-covariances)[: min(_CANDIDATES, np.count_nonzero(covariances))]
    variance = float(weights @ target**2)
    mean = np.full(len(target), level)
    unexplained = np.full(len(target), variance)
    if len(near):
        Z, known = known_cells(columns, missing_cells, near)
        Z -= (Z @ weights)[:, None] * groups.intercept
        # Among so many columns, about one of pure noise explains this share by chance.
        chance = (2 * math.log(len(groups)) + 2) * (weights @ weights)
        slopes = _forward((Z * weights) @ Z.T, Z @ (weights * target), variance, chance)
        mean = mean + slopes @ Z
        lost = slopes**2 @ ~known
        left = weights @ (target - slopes @ Z) ** 2
        unexplained = np.minimum(np.maximum(left - weights @ lost, 0.0) + lost, variance)
    return Expected(mean, np.maximum(unexplained, _LEAST))


def _forward(gram: Array, cross: Array, variance: float, least: float) -> Array:
    """The slopes of a forward selection that ends once no column explains the share ``least``."""
    slopes = np.zeros(len(gram))
    chosen = list[int]()
    while len(chosen) < len(gram):
        through = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen])
        left = gram.diagonal() - np.sum(gram[chosen] * through, axis=0)
        gains = (cross - gram @ slopes) ** 2 / np.maximum(left, _LEAST) * (left > _LEAST)
        if gains.max() <= least * max(variance - float(cross @ slopes), _LEAST):
            break
        chosen.append(int(gains.argmax()))
        slopes[chosen] = np.linalg.solve(gram[np.ix_(chosen, chosen)], cross[chosen])
    return slopes
