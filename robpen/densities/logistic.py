"""Logistic errors."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from robpen.arrays import Array
from robpen.densities.base import Density

_SCALE = math.sqrt(3) / math.pi


@dataclass(frozen=True)
class Logistic(Density):
    """The logistic density with variance 1."""

    def log_pdf(self, z: Array) -> Array:
        size = np.abs(z) / _SCALE
        return -size - 2 * np.log1p(np.exp(-size)) - math.log(_SCALE)

    def score(self, z: Array) -> Array:
        return np.tanh(z / (2 * _SCALE)) / _SCALE

    def cdf(self, z: Array) -> Array:
        return special.expit(z / _SCALE)

    def quantile(self, probability: float) -> float:
        return float(_SCALE * special.logit(probability))
