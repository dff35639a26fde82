"""Penalties that leave large coefficients unshrunk."""

from dataclasses import dataclass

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

    def __post_init__(self) -> None:
        if not 1 < self.a < np.inf:
            raise ValueError(f"SCAD's a must be a number above 1, not {self.a}")

    def slope(self, size: Array, lam: Array) -> Array:
        return clip((self.a * lam - size) / (self.a - 1), 0.0, lam)

    def sharper(self) -> tuple[Penalty, ...]:
        return SCAD(2.1), SCAD(1.1)


@dataclass(frozen=True)
class MCP(Penalty):
    """Minimax concave penalty: the lasso's slope at zero, fading to none at ``gamma * lam``."""

    gamma: float = 3.0

    def __post_init__(self) -> None:
        if not 1 < self.gamma < np.inf:
            raise ValueError(f"MCP's gamma must be a number above 1, not {self.gamma}")

    def slope(self, size: Array, lam: Array) -> Array:
        return np.maximum(lam - size / self.gamma, 0.0)

    def sharper(self) -> tuple[Penalty, ...]:
        return MCP(1.8), MCP(1.1)
