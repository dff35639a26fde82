"""Which responses are known only to lie beyond their values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from robpen.arrays import Array
from robpen.inputs.rows import refuse_rows

ARGUMENTS = {
    "status": "status must be 1 (observed) or 0 (right-censored)",
    "left_censored": "left_censored must be True (below the limit) or False",
}


def censoring(given: Mapping[str, Array], rows: pd.Index) -> Array | None:
    """1 where the response lies above its value, -1 where below, and 0 where it is known."""
    if given.keys().isdisjoint(ARGUMENTS):
        return None
    for what, values in ((what, given[what]) for what in ARGUMENTS if what in given):
        refuse_rows(~np.isin(values, (0, 1)), values, rows, ARGUMENTS[what])
    status, left = given.get("status", np.ones(len(rows))), given.get("left_censored", 0.0)
    rule = "status must be 1 in a left-censored row, since no row is censored on both sides"
    refuse_rows((status == 0) & (left == 1), status, rows, rule)
    return 1 - status - left
