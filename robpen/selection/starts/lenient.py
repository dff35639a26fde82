"""Weights under which discarded rows have a say again, in case a column explains them."""

from collections.abc import Iterator

import numpy as np

from robpen.arrays import HUGE, Array, clip
from robpen.losses import DensityPower
from robpen.solver.objective import Fit, Objective

# Huber's weights keep every row's pull, up to this many standard deviations.
_HUBER = 1.5
# The second view takes sigma to be this many times as large.
_WIDER = 3.0


def lenient_views(objective: Objective, fit: Fit) -> Iterator[tuple[Array, Array]]:
    """Pairs of weights and working residuals.

    In the first every row pulls, but boundedly. The second, for the linear model, still ignores
    gross rows: they would drown a column whose few nonzeros look like moderate outliers.
    """
    rows, family = objective.rows, objective.loss.family
    terms = DensityPower(family, 0.0).terms(rows, fit.eta, fit.scale)
    information = np.maximum(terms.weight, 1e-100)
    z, residuals = np.abs(terms.score) / np.sqrt(information), terms.score / information
    if not family.linear:
        far = clip(family.linearized(rows) - fit.eta, -HUGE, HUGE)
        residuals = np.where(z > _HUBER, far, residuals)
    yield information * _HUBER / np.maximum(z, _HUBER), residuals
    if family.linear:
        yield information * objective.loss.terms(rows, fit.eta, _WIDER * fit.scale).kept, residuals
