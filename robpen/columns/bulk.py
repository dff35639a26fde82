"""Where most of each column's cells lie, and so which of them are far out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from robpen.arrays import MAD_TO_SD, Array, Index, Mask, compiled
from robpen.columns.samples import even_quantiles, spaced_rows

#: A cell this many robust scales from the middle of its column is far. Normal data have one such
#: cell in thousands, even with the scale estimated from a hundred rows.
FAR = 4.5
#: In a column that has many cells beyond this number of scales, those are far already.
DOUBTFUL = 3.0
#: A cell this far out is a gross value, such as a code for a missing one.
GROSS = 50.0
# A column is skewed if one outer quintile is this many times as far from the median as the other. A
# tenth of wrong cells on one side give 1.1, and an exponential gives 2.
_SKEWED = 1.35
# The log of that ratio must also reach 2.5 standard errors, each 2.2 over the root of the rows.
_CLEAR_SKEW = 2.5 * 2.2
# Medians come from about this many cells.
_MEDIAN_CELLS = 2_000_000
# They take at least this many rows.
_FEWEST_MEDIAN_ROWS = 64
# They take at most this many.
_MOST_MEDIAN_ROWS = 2000
# A block of this many cells is sorted within the processor's cache.
_SORTED_CELLS = 200_000


class Bulk(NamedTuple):
    """Each column's median, and the scaled median of its nonzero deviations from that.

    Leaving out the zero deviations gives a dummy or a mostly zero column a spread. It is 0 for a
    column that shows no bulk for a cell to be far from.
    """

    center: Array
    spread: Array
    #: The number of those scales from which a cell is far.
    reach: Array

    @classmethod
    def of(cls, X: Any, mass: Array, centered: bool) -> "Bulk":
        """The bulk of the columns of ``X``, whose rows count by their ``mass``."""
        n, p = X.shape
        found = np.zeros((3, p))
        some = np.flatnonzero(np.diff(X.indptr) > n / 4) if sparse.issparse(X) else np.arange(p)
        rows = spaced_rows(
            mass,
            min(max(_MEDIAN_CELLS // max(len(some), 1), _FEWEST_MEDIAN_ROWS), _MOST_MEDIAN_ROWS),
        )
        suspected = np.zeros(p, dtype=bool)
        for part in _in_parts(some, len(rows)):
            block = _cells(X, rows, part)
            block.sort(axis=1)
            _medians(block, centered, many(len(rows)), part, found)
            suspected[part] = _may_have_far_cells(block, *found[:2, part])
        if not np.array_equal(np.bincount(rows, minlength=n), mass):
            # Which cells are far must not depend on the rows that happened to be in the sample.
            for part in _in_parts(np.flatnonzero(suspected), n):
                block = even_quantiles(_cells(X, slice(None), part), mass, _MOST_MEDIAN_ROWS)
                _medians(block, centered, many(block.shape[1]), part, found)
        return cls(found[0], found[1], np.where(found[1] > 0, found[2], np.inf))


def _in_parts(columns: Index, height: int) -> Iterator[Index]:
    step = max(_SORTED_CELLS // height, 1)
    return (columns[first : first + step] for first in range(0, len(columns), step))


def _cells(X: Any, rows: Index | slice, columns: Index) -> Array:
    """A copy of some cells, with each of the ascending ``columns`` in a row."""
    if sparse.issparse(X):
        block = X[:, columns][rows].toarray()
    elif columns[-1] - columns[0] < len(columns):
        block = X[rows, columns[0] : columns[-1] + 1]
    else:
        block = X[:, columns][rows]
    return np.array(block.T, order="C")


def _may_have_far_cells(block: Array, center: Array, spread: Array) -> Mask:
    """Which sorted samples, one in each row, have a far cell, or half as many doubtful ones as
    would make those far."""
    beyond = np.array([0, many(block.shape[1]) // 2]).clip(0, block.shape[1] - 1)
    reach = np.multiply.outer(spread, [FAR, DOUBTFUL])
    low = block[:, beyond] < center[:, None] - reach
    high = block[:, -1 - beyond] > center[:, None] + reach
    return np.any(low | high, axis=1)


def many(n: int) -> int:
    """The number of far cells, among ``n``, from which chance is no explanation: 2% of them is
    seven times the share that normal data have beyond three scales."""
    return 1 + max(2, n // 50)


@compiled
def _deviation(line: Array, center: float, rank: int) -> float:
    """The absolute deviation of that rank, among sorted values. Those up to it are adjacent."""
    low, high = 0, len(line) - 1 - rank
    while low < high:
        first = (low + high) // 2
        if center - line[first] > line[first + rank + 1] - center:
            low = first + 1
        else:
            high = first
    return max(center - line[low], line[low + rank] - center)


@compiled
def _at_a_near_end(line: Array, center: float) -> int:
    """The number of sorted cells at an end of their range that is within the median deviation.

    Such a heap just beside the median, as in a spline's column or a hinge, is a tie in all but
    name. It would make the spread as small as the gap between the two.
    """
    middle = _deviation(line, center, len(line) // 2)
    count = 0
    for end in (line[0], line[-1]):
        if abs(end - center) <= middle:
            count = max(count, int(np.count_nonzero(line == end)))
    return count if count > 1 else 0


@compiled
def _medians(block: Array, centered: bool, many: int, columns: Index, out: Array) -> None:
    """Fill in the bulk of some columns, from their sorted cells in the rows of ``block``."""
    n = block.shape[1]
    for j in range(len(block)):
        line = block[j]
        tied = 0
        center = line[(n - 1) // 2] / 2 + line[n // 2] / 2 if centered else 0.0
        for i in range(n):
            tied += line[i] == center
        if tied <= 1:
            tied += _at_a_near_end(line, center)
        spread = MAD_TO_SD * min(_deviation(line, center, (n - 1 + tied) // 2), 1e300)
        below, above = line[n // 2] / 2 - line[n // 5] / 2, line[-1 - n // 5] / 2 - line[n // 2] / 2
        skewed = max(below, above) / max(_SKEWED, np.exp(_CLEAR_SKEW / n**0.5)) > min(below, above)
        # The far cells of a skewed column continue its tail. In one that mostly holds one value,
        # they are the very point.
        doubtful = _deviation(line, center, max(n - many, 0)) > DOUBTFUL * spread
        reach = DOUBTFUL if doubtful and 2 * tied < n and not skewed else FAR
        out[0, columns[j]] = center
        out[1, columns[j]] = spread
        out[2, columns[j]] = reach
