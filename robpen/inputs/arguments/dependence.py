"""The clusters, strata or lags of a covariance for dependent rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robpen.arrays import Index
from robpen.dependence import FEW_CLUSTERS, Clusters, Dependence, Serial
from robpen.inputs import Design
from robpen.inputs.arguments import checks
from robpen.inputs.arguments.response import counts_of
from robpen.inputs.frames import is_frame
from robpen.inputs.table import Table

_WHAT = "cov_kwds['groups']"


def read_dependence(cov_type: str, cov_kwds: Any, design: Design) -> Dependence | None:
    """How the rows depend on each other, if the covariance allows for that."""
    if cov_type == "cluster":
        return _read_clusters(cov_kwds, design)
    if cov_type == "HAC":
        return _read_lags({} if cov_kwds is None else cov_kwds, len(design.rows))
    if cov_kwds:
        raise ValueError(f"cov_kwds is for cov_type='cluster' or 'HAC', not for {cov_type!r}.")
    return None


def _read_lags(cov_kwds: Any, count: int) -> Serial:
    if not isinstance(cov_kwds, Mapping) or set(cov_kwds) - {"maxlags"}:
        raise ValueError("cov_type='HAC' takes cov_kwds={'maxlags': lags}, and no other keys.")
    if cov_kwds.get("maxlags") is None:
        return Serial.of_length(count)
    lags = checks.count("maxlags", cov_kwds["maxlags"], 0)
    if lags >= count:
        raise ValueError(f"maxlags is {lags}, but must be less than the {count} rows.")
    return Serial(lags)


def _read_clusters(cov_kwds: Any, design: Design) -> Clusters:
    if not isinstance(cov_kwds, Mapping) or not cov_kwds or set(cov_kwds) - {"groups", "strata"}:
        raise ValueError(
            "cov_type='cluster' needs cov_kwds={'groups': labels}, a survey's {'strata': labels}, "
            "or both, and no other keys."
        )
    if cov_kwds.get("strata") is not None:
        return _read_survey(cov_kwds.get("groups"), cov_kwds["strata"], design)
    ways = _ways(cov_kwds.get("groups"), design)
    if len(ways) == 1:
        clusters = Clusters(_codes(ways[0], _WHAT, design)[:, None])
        return replace(clusters, jackknife=clusters.counts(counts_of(design))[0] <= FEW_CLUSTERS)
    if len(ways) != 2:
        raise ValueError(f"{_WHAT} holds {len(ways)} sets of labels, but takes one or two.")
    names = (f"The {which} column of {_WHAT}" for which in ("first", "second"))
    pairs = zip(ways, names, strict=True)
    return Clusters(np.column_stack([_codes(labels, name, design) for labels, name in pairs]))


def _read_survey(groups: Any, strata: Any, design: Design) -> Clusters:
    """The primary units, whose labels count within their strata. By default each row is one."""
    strata = pd.factorize(design.per_row(strata, "cov_kwds['strata']"))[0]
    units = np.arange(len(strata))
    if groups is not None:
        ways = _ways(groups, design)
        if len(ways) != 1:
            raise ValueError(f"Beside strata, {_WHAT} takes one set of labels: the primary units.")
        labels = pd.factorize(design.per_row(ways[0], _WHAT))[0]
        units = pd.factorize(labels * (strata.max() + 1) + strata)[0]
    clusters = Clusters(units[:, None], strata)
    if not clusters.freedom(counts_of(design)):
        raise ValueError(
            "Every stratum has one primary unit, so there is no variance within strata. Merge "
            "similar strata, or leave them out."
        )
    return clusters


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
