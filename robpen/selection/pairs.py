"""Which pairs of terms are worth building, out of more than could all be built.

The residuals of the best model without those pairs give each a score test. For the standardized
columns a and b and the rows' scores s, the statistic is ``(sum a b s)^2 / sum (a b s)^2``. For all
the pairs at once those sums are two matrix products, and no product of columns is ever stored.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from robpen import rowwise
from robpen.arrays import BLOCK_CELLS, Array, Index, Mask
from robpen.columns.scaled import Columns
from robpen.selection.search import Search

#: So many columns of pairs are built, or more if they all stand out.
PAIR_COLUMNS = 120
# A residual counts up to this many standard deviations, as in Huber's estimate. It is not set
# aside, because the rows that show a missing pair best look like outliers without it.
_LARGEST_RESIDUAL = 2.0
# The tests may spend this many multiplications, a few seconds' worth.
_BUDGET = 2e10


def promising_pairs(found: Search, sets: Sequence[Index]) -> Index:
    """The pairs of groups within each set that the data favour most, one in each row.

    A pair can only come in with its parents, so it pays for those that are not in yet.
    """
    evidence = found.selection.evidence
    groups = evidence.columns.distinct
    scores = _scores(found.selection)
    absent = np.ones(len(groups), bool)
    absent[found.best.groups] = False
    most = max(int(evidence.rows.n / 2), PAIR_COLUMNS)

    tested = [
        each
        for members in sets
        for each in _tests(evidence.columns, members, absent, scores, keep=most)
    ]
    pairs = np.vstack([np.zeros((0, 2), np.intp), *(pairs for pairs, _ in tested)])
    standing = np.concatenate([np.zeros(0), *(standing for _, standing in tested)])
    pairs, first = np.unique(np.sort(pairs, axis=1), axis=0, return_index=True)

    chosen = []
    built = 0
    # The largest of m statistics of noise is about 2 log m.
    clear = 2 * math.log(1 + sum(len(members) ** 2 / 2 for members in sets))
    for at in np.argsort(-standing[first], kind="stable"):
        width = groups.sizes[pairs[at]].prod()
        if built + width <= (most if standing[first[at]] > clear else PAIR_COLUMNS):
            chosen.append(at)
            built += width
    return pairs[np.sort(np.array(chosen, np.intp))]


def _scores(found: Search) -> Array:
    """The rows' bounded and centered scores, with a line for each linear predictor."""
    at = found.rows
    rows = found.evidence.rows
    limit = _LARGEST_RESIDUAL * np.sqrt(rowwise.size(at.information))
    scores = np.atleast_2d(rowwise.times(at.information, at.residual)).clip(-limit, limit)
    return (scores - (scores @ rows.share)[:, None]) * rows.mass


def _tests(
    columns: Columns, members: Index, absent: Mask, scores: Array, keep: int
) -> Iterator[tuple[Index, Array]]:
    """The best pairs among some groups with their standing, for a block of them at a time."""
    sizes = columns.distinct.sizes[members]
    members = members[sizes > 0]
    sizes = sizes[sizes > 0]
    if len(members) < 2:
        return
    Z = columns.take(members, trimmed=True)
    squares = Z**2
    bounds = np.cumsum(sizes) - sizes
    variances = np.sum(scores**2, axis=0) / len(scores)
    price = 2 * math.log(len(members)) * absent[members]

    # If the pairs are too many even for this, they are those with a term that is in, or along
    # which the residuals spread out: a missing pair makes them do that.
    spreads = np.add.reduceat(squares @ variances, bounds) / sizes
    leading = np.lexsort((-spreads, absent[members]))
    leading = leading[np.cumsum(sizes[leading]) <= max(_BUDGET / Z.size, sizes.max())]
    for part in np.array_split(leading, min(1 + len(Z) ** 2 // BLOCK_CELLS, len(leading))):
        own = columns.take(members[part], trimmed=True)
        sums = sum(((own * each) @ Z.T) ** 2 for each in scores)
        statistics = sums / ((own**2 * variances) @ squares.T + 1e-300)
        statistics = np.add.reduceat(statistics, np.cumsum(sizes[part]) - sizes[part], axis=0)
        statistics = np.add.reduceat(statistics, bounds, axis=1)
        df = np.outer(sizes[part], sizes) * len(scores)
        standing = (statistics - df) / np.sqrt(df) - price[part, None] - price
        standing[np.arange(len(part)), part] = -np.inf
        # Each pair may be found from both of its terms.
        count = min(2 * keep, standing.size - len(part))
        best = np.argpartition(-standing, count, axis=None)[:count]
        first, second = np.unravel_index(best, standing.shape)
        yield np.column_stack([members[part[first]], members[second]]), standing[first, second]
