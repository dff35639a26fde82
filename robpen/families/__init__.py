"""Distributions of the response given the linear predictor."""

from robpen.densities.base import Moments
from robpen.families.base import Family, Likelihood
from robpen.families.beta_binomial import BetaBinomial
from robpen.families.binomial import Binomial
from robpen.families.censored import Censored
from robpen.families.gamma import Gamma
from robpen.families.location import LocationScale
from robpen.families.multinomial import Multinomial
from robpen.families.negative_binomial import NegativeBinomial
from robpen.families.ordinal import Ordinal
from robpen.families.poisson import Poisson
from robpen.families.rows import Rows
from robpen.families.tweedie import Tweedie
from robpen.families.zero_inflated import ZeroInflated

__all__ = [
    "BetaBinomial",
    "Binomial",
    "Censored",
    "Family",
    "Gamma",
    "Likelihood",
    "LocationScale",
    "Moments",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Rows",
    "Tweedie",
    "ZeroInflated",
]
