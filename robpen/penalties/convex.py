"""The lasso, ridge and their mixture."""

from dataclasses import dataclass, field

from robpen.arrays import Array
from robpen.penalties.base import Penalty


@dataclass(frozen=True)
class Lasso(Penalty):
    """``lam * |b|``."""

    def slope(self, size: Array, lam: Array) -> Array:
        return lam


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """``lam * (l1_ratio |b| + (1 - l1_ratio) b^2 / (2 s))``, with s a robust scale of y."""

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.l1_ratio <= 1:
            raise ValueError(f"l1_ratio must be between 0 and 1, not {self.l1_ratio}")

    def slope(self, size: Array, lam: Array) -> Array:
        return self.l1_ratio * lam

    @property
    def ridge(self) -> float:
        return 1 - self.l1_ratio


@dataclass(frozen=True)
class Ridge(ElasticNet):
    """``lam * b^2 / (2 s)``: the elastic net with no lasso part, which selects nothing."""

    l1_ratio: float = field(default=0, init=False, repr=False)
