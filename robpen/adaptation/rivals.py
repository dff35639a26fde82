"""The wider models of the sound rows. Each is offered as a few trials, close to the current fit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robpen.adaptation.contest import residuals
from robpen.adaptation.joint import Candidate
from robpen.arrays import Array, Index, median, spread
from robpen.columns.spread import FITTED, Spread, values_of
from robpen.families import Family, ZeroInflated
from robpen.families.base import trials_of
from robpen.families.location import sigma_of
from robpen.kernels.cholesky import aliased, least_squares
from robpen.selection.search import Search

# A sigma of its own takes at least the first number of rows, so rarer values of a column get none.
# Sigma follows at most the second number of columns.
_FEWEST_ROWS, _MOST_COLUMNS = 8, 30
# A row this many typical sigmas out has no say in the spread.
_BEYOND_ANY_SIGMA = 30.0


@dataclass(frozen=True)
class Freedom:
    """What the user has left to the data."""

    alpha: bool = False
    errors: bool = False
    spread: bool = False
    dispersion: bool = False
    zeros: bool = False


class Rival(NamedTuple):
    """A wider model: where to try it, its further parameters, and among how many it was picked."""

    trials: list[Candidate]
    parameters: int = 1
    among: int = 1
    #: Whether a test of its own has shown it to be worth a fit.
    screened: bool = False


def rivals(
    now: Candidate, freedom: Freedom, found: Search, scatter: Callable[[Array], Array]
) -> Iterator[Rival]:
    """The models that are one step wider. ``scatter`` lays a sample's values out over all rows."""
    family = now.family
    if freedom.errors and family.shape is None and (side := _side_of_skew(now)):
        trials = [replace(now, family=family.reshaped(side * size)) for size in (0.4, 1.2)]
        yield Rival(trials, screened=True)
    if freedom.spread:
        yield from _spreads(now, found, scatter)
    if freedom.dispersion and (wider := _overdispersed(now)) is not None:
        yield Rival([replace(now, family=wider, scale=each) for each in _dispersions(now)])
    if freedom.zeros and family.shape is None and now.rows.mass @ (now.rows.y == 0):
        yield Rival(list(_with_zeros(now)))


def _side_of_skew(now: Candidate) -> float:
    """The sign of the residuals' mean less their median, if that is 2.5 standard errors or more.

    Tails that are heavy on both sides must not pass for skew, though either one would gain by it.
    """
    z = residuals(now).clip(-7, 7)
    mass = now.rows.mass * (np.abs(z) < 7) + 1e-300
    deviations = z - median(z, mass)
    # For normal errors the ratio has the variance 0.9 / n, and about that for heavier tails.
    ratio = (mass @ deviations) / (mass @ np.abs(deviations) + 1e-300)
    return float(np.sign(ratio)) * (abs(ratio) * math.sqrt(mass.sum() / 0.9) > 2.5)


def _overdispersed(now: Candidate) -> Family | None:
    family = now.family
    if not isinstance(family, ZeroInflated):
        return family.overdispersed(now.rows)
    base = family.base.overdispersed(now.rows)
    return base and replace(family, base=base)


def _dispersions(now: Candidate) -> list[float]:
    """Those that add a little, and much, to the variance of a typical row; and a large one."""
    rows, family = now.rows, now.family
    size = median(trials_of(rows) - 1 if family.bounded else family.mean(now.eta), rows.mass)
    return [*np.clip(np.array([0.3, 3.0]) / max(size, 1e-3), 1e-4, 3.0).tolist(), 0.3]


def _with_zeros(now: Candidate) -> Iterator[Candidate]:
    """Small and large shares of zeros at the same mean, and a fit to the other rows alone."""
    rows, Z = now.rows, now.sample.Z
    zeros, positive = float(rows.share @ (rows.y == 0)), rows.mass * (rows.y > 0)
    level = least_squares(Z, positive, np.ones(len(rows.y)))
    for share in (0.1 * zeros, 0.5 * zeros):
        coef = now.coef - math.log1p(-share) * level
        scale = now.scale * max(1 - share, 0.1) ** (2 * now.family.free_scale)
        yield replace(now, family=ZeroInflated(now.family, share), coef=coef, scale=scale)
    family, (low, high) = ZeroInflated(now.family, min(zeros, 0.99)), now.family.scale_range(rows)
    coef = least_squares(Z, positive, now.family.linearized(rows) - rows.offset)
    scale = family.first_scale(rows, coef @ Z + rows.offset)
    yield replace(now, family=family, coef=coef, scale=min(max(scale, low), high))


def _spreads(now: Candidate, found: Search, scatter: Callable[[Array], Array]) -> Iterator[Rival]:
    """Sigma along the fitted value, and along the term that the residuals' sizes follow most."""
    z, mass = np.abs(residuals(now)), now.rows.mass
    counted = mass * (z < _BEYOND_ANY_SIGMA)
    if not counted.any():
        return
    sizes = np.minimum(z, 2.5) - np.average(np.minimum(z, 2.5), weights=counted)
    columns, have = found.evidence.columns, () if now.spread is None else now.spread.columns
    groups = columns.groups
    noise = counted @ sizes**2 + 1e-300
    squares = groups.sums(columns.products(scatter(counted * sizes)) ** 2) / noise
    standing = squares - groups.sizes * math.log(now.rows.n)
    standing[(groups.sizes == 0) | (groups.sizes + len(have) > _MOST_COLUMNS)] = -np.inf
    standing[groups.owner[np.isin(groups.order, [*have, -1])]] = -np.inf
    options = [(np.array([FITTED]), 1)] * (
        len(now.coef) > 1 + groups.intercept and FITTED not in have
    )
    if standing.max() > 2 * math.log(len(groups)):
        options.append((groups.columns(standing.argmax(keepdims=True)), len(groups)))
    for which, among in options:
        if len(which) == 1 and _unrelated(
            values_of(which, now.sample.X, now.eta)[0], sizes, counted
        ):
            continue
        wider = with_spread(now, which, _FEWEST_ROWS)
        if added := len(wider.spread_columns) - len(have):
            yield Rival([wider, _reweighted(wider, counted)], added, among, screened=True)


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
    counted, values = (
        counted * (np.abs(values) <= reach),
        values.clip(-reach, reach) / (reach or 1.0),
    )
    (own, shared), (_, other) = np.cov(values, sizes, aweights=counted, ddof=0)
    return bool(counted.sum() * shared**2 <= 9 * own * other)


def with_spread(now: Candidate, which: Index, fewest: int) -> Candidate:
    """The candidate with more columns for its spread: those that differ in ``fewest`` rows or
    more, and repeat no others."""
    rows, values = now.rows, values_of(which, now.sample.X, now.eta)
    z = np.abs(residuals(now))
    more = Spread.of(which, values, rows.mass, z <= max(_BEYOND_ANY_SIGMA, median(z, rows.mass)))
    usable = np.array([rows.mass @ (each != median(each, rows.mass)) >= fewest for each in values])
    at_reference = (values[usable] == 0).all(axis=0)
    if usable.sum() > 1 and 0 < rows.mass @ at_reference < fewest:
        # A rare reference level shares the sigma of the next.
        usable[usable.argmax()] = False
    found = more.take(usable) if now.spread is None else now.spread + more.take(usable)
    block = found.standardized(now.sample.X, now.eta) * np.sqrt(rows.share)
    found = found.take(~aliased(block @ block.T))
    return replace(now, spread=found if len(found.columns) else None)
