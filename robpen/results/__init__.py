"""A finished fit, labelled in the user's names and units."""

from robpen.report.choice import PathResults
from robpen.results.average import Average
from robpen.results.class_prediction import ClassPrediction
from robpen.results.influence import Influence
from robpen.results.margins import MarginalEffects
from robpen.results.prediction import Prediction
from robpen.results.results import Results
from robpen.results.validation import Validation

__all__ = [
    "Average",
    "ClassPrediction",
    "Influence",
    "MarginalEffects",
    "PathResults",
    "Prediction",
    "Results",
    "Validation",
]
