"""The model classes and their formula functions."""

from robpen.models.base import PenalizedModel
from robpen.models.divergences import DPD, Bregman, LogDPD, MDLasso, Renyi

dpd = DPD.from_formula
log_dpd = LogDPD.from_formula
renyi = Renyi.from_formula
md_lasso = MDLasso.from_formula
bregman = Bregman.from_formula

__all__ = [
    "DPD",
    "Bregman",
    "LogDPD",
    "MDLasso",
    "PenalizedModel",
    "Renyi",
    "bregman",
    "dpd",
    "log_dpd",
    "md_lasso",
    "renyi",
]
