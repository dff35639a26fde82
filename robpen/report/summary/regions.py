"""The regions in which the flagged rows gather."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import Array, Index, Mask
from robpen.columns.passes import dense
from robpen.columns.samples import spaced_rows
from robpen.report.record import FitRecord
from robpen.solver.objective import Status

# A region is named if chance would gather so many flags this rarely.
_SURPRISE = 0.01
# It must hold this many.
_FEWEST_FLAGS = 3
# Thresholds are sought along this many columns: those that correlate most with the flags.
_SEARCHED = 3
# The first of them is sought on this many rows at most.
_SEARCHED_ROWS = 20_000


class _Cut(NamedTuple):
    """The rows on one side of a threshold, and the log of the chance of so many flags there."""

    log_chance: float
    side: int
    threshold: float

    def holds(self, values: Array) -> Mask:
        return self.side * values > self.side * self.threshold


def regions(record: FitRecord) -> Iterator[str]:
    """Each level, or range of a column or of the fitted value, that holds too many flags."""
    counted = record.counts > 0
    flags = record.by_row.flags[counted]
    if flags.sum() < _FEWEST_FLAGS or flags.all() or record.fit.status is Status.EXACT:
        return
    yield from _levels(record, counted, flags)
    columns = _candidates(record)
    along = dict(zip(record.design.names[columns], dense(record.design.exog, columns), strict=True))
    if len(record.slopes) > 1 and not record.family.bounded:
        along["the fitted value"] = record.family.response_mean(record.by_row.eta, record.fit.scale)
    some = spaced_rows(counted.astype(float), _SEARCHED_ROWS)
    cuts = {name: _best_cut(each[some], record.by_row.flags[some]) for name, each in along.items()}
    name = min(cuts, key=lambda each: cuts[each].log_chance, default=None)
    if name is not None and cuts[name].log_chance < math.log(_SURPRISE / len(record.design.names)):
        yield _range(name, along[name][counted], flags, cuts[name])


def _levels(record: FitRecord, counted: Mask, flags: Mask) -> Iterator[str]:
    factors = record.design.factors
    levels = sum(len(factor.categories) for factor in factors.values())
    for name, factor in factors.items():
        rows = np.bincount(factor.codes[counted] + 1, minlength=2)[1:]
        flagged = np.bincount(factor.codes[counted] + 1, flags, minlength=2)[1:]
        chance = _at_least(flagged, flags.sum(), rows / len(flags))
        at = int(chance.argmin())
        if chance[at] * levels < _SURPRISE and flagged[at] >= _FEWEST_FLAGS:
            yield f"in {name} = {factor.categories[at]} ({flagged[at]:g} of {flags.sum()})"


def _candidates(record: FitRecord) -> Index:
    """The numeric columns that correlate most with the flags, selected or not."""
    columns = record.columns
    flags = record.by_row.flags
    scores = record.counts * (flags - np.average(flags, weights=record.counts))
    sizes = np.abs(columns.products(scores))
    numeric = np.flatnonzero(np.isin(columns.distinct.order, record.terms.numbers))
    return columns.distinct.order[numeric[np.argsort(-sizes[numeric], kind="stable")[:_SEARCHED]]]


def _best_cut(values: Array, flags: Mask) -> _Cut:
    """The most surprising of the thresholds that have a flagged row just inside."""
    best = _Cut(0.0, 1, np.inf)
    for side in (1, -1):
        ordered = np.sort(side * values)
        flagged = np.sort(side * values[flags])
        edges = np.unique(flagged[flagged > ordered[0]])
        outside = np.searchsorted(ordered, edges)
        inside = len(flagged) - np.searchsorted(flagged, edges)
        share = 1 - outside / len(values)
        ratio = special.rel_entr(inside, share * len(flagged))
        ratio += special.rel_entr(len(flagged) - inside, (1 - share) * len(flagged))
        ratio[(inside < _FEWEST_FLAGS) | (inside <= share * len(flagged))] = 0.0
        # Chernoff's bound exp(-log-likelihood ratio), for any of the thresholds on either side.
        log_chance = math.log(2 * max(len(edges), 1)) - ratio.max(initial=0.0)
        if log_chance < best.log_chance:
            at = ratio.argmax()
            best = _Cut(log_chance, side, side * _between(ordered[outside[at] - 1], edges[at]))
    return best


def _between(low: float, high: float) -> float:
    """The middle of two numbers, with as few digits from three on as keep it between them."""
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(3, 18))
    return next((each for each in rounded if low < each < high), low)


def _range(name: str, values: Array, flags: Mask, cut: _Cut) -> str:
    """A region in words. A second threshold, on its other side, may narrow it."""
    inside = cut.holds(values)
    words = f"{name} {'>' if cut.side > 0 else '<'} {cut.threshold:.15g}"
    second = _best_cut(values[inside], flags[inside])
    if second.side != cut.side and second.log_chance < math.log(_SURPRISE):
        inside &= second.holds(values)
        low, high = sorted((cut.threshold, second.threshold))
        words = f"{low:.15g} < {name} < {high:.15g}"
    return f"where {words} ({flags[inside].sum()} of {flags.sum()}, among {inside.sum()} rows)"


def _at_least(count: np.ndarray, total: int, share: np.ndarray) -> np.ndarray:
    """The binomial probability of ``count`` or more."""
    return np.where(count > 0, special.betainc(np.maximum(count, 1), total - count + 1, share), 1.0)
