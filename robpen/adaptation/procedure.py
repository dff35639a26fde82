"""The rule for the default fit.

The formula and the family fix the question: what maximum likelihood would give on the sound rows.
Robustness decides only which rows those are. Where the minimum-divergence fit agrees with that
within chance it is reported, since it is the more precise under long tails.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robpen.adaptation.agreement import agrees
from robpen.adaptation.efficiency import affordable_alpha
from robpen.adaptation.freedom import Freedom
from robpen.adaptation.labels import FOR_WRONG_LABELS, has_wrong_labels
from robpen.adaptation.named import tuned
from robpen.adaptation.screening import Screening, doubted, first_screening, revised
from robpen.adaptation.start import robust_residuals
from robpen.arrays import Index, Mask, beyond
from robpen.columns.bulk import FAR
from robpen.columns.spread import Spread
from robpen.families.quasi import has_density
from robpen.losses.power import at_alpha
from robpen.selection.evidence import CLEAR, HOPELESS
from robpen.selection.local_search import AtMode
from robpen.selection.prepare import StartChoice, prepare
from robpen.selection.search import Search
from robpen.selection.selection_model import for_fit, search
from robpen.solver.objective import Status
from robpen.solver.problem import Problem
from robpen.solver.specification import Specification

# The supports are searched again if the dispersion has changed by this share.
_DISPERSION_MOVED = 0.1
# They are searched at most this often.
_MOST_SEARCHES = 2


@dataclass(frozen=True)
class Verdict:
    """What was found where the sound rows do not follow the named model, or the two fits differ."""

    wrong: Mask
    spread: Spread | None
    #: If maximum likelihood is reported, this gives the divergence's fit on any support.
    divergence: Callable[[Index], Problem] | None = None


class Adapted(NamedTuple):
    """The model to fit, with its search and its problem. It has no verdict if the model holds."""

    spec: Specification
    found: Search
    problem: Problem
    verdict: Verdict | None = None


def with_alpha(spec: Specification, alpha: float) -> Specification:
    """The same model at another alpha."""
    return replace(spec, loss=at_alpha(spec.loss, alpha))


def adapt(
    spec: Specification, found: Search, freedom: Freedom, start: StartChoice, seed: int
) -> Adapted:
    """The fit to report, given the robust search under the named model."""
    if freedom.alpha:
        spec = with_alpha(spec, affordable_alpha(spec.loss, found))
    robust = _prepared(spec, found, start)
    if freedom == Freedom():
        return robust
    if spec.loss.family.labelled(spec.rows):
        return _for_labels(robust, start, seed) if freedom.alpha else robust

    residuals = robust_residuals(found, robust.problem.robust, spec.rows, seed)
    first = first_screening(residuals, freedom)
    screening = doubted(first, residuals)
    named = spec.loss.family
    holds = not first.misfit and has_density(screening.family(named, freedom))
    holds = holds and np.array_equal(first.wrong, screening.wrong)
    if holds and agrees(robust.problem, first.wrong):
        return robust

    screening = revised(screening, residuals.evidence, residuals.mode, spec.rows, named, freedom)
    screening, likely, other = _search_sound_rows(spec, screening, freedom, seed)
    verdict = Verdict(screening.wrong, screening.spread)
    misjudged = (
        screening.wrong_variance or not has_density(likely.loss.family) or _lacks(found, other)
    )
    if freedom.alpha and (misjudged or _differs(robust.problem, screening)):
        return _by_likelihood(robust, _prepared(likely, other, start), verdict)
    if misjudged:
        # The user's alpha stands, but the sound rows choose the terms.
        robust = _prepared(spec, _robust_view(robust, other, other.best.groups), start)
    return robust._replace(verdict=verdict if screening.misfit else None)


def _prepared(spec: Specification, found: Search, start: StartChoice) -> Adapted:
    spec = tuned(spec, found)
    return Adapted(spec, found, prepare(spec, found, start))


def _for_labels(robust: Adapted, start: StartChoice, seed: int) -> Adapted:
    """No label can be set aside by itself. So either all are sound, or the divergence is needed.

    A row is wrong all the same if a far cell makes its label hopeless.
    """
    spec = robust.spec
    found = robust.found
    far = beyond(found.evidence.columns.take(found.best.groups), FAR)
    wrong = far & (found.rows.inlier_probability < HOPELESS)
    if has_wrong_labels(robust.problem, robust.found):
        if robust.problem.robust.status is Status.SEPARATED:
            # The usual alpha has given up every label that stands in the way.
            return robust
        return _prepared(with_alpha(spec, FOR_WRONG_LABELS), robust.found, start)
    if agrees(robust.problem, wrong):
        return robust
    likely = with_alpha(spec, 0.0)
    likely = replace(likely, rows=replace(spec.rows, freq=spec.rows.freq * ~wrong))
    fit = _prepared(likely, search(likely, seed), start)
    return _by_likelihood(robust, fit, Verdict(wrong, None))


def _search_sound_rows(
    spec: Specification, screening: Screening, freedom: Freedom, seed: int
) -> tuple[Screening, Specification, Search]:
    """Select by the likelihood of the sound rows. The support may then show more wrong ones."""
    named = spec.loss.family
    for searches in range(1, _MOST_SEARCHES + 1):
        loss = replace(at_alpha(spec.loss, 0.0), family=screening.family(named, freedom))
        rows = screening.sound_rows(spec.rows)
        likely = replace(spec, rows=rows, loss=loss, sandwich_prices=True)
        found = search(likely, seed)
        if searches == _MOST_SEARCHES:
            break
        selection = found.selection
        before = screening
        screening = revised(before, selection.evidence, selection.best, spec.rows, named, freedom)
        same_rows = np.array_equal(before.wrong, screening.wrong)
        same_family = before.overdispersed == screening.overdispersed
        if (
            same_rows
            and same_family
            and abs(math.log(screening.phi / before.phi)) < _DISPERSION_MOVED
        ):
            break
    return screening, likely, found


def _lacks(found: Search, other: Search) -> bool:
    """Whether the robust search has left out a term that the sound rows clearly call for."""
    if len(other.factors) > len(found.factors):
        return True
    selection = other.selection
    chosen = found.best.groups
    has_more = len(np.setdiff1d(selection.best.groups, chosen)) > 0
    return has_more and selection.mode(chosen).score > selection.best.score + CLEAR


def _differs(problem: Problem, screening: Screening) -> bool:
    """Whether the divergence has closed in on a part of the sound rows, or has other coefficients
    than they give."""
    closed_in = problem.robust.status in (Status.EXACT, Status.COLLAPSED)
    return (closed_in and screening.long_tailed) or not agrees(problem, screening.wrong)


def _by_likelihood(robust: Adapted, likely: Adapted, verdict: Verdict) -> Adapted:
    """The maximum likelihood fit, which can still show the divergence's beside it."""
    robust.found.release()
    divergence = partial(_divergence_on, robust, likely.found)
    return likely._replace(verdict=replace(verdict, divergence=divergence))


def _divergence_on(robust: Adapted, other: Search, chosen: Index) -> Problem:
    return prepare(robust.spec, _robust_view(robust, other, chosen))


def _robust_view(robust: Adapted, other: Search, chosen: Index) -> Search:
    """A search whose supports are judged as in the ``other``, and fitted robustly to all the rows.
    The chosen support sets out from the robust search's own fit."""
    first = robust.found.selection
    selection = other.selection
    evidence = selection.evidence.under(first.evidence.family, first.evidence.rows, robust=True)
    chosen = evidence.columns.groups.present(chosen)
    scale = first.best.scale if np.array_equal(chosen, first.best.groups) else None
    mode = evidence.mode(chosen, evidence.near(chosen, first.rows), scale)
    at_best = AtMode(evidence.at_shape(mode.shape), mode)
    alone = replace(selection, at_best=at_best, modes={chosen.tobytes(): mode})
    return replace(for_fit(alone, chosen), selected_by=selection)
