"""The Kaplan-Meier curve of a censored response."""

import numpy as np

from robpen.arrays import Array

# The curve is only drawn, so its steps end far below what a plot can show.
_CURVE_TOLERANCE = 1e-7
# They end in any case after this many.
_TURNBULL_STEPS = 2000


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
    for _ in range(_TURNBULL_STEPS):
        from_above = np.cumsum(above / (np.cumsum(shares[::-1])[::-1] + 1e-300))
        from_below = np.cumsum((below / (np.cumsum(shares) + 1e-300))[::-1])[::-1]
        before = shares
        shares = (exact + shares * (from_above + from_below)) / mass.sum()
        if np.abs(shares - before).sum() < _CURVE_TOLERANCE:
            break
    return values, 1 - np.cumsum(shares)[1:-1]
