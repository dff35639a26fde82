"""What the summary's tables say."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from robpen.dependence import Clusters, Serial
from robpen.inference.sensitivity import efficiency, standardized_sensitivity
from robpen.report.record import FitRecord
from robpen.report.summary.adapted import fit_shown
from robpen.report.summary.coefficients import coefficients
from robpen.report.summary.notes import alerts, notes
from robpen.report.summary.render import Cells, Summary, numbered, printable

# So many lines still fit on a page.
_MOST_LINES = 59
# The table has at most this many coefficients.
_MOST_COEFFICIENTS = 30
# It is never shortened to fewer than these.
_FEWEST_COEFFICIENTS = 5
# So many labels of rows fit on one line.
_INFLUENTIAL = 5
# Longer names and labels are cut in the header, where they would stretch every line.
_LONGEST = 24


class Account(NamedTuple):
    """The parts of a summary that depend on none of its arguments."""

    title: str
    alerts: list[str]
    model: Cells
    influence: Cells
    remarks: list[str]
    #: The default table of coefficients, if the record lacks what it takes to make one.
    table: Cells | None = None


def account_of(record: FitRecord) -> Account:
    """Those that were saved with a record, or else those of its rows."""
    return record.account or Account(
        f"{record.loss.name} Regression Results",
        [printable(f"WARNING: {text}") for text in alerts(record)],
        _model(record),
        _influence(record),
        list(notes(record)),
    )


def summarize(record: FitRecord, alpha: float, max_rows: Any) -> Summary:
    """The summary, with at most ``max_rows`` coefficients: None is all, ``...`` the default."""
    title, warnings, model, influence, remarks, printed = account_of(record)
    summary = Summary(title, warnings, model, [], influence, [])
    if printed is not None and (alpha, max_rows) == (0.05, ...):
        return replace(summary, coefficients=printed, notes=numbered(remarks))

    def with_rows(most: int | None) -> Summary:
        table, note = coefficients(record, alpha, most)
        texts = remarks if note is None else [note, *remarks]
        return replace(summary, coefficients=table, notes=numbered(texts))

    if max_rows is not ...:
        return with_rows(max_rows)
    most = min(_MOST_COEFFICIENTS, len(record.used))
    summary = with_rows(most)
    # Shortening a table adds a note, and a line for what is left out.
    while len(summary.coefficients) > _FEWEST_COEFFICIENTS + 3 and most > _FEWEST_COEFFICIENTS:
        excess = summary.as_text().count("\n") + 1 - _MOST_LINES
        if excess <= 0:
            break
        most = max(most - excess, _FEWEST_COEFFICIENTS)
        summary = with_rows(most)
    return summary


def short(value: Any) -> str:
    """A name or a label, cut to fit in the header."""
    text = printable(str(value))
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def _model(record: FitRecord) -> Cells:
    design = record.design
    loss = record.loss
    family = record.family
    choice = record.choice
    if record.alpha is not None:
        how = " (auto)" * (record.alpha_table is not None) + " (adapted)" * record.alpha_adapted
        constant = ("alpha:", f"{record.alpha:g}{how}")
    elif record.c is not None:
        constant = ("c:", f"{record.c:.4g}")
    else:
        q = getattr(loss, "q", None)
        constant = ("q:", q if isinstance(q, str) else "user's own")
    distribution = family.heading[0], printable(family.heading[1])
    left = [("Dep. Variable:", short(design.endog_name)), distribution, constant]
    if design.success is not None:
        left.append(("Success:", short(design.success)))
    if design.classes is not None and not design.ordered:
        left.append(("Reference class:", short(design.classes[0])))
    left.append(("Penalty:", "none" if choice.penalty is None else short(choice.penalty.name)))
    if choice.penalty is not None:
        left.append(("lambda:", f"{choice.lam:.4g} ({choice.criterion})"))
        left.append(("Estimates:", "refitted" if choice.refitted else "penalized"))
    left.append(("Covariance Type:", record.cov_type))

    right = [("No. Observations:", f"{record.nobs:.10g}")]
    if design.sampling_weights is not None:
        right.append(("Effective size:", f"{record.rows.effective:.1f}"))
    if len(design.dropped):
        right.append(("Dropped (missing):", str(len(design.dropped))))
    if family.censorable:
        for label, side in (
            ("Events:" if family.logged else "Uncensored:", 0),
            ("Right-censored:", 1),
            ("Left-censored:", -1),
        ):
            if count := record.counts @ (record.rows.censoring == side):
                right.append((label, f"{count:.10g}"))
        left.append(("Concordance:", f"{record.by_row.concordance:.3f}"))
    right.append(("Selected:", "{} of {}".format(*record.selected_of)))
    right.append(("Df Residuals:", f"{round(max(record.df_resid, 0), 1):.10g}"))
    dependence = record.dependence
    freq = record.rows.freq
    if isinstance(dependence, Serial):
        right.append(("No. Lags:", str(dependence.lags)))
    if isinstance(dependence, Clusters):
        right.append(("No. Clusters:", " and ".join(map(str, dependence.counts(freq)))))
        if dependence.strata is not None:
            right.append(("No. Strata:", str(len(dependence.units_by_stratum(freq)))))
    if family.scale_name is not None:
        right.append((f"{family.scale_name}:", f"{record.shown_scale:.4g}"))
        held = not family.free_scale or (np.isnan(record.scale_error) and not record.obstacle)
        text = "fixed" if held else f"{record.scale_error:.3g}"
        right.append((f"{family.scale_name} std err:", text))
    if family.shape is not None and not design.ordered:
        (name,) = family.shape.names
        (value,) = family.shape.values
        error = record.error_of(name)
        bounded = np.isnan(error) and not record.obstacle
        right.append((f"{name}:", f"{value:.4g}"))
        right.append((f"{name} std err:", "at its bound" if bounded else f"{error:.3g}"))
    right.append(
        ("Robust R-squared:" if loss.robustness else "R-squared:", f"{record.by_row.rsquared:.3f}")
    )
    right.append(("Converged:", "yes" if record.converged else "NO"))
    return [[*one, *other] for one, other in zip_longest(left, right, fillvalue=("", ""))]


def _influence(record: FitRecord) -> Cells:
    loss = record.loss
    rows = record.rows
    fit = record.fit
    flagged = record.counts @ record.by_row.flags
    chance = 0.0
    if record.verdict is None:
        chance = np.sum(rows.freq * record.family.chance_of_flag(rows, fit.eta, fit.scale))
    sensitivity = standardized_sensitivity(loss, rows, fit, record.reach)[0]
    leaders = "not available"
    if not record.obstacle and len(record.used):
        counted = np.flatnonzero(rows.freq)
        cooks = record.require("influence function").cooks[counted]
        top = np.argpartition(-cooks, min(_INFLUENTIAL, len(cooks)) - 1)[:_INFLUENTIAL]
        leaders = ", ".join(
            map(short, record.design.rows[counted[top[np.argsort(-cooks[top])]]].tolist())
        )
    return [
        [
            "Outliers flagged:",
            f"{flagged:.10g} ({flagged / record.nobs:.1%})",
            "Expected by chance:",
            f"{chance:.1f}",
        ],
        [
            "Efficiency:",
            f"{efficiency(loss, rows, fit):.1%}",
            "Gross-error sensitivity:",
            f"{sensitivity:.3f}" if sensitivity < np.inf else "unbounded",
        ],
        ["Fit shown:", fit_shown(record)],
        ["Most influential rows:", leaders],
    ]
