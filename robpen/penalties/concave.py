"""Penalties that leave large coefficients unshrunk."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from robpen.arrays import Array, clip
from robpen.penalties.base import Penalty


@dataclass(frozen=True)
class SCAD(Penalty):
    """Smoothly clipped absolute deviation: the lasso up to ``lam``, flat from ``a * lam``.

    Examples
    --------
    >>> SCAD(a=3.0).slope(np.array([0.5, 2.0, 4.0]), 1.0)
    array([1. , 0.5, 0. ])
    """

    a: float = 3.7
    shrinks_large: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not 2 < self.a < np.inf:
            raise ValueError(f"SCAD's a must be a number above 2, not {self.a}")

    def slope(self, size: Array, lam: Array) -> Array:
        return clip((self.a * lam - size) / (self.a - 1), 0.0, lam)


@dataclass(frozen=True)
class MCP(Penalty):
    """Minimax concave penalty: the lasso's slope at zero, fading to none at ``gamma * lam``."""

    gamma: float = 3.0
    shrinks_large: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not 1 < self.gamma < np.inf:
            raise ValueError(f"MCP's gamma must be a number above 1, not {self.gamma}")

    def slope(self, size: Array, lam: Array) -> Array:
        return np.maximum(lam - size / self.gamma, 0.0)


@dataclass(frozen=True)
class L0(Penalty):
    """The search's best support as such: a column is in at its full size, or out.

    Along its path, lambda is a hard threshold. Above the value that the best support has, columns
    leave as their coefficients fall short of it; below, they enter as their gradients exceed it.
    """

    shrinks: ClassVar[bool] = False
    shrinks_large: ClassVar[bool] = False

    def slope(self, size: Array, lam: Array) -> Array:
        return lam * (size == 0)

    @property
    def name(self) -> str:
        return "L0 (best subset)"
