"""What censored rows say about the distribution of a response, before there is a fit."""

import numpy as np
from scipy import special

from robpen.arrays import Array, Mask, quantile
from robpen.families.rows import Rows


def survival(at: Array, times: Array, events: Mask, mass: Array) -> Array:
    """Kaplan and Meier's (1958) estimate of P(T > at), where T > time for a row with no event."""
    values, where = np.unique(times, return_inverse=True)
    at_risk = np.cumsum(np.bincount(where, mass)[::-1])[::-1]
    hazard = np.bincount(where, mass * events) / (at_risk + 1e-300)
    steps = np.append(1.0, np.cumprod(1 - hazard))
    return steps[np.searchsorted(values, at, "right")]


def uncensored_location(rows: Rows) -> tuple[float, float]:
    """``rows.location`` as it would be without the censoring, which bunches y at the limits.

    These are the intercept and slope of a line in the normal probability plot. It runs through the
    median of the observed responses, parallel to the line through their quartiles.
    """
    # The estimate takes right-censored rows, so mostly left-censored ones are mirrored.
    sign = 1.0 if rows.mass @ rows.censoring >= 0 else -1.0
    y = sign * (rows.y - rows.offset)
    observed = (rows.censoring == 0) & (rows.mass > 0)
    if not observed.any():
        return rows.location
    quartiles = np.array([quantile(y[observed], rows.mass[observed], p) for p in (0.25, 0.5, 0.75)])
    if quartiles[0] == quartiles[2]:
        return rows.location
    events = sign * rows.censoring <= 0
    before = survival(np.nextafter(quartiles, -np.inf), y, events, rows.mass)
    after = survival(quartiles, y, events, rows.mass)
    scores = -special.ndtri((before + after) / 2)
    scale = (quartiles[2] - quartiles[0]) / (scores[2] - scores[0])
    return sign * (quartiles[1] - scale * scores[1]), scale
