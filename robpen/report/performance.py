"""The performance of predictions on the rows of a fit."""

from dataclasses import replace

import numpy as np

from robpen.arrays import Array, Mask
from robpen.inference.performance import Performance
from robpen.report.record import FitRecord


def judged_rows(record: FitRecord) -> Mask:
    """The rows by which predictions are judged: those that a robust fit takes for sound.

    Labels all count. A flagged one is one that was predicted badly, so leaving it out would
    flatter the fit.
    """
    counted = record.counts > 0
    if not record.named.robustness or record.family.labelled(record.rows):
        return counted
    return counted & ~record.by_row.flags


def performance(record: FitRecord, judged: Mask, eta: Array, drift: Array) -> list[Performance]:
    """That of some linear predictors on these rows; for classes, that of each binary part."""
    rows = replace(record.rows, freq=record.counts, levels=None, anchor=None, gross=None)
    labelled = record.family.labelled(rows)
    alpha = (record.named if labelled else record.loss).robustness
    whole = Performance(
        record.family, alpha, rows.take(judged), eta[..., judged], record.scale, drift[..., judged]
    )
    return whole.parts()


def apparent(record: FitRecord, judged: Mask) -> list[Performance]:
    """That of the fit on its own rows."""
    return performance(record, judged, record.fit.eta, np.zeros_like(record.fit.eta))
