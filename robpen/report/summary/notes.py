"""The summary's warnings and notes."""

from collections.abc import Iterator

import numpy as np

from robpen import exceptions
from robpen.arrays import Index
from robpen.columns.groups import INTERCEPT
from robpen.inputs.messages import listing
from robpen.report import dependence
from robpen.report.record import FitRecord
from robpen.report.summary import adapted, bends, frame, patterns
from robpen.solver.objective import Status

# Beyond this share of flagged rows, the fit describes a part of the data rather than the whole.
_MANY_FLAGS = 0.25
# With this few terms, each was probably put there on purpose.
_FEW_TERMS = 20
# Of a term that is selected in part, this many dropped columns are named rather than counted.
_FEW_COLUMNS = 3
# A term that is not selected is a near miss from this probability on.
_NEAR = 0.2


def _named(record: FitRecord, columns: Index) -> str:
    return listing(record.design.names[np.unique(columns[columns != INTERCEPT])].tolist())


def troubles(record: FitRecord) -> Iterator[tuple[type[Warning], str]]:
    """The reasons not to take a fit at face value, each with its class of warning."""
    choice = record.choice
    statuses = {record.fit.status, choice.solution.status}
    if record.separated:
        columns = record.used[record.unbounded]
        text = (
            f"Separation: {_named(record, columns) or 'the intercept'} can predict the response "
            "perfectly in some or all of the rows that the fit keeps. A weak prior keeps those "
            f"estimates finite (normal, {record.family.weak_precision**-0.5:g} for each standard "
            "deviation of a column). Their sizes and intervals depend on it, and they have no "
            "p-values."
        )
        yield exceptions.SeparationWarning, text
    if record.fit.status is Status.EXACT:
        text = (
            f"Exact fit: {record.counts @ ~record.by_row.flags:g} of {record.nobs:g} rows lie "
            "exactly on the fit, so its scale is zero and there are no standard errors. If the "
            "response is a count or a category, use a family for those."
        )
        yield exceptions.ExactFitWarning, text
    elif record.fit.status is Status.COLLAPSED and not choice.scale_held:
        text = (
            f"Collapse: {record.family.scale_name} is held at its floor, because the fit would "
            "shrink onto a part of the rows. The response may be heavily tied, or the model too "
            "large for the rows. Use fewer columns, a larger lam or a smaller alpha."
        )
        yield exceptions.CollapseWarning, text
    if Status.UNFINISHED in statuses:
        text = f"The fit did not converge in {choice.max_steps} steps. Raise maxiter."
        yield exceptions.ConvergenceWarning, text
    lost = np.setdiff1d(choice.unpenalized, record.slopes)
    if len(lost):
        text = (
            f"Left out with coefficient 0: {_named(record, lost)} (constant, or "
            "collinear with earlier columns, in the rows that the fit keeps)."
        )
        yield exceptions.InferenceWarning, text
    for text in dependence.shortages(record):
        yield exceptions.InferenceWarning, text


def alerts(record: FitRecord) -> Iterator[str]:
    """What goes at the top of the summary."""
    yield from (text for _, text in troubles(record))
    share = record.counts @ record.by_row.flags / record.nobs
    if share > _MANY_FLAGS:
        verb = "sets aside" if record.named.robustness else "flags"
        yield f"The fit {verb} {share:.0%} of the rows, so it describes only part of the data."


def notes(record: FitRecord) -> Iterator[str]:
    """What goes under the tables."""
    fit = record.fit
    penalty = record.choice.penalty
    if record.obstacle:
        yield f"There are no standard errors: {record.obstacle}."
    elif penalty is not None and penalty.ridge < 1:
        yield from _after_selection(record)
    restrained = fit.restraint is not None and fit.separation is None
    if not record.obstacle and (restrained or (penalty is not None and not record.choice.refitted)):
        yield "The estimates are shrunken, and the intervals are centered on them."
    yield from dependence.remarks(record)
    yield from frame.remarks(record)
    yield from adapted.adaptations(record)
    if fit.status is Status.HELD:
        yield (
            "There are few rows for each coefficient, so sigma is fixed at the evidence's "
            "estimate, which allows for the degrees of freedom."
        )
    if len(aliased := _aliased(record)):
        yield (
            f"Left out of a selected term, with coefficient 0: {_named(record, aliased)} "
            "(constant, or collinear with earlier columns, in the rows that the fit keeps)."
        )
    if not record.obstacle and np.isnan(record.errors_at(record.explicit)).any():
        yield (
            "A standard error is NaN where two-way clustering gives a negative variance. The "
            "clusters may be too few: cluster in one way."
        )
    if not record.named.robustness:
        yield "This loss does not resist outliers: one wrong row can ruin the fit."
    few = len(record.terms.all) <= _FEW_TERMS
    if penalty is not None and few and (dropped := ", ".join(_dropped(record))):
        yield f"Dropped: {dropped}. Keep a term with unpenalized=[...], or all with penalty=None."
    yield from _doubts(record)
    yield from bends.remarks(record)
    yield from patterns.findings(record)


def _after_selection(record: FitRecord) -> Iterator[str]:
    """Which intervals allow for the selection."""
    choice = record.choice
    if choice.confounders is not None:
        names = [
            record.terms.name(j) for j in np.unique(record.terms.of_column[choice.confounders])
        ]
        yield (
            f"Adjusted for what predicts the kept terms: {', '.join(names)}. Other intervals take "
            "the selected set as given; see debias() and multi_split()."
        )
    else:
        yield "Intervals take the selected set as given; see debias() and multi_split()."


def _doubts(record: FitRecord) -> Iterator[str]:
    """What the selection may have missed."""
    choice = record.choice
    terms = record.terms
    if choice.inclusion is not None:
        near = np.setdiff1d(terms.all[choice.inclusion[terms.all] >= _NEAR], choice.selected)
        near = near[np.argsort(-choice.inclusion[near], kind="stable")][:_FEW_COLUMNS].tolist()
        if near:
            named = ", ".join(f"{terms.name(j)} ({choice.inclusion[j]:.2f})" for j in near)
            yield f"Near misses, with their probabilities: {named}. See discoveries()."
    if choice.dense:
        yield (
            "The signal is dense: the evidence is for small effects of many columns, which no "
            "selection holds. Predict with average()."
        )
    elif choice.penalty is not None and len(terms.all) > _FEW_TERMS and not len(record.slopes):
        yield "No column was selected. See inclusion for weak effects, and predict with average()."


def _aliased(record: FitRecord) -> Index:
    """The columns of the selected groups that have no coefficient."""
    lost = np.setdiff1d(record.choice.selected, np.union1d(record.used, record.choice.unpenalized))
    return np.setdiff1d(lost, np.flatnonzero(record.terms.of_curves))


def _dropped(record: FitRecord) -> Iterator[str]:
    """The terms that the penalty dropped, in whole or in part."""
    terms = record.terms
    kept = np.union1d(record.choice.selected, record.choice.unpenalized)
    for term in terms.all[~terms.of_curves[terms.all]].tolist():
        columns = terms.columns(term)
        lost = np.setdiff1d(columns, kept)
        if len(lost) == len(columns):
            yield terms.name(term)
        elif len(lost) > _FEW_COLUMNS:
            yield f"{len(lost)} of the {len(columns)} columns of {terms.name(term)}"
        else:
            yield from record.design.names[lost]
