"""Array types and the few numerical helpers that every layer shares."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import linalg

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Standardized values are cut off here: far beyond any real datum, yet fourth powers stay finite.
HUGE = 1e50
#: This many rows of a few columns stay in the processor's cache.
BLOCK = 4096
#: Work on all the columns copies about this many cells at a time: 16 MB.
BLOCK_CELLS = 2_000_000
#: Makes the median absolute deviation estimate the standard deviation of normal data.
MAD_TO_SD = 1.482602218505602


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that releases the GIL, cached on disk wherever a folder is writable."""
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract", "nsz"},
    }
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:
        return njit(**options)(function)


def clip(values: Any, low: Any, high: Any) -> Array:
    """``np.clip``, without its overhead where that would dominate."""
    if getattr(values, "size", 0) > BLOCK:
        return values.clip(low, high)
    return np.minimum(np.maximum(values, low), high)


def beyond(Z: Array, limit: float) -> Mask:
    """The rows that have a cell larger than ``limit`` among the columns in the rows of ``Z``."""
    return np.maximum(Z.max(axis=0, initial=0.0), -Z.min(axis=0, initial=0.0)) > limit


@cache
def class_basis(classes: int) -> Array:
    """Orthonormal contrasts among so many classes, one in each column."""
    return linalg.helmert(classes).T


def against_first(count: int) -> Array:
    """The map from so many predictors in that basis to the logits against the first class."""
    basis = class_basis(count + 1)
    return np.eye(1) if count == 1 else basis[1:] - basis[0]


def quantile(values: Array, freq: Array, share: float) -> float:
    """The smallest value that covers ``share`` of ``values``, each repeated ``freq`` times."""
    if freq.min() == freq.max():
        rank = max(math.ceil(share * len(values) - 1e-9) - 1, 0)
        return float(np.partition(values, rank)[rank])
    order = np.argsort(values)
    total = np.cumsum(freq[order])
    return float(values[order[np.searchsorted(total, share * total[-1] - 1e-9)]])


def median(values: Array, freq: Array) -> float:
    """The lower median of ``values``, each repeated ``freq`` times."""
    return quantile(values, freq, 0.5)


def spread(deviations: Array, freq: Array) -> float:
    """A robust scale that survives ties: the scaled median of the nonzero deviations."""
    moved = (deviations != 0) & (freq > 0)
    return MAD_TO_SD * median(np.abs(deviations[moved]), freq[moved]) if moved.any() else 0.0


def blocks(count: int, repeats: int = 1) -> Iterator[slice]:
    """So many rows, a block at a time. Blocks are shorter if each row ``repeats`` in them."""
    size = max(min(BLOCK, 8 * BLOCK // repeats), 1)
    return (slice(first, first + size) for first in range(0, count, size))
