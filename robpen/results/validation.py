"""The performance of the whole procedure on rows that it has not seen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from robpen.arrays import Array
from robpen.inference.performance import Performance
from robpen.report.labels import by_row
from robpen.report.performance import apparent, judged_rows, performance
from robpen.report.plots import draw
from robpen.report.record import FitRecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FIGURES = ["error", "concordance", "calibration_slope"]


class Validation:
    """Each row predicted by a fit to the other folds, selection and all.

    For classes, each figure is the mean of those of one class against the rest; for ordered
    classes, of those of the two sides of a threshold.

    Attributes
    ----------
    error : float
        The root mean squared error. For a binary response it is the root of Brier's score, and
        for a censored one the standard deviation of the errors in the response or the log time.
    concordance : float
        The share of the pairs of rows that are ordered rightly: for a binary response, the area
        under the ROC curve.
    calibration_slope : float
        The slope of the response on the linear predictor. Below 1, the predictions are too
        extreme. It is NaN if they do not vary.
    predicted : Series or DataFrame
        The held-out mean of each row; NaN if it lacks a cell that its fold selected.
    nobs : float
        The observations behind the figures. They leave out those rows, and the outliers of a
        robust fit, unless the response is a label.
    """

    def __init__(self, record: FitRecord, eta: Array, drift: Array) -> None:
        self._record = record
        known = ~np.isnan(np.atleast_2d(eta)[0])
        self._judged = judged_rows(record) & known
        self._held_out = performance(record, self._judged, eta, drift)
        self.error, self.concordance, self.calibration_slope = self._figures(self._held_out)
        self.nobs = float(record.counts @ self._judged)
        means = record.family.response_mean(np.nan_to_num(eta), record.scale)
        self.predicted = by_row(record.design, np.where(known, means, np.nan))

    def _figures(self, parts: list[Performance]) -> list[float]:
        found = np.mean([[getattr(part, name) for name in _FIGURES] for part in parts], axis=0)
        if self._record.family.censorable:
            found[0] *= self._record.unit_weight**0.5
        return found.tolist()

    def summary_frame(self) -> pd.DataFrame:
        """The three figures, ``held_out`` and ``apparent``: those of the fit on the same rows."""
        own = apparent(self._record, self._judged)
        held_out = [self.error, self.concordance, self.calibration_slope]
        return pd.DataFrame({"held_out": held_out, "apparent": self._figures(own)}, _FIGURES)

    def __repr__(self) -> str:
        heading = f"Validation on {self.nobs:.10g} of {self._record.nobs:.10g} observations"
        return f"{heading}\n{self.summary_frame().to_string(float_format='{:.4g}'.format)}"

    def plot(self, ax: Axes | None = None) -> Figure:
        """The calibration plot: what was observed in each tenth of the held-out predictions.

        For a censored response it compares the chances of exceeding the median observed value.
        """
        return draw(self._record, "calibration", "groups", ax, self._held_out, "Held-out")
