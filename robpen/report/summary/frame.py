"""The notes on the rows, cells and levels of the data."""

from collections.abc import Iterator

import numpy as np

from robpen.inputs.messages import listing
from robpen.report.record import FitRecord

# With this few rows for each level, the effects inflate the slopes of a binary model by over 5%.
_FEW_ROWS = 20


def remarks(record: FitRecord) -> Iterator[str]:
    """What was left out, and why."""
    design = record.design
    rows = record.rows
    if len(design.dropped):
        lost = listing([f"{name} ({count})" for name, count in design.lost.most_common()])
        yield f"Rows dropped for missing cells, by column: {lost}."
    if design.empty:
        yield f"Left out, with no value in any row: {listing(design.empty)}."
    if design.leaks:
        yield f"Left out, as the source of the censoring status: {listing(design.leaks)}."
    if aside := np.count_nonzero((rows.mass == 0) & (rows.freq > 0)):
        yield f"{aside} rows have no weight, since a selected cell is wrong. See bad_cells()."
    if (separation := record.fit.separation) is not None and separation.levels is not None:
        yield (
            f"Levels whose responses all lie at a bound, such as 0: {separation.levels.sum()}. "
            "They say nothing about the slopes. A weak prior keeps their effects finite, and those "
            "have no p-values."
        )
    if record.family.labelled(rows) and _FEW_ROWS * rows.absorbed > rows.n:
        yield (
            f"With {rows.n / rows.absorbed:.1f} labels for each level, the levels' effects bias "
            "the slopes away from zero."
        )
