"""The summary's warnings and notes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from robpen import exceptions
from robpen.arrays import Index
from robpen.columns.groups import INTERCEPT
from robpen.inputs.messages import listing
from robpen.report.summary import patterns
from robpen.solver.objective import Status

if TYPE_CHECKING:
    from robpen.results import Results

# Beyond this share of flagged rows, the fit describes a part of the data rather than the whole.
_MANY_FLAGS = 0.25
# With this few columns, each was probably put there on purpose.
_FEW_COLUMNS = 20


def _named(results: Results, columns: Index) -> str:
    return listing(results._design.names[np.sort(columns[columns != INTERCEPT])].tolist())


def troubles(results: Results) -> Iterator[tuple[type[Warning], str]]:
    """The reasons not to take a fit at face value, each with its class of warning."""
    estimate, groups = results._estimate, results._columns.groups
    statuses = {results._fit.status, estimate.solution.status}
    remedy = "penalty='lasso' with fit(refit=False) gives finite estimates."
    if Status.SEPARATED in statuses:
        text = (
            f"Separation: {_named(results, results._used) or 'the intercept'} can predict the "
            "response perfectly in some or all of the rows that the fit keeps. The coefficients "
            f"grow without bound and have no standard errors; {remedy}"
        )
        yield exceptions.SeparationWarning, text
    elif estimate.separating is not None:
        text = (
            f"Separation: a larger model ({_named(results, groups.columns(estimate.separating))}) "
            f"predicts the response perfectly in some or all rows, and was passed over; {remedy}"
        )
        yield exceptions.SeparationWarning, text
    if results._fit.status is Status.EXACT:
        text = (
            f"Exact fit: {results._rows.freq @ ~results._flags:g} of {results.nobs:g} rows lie "
            "exactly on the fit, so its scale is zero and there are no standard errors. If the "
            "response is heavily tied, use a family for counts or categories, or alpha=0."
        )
        yield exceptions.ExactFitWarning, text
    elif results._fit.status is Status.COLLAPSED and not _held_by_design(results):
        text = (
            f"Collapse: {results._family.scale_name} is held at its floor, because the fit would "
            "shrink onto a part of the rows. The response may be heavily tied, or the model too "
            "large for the rows. Use fewer columns, a larger lam or a smaller alpha."
        )
        yield exceptions.CollapseWarning, text
    if Status.UNFINISHED in statuses:
        text = f"The fit did not converge in {results._spec.max_steps} steps. Raise maxiter."
        yield exceptions.ConvergenceWarning, text
    asked = results._spec.groups
    lost = asked.forced[groups.sizes[asked.forced] == 0]
    if len(lost):
        text = (
            f"Left out with coefficient 0: {_named(results, asked.columns(lost))} (constant, or "
            "collinear with earlier columns, in the rows that the fit keeps)."
        )
        yield exceptions.InferenceWarning, text


def _held_by_design(results: Results) -> bool:
    """Dense models for prediction are meant to keep the start's scale."""
    estimate = results._estimate
    dense = estimate.curve is not None or (
        results.penalty is not None and results.penalty.ridge > 0
    )
    return (
        dense
        and results._fit is estimate.solution
        and estimate.problem.robust.status is Status.CONVERGED
    )


def alerts(results: Results) -> Iterator[str]:
    """What goes at the top of the summary."""
    yield from (text for _, text in troubles(results))
    share = results._rows.share @ results._flags
    if share > _MANY_FLAGS:
        verb = "sets aside" if results._loss.robustness else "flags"
        yield f"The fit {verb} {share:.0%} of the rows, so it describes only part of the data."
    if patterns.overdispersed(results):
        yield (
            "The counts are more dispersed than Poisson counts, so sound rows are taken for "
            "outliers. Use family='negative_binomial'."
        )


def notes(results: Results) -> Iterator[str]:
    """What goes under the tables."""
    design, fit, penalty = results._design, results._fit, results.penalty
    if results._obstacle:
        yield f"There are no standard errors: {results._obstacle}."
    elif penalty is not None and penalty.ridge < 1:
        yield "Intervals take the selected set as given; see debias() and multi_split()."
    if not results._obstacle and (
        fit.restraint is not None or (penalty is not None and fit is results._estimate.solution)
    ):
        yield "The estimates are shrunken, and the intervals are centered on them."
    if not results._loss.robustness:
        yield "This loss does not resist outliers: one wrong row can ruin the fit."
    if penalty is not None and results.df_model < len(design.names) <= _FEW_COLUMNS:
        terms = design.names.to_numpy(dtype=object, copy=True)
        for term, columns in design.terms.items():
            if not np.isin(columns, results._slopes).any():
                terms[columns] = term
        dropped = ", ".join(dict.fromkeys(np.delete(terms, results._slopes)))
        yield f"Dropped: {dropped}. Keep a term with unpenalized=[...], or all with penalty=None."
    elif penalty is not None and not results.df_model and len(design.names) > _FEW_COLUMNS:
        yield (
            "No column was selected. If many matter, each a little, predict with "
            "penalty='elastic_net' and fit(criterion='cv', refit=False)."
        )
    yield from patterns.findings(results)
