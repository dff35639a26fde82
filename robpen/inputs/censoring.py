"""Which responses are known only to lie beyond their values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from robpen.arrays import Array, Mask
from robpen.inputs.messages import row_name
from robpen.inputs.rows import refuse_rows

ARGUMENTS = {
    "status": "status must be 1 (observed) or 0 (right-censored)",
    "left_censored": "left_censored must be True (below the limit) or False",
}
_CODED_AS_IN_R = "If 2 marks an event, as it may in R, pass status=data[name] == 2"


def refuse_empty_limits(given: Mapping[str, Array], empty: Mask, rows: pd.Index) -> None:
    """Raise an error if a row that lies below a limit has an ``empty`` response.

    Dropping such rows would keep only the high values, and so bias every slope.
    """
    unknown = empty & (given.get("left_censored", 0.0) == 1)
    if unknown.any():
        raise ValueError(
            f"left_censored marks {unknown.sum()} rows whose response is missing, starting with "
            f"{row_name(rows, unknown.argmax())}. Put the detection limit in those cells, as with "
            "y.fillna(limit)."
        )


def censoring(given: Mapping[str, Array], rows: pd.Index) -> Array | None:
    """1 where the response lies above its value, -1 where below, and 0 where it is known."""
    if given.keys().isdisjoint(ARGUMENTS):
        return None
    for what, values in ((what, given[what]) for what in ARGUMENTS if what in given):
        remedy = _CODED_AS_IN_R if what == "status" and (values == 2).any() else ""
        refuse_rows(~np.isin(values, (0, 1)), values, rows, ARGUMENTS[what], remedy)
    status = given.get("status", np.ones(len(rows)))
    left = given.get("left_censored", 0.0)
    rule = "status must be 1 in a left-censored row, since no row is censored on both sides"
    refuse_rows((status == 0) & (left == 1), status, rows, rule)
    return 1 - status - left
