"""The single numbers that sum up a fit."""

from typing import NamedTuple


class Figures(NamedTuple):
    """They are statsmodels', as ``inference.likelihood`` defines them."""

    #: The variance of an observation over the variance function; and that over the fit's own.
    variance: float
    inflation: float
    llf: float
    aic: float
    bic: float
    rsquared: float
