"""The default alpha: the usual one, or less where that would cost too much under the model."""

import numpy as np

from robpen.adaptation.freedom import USUAL
from robpen.columns.samples import ranked_rows
from robpen.losses import Loss
from robpen.losses.power import at_alpha
from robpen.selection.search import Search

# Neighbours among these differ by a few points of efficiency or more.
_ALPHAS = (USUAL, 0.2, 0.15, 0.1, 0.05)
# Under the model, a fit's errors may be 8% wider than those of maximum likelihood.
_LEAST_EFFICIENCY = 0.85
# The efficiency is the mean over this many sound rows.
_ROWS = 100


def affordable_alpha(loss: Loss, found: Search) -> float:
    """The largest alpha that is efficient at the search's best mode. Very dispersed counts and
    very rare events need less than the usual one."""
    family = loss.family
    rows = found.evidence.rows
    textbook = family.location and family.shape is None and rows.relative_sigma is None
    if textbook or family.predictors > 1:
        return USUAL
    efficient = (a for a in _ALPHAS if _efficiency(at_alpha(loss, a), found) >= _LEAST_EFFICIENCY)
    return next(efficient, _ALPHAS[-1])


def _efficiency(loss: Loss, found: Search) -> float:
    """Against maximum likelihood, ``J^2 / (K I)`` for the loss's curvature J and variance K and the
    information I. It is the harmonic mean of that for the signal and for any other column."""
    at = found.rows
    rows = found.evidence.rows
    some = ranked_rows(at.eta, rows.mass * (at.inlier_probability > 0.5) + 1e-300, _ROWS)
    eta = at.eta[some]
    information = at.information[some]
    signal = eta - np.average(eta, weights=information)
    squares = np.array([np.ones(len(some)), signal**2 + 1e-100])
    curvature, variance = loss.expected(rows.take(some), eta, found.best.scale)
    J = squares @ curvature[0, 0] + 1e-150
    costs = (squares @ variance[0, 0]) / J * (squares @ information) / J
    return float(1 / (np.mean(costs) + 1e-150))
