"""The default start: several searches that fail in different ways, and the best of their ends."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robpen.arrays import Array, Index
from robpen.design.groups import Groups
from robpen.families import Family, LocationScale, Rows
from robpen.losses import DensityPower, Loss
from robpen.solver.charge import Charge
from robpen.solver.descent import descend
from robpen.solver.objective import Fit, Objective, Status
from robpen.starts.pool import Pool
from robpen.starts.screening import Screen
from robpen.starts.search import Search, huber
from robpen.starts.subsets import s_estimates

# A pool has about this many cells, within these numbers of columns: a search through it then
# stays in the processor's cache.
_POOL_CELLS, _NARROWEST, _WIDEST = 120_000, 60, 600
_MAX_SCREENS = 8
# The searches run on a sample of this many rows, or of this many for each unpenalized column.
_SAMPLE, _SAMPLE_PER_COLUMN = 1000, 10
# Subsets of rows are tried on all the columns at once up to this many, and a third of the rows.
_FEW_COLUMNS = 25
# Random halves of the rows give a generalized linear model this many more starts.
_HALVES = 8
# The share of the charge that the searches ask while outliers may still obscure true columns.
_DISCOUNT = 0.6


@dataclass(frozen=True)
class Start:
    """A support and its linear predictor, which fixes the coefficients in any scaling."""

    groups: Index
    eta: Array
    scale: float


def plain_loss(loss: Loss) -> DensityPower:
    """The density power divergence that stands in for any loss during the search."""
    return DensityPower(LocationScale() if loss.family.linear else loss.family, loss.robustness)


def robust_start(X: Any, groups: Groups, loss: Loss, rows: Rows, seed: int) -> Start:
    """A sparse fit in the basin of the minimum that describes the bulk of the rows."""
    rng = np.random.default_rng(seed)
    objective = Objective(plain_loss(loss), rows)
    charge = Charge.of(groups, rows.n)
    width = int(np.clip(_POOL_CELLS // len(rows.y), _NARROWEST, _WIDEST))
    if groups.sizes[groups.free].sum() <= width:
        ids = np.union1d(groups.forced, np.flatnonzero(groups.free))
        search = Search(Pool.of(X, groups, ids), objective, charge)
        return finish(search, _best(search, rng, []))

    screen = Screen(X, groups, rows.share, rng)
    search = Search(Pool.of(X, groups, groups.forced), objective, charge)
    fit, earlier = search.empty(), groups.forced
    for turn in range(_MAX_SCREENS):
        support = search.pool.ids[fit.groups]
        fresh = screen.best(_scores(objective, fit), max(width, 2 * len(fit.coef)))
        # The previous columns stay for a turn: some may only look good beside a newcomer.
        ids = np.unique(np.concatenate([groups.forced, support, fresh, earlier]))
        search, earlier = Search(Pool.of(X, groups, ids), objective, charge), fresh
        # A column is scaled alike in every pool, so the coefficients carry over.
        fit = replace(fit, groups=np.searchsorted(ids, support))
        if turn < 2 or len(rows.y) <= _SAMPLE:
            fit = _best(search, rng, [fit] * (turn > 0))
        else:
            fit = search.climb(fit)[0]
        if np.array_equal(support, ids[fit.groups]):
            break
    return finish(search, fit)


def finish(search: Search, fit: Fit) -> Start:
    """A search's result as a start. It is solved in full, so that no trace of the route remains."""
    pool = search.pool
    if fit.status is not Status.SEPARATED:
        fit = descend(search.objective, pool.block(fit.groups), fit.groups, fit.coef, fit.scale)
    return Start(pool.ids[fit.groups], fit.eta, fit.scale)


def _scores(objective: Objective, fit: Fit) -> Array:
    """The fit's own scores and, where it discards rows, scores that do not."""
    if fit.terms.kept.min() > 0.2:
        return fit.terms.score[None]
    return np.array([fit.terms.score, np.multiply(*huber(objective, fit))])


def _best(search: Search, rng: np.random.Generator, known: list[Fit]) -> Fit:
    """The best end of all the searches on a pool."""
    rows, groups = search.objective.rows, search.pool.groups
    size = max(_SAMPLE, _SAMPLE_PER_COLUMN * int(groups.sizes[groups.forced].sum()))
    if len(rows.y) > 2 * size:
        sample = np.sort(rng.choice(len(rows.y), size, replace=False))
        some = rows.take(sample)
        objective = Objective(search.objective.loss, some)
        found = _best(
            Search(search.pool.rows(sample), objective, replace(search.charge, n=some.n)), rng, []
        )
        fits = [*known, search.adopt(found)]
        return search.climb(search.rescue(min(fits, key=search.rank)))[0]
    if not groups.free.any():
        return search.rescue(_on_one_support(search, list(_searches(search)), rng))

    ends: list[tuple[float, int, Fit]] = []
    seen: list[Fit] = []
    for fit in [*known, *_searches(search), *_from_all_columns(search, rng)]:
        if not any(_same(fit, other) for other in seen):
            end, rank = search.climb(search.adopt(fit))
            seen += [fit, end]
            ends.append((rank, len(ends), end))
    rank, _, fit = min(ends)
    if rank == np.inf:
        forced = search.pool.groups.forced
        empty = search.empty()
        fit = search.climb(search.settle(forced, groups.carry(empty.groups, empty.coef, forced)))[0]
    if len(fit.coef) <= _FEW_COLUMNS and search.pool.suspect[groups.positions(fit.groups)].any():
        # Rows that are far out in the chosen columns may pull the fit without standing out.
        fit = min(fit, _on_one_support(search, [fit], rng), key=search.rank)
    return fit


def _same(fit: Fit, other: Fit) -> bool:
    """Whether two fits have one support and discard the same rows."""
    if not np.array_equal(fit.groups, other.groups):
        return False
    return not np.any((fit.terms.kept < 0.01) != (other.terms.kept < 0.01))


def _searches(search: Search) -> Iterator[Fit]:
    """Rough fits from searches that make different guesses about which rows are wrong."""
    rows, family = search.objective.rows, search.objective.loss.family
    if not search.objective.loss.robustness:
        yield search.select(search.select(search.empty(), _DISCOUNT))
        return
    trimmed = search.pool.trimmed()

    def on(pool: Pool, family: Family, rows: Rows, alpha: float) -> Search:
        return Search(pool, Objective(DensityPower(family, alpha), rows), search.charge)

    y = family.linearized(rows)
    if not search.binary:
        # Far from the truth, most counts are impossible under a model with no free scale. A
        # linear model for the transformed response has one.
        linear = Rows(y, rows.offset, rows.freq)
        mild, firm = (on(trimmed, LocationScale(), linear, alpha) for alpha in (0.3, 1.0))
        first = mild.select(firm.empty(), _DISCOUNT, steps=1)
        # Outliers that all lie on one side drag the first fit their way and hide among the rest.
        for side in (1, -1):
            fit = firm.select(first, _DISCOUNT, side=side, steps=0)
            yield firm.select(firm.select(fit, _DISCOUNT, side=side), steps=2)
        # Suspect cells may be sound, and the very ones that carry the signal.
        raw = on(search.pool, LocationScale(), linear, 1.0)
        fit = raw.select(mild.empty() if search.pool.suspect.mean() > 0.002 else first, _DISCOUNT)
        yield raw.select(raw.select(fit, _DISCOUNT), steps=2)
    if not family.linear:
        for pool, alpha in ((trimmed, 0.5), (search.pool, 1.0))[: 1 + search.binary]:
            direct = on(pool, family, rows, alpha)
            fit = direct.select(direct.empty(), _DISCOUNT, steps=4)
            yield direct.select(direct.select(fit, _DISCOUNT, steps=4), steps=2)


def _from_all_columns(search: Search, rng: np.random.Generator) -> Iterator[Fit]:
    """With few columns, a high-breakdown fit of them all, pruned."""
    k, n = search.pool.Z.shape
    if (
        k <= min(_FEW_COLUMNS, n / 3)
        and search.objective.loss.robustness
        and search.objective.loss.family.linear
    ):
        empty, everything = search.empty(), np.arange(len(search.pool.groups))
        coef = search.pool.groups.carry(empty.groups, empty.coef, everything)
        full = _on_one_support(search, [search.settle(everything, coef, steps=2)], rng)
        yield search.select(full)


def _on_one_support(search: Search, fits: list[Fit], rng: np.random.Generator) -> Fit:
    """The most resistant fit on the support of ``fits[0]``, from those and from subsets of rows."""
    objective, pool, chosen = search.objective, search.pool, fits[0].groups
    if not objective.loss.robustness or not len(chosen):
        return search.adopt(fits[0])
    Z, rows = pool.block(chosen), objective.rows
    known = np.array([pool.groups.carry(fit.groups, fit.coef, chosen) for fit in fits])
    if objective.loss.family.linear:
        # The divergence cannot rank these: its lowest minimum may run through the outliers.
        usable = ~pool.suspect[pool.groups.positions(chosen)].any(axis=0)
        coefs, scales = s_estimates(Z, rows, known, usable, objective.scale_range[0], rng)
        found = search.settle(chosen, coefs[0], scales[0])
        if found.status is Status.COLLAPSED:
            wider = search.settle(chosen, coefs[0], 3 * scales[0])
            return wider if wider.status is Status.CONVERGED else found
        return found
    found = [search.settle(chosen, coef) for coef in known]
    for _ in range(_HALVES * (len(Z) <= _FEW_COLUMNS)):
        half = replace(rows, freq=rows.freq * rng.choice([1e-3, 1.0], len(rows.y)))
        mild = Search(
            pool, Objective(DensityPower(objective.loss.family, 0.05), half), search.charge
        )
        found.append(search.settle(chosen, mild.settle(chosen, known[0], steps=3).coef))

    def standing(fit: Fit) -> tuple[bool, bool, float]:
        value = objective.loss.value(rows, fit.eta, fit.scale)
        return fit.status is Status.SEPARATED, fit.status is Status.COLLAPSED, value

    return min(found, key=standing)
