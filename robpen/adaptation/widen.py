"""Widening the model of the sound rows, one step at a time and only on clear evidence."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from robpen.adaptation.contest import (
    Contest,
    Entry,
    cluster_density,
    residuals,
    with_cluster,
    without_cluster,
)
from robpen.adaptation.joint import Candidate, Sample
from robpen.adaptation.rivals import Freedom, Rival, rivals
from robpen.adaptation.spreads import with_spread
from robpen.arrays import Array, Index
from robpen.columns.bulk import FAR, spaced_rows
from robpen.columns.spread import FITTED
from robpen.families.location import sigma_of
from robpen.kernels.cholesky import invert
from robpen.kernels.gram import quadratic_forms, weighted_gram
from robpen.selection.evidence import CLEAR
from robpen.selection.prepare import fitted_rows
from robpen.selection.search import Search
from robpen.selection.subsets import FEW_COLUMNS, s_estimate
from robpen.solver.specification import Specification

# Models are compared on this many rows at most. What they cannot show hardly biases a fit.
_MOST_ROWS = 5000
# A rival is fitted if one of its trials already lowers the deviance by this much.
_PROMISING = 2.0
# Enough for skew and a spread in several terms, or for overdispersion and zeros.
_MOST_STEPS = 5


def sample_of(spec: Specification, found: Search, index: Index | None = None) -> Candidate:
    """The search's best mode, on all the rows or on some that then count alike.

    The effects of absorbed levels stay as they are.
    """
    best, rows = found.best, fitted_rows(spec, found)
    if rows.levels is not None:
        rows = replace(rows, offset=found.rows.shift, levels=None)
    rows = rows if index is None else rows.sampled(index)
    sample = Sample(spec.X, index, rows, found.evidence.columns.take(best.groups, rows=index))
    return Candidate(sample, found.evidence.family, best.coef, best.scale, spec.spread)


def widen(
    spec: Specification, found: Search, freedom: Freedom, spread: Index | None
) -> Candidate | None:
    """The model that the data call for, on all the rows; None if that is the one searched.

    ``spread`` holds the columns that the user gave for it.
    """
    n = len(spec.rows.y)
    if spread is None and spec.loss.family.shape is None and freedom == Freedom(freedom.alpha):
        return None
    index = spaced_rows(found.evidence.rows.mass, _MOST_ROWS) if n > _MOST_ROWS else None
    first = now = sample_of(spec, found, index)
    mixture = found.evidence.mixture
    mixture = mixture if index is None else replace(mixture, rows=mixture.rows.sampled(index))
    contest = Contest(mixture, _ranks(now))

    def scatter(values: Array) -> Array:
        return values if index is None else np.bincount(index, values, n).astype(float)

    if spread is not None:
        now = with_spread(now, spread, 2)
        if now.spread is None and FITTED not in spread:
            raise ValueError("spread: its columns are constant, or differ in one row only.")
    if spread is not None or now.family.shape is not None:
        now = contest.enter(now).candidate
    offers = partial(rivals, freedom=freedom, found=found, scatter=scatter)
    now = _widest(contest, now, offers, freedom != Freedom())
    same = now.family == first.family and not len(now.extra) and spread is None
    if same and len(now.spread_columns) == len(first.spread_columns):
        return None
    return now if index is None else replace(now, sample=sample_of(spec, found).sample)


def _widest(
    contest: Contest, first: Candidate, offers: Callable[[Candidate], Iterable[Rival]], free: bool
) -> Candidate:
    """Take the rival that gains most, for as long as one gains clearly."""
    clusters, promising = free and first.family.linear, _promising(contest, first, offers(first))
    if not (promising or (clusters and _misshapen(first))):
        return first
    best = _baseline(contest, first) if clusters else contest.enter(first)
    for _ in range(_MOST_STEPS):
        now = best.candidate
        entries, exact = [_enter(contest, best, rival) for rival in promising], _passed_through(now)
        gains = [
            (best.deviance - entry.deviance - _price(rival.parameters, now, rival.among))
            * (_passed_through(entry.candidate) <= exact)
            for entry, rival in zip(entries, promising, strict=True)
        ]
        if not max(gains, default=0.0) > 0:
            break
        best = entries[int(np.argmax(gains))]
        promising = _promising(contest, without_cluster(best.candidate), offers(best.candidate))
    now = best.candidate
    if not len(now.extra):
        return now
    # The cluster must be clear too.
    entries = [contest.enter(without_cluster(each)) for each in (now, _like(now, first))]
    plain = min(entries, key=lambda entry: entry.deviance)
    return now if plain.deviance - best.deviance > _price(len(now.extra), now) else plain.candidate


def _passed_through(now: Candidate) -> int:
    """The number of rows that the coefficients all but interpolate. A spread can gain without
    bound by giving such rows a tiny sigma."""
    weighted = now.sample.Z.clip(-1e3, 1e3) / sigma_of(now.rows, 1.0)
    inverse = invert(weighted_gram(weighted, now.rows.mass), np.zeros(len(weighted)))[0]
    leverage = quadratic_forms(inverse, weighted) * now.rows.mass
    return int(np.count_nonzero(leverage > 0.95))


def _ranks(now: Candidate) -> Array:
    """The rows' ranks by their fitted values, from -1 to 1; equal for equal values."""
    which = np.unique(now.eta, return_inverse=True)[1]
    share = np.bincount(which, now.rows.share)
    return (2 * np.cumsum(share) - share - 1)[which]


def _price(parameters: int, now: Candidate, among: int = 1) -> float:
    """What further parameters must lower the deviance by: Schwarz's charge, the prior odds for
    the textbook model, and as much again to be clear."""
    return parameters * math.log(now.rows.effective) + 2 * math.log(among) + 2 * CLEAR


def _like(now: Candidate, other: Candidate) -> Candidate:
    """A model at the other's coefficients, and at its scale if that has the same meaning."""
    return replace(now, coef=other.coef, scale=other.scale if now.family.linear else now.scale)


def _promising(contest: Contest, now: Candidate, offered: Iterable[Rival]) -> list[Rival]:
    """The rivals that are worth a fit, each with its best trial."""
    found, current = [], None
    for rival in offered:
        current = contest.deviance(now) if current is None else current
        scores = [contest.deviance(without_cluster(trial)) for trial in rival.trials]
        if rival.screened or min(scores) < current - _PROMISING:
            found.append(rival._replace(trials=[rival.trials[int(np.argmin(scores))]]))
    return found


def _enter(contest: Contest, best: Entry, rival: Rival) -> Entry:
    """A rival at its best: from where it was tried, and beside the best fit's cluster."""
    (trial,), now = rival.trials, best.candidate
    trials = [without_cluster(trial)]
    if len(now.extra):
        trials.append(replace(_like(trial, now), extra=now.extra, bounds=now.bounds))
    return min(map(contest.enter, trials), key=lambda entry: entry.deviance)


def _misshapen(now: Candidate) -> bool:
    """Whether the residuals are clearly flatter than normal ones, as two clusters make them."""
    z, mass = residuals(now), now.rows.mass
    mass = mass * (np.abs(z) < 3)
    z = z.clip(-3, 3)
    # Within three sigma, normal residuals have the kurtosis 2.83, with the variance 11 / n.
    kurtosis = mass.sum() * (mass @ z**4) / ((mass @ z**2) ** 2 + 1e-300)
    return bool((2.83 - kurtosis) * math.sqrt(mass.sum() / 11) > 2.5)


def _baseline(contest: Contest, now: Candidate) -> Entry:
    """The best fit beside a cluster. One that has dragged the fit shows from an S-estimate."""
    starts, rows = [now], now.rows
    if 0 < len(now.coef) <= FEW_COLUMNS:
        some = spaced_rows(rows.mass, 500)
        Z, y = now.sample.Z[:, some], (rows.y - rows.offset)[some]
        usable, least = np.abs(Z).max(axis=0) < FAR, now.family.scale_range(rows)[0]
        coef, scale = s_estimate(Z, y, now.coef, usable, least, np.random.default_rng(0))
        other = replace(now, coef=coef, scale=scale)
        # Outliers inflate an S-estimate's scale, but hardly that of the rows within two sigma,
        # which is 0.88 for normal errors.
        z = residuals(other)
        near = rows.mass * (np.abs(z) < 2)
        scale *= math.sqrt(near @ z.clip(-2, 2) ** 2 / (near.sum() + 1e-300)) / 0.88
        if least < scale < 0.9 * now.scale:
            starts.append(replace(other, scale=scale))
    entries = [contest.enter(with_cluster(each)) for each in starts]
    return min(entries, key=lambda entry: entry.deviance)


def specified(spec: Specification, now: Candidate) -> Specification:
    """The specification with a candidate's family, spread and cluster."""
    rows = replace(spec.rows, stretch=now.rows.stretch)
    if len(now.extra):
        rows = replace(rows, outlying=cluster_density(now))
    family = spec.loss.family if now.family == spec.loss.family.smoothed() else now.family
    return replace(spec, rows=rows, loss=replace(spec.loss, family=family), spread=now.spread)
