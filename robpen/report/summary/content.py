"""What the summary's tables say."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from robpen.families import LocationScale
from robpen.inference.sensitivity import efficiency, standardized_sensitivity
from robpen.report.record import FitRecord, reported_scale
from robpen.report.summary.notes import alerts, notes
from robpen.report.summary.render import Cells, Summary, printable

_MOST_ROWS, _FEWEST_ROWS, _MOST_LINES = 30, 5, 59
_INFLUENTIAL = 5
# Longer names and labels are cut in the header, where they would stretch every line.
_LONGEST = 24


def summarize(record: FitRecord, alpha: float, max_rows: Any) -> Summary:
    """The summary, with at most ``max_rows`` coefficients: None is all, ``...`` the default."""
    summary = Summary(
        f"{record.loss.name} Regression Results",
        [printable(f"WARNING: {text}") for text in alerts(record)],
        _model(record),
        _coefficients(record, alpha, _MOST_ROWS if max_rows is ... else max_rows),
        _influence(record),
        [printable(f"[{number}] {text}") for number, text in enumerate(notes(record), 1)],
    )
    shown = len(summary.coefficients) - 1
    if max_rows is ... and shown > _FEWEST_ROWS + 1:
        excess = summary.as_text().count("\n") + 1 - _MOST_LINES
        if excess > 0:
            rows = max(shown - excess - 1, _FEWEST_ROWS)
            return replace(summary, coefficients=_coefficients(record, alpha, rows))
    return summary


def _short(value: Any) -> str:
    text = printable(str(value))
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def _number(value: float, digits: int) -> str:
    return (
        f"{value:.{digits}f}"
        if value == 0 or 0.1 ** (digits - 1) <= abs(value) < 1e5
        else f"{value:.{digits - 1}e}"
    )


def _model(record: FitRecord) -> Cells:
    design, loss, family, choice = record.design, record.loss, record.family, record.choice
    if record.alpha is not None:
        constant = ("alpha:", f"{record.alpha:g}" + " (auto)" * (record.alpha_search is not None))
    elif record.c is not None:
        constant = ("c:", f"{record.c:.4g}")
    else:
        q = getattr(loss, "q", None)
        constant = ("q:", q if isinstance(q, str) else "user's own")
    if isinstance(family, LocationScale):
        distribution = ("Errors:", _short(family.density.name))
    else:
        distribution = ("Family:", f"{family.name} ({family.link_name})")
    left = [("Dep. Variable:", _short(design.endog_name)), distribution, constant]
    if design.success is not None:
        left.append(("Success:", _short(design.success)))
    left.append(("Penalty:", "none" if choice.penalty is None else _short(choice.penalty.name)))
    if choice.penalty is not None:
        left.append(("lambda:", f"{choice.lam:.4g} ({choice.criterion})"))
        left.append(("Estimates:", "refitted" if choice.refitted else "penalized"))
    left.append(("Covariance Type:", record.cov_type))

    right = [("No. Observations:", f"{record.rows.n:.10g}")]
    if len(design.dropped):
        right.append(("Dropped (missing):", str(len(design.dropped))))
    right.append(("Selected:", f"{len(record.slopes)} of {len(design.names)}"))
    right.append(("Df Residuals:", f"{max(record.df_resid, 0):.10g}"))
    if record.clusters is not None:
        right.append(("No. Clusters:", str(record.clusters.max() + 1)))
    if family.scale_name is not None:
        right.append((f"{family.scale_name}:", f"{reported_scale(record.fit):.4g}"))
        error = f"{record.scale_error:.3g}" if family.free_scale else "fixed"
        right.append((f"{family.scale_name} std err:", error))
    right.append(
        ("Robust R-squared:" if loss.robustness else "R-squared:", f"{record.rsquared:.3f}")
    )
    right.append(("Converged:", "yes" if record.converged else "NO"))
    return [[*one, *other] for one, other in zip_longest(left, right, fillvalue=("", ""))]


def _coefficients(record: FitRecord, alpha: float, most: int | None) -> Cells:
    table, lead = record.table(alpha), int(record.design.intercept)
    letter, total = "t" if record.use_t else "z", table.shape[1]
    shown, names = np.arange(total), record.names.tolist()
    if most is not None and total > most:
        # Those that move the fit most: the standardized coefficients rank them without errors.
        strength = np.abs(record.fit.coef[np.argsort(record.fit_columns)])
        strength[:lead] = np.inf
        shown = np.sort(np.argsort(-strength, kind="stable")[:most])
    header = [
        "",
        "coef",
        "std err",
        letter,
        f"P>|{letter}|",
        f"[{alpha / 2:g}",
        f"{1 - alpha / 2:g}]",
    ]
    rows = [
        [
            printable(name),
            _number(coef, 4),
            _number(error, 3),
            f"{statistic:.3f}" if abs(statistic) < 1e5 else f"{statistic:.2e}",
            f"{p:.3f}",
            _number(low, 3),
            _number(high, 3),
        ]
        for name, (coef, error, statistic, p, low, high) in zip(
            (names[j] for j in shown), table.T[shown].tolist(), strict=True
        )
    ]
    if len(shown) < total:
        rows.append([f"({total - len(shown)} more)", *[""] * 6])
    return [header, *rows]


def _influence(record: FitRecord) -> Cells:
    loss, rows, fit = record.loss, record.rows, record.fit
    flagged = rows.freq @ record.flags
    chance = np.sum(rows.freq * record.family.chance_of_flag(rows, fit.eta, fit.scale))
    sensitivity = standardized_sensitivity(loss, rows, fit)[0]
    leaders = "not available"
    if not record.obstacle and len(record.used):
        cooks = record.require("influence function").cooks
        top = np.argpartition(-cooks, min(_INFLUENTIAL, len(cooks)) - 1)[:_INFLUENTIAL]
        leaders = ", ".join(map(_short, record.design.rows[top[np.argsort(-cooks[top])]].tolist()))
    return [
        [
            "Outliers flagged:",
            f"{flagged:.10g} ({flagged / rows.n:.1%})",
            "Expected by chance:",
            f"{chance:.1f}",
        ],
        [
            "Efficiency:",
            f"{efficiency(loss, rows, fit):.1%}",
            "Gross-error sensitivity:",
            f"{sensitivity:.3f}" if sensitivity < np.inf else "unbounded",
        ],
        ["Most influential rows:", leaders],
    ]
