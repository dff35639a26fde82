"""Rough searches that make different guesses about which rows are wrong, and so fail apart."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from robpen.families import Family, LocationScale, Rows
from robpen.losses import DensityPower
from robpen.selection.starts.pool import Pool
from robpen.selection.starts.search import Search
from robpen.solver.objective import Fit, Objective

# The share of the charge that a search asks while outliers may still obscure true columns.
_DISCOUNT = 0.55
# Normal columns have a smaller share of suspect cells than this.
_HEAVY_TAILED = 0.002
# The deep searches go to a size between the first two figures, and to this share of the rows.
_SMALLEST, _LARGEST, _DEEPEST = 8, 60, 0.2


def rough_fits(search: Search) -> Iterator[Fit]:
    """The searches' ends, the likeliest to succeed first. Each runs only when it is asked for."""
    family = search.objective.loss.family
    if not search.objective.loss.robustness:
        yield _rounds(search, search.empty(), 2)
        return
    trimmed = search.pool.trimmed()
    linear = iter(()) if search.binary else _linear_fits(search, trimmed)
    if not family.linear:
        yield from islice(linear, 1)
        for pool, alpha in ((trimmed, 0.5), (search.pool, 1.0))[: 1 + search.binary]:
            direct = _variant(search, pool, family, search.objective.rows, alpha)
            yield _rounds(direct, direct.empty(), 2, steps=4)
    yield from linear


def _variant(search: Search, pool: Pool, family: Family, rows: Rows, alpha: float) -> Search:
    return Search(pool, Objective(DensityPower(family, alpha), rows), search.charge)


def _rounds(search: Search, fit: Fit, count: int, steps: int = 3) -> Fit:
    for _ in range(count):
        fit = search.select(fit, _DISCOUNT, steps=steps)
    return fit


def _linear_fits(search: Search, trimmed: Pool) -> Iterator[Fit]:
    """Searches for a linear model of the response on the scale of eta.

    Far from the truth, most counts are impossible under a family with no free scale, so the other
    families start here too.
    """
    rows = search.objective.rows
    if not search.linear:
        rows = Rows(search.objective.loss.family.linearized(rows), rows.offset, rows.freq)
    mild, middling, firm = (
        _variant(search, trimmed, LocationScale(), rows, alpha) for alpha in (0.3, 0.5, 1.0)
    )
    empty = firm.empty()
    first = mild.select(empty, _DISCOUNT, steps=1)
    yield _rounds(firm, first, 2)

    # Suspect cells may be sound, and the very ones that carry the signal.
    if search.pool.suspect.mean() > _HEAVY_TAILED:
        raw = _variant(search, search.pool, LocationScale(), rows, 0.5)
        yield _rounds(raw, empty, 2)
        plain = _variant(search, search.pool, LocationScale(), rows, 0.0)
        fit = plain.select(plain.empty(steps=0), steps=0)
        yield raw.settle(fit.groups, fit.coef, steps=3)

    # Outliers that all lie on one side drag the first fit their way and hide among the rest.
    cubes = np.clip((rows.y - first.eta) / first.scale, -3, 3) ** 3
    side = 1 if rows.share @ cubes > 0 else -1
    yield firm.select(firm.select(first, _DISCOUNT, side=side, steps=0), _DISCOUNT, side=side)

    # Outliers on both sides stand out once a few columns are in, if no more are let in at first.
    fit = empty
    for size in (2, 4, 6, 8):
        fit = firm.select(fit, size=size)
    yield fit

    for lean in (side, -side):
        fit = first
        for steps in (0, 0, 3):
            fit = middling.select(fit, _DISCOUNT, side=lean, steps=steps)
        yield _rounds(middling, fit, 1)

    # Many true columns can hide the outliers, and each other, until nearly all of them are in.
    most = int(min(_DEEPEST * rows.n, len(search.pool.groups) / 2, _LARGEST))
    if search.linear and most > _SMALLEST:
        for variant, lean in ((mild, side), (middling, 0)):
            fit = variant.select(empty, size=most // 4, side=lean, steps=2)
            for size in np.linspace(0.4 * most, most, 5).astype(int):
                fit = variant.select(fit, size=size, steps=2)
            yield _rounds(variant, fit, 1)
