"""The clusters of a clustered covariance."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robpen.arrays import Index
from robpen.inputs import Design
from robpen.inputs.arguments.response import counts_of
from robpen.inputs.frames import is_frame
from robpen.inputs.table import Table

_WHAT = "cov_kwds['groups']"


def read_clusters(cov_type: str, cov_kwds: Any, design: Design) -> Index | None:
    """Each row's clusters, numbered from 0, with a column for each of one or two ways."""
    if cov_type != "cluster":
        if cov_kwds:
            raise ValueError(f"cov_kwds is for cov_type='cluster', not for {cov_type!r}.")
        return None
    if not isinstance(cov_kwds, Mapping) or set(cov_kwds) != {"groups"}:
        raise ValueError("cov_type='cluster' needs cov_kwds={'groups': labels}, and no other keys.")
    ways = _ways(cov_kwds["groups"], design)
    if len(ways) == 1:
        return _codes(ways[0], _WHAT, design)[:, None]
    if len(ways) != 2:
        raise ValueError(f"{_WHAT} holds {len(ways)} sets of labels, but takes one or two.")
    names = (f"The {which} column of {_WHAT}" for which in ("first", "second"))
    return np.column_stack([_codes(*pair, design) for pair in zip(ways, names, strict=True)])


def _ways(groups: Any, design: Design) -> list[Any]:
    """The sets of labels, or their names, in a frame, a matrix or a short sequence."""
    if is_frame(groups):
        frame = Table(groups, _WHAT).frame
        if not isinstance(groups, pd.DataFrame):
            return [column.to_numpy() for _, column in frame.items()]
        return [column for _, column in frame.items()]
    if isinstance(groups, list | tuple):
        # A few items are too few to be one label for each row.
        if len(groups) < min(len(design.rows), 4):
            return list(groups)
        if np.ndim(groups[0]):
            groups = np.array(groups, dtype=object)
    return list(groups.T) if isinstance(groups, np.ndarray) and groups.ndim == 2 else [groups]


def _codes(labels: Any, what: str, design: Design) -> Index:
    codes = pd.factorize(design.per_row(labels, what))[0]
    counted = codes[counts_of(design) > 0]
    if counted.min() == counted.max():
        rows = "all rows" if len(counted) == len(codes) else "all rows that have weight"
        raise ValueError(f"{what} puts {rows} in one group, but at least two are needed.")
    return codes
