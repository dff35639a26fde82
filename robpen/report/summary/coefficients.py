"""The summary's table of coefficients, shortened by terms where it is too long."""

from itertools import zip_longest
from typing import Any

import numpy as np

from robpen.arrays import Index
from robpen.columns.groups import INTERCEPT
from robpen.inference.wald import interval, pvalue
from robpen.report.record import FitRecord
from robpen.report.summary.render import Cells, printable

# The slopes of log sigma are seldom the point, so by default they take no more lines than this.
_SPREAD_LINES = 6


def coefficients(record: FitRecord, alpha: float, most: int | None) -> tuple[Cells, str | None]:
    """The table in at most ``most`` rows, and a note if that leaves something out."""
    lines = _each(record, np.arange(len(record.used)))
    test = "F" if record.use_t else "chi2"
    rows = [heading(record, alpha, "coef")]
    unit = "columns" if record.design.predictors == 1 else "coefficients"
    short = most is not None and len(lines) > most
    lines, hidden = _shortened(record, most) if most and short else (lines, 0)
    # The thresholds of ordered classes take the place of the intercept.
    lines = lines[record.design.ordered :]
    table = record.table(alpha, np.array([at[0] for at in lines], np.intp)).T.tolist()
    for at, figures in zip(lines, table, strict=True):
        freedom = record.freedom_of(record.used[at[0]])
        if len(at) > 1 or freedom is not None:
            name = record.terms.name(record.terms.of_column[record.used[at[0]]])
            statistic, p, _ = record.joint_test(at)
            tested = (
                ["", "no test", "", ""] if np.isnan(p) else ["", f"{test}:", *_test(statistic, p)]
            )
            size = f"{len(at)} {unit}" if freedom is None else f"{freedom:.1f} df"
            rows.append([printable(f"{name} ({size})"), *tested, "", ""])
        else:
            rows.append(line(record.names[at[0]], *figures))
    if hidden:
        plain = hidden == len(record.used) - record.design.ordered - sum(map(len, lines))
        rows.append([f"({hidden} more{'' if plain else ' term' + 's' * (hidden > 1)})", *[""] * 6])
    if record.design.ordered:
        rows += _threshold_lines(record, alpha)
    slopes = record.added.iloc[: 0 if record.spread is None else len(record.spread.columns)]
    whole = most is None or len(slopes) <= _SPREAD_LINES
    shown = slopes if whole else slopes.iloc[: _SPREAD_LINES - 1]
    for name, value in shown.items():
        error = record.error_of(str(name))
        wald = value / error, pvalue(value / error, record.freedom)
        rows.append(line(name, value, error, *wald, *interval(value, error, record.freedom, alpha)))
    if len(shown) < len(slopes):
        rows.append([f"({len(slopes) - len(shown)} more for log sigma)", *[""] * 6])
    if (inclusion := record.inclusion) is not None:
        columns = [record.used[at[0]] for at in lines]
        kept = {INTERCEPT, *record.selection.unpenalized.tolist()}
        shares = [
            "incl.",
            *(
                "" if j in kept or np.isnan(inclusion[j]) else f"{inclusion[j]:.2f}"
                for j in columns
            ),
        ]
        rows = [[*row, share] for row, share in zip_longest(rows, shares, fillvalue="")]
    note = "Shortened: see terms(), or summary(max_rows=None) for every coefficient."
    return rows, note if short or len(shown) < len(slopes) else None


def _threshold_lines(record: FitRecord, alpha: float) -> Cells:
    """Whether a threshold is 0 is of no interest, so it has no test."""
    values, errors = record.thresholds()
    bounds = interval(values.to_numpy(), errors.to_numpy(), record.freedom, alpha)
    return [
        line(f"threshold {name}", value, error, np.nan, np.nan, low, high)
        for name, value, error, low, high in zip(values.index, values, errors, *bounds, strict=True)
    ]


def heading(record: FitRecord, alpha: float, estimate: str) -> list[str]:
    """The first line of a table of estimates."""
    letter = "t" if record.use_t else "z"
    bounds = [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    return ["", estimate, "std err", letter, f"P>|{letter}|", *bounds]


def line(
    name: Any, coef: float, error: float, statistic: float, p: float, *bounds: float
) -> list[str]:
    """The line of one estimate."""
    cells = [number(coef, 4), number(error, 3), *_test(statistic, p)]
    return [printable(name), *cells, *(number(bound, 3) for bound in bounds)]


def _each(record: FitRecord, positions: Index) -> list[Index]:
    """A line for each coefficient, but only one for a curve, which stands below its slope."""
    columns = record.used[positions]
    straight = np.ones(len(positions), bool)
    lines = []
    places = []
    for name in record.curved:
        curve = record.design.layout.curves[name]
        if (own := np.isin(columns, curve.columns)).any():
            straight &= ~own
            lines.append(positions[own])
            places.append(curve.line)
    lines = [*positions[straight, None], *lines]
    return [lines[i] for i in np.argsort([*columns[straight], *places], kind="stable")]


def _shortened(record: FitRecord, most: int) -> tuple[list[Index], int]:
    """The positions of the coefficients on each line, and the number of terms that get none.

    The intercept and the unpenalized terms come first, since the user asked for them. They may
    take half of the lines, and any that the other terms do not need.
    """
    lead = record.lead
    asked = np.isin(record.used[lead:], record.selection.unpenalized)
    first, second = (_by_term(record, lead + np.flatnonzero(at)) for at in (asked, ~asked))
    room = max(most - lead, 0)
    lines, hidden = _fit(record, first, max(room - len(second), room // 2, min(len(first), room)))
    others, more = _fit(record, second, room - len(lines))
    return _each(record, np.arange(lead)) + lines + others, hidden + more


def _by_term(record: FitRecord, positions: Index) -> list[Index]:
    terms = record.terms.of_column[record.used[positions]]
    return np.split(positions, np.flatnonzero(np.diff(terms)) + 1) if len(positions) else []


def _fit(record: FitRecord, terms: list[Index], room: int) -> tuple[list[Index], int]:
    """Fold the widest terms into one line each until all fit, or else leave out the weakest."""
    hidden = max(len(terms) - room, 0)
    if hidden:
        # Those that move the fit most: the standardized coefficients rank them without errors.
        squares = record.sizes**2
        ranks = np.argsort([-squares[at].sum() for at in terms], kind="stable")
        terms = [terms[i] for i in np.sort(ranks[:room])]
    lengths = [len(_each(record, at)) for at in terms]
    excess = sum(lengths) - room
    folded = set()
    for i in sorted(range(len(terms)), key=lambda i: -lengths[i]):
        if excess > 0:
            folded.add(i)
            excess -= lengths[i] - 1
    whole = [one for i, at in enumerate(terms) if i not in folded for one in _each(record, at)]
    return whole + [terms[i] for i in sorted(folded)], hidden


def _test(statistic: float, p: float) -> list[str]:
    if np.isnan(statistic):
        return ["", ""]
    return [f"{statistic:.3f}" if abs(statistic) < 1e5 else f"{statistic:.2e}", f"{p:.3f}"]


def number(value: float, digits: int) -> str:
    """So many decimals, or an exponent if those would say too little."""
    return (
        f"{value:.{digits}f}"
        if value == 0 or 0.1 ** (digits - 1) <= abs(value) < 1e5
        else f"{value:.{digits - 1}e}"
    )
