"""What the summary's tables say."""

from __future__ import annotations

from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from robpen.families import LocationScale
from robpen.inference.sensitivity import efficiency, standardized_sensitivity
from robpen.report.summary.notes import alerts, notes
from robpen.report.summary.render import Cells, Summary, printable

if TYPE_CHECKING:
    from robpen.results import Results

_MOST_ROWS, _FEWEST_ROWS, _MOST_LINES = 30, 5, 59
_INFLUENTIAL = 5
# Longer names and labels are cut in the header, where they would stretch every line.
_LONGEST = 24


def summarize(results: Results, alpha: float, max_rows: Any) -> Summary:
    """The summary, with at most ``max_rows`` coefficients: None is all, ``...`` the default."""
    summary = Summary(
        f"{results._loss.name} Regression Results",
        [printable(f"WARNING: {text}") for text in alerts(results)],
        _model(results),
        _coefficients(results, alpha, _MOST_ROWS if max_rows is ... else max_rows),
        _influence(results),
        [printable(f"[{number}] {text}") for number, text in enumerate(notes(results), 1)],
    )
    shown = len(summary.coefficients) - 1
    if max_rows is ... and shown > _FEWEST_ROWS + 1:
        excess = summary.as_text().count("\n") + 1 - _MOST_LINES
        if excess > 0:
            rows = max(shown - excess - 1, _FEWEST_ROWS)
            return replace(summary, coefficients=_coefficients(results, alpha, rows))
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


def _model(results: Results) -> Cells:
    design, loss, family, options = (
        results._design,
        results._loss,
        results._family,
        results._options,
    )
    if results.alpha is not None:
        constant = ("alpha:", f"{results.alpha:g}" + " (auto)" * (results._alpha_table is not None))
    elif results.c is not None:
        constant = ("c:", f"{results.c:.4g}")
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
    left.append(("Penalty:", "none" if results.penalty is None else _short(results.penalty.name)))
    if results.penalty is not None:
        fixed = options.lams is not None and len(options.lams) == 1
        left.append(("lambda:", f"{results.lam:.4g} ({'given' if fixed else options.criterion})"))
        refitted = results._fit is not results._estimate.solution
        left.append(("Estimates:", "refitted" if refitted else "penalized"))
    left.append(("Covariance Type:", results.cov_type))

    right = [("No. Observations:", f"{results.nobs:.10g}")]
    if len(design.dropped):
        right.append(("Dropped (missing):", str(len(design.dropped))))
    right.append(("Selected:", f"{results.df_model} of {len(design.names)}"))
    right.append(("Df Residuals:", f"{max(results.df_resid, 0):.10g}"))
    if results._clusters is not None:
        right.append(("No. Clusters:", str(results._clusters.max() + 1)))
    if family.scale_name is not None:
        right.append((f"{family.scale_name}:", f"{getattr(results, family.scale_name):.4g}"))
        error = f"{results.scale_bse:.3g}" if family.free_scale else "fixed"
        right.append((f"{family.scale_name} std err:", error))
    right.append(
        ("Robust R-squared:" if loss.robustness else "R-squared:", f"{results.rsquared:.3f}")
    )
    right.append(("Converged:", "yes" if results.converged else "NO"))
    return [[*one, *other] for one, other in zip_longest(left, right, fillvalue=("", ""))]


def _coefficients(results: Results, alpha: float, most: int | None) -> Cells:
    table, lead = results._table(alpha), int(results._design.intercept)
    letter, total = "t" if results.use_t else "z", table.shape[1]
    shown, names = np.arange(total), results._names.tolist()
    if most is not None and total > most:
        # Those that move the fit most: the standardized coefficients rank them without errors.
        strength = np.abs(
            results._fit.coef[np.argsort(results._columns.groups.columns(results._fit.groups))]
        )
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


def _influence(results: Results) -> Cells:
    loss, rows, fit = results._loss, results._rows, results._fit
    flagged = rows.freq @ results._flags
    chance = np.sum(rows.freq * results._family.chance_of_flag(rows, fit.eta, fit.scale))
    sensitivity = standardized_sensitivity(loss, rows, fit)[0]
    leaders = "not available"
    if not results._obstacle and len(results._used):
        cooks = results.get_influence()._cooks
        top = np.argpartition(-cooks, min(_INFLUENTIAL, len(cooks)) - 1)[:_INFLUENTIAL]
        leaders = ", ".join(
            map(_short, results._design.rows[top[np.argsort(-cooks[top])]].tolist())
        )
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
