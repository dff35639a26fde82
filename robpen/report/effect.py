"""The fitted effect of one variable, or of two that interact, with its errors.

It is the linear predictor with those variables set to given values, averaged over the other
variables of the sound rows. Its errors include the intercept's, which keeps a band around a nearly
straight curve from being too narrow (Marra and Wood, 2012).
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index
from robpen.inputs.matrix import with_ones
from robpen.inputs.variable import Variable
from robpen.inputs.variation import Key, Variation
from robpen.report.record import FitRecord

# A numeric variable is drawn at this many values.
_GRID = 120
# The second variable of a pair is held at these quantiles.
_QUANTILES = (0.1, 0.5, 0.9)
# If it is a factor, its commonest levels are drawn, up to this many.
_MOST_LEVELS = 6


class Axis(NamedTuple):
    """A variable: its value in each row, the values that are drawn, and any labels of those."""

    name: str
    observed: Array
    values: Array | Index
    labels: list[Any] | None


@dataclass(frozen=True)
class Effect:
    """The effect ``along`` one variable, with a line for each value of a second one."""

    along: Axis
    by: Axis | None
    #: By linear predictor, line and value.
    estimates: Array
    errors: Array
    #: Whether the fit has any column that moves with these variables.
    selected: bool

    @classmethod
    def of(cls, record: FitRecord, term: str) -> "Effect":
        """The effect of a term, or of a column of the data."""
        design = record.design
        own = _columns_of(record, term)
        columns = np.union1d(record.slopes, own)
        weights = record.counts * ~record.by_row.flags
        variation = Variation(design, columns, np.arange(len(weights)), weights)
        keys = [term] if term in variation.behind(own) else variation.behind(own)
        if not 0 < len(keys) <= 2:
            raise ValueError(
                f"plot_effect draws one or two variables, but {term!r} has {len(keys)}."
            )
        keys.sort(key=lambda key: _claim_to_axis(variation, key), reverse=True)
        along = _axis(variation, keys[0], weights, None)
        by = _axis(variation, keys[1], weights, _QUANTILES) if len(keys) == 2 else None

        places = product(*(axis.values for axis in (by, along) if axis is not None))
        settings = [dict(zip(keys[::-1], place, strict=True)) for place in places]
        moved, cells = variation.averaged(settings)
        points = np.tile(design.exog[:, record.slopes].T @ weights / weights.sum(), (len(cells), 1))
        in_fit = np.isin(moved, record.slopes)
        points[:, np.searchsorted(record.slopes, moved[in_fit])] = cells[:, in_fit]
        points = with_ones(points) if design.intercept else points

        count = design.predictors
        shape = count, -1, len(along.values)
        estimates = (points @ record.coef.reshape(-1, count)).T
        errors = np.full(estimates.shape, np.nan)
        if not record.obstacle:
            errors = np.sqrt(record.require_errors("band").by_row(points, count).diagonal().T)
        return cls(along, by, estimates.reshape(shape), errors.reshape(shape), bool(in_fit.any()))

    def partial_residuals(self, record: FitRecord) -> tuple[Array, Index]:
        """Each row's working residual, added to the line that is nearest to it; and that line."""
        rows = record.rows
        family = record.family
        eta = record.by_row.eta
        residuals = rows.y - eta
        if not family.location:
            information = rowwise.positive(family.fisher(rows, eta, record.scale)[0], len(eta))
            residuals = family.likelihood(rows, eta, record.scale).e / information
        lines = np.zeros(len(eta), np.intp)
        if self.by is not None:
            distances = np.abs(self.by.observed[:, None] - self.by.values)
            lines = distances.argmin(axis=1)
            if self.by.labels is not None:
                residuals = np.where(distances.min(axis=1) == 0, residuals, np.nan)
        along = self.along
        on_lines = [np.interp(along.observed, along.values, line) for line in self.estimates[0]]
        return np.choose(lines, on_lines) + residuals, lines


def _columns_of(record: FitRecord, term: str) -> Index:
    design = record.design
    if term not in design.names and term not in design.terms:
        using = [own for own in design.terms.values() if term in design.layout.inputs(own)]
        if using:
            return using[0]
        # A pair may be named in either order, and need not have been built.
        return design.locate(term.split(":"), "term")
    return design.locate(term, "term")


def _levels(key: Key) -> list[Any] | None:
    return key.levels if isinstance(key, Variable) else None


def _claim_to_axis(variation: Variation, key: Key) -> int:
    """A number of three values or more goes along the axis before a dummy, and a factor last."""
    if _levels(key) is not None:
        return 0
    return min(variation.observed[key].nunique(), 3)


def _axis(
    variation: Variation, key: Key, weights: Array, quantiles: tuple[float, ...] | None
) -> Axis:
    """A variable over the range of the sound rows, or at some of its quantiles."""
    name = key if isinstance(key, str) else key.name
    observed = variation.observed[key].to_numpy(float, na_value=np.nan)
    sound = observed[(weights > 0) & ~np.isnan(observed)]
    values, counts = np.unique(sound, return_counts=True)
    if (levels := _levels(key)) is not None:
        most = None if quantiles is None else _MOST_LEVELS
        codes = np.sort(values[np.argsort(-counts, kind="stable")[:most]]).astype(np.intp)
        return Axis(name, observed, codes, [levels[code] for code in codes])
    if len(values) == 2:
        return Axis(name, observed, values, [f"{value:g}" for value in values])
    if quantiles is not None:
        return Axis(
            name, observed, np.unique(np.quantile(sound, quantiles, method="nearest")), None
        )
    # Half of the values follow the rows, so that a sharp bend among dense ones is drawn smoothly.
    even = np.linspace(values[0], values[-1], _GRID // 2)
    return Axis(
        name, observed, np.union1d(even, np.quantile(sound, np.linspace(0, 1, _GRID // 2))), None
    )
