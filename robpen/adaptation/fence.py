"""Where the tail of the sound values ends.

In the normal, t, exponential, gamma, lognormal and Pareto distributions alike, each doubling of the
distance d from the middle leaves behind a larger share of the values than the one before: the
hazard of log d never falls. A second population shows as a stretch over which it does fall, because
few values end there and many lie beyond. That stretch may be an empty gap, the valley before a
second mode, or the flat part of a much wider distribution. The fence stands in its middle.

A hazard is estimated as in survival analysis, by events / exposure: the values that end within a
stretch, over the length of it that all the values cover.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import MAD_TO_SD, Array, Mask, median
from robpen.columns.samples import even_quantiles
from robpen.families.base import FLAG_PROBABILITY
from robpen.families.location import standardized

#: Chance would produce a sign of misfit this rarely.
LEVEL = 0.002
#: No value within this many scales of the middle is beyond the fence.
NEAREST = 3.0
# Stretches begin and end on a grid with this many steps for each doubling, up to 2^20 scales.
_STEPS_PER_DOUBLING = 8
_LAST = 20 * _STEPS_PER_DOUBLING
# The hazard of a normal tail from one to three scales.
_NORMAL_HAZARD = 2.5
# A tail begins with this many made-up events at that hazard. Without them, a tail that holds no
# sound value would have no hazard to fall from.
_PRIOR_EVENTS = 2.0
# In a stretch that divides two populations, the hazard is under half of what a finite mean needs.
_MOST_HAZARD = 0.5
# And under this share of all the values end there for each unit of log d.
_MOST_DENSITY = 0.06
# The middle is skewed from this many standard errors on.
_SKEWED = 2.0
# Ties and skew are measured on this many values.
_MEASURED_VALUES = 1000


class Tail(NamedTuple):
    """What a tail is presumed to be like, until a fall in its hazard shows otherwise."""

    #: The hazard grows at least like this power of d.
    growth: float
    #: The deviance that a fall must gain.
    price: float


# A short tail's hazard grows, if more slowly than the normal's d^2, and a fall pays Akaike's price.
_SHORT = Tail(0.5, 2.0)
# A long tail may be Pareto's, and a fall must be clear: chance seldom gives that much.
_LONG = Tail(0.0, 7.0)


class Resolution(NamedTuple):
    """What ties among some values say about the distances that mean nothing."""

    #: The least that a scale may be. A fit that closes in on a common value has no scale at all.
    least: float = 0.0
    #: The usual distance between adjacent values, if they are discrete. It is no gap.
    step: float = 0.0

    @classmethod
    def of(cls, values: Array, mass: Array) -> "Resolution":
        """The least scale is the others' median distance from the commonest value, once that is
        half of the values, and less in proportion before."""
        values = even_quantiles(values, mass, _MEASURED_VALUES)
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) in (1, len(values)):
            return cls()
        common = counts.argmax()
        others = np.arange(len(distinct)) != common
        reach = median(np.abs(distinct - distinct[common])[others], counts[others])
        least = reach * min(2 * (counts[common] - 1) / len(values), 1.0)
        if 2 * len(distinct) > len(values):
            return cls(least)
        return cls(least, median(np.diff(distinct), np.minimum(counts[1:], counts[:-1])))


def screen(
    values: Array, counts: Array, kept: Array, resolution: Resolution, long_tailed: bool = False
) -> tuple[Mask, Array]:
    """Which values lie beyond the fence on either side; and their signed distances, in scales.

    Each value stands for ``counts`` observations, of which the ``kept`` ones give the median and
    the scale. A tail is presumed long if the middle is skewed its way, if the other tail is long,
    or if the values are known to be ``long_tailed``.
    """
    some = np.flatnonzero(kept)
    deviations = values - median(values[some], kept[some])
    scale = MAD_TO_SD * median(np.abs(deviations[some]), kept[some])
    scale = max(scale, resolution.least, 1e-100)
    distances = standardized(deviations, 0.0, scale)
    beyond = np.zeros(len(values), dtype=bool)
    if np.abs(distances).max() > NEAREST:
        skew = _skew(distances, counts)
        for side in (-1, 1):
            outward = side * distances
            is_long = long_tailed or side * skew > _SKEWED or _runs_on(-outward, counts)
            tail = _LONG if is_long else _SHORT
            beyond |= outward > _fence(outward, counts, tail, resolution.step / scale)
    return beyond, distances


def _skew(distances: Array, counts: Array) -> float:
    """The L-skewness of the values within three scales, in standard errors (Hosking, 1990).

    It is the ratio of the sums of the ordered values times ``6 p^2 - 6 p + 1`` and times
    ``2 p - 1``, at their plotting positions p. For normal values its variance is 0.187 / n.
    """
    counts = counts * (np.abs(distances) < NEAREST)
    if not counts.any():
        return 0.0
    ordered = even_quantiles(distances, counts, _MEASURED_VALUES)
    ordered -= ordered.mean()
    p = (np.arange(len(ordered)) + 0.5) / len(ordered)
    skewness = ordered @ (6 * p**2 - 6 * p + 1) / (ordered @ (2 * p - 1) + 1e-300)
    return float(skewness) * math.sqrt(min(counts.sum(), len(ordered)) / 0.187)


def _runs_on(distances: Array, counts: Array) -> bool:
    """Whether the positive side has a long tail: many values just beyond three scales."""
    just_beyond = counts[(distances > NEAREST) & (distances < 1.5 * NEAREST)].sum()
    return exceeds_chance(just_beyond, counts.sum() * FLAG_PROBABILITY / 2)


def exceeds_chance(count: float, expected: float) -> bool:
    """Whether a Poisson count is clearly over twice what is expected. Among many rows, the least
    error in a scale would otherwise make a tail long."""
    return bool(special.gammainc(count + 1e-9, 2 * expected) < LEVEL)


def _fence(distances: Array, counts: Array, tail: Tail, step: float) -> float:
    """The fence on the positive side; infinite if there is none. The values beyond one stretch may
    hide a nearer one, so the search repeats without them."""
    total = float(counts.sum())
    in_tail = (distances > 1) & (counts > 0)
    distances = distances[in_tail]
    counts = counts[in_tail]
    fence = np.inf
    while distances.max(initial=0.0) > NEAREST:
        nearer = _clearest_fall(distances, counts, total, tail, step)
        within = distances <= nearer
        if within.all():
            break
        fence = nearer
        distances = distances[within]
        counts = counts[within]
    return fence


def _clearest_fall(distances: Array, counts: Array, total: float, tail: Tail, step: float) -> float:
    """The middle of the stretch over which the hazard falls most clearly, if that pays its price.

    The test is the likelihood ratio for two Poisson rates: that within the stretch, and that from
    one scale up to it.
    """
    positions = np.minimum(_STEPS_PER_DOUBLING * np.log2(distances), _LAST)
    cells = positions.astype(np.intp)
    ending = np.bincount(cells, counts).astype(float)
    passing = counts.sum() - np.cumsum(ending)
    width = math.log(2) / _STEPS_PER_DOUBLING
    covered = width * (passing + np.bincount(cells, counts * (positions - cells)))
    grid = np.exp(width * np.arange(len(ending)))

    def up_to_grid(by_cell: Array) -> Array:
        """The sum from one scale up to each point of the grid, from two scales on."""
        return (np.cumsum(by_cell) - by_cell)[_STEPS_PER_DOUBLING:]

    events = up_to_grid(ending) + _PRIOR_EVENTS
    exposure = up_to_grid(covered * grid**tail.growth) + _PRIOR_EVENTS / _NORMAL_HAZARD
    length = up_to_grid(covered)
    grid = grid[_STEPS_PER_DOUBLING:]

    # Every stretch of two steps or more that is thin enough, and wider than two of the values'.
    start, end = np.triu_indices(len(grid), 2)
    within = np.maximum(events[end] - events[start], 0.0)
    thin = within < _MOST_HAZARD * (length[end] - length[start])
    thin &= within < _MOST_DENSITY * total * width * (end - start)
    thin &= grid[end] - grid[start] > 2 * step
    start = start[thin]
    end = end[thin]
    within = within[thin]

    common_hazard = events[end] / exposure[end]
    expected_before = common_hazard * exposure[start]
    expected_within = common_hazard * (exposure[end] - exposure[start])
    deviance = 2 * special.rel_entr(events[start], expected_before)
    deviance += 2 * special.rel_entr(within, expected_within)
    deviance[within > expected_within] = 0.0
    if deviance.max(initial=0.0) < tail.price:
        return np.inf
    best = deviance.argmax()
    return max(math.sqrt(grid[start[best]] * grid[end[best]]), NEAREST)
