"""The summary of a model average."""

from dataclasses import replace

import numpy as np
import pandas as pd

from robpen.averaging.record import AverageRecord
from robpen.inputs.messages import listing
from robpen.report.record import FitRecord
from robpen.report.summary.coefficients import number
from robpen.report.summary.content import short
from robpen.report.summary.render import Summary, numbered, printable

# A column gets a line from this probability on.
_SHOWN = 0.05
# This many sets of stand-ins are named.
_SETS = 5
UNSETTLED = (
    "The average has not settled: its chains disagree, so the probabilities are rough. Compare "
    "average(random_state=1) with another seed."
)


def summarize_average(
    record: FitRecord,
    average: AverageRecord,
    table: pd.DataFrame,
    sets: pd.DataFrame,
    alpha: float,
    most: int | None,
) -> Summary:
    """The summary of a table with the columns coef, inclusion, lower and upper."""
    family = record.family
    chances = average.of_terms[1]
    scale = f"{family.reported_scale(average.scale) * record.unit_weight**0.5:.4g}"
    # The intercept of ordered classes is only one of their thresholds.
    table = table.iloc[int(record.design.ordered) :]
    label, name = family.heading
    settled = "yes" if average.settled else "NO"
    model = [
        ["Dep. Variable:", short(record.design.endog_name), "No. Rows:", str(average.rows)],
        [label, printable(name), "Outliers, expected:", f"{average.outliers:.1f}"],
        ["No. Terms:", str(len(chances)), "Expected to stand out:", f"{chances.sum():.1f}"],
        ["Settled:", settled, "P(dense background):", f"{average.dense:.2f}"],
    ]
    model += [[f"{family.scale_name}:", scale, "", ""]] * (family.scale_name is not None)
    order = np.argsort(-table["inclusion"].round(3).to_numpy(), kind="stable")
    if most is not None:
        order = order[: min(most, np.count_nonzero(table["inclusion"] >= _SHOWN))]
    rows = [["", "coef", "inclusion", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]]
    for name, coef, inclusion, *bounds in table.iloc[order].itertuples():
        figures = [number(coef, 4), *(number(bound, 3) for bound in bounds)]
        mean, *interval = [""] * 3 if np.isnan(coef) else figures
        rows.append([printable(name), mean, f"{inclusion:.3f}", *interval])
    if len(order) < len(table):
        rows.append([f"({len(table) - len(order)} more)", *[""] * 4])
    notes = [f"An interval holds 0 unless its column has a probability of {1 - alpha:g}."]
    notes += [
        f"One of {listing(names)} belongs, with probability {chance:.2f}."
        for names, chance in sets.to_numpy()[:_SETS]
    ]
    summary = Summary("Model Average", [], model, rows, [], numbered(notes))
    return summary if average.settled else replace(summary, alerts=[f"WARNING: {UNSETTLED}"])
