"""Distributions of the response given the linear predictor."""

from robpen.families.base import Family, Rows
from robpen.families.binomial import Binomial
from robpen.families.gamma import Gamma
from robpen.families.location import LocationScale
from robpen.families.negative_binomial import NegativeBinomial
from robpen.families.poisson import Poisson

__all__ = ["Binomial", "Family", "Gamma", "LocationScale", "NegativeBinomial", "Poisson", "Rows"]
