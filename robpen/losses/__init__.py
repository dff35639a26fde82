"""Losses: each gives its value, its estimating functions and their expectations."""

from robpen.losses.base import Loss, Terms
from robpen.losses.bregman import BregmanDivergence
from robpen.losses.minimum_distance import MinimumDistance
from robpen.losses.power import DensityPower, LogDensityPower, RenyiPseudodistance

__all__ = [
    "BregmanDivergence",
    "DensityPower",
    "LogDensityPower",
    "Loss",
    "MinimumDistance",
    "RenyiPseudodistance",
    "Terms",
]
