"""Harrell's concordance: the share of the pairs of known order that a fit orders alike."""

import numpy as np

from robpen.arrays import Array, Index, compiled
from robpen.families import Family, Rows
from robpen.families.linked import direction_of

# Two predictions that differ by less than this share of their size differ by rounding alone.
_ROUNDING = 1e-11


def concordance(family: Family, rows: Rows, eta: Array) -> float:
    """That of some rows. For successes in trials it is the area under the ROC curve."""
    eta = direction_of(family) * eta
    if rows.trials is None:
        return of_pairs(rows.y, rows.censoring, eta, rows.mass)
    # Each row stands for its successes and its failures.
    outcomes = np.repeat([1.0, 0.0], len(eta))
    counts = np.append(rows.y, rows.trials - rows.y)
    return of_pairs(
        outcomes, np.zeros(len(counts)), np.tile(eta, 2), counts * np.tile(rows.mass, 2)
    )


def of_pairs(y: Array, side: Array, eta: Array, mass: Array) -> float:
    """The share of the pairs of known order that ``eta`` orders alike. A tie in eta counts half.

    ``side`` is 1 where the response lies above y, -1 where it lies below, and 0 where it is y.
    """
    places = 3 * np.unique(y, return_inverse=True)[1] + side.astype(np.intp)
    ranks = tied_ranks(eta)
    # In turn, each row is compared with those before it, and then joins them.
    order = np.argsort(places, kind="stable")
    tree = np.zeros(ranks.max() + 2)
    alike, pairs = _count(places[order], side[order], ranks[order], mass[order], tree)
    return alike / pairs if pairs else np.nan


def tied_ranks(eta: Array) -> Index:
    """Ranks from 0. Identical rows share one, though a matrix product may round them apart."""
    values, where = np.unique(eta, return_inverse=True)
    sizes = np.abs(values[1:]) + np.median(np.abs(eta))
    apart = np.diff(values) > _ROUNDING * sizes
    return np.append(0, np.cumsum(apart))[where]


@compiled
def _count(
    places: Index, side: Array, ranks: Index, mass: Array, tree: Array
) -> tuple[float, float]:
    alike = 0.0
    pairs = 0.0
    joined = 0.0
    waiting = 0
    for i in range(len(places)):
        while places[waiting] < places[i]:
            at = ranks[waiting] + 1
            while side[waiting] <= 0 and at < len(tree):
                tree[at] += mass[waiting]
                at += at & -at
            joined = joined + mass[waiting] * (side[waiting] <= 0)
            waiting = waiting + 1
        if side[i] >= 0:
            pairs += mass[i] * joined
            for at in (ranks[i], ranks[i] + 1):
                while at:
                    alike += mass[i] * tree[at] / 2
                    at -= at & -at
    return alike, pairs
