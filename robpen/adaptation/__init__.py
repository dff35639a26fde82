"""Which rows are wrong, and which of two fits is reported.

A divergence discounts whatever its model cannot explain, and so takes its own lack of fit for
contamination. This package tells the two apart.
"""

from robpen.adaptation.freedom import USUAL, Freedom
from robpen.adaptation.named import search_named, tuned
from robpen.adaptation.procedure import Verdict, adapt, with_alpha

__all__ = [
    "USUAL",
    "Freedom",
    "Verdict",
    "adapt",
    "search_named",
    "tuned",
    "with_alpha",
]
