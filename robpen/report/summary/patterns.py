"""Patterns in a fit that its numbers alone would hide."""

from collections.abc import Iterator

import numpy as np

from robpen.arrays import MAD_TO_SD
from robpen.columns.groups import INTERCEPT
from robpen.inputs.messages import row_name
from robpen.report.record import FitRecord
from robpen.report.summary.regions import regions

# A row carries a coefficient if the standard error would grow by this factor without it.
_CARRIES = 1.4
# It is far out if it lies this many robust scales from the middle of the column.
_FAR_OUT = 4.0
# At this correlation, a column leaves another a tenth of its variance.
_STAND_IN = 0.95
# Stand-ins are sought for this many selected columns.
_CHECKED = 30
# This many findings of a kind are named.
_NAMED = 3


def findings(record: FitRecord) -> Iterator[str]:
    """One sentence for each kind of pattern that the fit shows."""
    for heading, found, ending in (
        (
            "Far out, yet fitted closely:",
            _carriers(record),
            "Check such a row, or refit without it.",
        ),
        ("Labels that look wrong:", _wrong_labels(record), "See wrong_labels()."),
        (
            "The flags concentrate",
            regions(record),
            "These rows may need a term of their own, or share a cause.",
        ),
        (
            "Not selected, but correlated above 0.95 with a selected column:",
            _stand_ins(record),
            "The data can hardly tell these apart.",
        ),
    ):
        items = list(found)
        if items:
            more = f"; and {len(items) - _NAMED} more" * (len(items) > _NAMED)
            yield f"{heading} {'; '.join(items[:_NAMED])}{more}. {ending}"


def _wrong_labels(record: FitRecord) -> Iterator[str]:
    if (classes := record.design.classes) is not None:
        flagged = np.flatnonzero(record.by_row.flags)
        for i in flagged[np.argsort(record.by_row.weights[flagged], kind="stable")]:
            row = row_name(record.design.rows, i)
            label = classes[int(record.rows.y[i])]
            yield f"{row} is {label}, but looks like {record.by_row.looks_like[i]}"


def _carriers(record: FitRecord) -> Iterator[str]:
    sandwich = record.sandwich
    if sandwich is None or sandwich.obstacle or record.design.predictors > 1:
        return
    names = record.design.names
    lead = int(record.design.intercept)
    columns = record.coefficients.own
    leverage = sandwich.own_leverage
    single = (sandwich.groups.sizes == 1)[sandwich.groups.owner]
    single[lead:] &= ~record.terms.coded[columns[lead:]]
    fitted = ~record.by_row.flags & (record.rows.freq > 0)
    suspects = np.flatnonzero((leverage > 1 - _CARRIES**-2) & fitted)
    if not len(suspects):
        return
    entries, variances = sandwich.carried
    Z = sandwich.equations.Z
    for i in suspects:
        growth = 1 + entries[:, i] ** 2 / (variances * max(1 - leverage[i], 1e-12))
        growth[:lead] = 0.0
        growth[lead:] *= ~record.terms.of_curves[columns[lead:]]
        j = int(growth.argmax())
        deviations = np.abs(Z[j] - np.median(Z[j]))
        # The rows of a rare level lie on a dummy, not far out; their errors allow for that.
        far = deviations[i] > _FAR_OUT * MAD_TO_SD * np.median(deviations)
        if growth[j] > _CARRIES**2 and far and (single[j] or not sandwich.rare[i]):
            yield f"{row_name(record.design.rows, i)} carries {names[columns[j]]}"


def _stand_ins(record: FitRecord) -> Iterator[str]:
    columns = record.columns
    names = record.design.names
    sandwich = record.sandwich
    if sandwich is None or not 0 < len(record.slopes) < len(names):
        return
    local = sandwich.groups.repeated(1)
    used = local.order
    checked = np.flatnonzero((used != INTERCEPT) & (local.sizes == 1)[local.owner])[:_CHECKED]
    found = columns.correlated(record.fit.groups[local.owner[checked]], _STAND_IN)
    for j, (others, values) in zip(checked, found, strict=True):
        for other, value in zip(others, values, strict=True):
            if other not in used and not record.terms.of_curves[other]:
                yield f"{names[other]} with {names[used[j]]} ({value:.2f})"
