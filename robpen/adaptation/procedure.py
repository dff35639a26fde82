"""From the model that the user named to the one that is fitted."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from robpen.adaptation.joint import PRECISE, fit_jointly
from robpen.adaptation.rivals import Freedom
from robpen.adaptation.robustness import FOR_TIES, affordable_alpha, at_alpha, needed_alpha
from robpen.adaptation.widen import sample_of, specified, widen
from robpen.arrays import MAD_TO_SD, Array, Index
from robpen.columns.spread import FITTED
from robpen.families import Family, Rows
from robpen.losses.power import PowerLoss
from robpen.selection.judge import search
from robpen.selection.prepare import StartChoice, is_crowded, prepare
from robpen.selection.search import Search
from robpen.solver.problem import Problem
from robpen.solver.specification import Specification

# The model is widened and the support searched in turn, at most this often.
_ROUNDS = 2
# With fewer rows for each coefficient, the residuals show the fit more than the errors.
_ROWS_EACH = 10
# Ties matter once this share of the responses are equal.
_TIED = 0.2


class Adapted(NamedTuple):
    """The model to fit, its search, and whether alpha is still left to the data."""

    spec: Specification
    found: Search
    open_alpha: bool


def adapt(spec: Specification, freedom: Freedom, spread: Index | None, seed: int) -> Adapted:
    """Search, and widen the model as far as it is left open.

    ``spread`` holds the user's columns for it.
    """
    found = search(spec, seed)
    if freedom.errors and (tied := _for_ties(spec, found, seed)):
        spec, found = tied
        spec, freedom = with_alpha(spec, FOR_TIES) if freedom.alpha else spec, Freedom()
    for _ in range(_ROUNDS):
        crowded = is_crowded(found.evidence.rows, len(found.best.coef), _ROWS_EACH)
        if crowded or _is_exact(spec, found):
            freedom = Freedom(alpha=freedom.alpha)
        wider = widen(spec, found, freedom, spread)
        if wider is None:
            break
        spec, before, spread = specified(spec, wider), found.best.groups, None
        found = search(spec, seed, (found, wider.coef, wider.scale))
        if np.array_equal(before, found.best.groups):
            break
    return Adapted(spec, found, freedom.alpha)


def settle(
    spec: Specification, found: Search, open_alpha: bool, start: StartChoice
) -> tuple[Specification, Problem]:
    """The model at its final alpha, shape and spread, and its problem."""
    if open_alpha:
        spec = with_alpha(spec, affordable_alpha(spec.loss, found.evidence.rows, found))
    final = tuned(spec, found)
    problem = prepare(final, found, start)
    if open_alpha and not _is_exact(spec, found):
        alpha = needed_alpha(problem, found)
        if alpha != spec.loss.robustness:
            final = tuned(with_alpha(spec, alpha), found)
            problem = prepare(final, found, start)
    return final, problem


def with_alpha(spec: Specification, alpha: float) -> Specification:
    """The same model at another alpha."""
    return replace(spec, loss=at_alpha(spec.loss, alpha))


def _is_exact(spec: Specification, found: Search) -> bool:
    family = spec.loss.family
    at_floor = found.best.scale < 1e3 * found.evidence.scale_range[0]
    return family.free_scale and family.exact_at_floor and at_floor


def _for_ties(spec: Specification, found: Search, seed: int) -> tuple[Specification, Search] | None:
    """The model in which sigma cannot shrink onto tied responses, if it has done so.

    No density should give a tied value a probability above 1, over the distance to the others.
    """
    rows, (center, spread) = spec.rows, spec.rows.location
    step = spread / MAD_TO_SD
    least, tied = step / math.sqrt(2 * math.pi), rows.y - rows.offset == center
    if found.best.scale >= least or not _TIED <= rows.share @ tied < 1:
        return None
    # A fit that goes through other values as well is exact in earnest.
    misses = np.abs(rows.y - found.rows.eta) > step / 4
    if rows.share @ (misses & ~tied) < rows.share @ ~tied / 2 and _is_exact(spec, found):
        return None
    family = replace(spec.loss.family, least=least)  # type: ignore[type-var]
    held = replace(spec, loss=replace(spec.loss, family=family))
    other = search(held, seed)
    explained = len(other.best.coef) > spec.groups.intercept
    return (held, other) if explained or rows.share @ tied < 0.9 else None


def tuned(spec: Specification, found: Search) -> Specification:
    """The specification at the shape and the spread that minimize the loss on the best support."""
    family, loss = spec.loss.family, spec.loss
    if not isinstance(loss, PowerLoss) or (family.shape is None and spec.spread is None):
        return spec
    now = replace(sample_of(spec, found), family=family)
    loss, at = loss.literal(), (now.rows, now.eta, now.scale)
    terms, sound = loss.terms(*at), found.rows.sound * now.rows.mass + 1e-12
    units = sound @ found.rows.information / (sound @ loss.expected(*at)[0][0, 0])
    units *= terms.divisor(now.rows) * now.rows.effective

    def misfit(
        family: Family, rows: Rows, eta: Array, scale: float, _: Array
    ) -> tuple[float, Array, Any]:
        own = replace(loss, family=family)
        terms = own.terms(rows, eta, scale)
        each = units * rows.share / terms.divisor(rows)
        t = None if terms.scale_score is None else each * terms.scale_score
        return units * own.value(rows, eta, scale), each * terms.score, t

    # A spread along the fitted value moves with the fit.
    for _ in range(1 + (now.spread is not None and FITTED in now.spread.columns)):
        now = fit_jointly(now, misfit, sound, PRECISE)
    rows = replace(spec.rows, stretch=now.rows.stretch)
    return replace(spec, rows=rows, loss=replace(spec.loss, family=now.family), spread=now.spread)
