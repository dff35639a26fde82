"""The summary of the marginal effects."""

import pandas as pd

from robpen.report.record import FitRecord
from robpen.report.summary.coefficients import heading, line
from robpen.report.summary.content import short
from robpen.report.summary.render import Summary, printable


def summarize_margins(
    record: FitRecord, table: pd.DataFrame, method: str, at: str, alpha: float
) -> Summary:
    """The summary of a table of effects, errors, statistics, p-values and bounds."""
    label, family = record.family.heading
    model = [
        ["Dep. Variable:", short(record.design.endog_name), "Method:", method],
        [label, printable(family), "At:", at],
    ]
    rows = [heading(record, alpha, table.columns[0])]
    for name, *figures in table.itertuples():
        of_class = isinstance(name, tuple)
        rows.append(line(f"{name[1]}[{name[0]}]" if of_class else name, *figures))
    return Summary("Marginal Effects", [], model, rows, [], [])
