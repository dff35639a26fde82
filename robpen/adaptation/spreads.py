"""What sigma might depend on, in a linear model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from robpen.adaptation.contest import residuals
from robpen.adaptation.joint import Candidate
from robpen.arrays import Array, Index, median, spread
from robpen.columns.groups import INTERCEPT
from robpen.columns.spread import FITTED, Spread, values_of
from robpen.families.location import sigma_of
from robpen.kernels.cholesky import aliased, least_squares
from robpen.selection.search import Search

# A sigma of its own takes at least the first number of rows, so rarer values of a column get none.
# Sigma follows at most the second number of columns.
_FEWEST_ROWS, _MOST_COLUMNS = 8, 30
# A row this many typical sigmas out has no say in the spread.
_BEYOND_ANY_SIGMA = 30.0


def spreads(
    now: Candidate, found: Search, scatter: Callable[[Array], Array]
) -> Iterator[tuple[list[Candidate], int, int]]:
    """Sigma along the fitted value, and along the term that the residuals' sizes follow most.

    Each comes as its trials, its number of parameters, and among how many it was picked.
    """
    z, mass = np.abs(residuals(now)), now.rows.mass
    counted = mass * (z < _BEYOND_ANY_SIGMA)
    if not counted.any():
        return
    sizes = np.minimum(z, 2.5) - np.average(np.minimum(z, 2.5), weights=counted)
    columns, have = found.evidence.columns, () if now.spread is None else now.spread.columns
    groups = columns.groups
    noise = counted @ sizes**2 + 1e-300
    squares = groups.sums(columns.products(scatter(counted * sizes)) ** 2) / noise
    standing = squares - groups.sizes * math.log(now.rows.effective)
    standing[(groups.sizes == 0) | (groups.sizes + len(have) > _MOST_COLUMNS)] = -np.inf
    standing[groups.owner[np.isin(groups.order, [*have, INTERCEPT])]] = -np.inf
    if (gaps := found.judge.evidence.cells.gaps) is not None:
        # A spread is not worth the loss of any row.
        incomplete = np.append(gaps.T @ found.evidence.rows.mass, 0.0)[groups.order]
        standing[groups.sums(incomplete) > 0] = -np.inf
    # Along one column, the fitted value is that column.
    by_fitted = len(now.coef) > 1 + groups.intercept and FITTED not in have
    options = [(np.array([FITTED]), 1)] * by_fitted
    if standing.max() > 2 * math.log(len(groups)):
        options.append((groups.columns(standing.argmax(keepdims=True)), len(groups)))
    for which, among in options:
        values = values_of(which, now.sample.X, now.eta, now.sample.index)
        if len(which) == 1 and _unrelated(values[0], sizes, counted):
            continue
        wider = with_spread(now, which, _FEWEST_ROWS)
        if added := len(wider.spread_columns) - len(have):
            yield [wider, _reweighted(wider, counted)], added, among


def _reweighted(now: Candidate, counted: Array) -> Candidate:
    """A rough fit of the spread, and of the coefficients under it. A noisy group's coefficient may
    have settled on a few of its rows that agree by chance."""
    logs = np.log(np.abs(residuals(now)) + 0.3)
    step = least_squares(now.spread_columns, counted, logs - median(logs, counted))
    now = replace(now, spread=now.spread and now.spread.moved(step))
    z, sigma = residuals(now), sigma_of(now.rows, now.scale)
    step = least_squares(now.sample.Z, counted * (np.abs(z) < 4) / sigma**2, z.clip(-4, 4) * sigma)
    return replace(now, coef=now.coef + step)


def _unrelated(values: Array, sizes: Array, counted: Array) -> bool:
    """Whether the residuals' sizes correlate with the bulk of some values by under three standard
    errors. Rows that are far out in both are bad leverage points, not a spread."""
    values = values - median(values, counted)
    reach = 2.5 * spread(values, counted)
    counted = counted * (np.abs(values) <= reach)
    values = values.clip(-reach, reach) / (reach or 1.0)
    both = np.array([values, sizes])
    both -= (both @ counted / counted.sum())[:, None]
    (own, shared), (_, other) = both * counted @ both.T
    return bool(counted.sum() * shared**2 <= 9 * own * other)


def with_spread(now: Candidate, which: Index, fewest: int) -> Candidate:
    """The candidate with more columns for its spread: those that differ in ``fewest`` rows or
    more, and repeat no others."""
    rows, values = now.rows, values_of(which, now.sample.X, now.eta, now.sample.index)
    z = np.abs(residuals(now))
    more = Spread.of(which, values, rows.mass, z <= max(_BEYOND_ANY_SIGMA, median(z, rows.mass)))
    usable = np.array([rows.mass @ (each != median(each, rows.mass)) >= fewest for each in values])
    at_reference = (values[usable] == 0).all(axis=0)
    if usable.sum() > 1 and 0 < rows.mass @ at_reference < fewest:
        # A rare reference level shares the sigma of the next.
        usable[usable.argmax()] = False
    found = more.take(usable) if now.spread is None else now.spread + more.take(usable)
    block = found.standardized(now.sample.X, now.eta, now.sample.index) * np.sqrt(rows.share)
    found = found.take(~aliased(block @ block.T))
    return replace(now, spread=found if len(found.columns) else None)
