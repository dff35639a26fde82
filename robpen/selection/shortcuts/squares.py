"""A robust fit with normal errors as weighted least squares."""

import numpy as np

from robpen.arrays import HUGE, Array, clip
from robpen.densities import Normal
from robpen.losses import Loss
from robpen.losses.power import PowerLoss
from robpen.solver.problem import Problem


def is_squares(loss: Loss) -> bool:
    """Whether a loss is least squares, once the rows' robustness weights are given."""
    return isinstance(loss, PowerLoss) and getattr(loss.family, "density", None) == Normal()


def square_weights(problem: Problem, eta: Array, scale: float) -> Array:
    """For each line of ``eta``, the weights under which least squares has the loss's gradient."""
    rows = problem.objective.rows
    loss = problem.objective.loss
    again = rows.take(np.tile(np.arange(len(rows.y)), len(eta)))
    flat = eta.ravel()
    terms = loss.terms(again, flat, scale)
    weights = terms.robustness_weight * loss.family.fisher(again, flat, scale)[0]
    residual = clip(again.y - flat, -HUGE, HUGE) * (weights > 0)
    unit = (terms.score @ residual + 1e-300) / (weights @ residual**2 + 1e-300)
    return weights.reshape(eta.shape) * rows.share * (unit / terms.divisor(again))
