"""Student t errors."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from robpen.arrays import Array
from robpen.densities.base import Density


@dataclass(frozen=True)
class StudentT(Density):
    """Student's t with ``df`` degrees of freedom, scaled to variance 1."""

    df: float = 5.0

    @property
    def name(self) -> str:
        return f"t({self.df:g})"

    def check(self) -> None:
        if not 2 < self.df < math.inf:
            raise ValueError(f"errors: df must be above 2 for a finite variance, not {self.df}")

    def log_pdf(self, z: Array) -> Array:
        constant = math.log(self.df - 2) / 2 + special.betaln(0.5, self.df / 2)
        return -(self.df + 1) / 2 * np.log1p(z * z / (self.df - 2)) - constant

    def score(self, z: Array) -> Array:
        return (self.df + 1) * z / (self.df - 2 + z * z)

    def cdf(self, z: Array) -> Array:
        return special.stdtr(self.df, z * math.sqrt(self.df / (self.df - 2)))

    def quantile(self, probability: float) -> float:
        return float(special.stdtrit(self.df, probability) * math.sqrt(1 - 2 / self.df))
