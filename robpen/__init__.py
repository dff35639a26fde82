"""Robust sparse regression with standard errors, intervals and influence diagnostics."""

from importlib.metadata import version

from robpen import datasets, densities, exceptions, penalties
from robpen.models import (
    DPD,
    Bregman,
    LogDPD,
    MDLasso,
    PenalizedModel,
    Renyi,
    bregman,
    dpd,
    log_dpd,
    md_lasso,
    renyi,
)
from robpen.results import Results

__version__ = version("robpen")

__all__ = [
    "DPD",
    "Bregman",
    "LogDPD",
    "MDLasso",
    "PenalizedModel",
    "Renyi",
    "Results",
    "bregman",
    "datasets",
    "densities",
    "dpd",
    "exceptions",
    "log_dpd",
    "md_lasso",
    "penalties",
    "renyi",
]
