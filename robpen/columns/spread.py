"""How the log of sigma differs among the rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robpen.arrays import Array, Index, Mask
from robpen.columns.bulk import FAR, Bulk
from robpen.columns.passes import raw_block

#: Among the columns, this number stands for the fitted value.
FITTED = -2
#: No row's sigma differs from the typical one by more than the exponential of this.
MOST_LOG_STRETCH = 6.0


@dataclass(frozen=True)
class Spread:
    """A linear function of some columns, which is 0 for the typical row.

    A column is cut off where its sound values end, so that sigma is never extrapolated.
    """

    columns: Index
    low: Array
    high: Array
    center: Array
    scale: Array
    #: The slopes on the standardized columns.
    coef: Array

    @classmethod
    def of(cls, columns: Index, values: Array, mass: Array) -> "Spread":
        """No difference yet, along the ``values`` of these columns, one in each row."""
        bulk = Bulk.of(values.T, mass, True)
        kept = values[:, mass > 0]
        low = np.maximum(bulk.center - FAR * bulk.spread, kept.min(axis=1))
        high = np.minimum(bulk.center + FAR * bulk.spread, kept.max(axis=1))
        width = np.where(high > low, high - low, 1.0)
        shares = (values.clip(low[:, None], high[:, None]) - low[:, None]) / width[:, None]
        mean = shares @ mass / mass.sum()
        deviation = np.sqrt((shares - mean[:, None]) ** 2 @ mass / mass.sum())
        scale = width * np.where(deviation > 0, deviation, 1.0)
        return cls(columns, low, high, low + width * mean, scale, np.zeros(len(columns)))

    def __add__(self, other: "Spread") -> "Spread":
        return Spread(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def take(self, which: Mask) -> "Spread":
        """The same with only some of its columns."""
        return Spread(*(part[which] for part in vars(self).values()))

    def moved(self, step: Array) -> "Spread":
        """The same with other slopes."""
        return replace(self, coef=self.coef + step)

    def standardized(self, X: Any, fitted: Array) -> Array:
        """The columns, one in each row."""
        return self._scaled(values_of(self.columns, X, fitted))

    def on_new_rows(self, own: Array, fitted: Array) -> Array:
        """The same from a matrix that holds just the ``own_columns``."""
        places = np.searchsorted(self.own_columns, self.columns)
        return self._scaled(
            values_of(np.where(self.columns == FITTED, FITTED, places), own, fitted)
        )

    @property
    def own_columns(self) -> Index:
        """The columns of the design that sigma depends on, in their order."""
        return np.sort(self.columns[self.columns != FITTED])

    def _scaled(self, values: Array) -> Array:
        """A missing cell is taken for a typical one."""
        values = values.clip(self.low[:, None], self.high[:, None])
        return np.nan_to_num((values - self.center[:, None]) / self.scale[:, None])

    def relative_sigma(self, standardized: Array) -> Array:
        """Each row's sigma over the typical one."""
        return np.exp((self.coef @ standardized).clip(-MOST_LOG_STRETCH, MOST_LOG_STRETCH))

    def follows(self, standardized: Array) -> Mask:
        """The rows whose sigma is not cut off, and so follows the slopes."""
        return np.abs(self.coef @ standardized) < MOST_LOG_STRETCH


def values_of(columns: Index, X: Any, fitted: Array) -> Array:
    """Columns of ``X`` or the fitted value, one in each row."""
    values = raw_block(X, np.maximum(columns, 0))
    values[columns == FITTED] = fitted
    return values
