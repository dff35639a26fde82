"""The interface of a penalty."""

from abc import ABC, abstractmethod
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import Array

# One-sided differences of this relative width are exact for piecewise linear slopes.
_WIDTH = 1e-6


class Penalty(ABC):
    """A penalty p(t) on the size t of a coefficient, or on the norm of a group of them.

    A subclass needs only ``slope``, which must not rise with the size.
    """

    #: Whether ``level`` reads the pilot fit.
    adaptive: ClassVar[bool] = False
    #: Whether it shrinks the coefficients that it keeps, and whether the large ones too.
    shrinks: ClassVar[bool] = True
    shrinks_large: ClassVar[bool] = True

    @abstractmethod
    def slope(self, size: Array, lam: Array) -> Array:
        """The derivative p'(size), without any ridge part. ``lam`` has one entry per size."""

    def level(self, lam: Array, pilot: Array, spread: float) -> Array:
        """Each group's own lambda, given its size in a pilot fit and a robust scale of y."""
        return lam

    @property
    def ridge(self) -> float:
        """The share of lambda that multiplies size^2 / (2 spread)."""
        return 0.0

    def curvature(self, size: Array, lam: Array) -> Array:
        """The second derivative p''(size); at a knot, the more negative of the two."""
        step = _WIDTH * size
        here = self.slope(size, lam)
        up, down = self.slope(size + step, lam) - here, here - self.slope(size - step, lam)
        return np.minimum(up, down) / step

    @property
    def name(self) -> str:
        """What the summary calls this penalty."""
        settings: Any = fields(self) if is_dataclass(self) else ()
        values = {field.name: getattr(self, field.name) for field in settings}
        shown = [f"{key}={value:g}" for key, value in values.items() if isinstance(value, float)]
        return type(self).__name__ + (f"({', '.join(shown)})" if shown else "")
