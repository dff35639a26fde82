"""The default start: several searches that fail in different ways, and the best of their ends."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from robpen.arrays import Array, Index
from robpen.columns.groups import Groups
from robpen.families import LocationScale, Rows
from robpen.losses import DensityPower, Loss
from robpen.selection.starts.fixed_support import FEW_COLUMNS, most_resistant
from robpen.selection.starts.lenient import lenient_views
from robpen.selection.starts.pool import Pool
from robpen.selection.starts.portfolio import rough_fits
from robpen.selection.starts.screening import Screen
from robpen.selection.starts.search import Search
from robpen.solver.charge import Charge
from robpen.solver.descent import TIGHT, descend
from robpen.solver.objective import Fit, Objective, Status

# A pool has about this many cells, within these numbers of columns: a search through it then
# stays in the processor's cache.
_POOL_CELLS, _NARROWEST, _WIDEST = 120_000, 60, 600
_MAX_SCREENS = 8
# The searches run on a sample of this many rows, or of this many for each unpenalized column.
_SAMPLE, _SAMPLE_PER_COLUMN = 1000, 10
# The searches stop once this many agree on a fit whose scale is below this share of y's own.
_ENOUGH, _EXPLAINS = 2, 0.3


@dataclass(frozen=True)
class Start:
    """A support and its linear predictor, which fixes the coefficients in any scaling."""

    groups: Index
    eta: Array
    scale: float


def plain_loss(loss: Loss) -> DensityPower:
    """The density power divergence that stands in for any loss during the search."""
    return DensityPower(LocationScale() if loss.family.linear else loss.family, loss.robustness)


def robust_start(
    X: Any, groups: Groups, loss: Loss, rows: Rows, seed: int, tolerance: float = TIGHT
) -> Start:
    """A sparse fit in the basin of the minimum that describes the bulk of the rows.

    With a loose ``tolerance``, as for a fold, one search that explains a linear response is enough.
    """
    enough = 1 if tolerance > TIGHT and loss.family.linear else _ENOUGH
    rng = np.random.default_rng(seed)
    objective = Objective(plain_loss(loss), rows)
    charge = Charge.of(groups, rows.n)
    width = int(np.clip(_POOL_CELLS // len(rows.y), _NARROWEST, _WIDEST))
    if groups.sizes[groups.free].sum() <= width:
        ids = np.union1d(groups.forced, np.flatnonzero(groups.free))
        search = Search(Pool.of(X, groups, ids), objective, charge)
        return finish(search, _best(search, rng, [], enough), tolerance)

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
            fit = _best(search, rng, [fit] * (turn > 0), enough)
        else:
            fit = search.refine(fit)
        if np.array_equal(support, ids[fit.groups]):
            break
    return finish(search, fit, tolerance)


def finish(search: Search, fit: Fit, tolerance: float = TIGHT) -> Start:
    """A search's result as a start. At the tight tolerance, no trace of the route remains."""
    pool = search.pool
    if fit.status is not Status.SEPARATED:
        Z = pool.block(fit.groups)
        fit = descend(search.objective, Z, fit.groups, fit.coef, fit.scale, tolerance=tolerance)
    return Start(pool.ids[fit.groups], fit.eta, fit.scale)


def _scores(objective: Objective, fit: Fit) -> Array:
    """The fit's own scores and, where it discards rows, scores that do not."""
    if fit.terms.kept.min() > 0.2:
        return fit.terms.score[None]
    views = lenient_views(objective, fit)
    return np.array([fit.terms.score, *(weights * residuals for weights, residuals in views)])


def _best(search: Search, rng: np.random.Generator, known: list[Fit], enough: int) -> Fit:
    """The best end of the searches on a pool, and of the ``known`` fits."""
    rows, groups = search.objective.rows, search.pool.groups
    size = max(_SAMPLE, _SAMPLE_PER_COLUMN * int(groups.sizes[groups.forced].sum()))
    if len(rows.y) > 2 * size:
        found = search.adopt(
            _best(search.on_rows(np.sort(rng.choice(len(rows.y), size, False))), rng, [], enough)
        )
        return search.refine(search.rescue(min([*known, found], key=search.rank)))
    if not groups.free.any():
        fits = list(islice(rough_fits(search), _ENOUGH + 1))
        return search.rescue(most_resistant(search, groups.forced, fits, rng))

    ends: list[tuple[float, Fit]] = []
    for rough in chain(known, _from_all_columns(search, rng), rough_fits(search)):
        ends.append(search.climb(search.adopt(rough), ends))
        rank, fit = min(ends, key=lambda end: end[0])
        if _convincing(search, fit, ends, enough):
            break
    if rank == np.inf:
        empty = search.empty()
        fit = search.settle(groups.forced, groups.carry(empty.groups, empty.coef, groups.forced))
        fit = search.climb(fit, [])[1]
    fit = search.explain_outliers(fit)
    if search.pool.suspect[groups.positions(fit.groups)][:, fit.terms.kept > 0.1].any():
        # Rows that are far out in the chosen columns may pull the fit without standing out.
        fit = min(fit, most_resistant(search, fit.groups, [fit], rng), key=search.rank)
    return fit


def _convincing(search: Search, best: Fit, ends: list[tuple[float, Fit]], enough: int) -> bool:
    """Whether further searches are needless: enough agree, on a fit that explains the response.

    Searches that hidden outliers have misled can agree too, but they leave a large scale.
    """
    objective = search.objective
    explains = not objective.loss.family.linear or best.scale < _EXPLAINS * objective.spread
    return explains and sum(fit is best for _, fit in ends) >= enough


def _from_all_columns(search: Search, rng: np.random.Generator) -> Iterator[Fit]:
    """With few columns, a high-breakdown fit of them all, pruned."""
    k, n, loss = len(search.pool.Z), search.objective.rows.n, search.objective.loss
    if k <= min(FEW_COLUMNS, n / 3) and loss.robustness and loss.family.linear:
        everything = np.arange(len(search.pool.groups))
        yield search.select(most_resistant(search, everything, [search.empty()], rng))
