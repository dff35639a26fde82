"""The wider models that a user names: skewed errors, a spread, or structural zeros."""

from dataclasses import replace
from typing import Any

import numpy as np

from robpen.adaptation.joint import PRECISE, ROUGH, Candidate, fit_jointly
from robpen.adaptation.spreads import with_term
from robpen.arrays import Array, Index
from robpen.columns.spread import FITTED
from robpen.families import Family, Rows
from robpen.losses.power import PowerLoss
from robpen.selection.prepare import fitted_rows
from robpen.selection.search import Search
from robpen.selection.selection_model import search
from robpen.solver.specification import Specification

# The shape and the support are fitted in turn, at most this often.
_ROUNDS = 2
# A row this many typical sigmas out has no say in the range of a spread's columns.
_BEYOND_ANY_SIGMA = 30.0


def search_named(
    spec: Specification, spread: Index | None, seed: int
) -> tuple[Specification, Search]:
    """Search the supports, at the family's best shape and with a spread along these columns."""
    found = search(spec, seed)
    for _ in range(_ROUNDS):
        if spread is None and spec.loss.family.shape is None:
            break
        start = _at_best_mode(spec, found)
        if spread is not None:
            start = _with_spread(start, spread)
        best = _most_likely(start, found)
        spec = _specified(spec, best)
        before = found.best.groups
        found = search(spec, seed, (found, best.coef, best.scale))
        spread = None
        if np.array_equal(before, found.best.groups):
            break
    return spec, found


def _at_best_mode(spec: Specification, found: Search) -> Candidate:
    """The search's best mode. The effects of absorbed levels stay as they are."""
    best = found.best
    rows = fitted_rows(spec, found)
    if rows.levels is not None:
        rows = replace(rows, offset=found.rows.shift, levels=None)
    Z = found.evidence.columns.take(best.groups)
    return Candidate(spec.X, rows, Z, found.evidence.family, best.coef, best.scale, spec.spread)


def _with_spread(now: Candidate, columns: Index) -> Candidate:
    sizes = np.abs(now.family.residuals(now.rows, now.eta, now.scale))
    mass = now.rows.mass * (sizes <= max(_BEYOND_ANY_SIGMA, np.median(sizes)))
    spread = with_term(None, columns, now.X, now.eta, mass, 2)
    if len(spread.columns):
        return replace(now, spread=spread)
    if FITTED not in columns:
        raise ValueError("spread: its columns are constant, or differ in one row only.")
    return now


def _most_likely(start: Candidate, found: Search) -> Candidate:
    """The nearest maximum of the likelihood of the search's mixture."""
    mixture = found.evidence.mixture

    def misfit(family: Family, rows: Rows, eta: Array, scale: float) -> tuple[float, Array, Any]:
        at = family.likelihood(rows, eta, scale)
        deviance, sound, _ = mixture.weigh(at.log_f)
        mass = sound * rows.mass
        return deviance / 2, mass * at.e, None if at.t is None else mass * at.t

    return fit_jointly(start, misfit, (found.rows.sound + 1e-12) * start.rows.mass, ROUGH)


def _specified(spec: Specification, now: Candidate) -> Specification:
    """The specification with a candidate's shape and spread."""
    rows = replace(spec.rows, stretch=now.rows.stretch)
    family = spec.loss.family if now.family.shape is None else now.family
    return replace(spec, rows=rows, loss=replace(spec.loss, family=family), spread=now.spread)


def tuned(spec: Specification, found: Search) -> Specification:
    """The specification at the shape and the spread that minimize the loss on the best support."""
    family, loss = spec.loss.family, spec.loss
    if not isinstance(loss, PowerLoss) or (family.shape is None and spec.spread is None):
        return spec
    now = replace(_at_best_mode(spec, found), family=family)
    loss, at = loss.literal(), (now.rows, now.eta, now.scale)
    terms, sound = loss.terms(*at), found.rows.sound * now.rows.mass + 1e-12
    units = sound @ found.rows.information / (sound @ loss.expected(*at)[0][0, 0])
    units *= terms.divisor(now.rows) * now.rows.effective

    def misfit(family: Family, rows: Rows, eta: Array, scale: float) -> tuple[float, Array, Any]:
        own = replace(loss, family=family)
        terms = own.terms(rows, eta, scale)
        each = units * rows.share / terms.divisor(rows)
        t = None if terms.scale_score is None else each * terms.scale_score
        return units * own.value(rows, eta, scale), each * terms.score, t

    # A spread along the fitted value moves with the fit.
    for _ in range(1 + (now.spread is not None and FITTED in now.spread.columns)):
        now = fit_jointly(now, misfit, sound, PRECISE)
    return _specified(spec, now)
