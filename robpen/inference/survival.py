"""The concordance and the Kaplan-Meier curve of a censored response."""

import numpy as np

from robpen.arrays import Array, Index, compiled

# The curve is only drawn, so its steps end far below what a plot can show.
_MOST_STEPS, _TOLERANCE = 2000, 1e-7


def concordance(y: Array, side: Array, eta: Array, mass: Array) -> float:
    """Harrell's share of the pairs of known order that ``eta`` orders alike.

    A tie in eta counts half. ``side`` is 1 where the response lies above y, -1 where it lies
    below, and 0 where it is y.
    """
    places = 3 * np.unique(y, return_inverse=True)[1] + side.astype(np.intp)
    ranks = np.unique(eta, return_inverse=True)[1]
    # In turn, each row is compared with those before it, and then joins them.
    order, tree = np.argsort(places, kind="stable"), np.zeros(ranks.max() + 2)
    alike, pairs = _count(places[order], side[order], ranks[order], mass[order], tree)
    return alike / pairs if pairs else np.nan


@compiled
def _count(
    places: Index, side: Array, ranks: Index, mass: Array, tree: Array
) -> tuple[float, float]:
    alike, pairs, joined, waiting = 0.0, 0.0, 0.0, 0
    for i in range(len(places)):
        while places[waiting] < places[i]:
            at = ranks[waiting] + 1
            while side[waiting] <= 0 and at < len(tree):
                tree[at] += mass[waiting]
                at += at & -at
            joined, waiting = joined + mass[waiting] * (side[waiting] <= 0), waiting + 1
        if side[i] >= 0:
            pairs += mass[i] * joined
            for at in (ranks[i], ranks[i] + 1):
                while at:
                    alike += mass[i] * tree[at] / 2
                    at -= at & -at
    return alike, pairs


def kaplan_meier(y: Array, side: Array, mass: Array) -> tuple[Array, Array]:
    """The observed values, and the estimated share of the responses above each.

    With limits on both sides it is Turnbull's estimate, to which the same steps lead.
    """
    values = np.unique(y[side == 0])
    # The cells are the observed values, and beyond them one at either end.
    at = np.where(side < 0, np.searchsorted(values, y), np.searchsorted(values, y, "right"))
    below, exact, above = (
        np.bincount(at + (s > 0), mass * (side == s), len(values) + 2) for s in (-1, 0, 1)
    )
    shares = exact / mass.sum()
    shares[[0, -1]] = below[0] / mass.sum(), above[-1] / mass.sum()
    for _ in range(_MOST_STEPS):
        from_above = np.cumsum(above / (np.cumsum(shares[::-1])[::-1] + 1e-300))
        from_below = np.cumsum((below / (np.cumsum(shares) + 1e-300))[::-1])[::-1]
        before, shares = shares, (exact + shares * (from_above + from_below)) / mass.sum()
        if np.abs(shares - before).sum() < _TOLERANCE:
            break
    return values, 1 - np.cumsum(shares)[1:-1]
