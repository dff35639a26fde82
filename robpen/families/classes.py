"""What the families share whose response is one of several classes."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import Array, Index, Mask
from robpen.families.base import Family
from robpen.families.rows import Rows


class Classes(Family):
    """``y`` numbers the classes from 0. A mean is a probability for each class."""

    bounded: ClassVar[bool] = True
    classes: int

    @abstractmethod
    def log_mean(self, eta: Array) -> Array:
        """The log of each class's probability, with the rows last."""

    def own(self, rows: Rows) -> tuple[Index, Index]:
        """What picks each row's own class from such an array."""
        return rows.y.astype(np.intp), np.arange(len(rows.y))

    def mean(self, eta: Array) -> Array:
        return np.exp(self.log_mean(eta))

    def observed(self, rows: Rows) -> Array:
        return 1.0 * (np.arange(self.classes)[:, None] == rows.y)

    def variance(self, mean: Array, scale: Any) -> Array:
        return mean * np.maximum(1 - mean, 1e-17)

    def unexplained(self, rows: Rows, mean: Array, scale: Any) -> Array:
        return np.sum((self.observed(rows) - mean) ** 2, axis=0)

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return ~np.isin(rows.y, np.arange(self.classes)), "one of its classes"

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        return self.log_mean(eta).argmax(axis=0).astype(float)

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        return np.full(len(rows.y), -np.log(self.classes)), np.zeros(len(rows.y), dtype=bool)

    def probes(self, row: Rows, eta: Any, scale: float, z: Array) -> Array:
        return np.arange(self.classes, dtype=float)
