"""How rows depend on each other: within clusters, or along time.

Under either kind, the covariance of a sum over the rows is estimated from partial sums that are
about independent of each other: those of the clusters, or those of moving windows.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import signal

from robpen.arrays import Array, Index

#: With this many clusters or fewer, their residuals are too small to be taken as they are.
FEW_CLUSTERS = 12
# A time series is cut into at least this many blocks, one for each of the usual folds.
_FEWEST_BLOCKS = 10


class Dependence(ABC):
    """In every method, ``freq`` says which rows count, and a block has a line for each variable."""

    @abstractmethod
    def take(self, rows: Any) -> Self:
        """The same for some of the rows."""

    @abstractmethod
    def partial_sums(self, block: Array, freq: Array) -> Iterator[tuple[float, Array]]:
        """Pairs (c, S), such that the covariance of the block's totals is the sum of ``c S S'``."""

    @abstractmethod
    def freedom(self, freq: Array) -> float:
        """The degrees of freedom of that estimate."""

    @abstractmethod
    def blocks(self, count: int) -> Index:
        """For ``count`` rows, labels from 0 of those that stay together when rows are held out."""

    @abstractmethod
    def correlation(self, residuals: Array) -> float:
        """The parameter of a working correlation R among the rows; 0 if it would be negative."""

    @abstractmethod
    def design_effects(self, block: Array, correlation: float) -> Array:
        """``z' R z / z' z`` for each line z: how much R inflates the variance of its score."""

    def covariance(self, block: Array, freq: Array) -> Array:
        """The covariance of the block's totals."""
        return np.sum([c * (S @ S.T) for c, S in self.partial_sums(block, freq)], axis=0)

    def variances(self, block: Array, freq: Array) -> Array:
        """The diagonal of that covariance."""
        parts = [c * np.sum(S**2, axis=1) for c, S in self.partial_sums(block, freq)]
        return np.sum(parts, axis=0)


@dataclass(frozen=True)
class Clusters(Dependence):
    """Rows that may depend on each other in any way within a cluster."""

    #: Each row's clusters, numbered from 0, with a column for each of one or two ways.
    codes: Index
    #: Each row's stratum, if the clusters are a survey's primary units.
    strata: Index | None = None
    #: Whether the errors come from leaving out one cluster at a time.
    jackknife: bool = False

    @property
    def one_way(self) -> bool:
        """Whether there is one way of clustering."""
        return self.codes.shape[1] == 1

    def take(self, rows: Any) -> Self:
        strata = None if self.strata is None else self.strata[rows]
        return replace(self, codes=self.codes[rows], strata=strata)

    def counts(self, freq: Array) -> list[int]:
        """For each way of clustering, the number of clusters that have weight."""
        return [_count(way, freq) for way in self.codes.T]

    def units_by_stratum(self, freq: Array) -> Index:
        """The number of clusters in each stratum that has any."""
        return np.unique(self._stratum_of_each(freq), return_counts=True)[1]

    def _stratum_of_each(self, freq: Array) -> Index:
        """The stratum of each cluster that has weight."""
        units = self.codes[:, 0]
        found = np.zeros(units.max() + 1, np.intp)
        found[units] = 0 if self.strata is None else self.strata
        return found[np.bincount(units, freq) > 0]

    def partial_sums(self, block: Array, freq: Array) -> Iterator[tuple[float, Array]]:
        """Two ways count twice the pairs of rows that share both clusters, so those are taken off
        once (Cameron, Gelbach and Miller, 2011)."""
        if self.strata is not None:
            yield 1.0, self._within_strata(block, freq)
            return
        signed = [(1, way) for way in self.codes.T]
        if not self.one_way:
            signed.append((-1, np.unique(self.codes, axis=0, return_inverse=True)[1].ravel()))
        for sign, labels in signed:
            count = _count(labels, freq)
            yield sign * count / max(count - 1, 1), sums_by(labels, block)

    def _within_strata(self, block: Array, freq: Array) -> Array:
        """``(s - mean) sqrt(m / (m - 1))`` for each sum s in a stratum of m units. A stratum's only
        unit is compared with the overall mean, 0, which overstates its variance."""
        units = self.codes[:, 0]
        sums = sums_by(units, block)[:, np.bincount(units, freq) > 0]
        strata = self._stratum_of_each(freq)
        m = np.bincount(strata)[strata]
        means = sums_by(strata, sums)[:, strata] / m
        return (sums - means * (m > 1)) * np.sqrt(m / np.maximum(m - 1, 1))

    def freedom(self, freq: Array) -> float:
        if self.strata is None:
            return min(self.counts(freq)) - 1.0
        return float(np.sum(self.units_by_stratum(freq) - 1))

    def blocks(self, count: int) -> Index:
        return np.unique(self.codes[:, 0], return_inverse=True)[1]

    def correlation(self, residuals: Array) -> float:
        """The mean correlation of two rows in one cluster, in the way that has the most."""
        squares = np.sum(residuals**2) + 1e-300
        found = 0.0
        for way in self.codes.T:
            sizes = np.bincount(way, residuals.any(axis=0))
            partners = sizes @ (sizes - 1) / max(sizes.sum(), 1)
            if partners:
                excess = np.sum(sums_by(way, residuals) ** 2) / squares - 1
                found = max(found, float(excess / partners))
        return min(found, 1.0)

    def design_effects(self, block: Array, correlation: float) -> Array:
        squares = np.sum(block**2, axis=1) + 1e-300
        of_sums = np.max([np.sum(sums_by(way, block) ** 2, axis=1) for way in self.codes.T], axis=0)
        return 1 + correlation * (of_sums / squares - 1)


@dataclass(frozen=True)
class Serial(Dependence):
    """Rows in the order of time. Their covariance is Newey and West's, over so many ``lags``."""

    lags: int

    @classmethod
    def of_length(cls, count: int) -> Self:
        """With a window of 1.3 sqrt(n) rows. That is longer than suits an estimate of the variance,
        and is what suits a test (Lazarus, Lewis, Stock and Watson, 2018)."""
        return cls(min(math.ceil(1.3 * math.sqrt(count)), count) - 1)

    def take(self, rows: Any) -> Self:
        return self

    def partial_sums(self, block: Array, freq: Array) -> Iterator[tuple[float, Array]]:
        """Two rows that are l apart share ``lags + 1 - l`` windows, which is Bartlett's weight."""
        window = self.lags + 1
        running = np.pad(block, [(0, 0), (window, self.lags)]).cumsum(axis=1)
        yield 1 / window, running[:, window:] - running[:, :-window]

    def freedom(self, freq: Array) -> float:
        """The number of windows that fit into the rows."""
        return max(np.count_nonzero(freq) / (self.lags + 1), 1.0)

    def blocks(self, count: int) -> Index:
        length = max(min(self.lags + 1, count // _FEWEST_BLOCKS), 1)
        return np.arange(count) // length

    def correlation(self, residuals: Array) -> float:
        """That of neighbouring rows. Rows that are l apart are taken to have its l-th power."""
        return max(autocorrelation(residuals), 0.0)

    def design_effects(self, block: Array, correlation: float) -> Array:
        # The filter gives z[t] + r z[t - 1] + r^2 z[t - 2] + ...: the lower half of R z.
        past = signal.lfilter([1], [1, -correlation], block, axis=1)
        return 2 * np.sum(block * past, axis=1) / (np.sum(block**2, axis=1) + 1e-300) - 1


def autocorrelation(residuals: Array) -> float:
    """The correlation of each row's residuals with those of the row before."""
    products = np.sum(residuals[..., 1:] * residuals[..., :-1])
    return float(products / (np.sum(residuals**2) + 1e-300))


def sums_by(labels: Index, block: Array) -> Array:
    """The sums of each line over the rows that share a label."""
    sums = np.array([np.bincount(labels, line) for line in block], float)
    return sums.reshape(len(block), labels.max() + 1)


def _count(labels: Index, freq: Array) -> int:
    return int(np.count_nonzero(np.bincount(labels, freq)))
