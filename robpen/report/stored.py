"""The record of a fit that was saved, or has lost its data."""

from collections.abc import Callable, Mapping
from typing import Any

from robpen.arrays import Array, Index
from robpen.inputs import Design
from robpen.report.estimates import Estimates
from robpen.report.record import FitRecord

#: What is kept of a record. That is enough to predict, to print and to test.
KEPT = (
    *("loss", "used", "coef", "scale", "shown_scale", "unit_weight", "spread", "scatter"),
    *("n", "nobs", "converged", "separated", "selection", "penalized", "inclusion", "sizes"),
    *("cov_type", "uncertainty", "obstacle", "freedom", "errors", "unbounded", "other_errors"),
    *("log_mean_slopes", "held_out_variance", "figures", "concordance", "alpha_table", "account"),
    *("curve_freedom", "redundant"),
)


class RemovedData(ValueError, AttributeError):
    """Something needs the data of a result that no longer has them."""

    def __init__(self, *_: Any) -> None:
        super().__init__("This needs the data, which remove_data() has dropped. Fit again.")


class StoredRecord(Estimates):
    """The kept values as they were. All else comes from the fit's rows, if those were kept too."""

    def __init__(
        self,
        design: Design,
        kept: Mapping[str, Any],
        restore: Callable[[], FitRecord] | None = None,
    ) -> None:
        vars(self).update(kept)
        self.design = design
        self._restore = restore
        self._restored: FitRecord | None = None

    def errors_at(self, positions: Index) -> Array:
        return self.errors[positions] if "errors" in vars(self) else super().errors_at(positions)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._restore is None:
            raise RemovedData
        self._restored = self._restored or self._restore()
        return getattr(self._restored, name)
