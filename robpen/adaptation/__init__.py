"""Fitting the model of the sound rows, and the default alpha, to the data.

A divergence discounts whatever its model cannot explain, so too narrow a model gives a wrong answer
with small standard errors.
"""

from robpen.adaptation.procedure import adapt, settle, tuned, with_alpha
from robpen.adaptation.rivals import Freedom
from robpen.adaptation.robustness import USUAL, at_alpha

__all__ = ["USUAL", "Freedom", "adapt", "at_alpha", "settle", "tuned", "with_alpha"]
