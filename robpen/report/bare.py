"""What is left of a fit's record once its data are removed."""

from typing import Any

from robpen.report.record import FitRecord

_KEPT = (
    *("family", "loss", "scale", "unit_weight", "spread", "slopes", "names", "used_names"),
    *("coef", "errors", "freedom", "use_t", "unbounded", "df_resid", "scatter"),
)


class RemovedData(ValueError, AttributeError):
    """Something needs the data of a result that no longer has them."""


class BareRecord:
    """Enough for the table of coefficients and for predictions without intervals."""

    table, conf_int, lines = FitRecord.table, FitRecord.conf_int, FitRecord.lines

    def __init__(self, record: FitRecord) -> None:
        vars(self).update({name: getattr(record, name) for name in _KEPT})
        self.design = record.design.without_rows()

    def __getattr__(self, name: str) -> Any:
        raise RemovedData("This needs the data, which remove_data() has dropped. Fit again.")
