"""New rows, in whatever form they come, as a frame with the names that the model knows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.inputs.frames import is_frame
from robpen.inputs.matrix import as_matrix, find_ones
from robpen.inputs.messages import listing
from robpen.inputs.source import Source
from robpen.inputs.table import Table

WHAT = "the new data"


def new_table(data: Any, source: Source, needed: pd.Index) -> Table:
    """`data` as a table. From a matrix, only the `needed` inputs are taken."""
    inputs = source.inputs
    if isinstance(data, pd.Series) and (
        inputs is None or (data.index.inferred_type == "string" and inputs.isin(data.index).any())
    ):
        data = data.to_frame(0 if data.name is None else data.name).T
    elif is_frame(data) and isinstance(data, Mapping) and not any(map(np.ndim, data.values())):
        data = pd.DataFrame([dict(data)])
    if inputs is None:
        return Table(data, WHAT)
    index = data.index if isinstance(data, pd.Series) and len(inputs) == 1 else None
    if is_frame(data):
        table = Table(data, WHAT)
        if source.named or _has_our_numbers(table.names, inputs, source.ones):
            return table
        data = table.frame
        index = table.index
    matrix = as_matrix(data, WHAT)
    ones = source.ones
    if matrix.ndim == 1:
        matrix = matrix[:, None] if len(inputs) <= 1 else matrix[None, :]
    positions = inputs.get_indexer(needed)
    if ones is None and matrix.shape[1] == len(inputs) + 1 and find_ones(matrix[:, :1]) == 0:
        # A model's own exog has the intercept in front.
        ones = 0
    if ones is not None and matrix.shape[1] == len(inputs) + 1:
        positions += positions >= ones
    elif len(inputs) and matrix.shape[1] != len(inputs):
        raise ValueError(
            f"The new data has {matrix.shape[1]} columns, but the model was given "
            f"{len(inputs)}, not counting the intercept. Pass them all, in the same order."
        )
    cells = matrix[:, positions]
    cells = cells.toarray() if sparse.issparse(cells) else cells
    return Table(pd.DataFrame(cells, index=index, columns=needed, copy=False), WHAT)


def _has_our_numbers(names: pd.Index, inputs: pd.Index, ones: int | None) -> bool:
    """Whether a frame's x1, x2, ... are those that the model made up for the columns of an array.

    If not, the frame's names mean nothing to the model, and its columns count by position.
    """
    shared = inputs.isin(names)
    p = len(inputs)
    as_wide = len(names) in (p, p + (ones is not None))
    counts_the_ones = as_wide and ones is not None and f"x{p + 1}" in names
    if not shared.any() or "x0" in names or counts_the_ones:
        return False
    if as_wide and not shared.all():
        raise ValueError(
            f"The model was fitted to an array, and calls its columns x1 to x{p}. The new data has "
            f"{listing(list(map(repr, names)))}, which could be matched by name or by position. "
            "Pass .to_numpy(), or only the columns that have the model's names."
        )
    return True
