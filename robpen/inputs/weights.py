"""The three kinds of weights on the rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from robpen.arrays import Array
from robpen.inputs.rows import refuse_rows

KINDS = {
    "freq_weights": "for rows that each stand for a whole number of identical observations",
    "sampling_weights": "for a survey's inverse probabilities of inclusion",
    "var_weights": "for inverse variances",
}


def advice(*kinds: str) -> str:
    """What each of these kinds is for."""
    return "Use " + "; ".join(f"{kind} {KINDS[kind]}" for kind in kinds)


def are_whole(values: Array) -> np.ndarray:
    """Which values are whole numbers, but for rounding."""
    return np.abs(values - values.round()) <= 1e-9 * np.abs(values)


def check_weights(given: Mapping[str, Array], rows: pd.Index) -> None:
    """Refuse weights that cannot be of their kind."""
    counted = np.ones(len(rows), dtype=bool)
    for kind, weights in ((kind, given[kind]) for kind in KINDS if kind in given):
        if kind == "var_weights":
            refuse_rows(weights <= 0, weights, rows, f"{kind} must be above 0")
        refuse_rows(weights < 0, weights, rows, f"{kind} must be 0 or more")
        counted &= weights > 0
        if not counted.any():
            raise ValueError(f"{kind} is zero in every complete row, so there is nothing to fit.")
    if (counts := given.get("freq_weights")) is not None:
        remedy = advice("sampling_weights", "var_weights")
        refuse_rows(~are_whole(counts), counts, rows, "freq_weights must be a whole number", remedy)
