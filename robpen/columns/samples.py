"""Samples of the rows that need no random numbers."""

import numpy as np

from robpen.arrays import Array, Index


def spaced_rows(mass: Array, most: int) -> Index:
    """Rows in proportion to their mass: each as often as that says, or a sample of ``most``."""
    if _observations(mass) <= most:
        return _evenly(mass, most)
    # Steps of the golden ratio cover the rows evenly, and fall in with no pattern among them.
    total = np.cumsum(mass)
    places = np.sort(np.arange(1, most + 1) * (1 + 5**0.5) / 2 % 1)
    return np.searchsorted(total, places * total[-1])


def ranked_rows(values: Array, mass: Array, most: int) -> Index:
    """The rows at evenly spaced quantiles of ``values``: a sample that no shuffle changes."""
    order = np.argsort(values)
    return order[_evenly(mass[order], most)]


def even_quantiles(values: Array, mass: Array, most: int) -> Array:
    """The values of those rows in order, along the last axis."""
    counted = mass > 0
    values = values.compress(counted, axis=-1)
    mass = mass[counted]
    if mass.min() < mass.max():
        return np.apply_along_axis(lambda line: line[ranked_rows(line, mass, most)], -1, values)
    # Sorting values is several times faster than finding their order.
    values.sort(axis=-1)
    return values.take(_evenly(mass, most), axis=-1)


def _observations(mass: Array) -> int:
    return max(round(mass.sum()), int(np.count_nonzero(mass)))


def _evenly(mass: Array, most: int) -> Index:
    total = np.cumsum(mass)
    count = min(_observations(mass), most)
    return np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
