"""Choosing alpha from the data (Warwick and Jones, 2005; Basak, Basu and Jones, 2021)."""

from dataclasses import dataclass, replace

import numpy as np

from robpen.adaptation import with_alpha
from robpen.arrays import Array, Index
from robpen.families.shape import at_shape
from robpen.inference.equations import Equations
from robpen.inference.sandwich import Sandwich
from robpen.losses.power import at_alpha
from robpen.selection.prepare import prepare
from robpen.selection.procedure import penalty_derivatives
from robpen.selection.search import Search
from robpen.solver.descent import LOOSE, descend
from robpen.solver.objective import Objective, Status
from robpen.solver.specification import Specification

# Zero is left out: one gross row would then decide the start and the scaling.
ALPHAS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0])
# The fits set out from an alpha that resists heavy contamination and is still efficient.
_SELECTING = 0.5


@dataclass(frozen=True)
class AlphaTable:
    """The unpenalized fits on one support at each alpha, and their estimated errors."""

    alpha: float
    columns: Index
    #: One row for each of ``ALPHAS``, in the user's units.
    coefs: Array
    scales: Array
    squared_bias: Array
    variance: Array


def choose_alpha(spec: Specification, found: Search) -> AlphaTable:
    """Minimize the estimated mean squared error of the standardized slopes.

    The bias is measured against a pilot: first the fit that they set out from, then each winner in
    turn, until the winner repeats. A pilot at alpha = 1 is so noisy that it often elects itself.
    """
    problem = prepare(with_alpha(spec, _SELECTING), found)
    columns = problem.columns
    robust = problem.robust
    chosen = robust.groups
    k = len(robust.coef)
    Z = columns.take(chosen)
    local = columns.groups.take(chosen)
    slopes = slice(local.lead * (k > local.lead), k)
    roughness = problem.solver.roughness(chosen)
    fits = []
    variance = np.full(len(ALPHAS), np.nan)
    for i, alpha in enumerate(ALPHAS):
        objective = Objective(
            at_alpha(problem.objective.loss, float(alpha)), problem.objective.rows
        )
        fit = descend(
            objective, Z, chosen, robust.coef, robust.scale, quadratic=roughness, tolerance=LOOSE
        )
        fit = replace(fit, smoothing=robust.smoothing, freedom=robust.freedom)
        fits.append(fit)
        if fit.status is Status.CONVERGED:
            equations = Equations(objective, lambda: Z, fit, penalty_derivatives(fit, None))
            covariance = Sandwich(equations, local).covariance
            variance[i] = covariance.diagonal()[slopes].sum()
    coefs = np.array([fit.coef for fit in fits])
    nearest = np.argmin(np.abs(ALPHAS - _SELECTING) + ~np.isfinite(variance))
    winner = int(nearest)
    seen = set()
    bias = np.full(len(ALPHAS), np.nan)
    while np.isfinite(variance).any() and winner not in seen:
        seen.add(winner)
        bias = np.sum((coefs - coefs[winner])[:, slopes] ** 2, axis=1)
        winner = int(np.nanargmin(bias + variance))
    return AlphaTable(
        float(ALPHAS[winner]),
        np.repeat(columns.reported_columns(chosen), columns.groups.count),
        columns.reported(chosen, coefs.T).T,
        np.array([at_shape(spec.loss.family, fit.shape).reported_scale(fit.scale) for fit in fits]),
        bias,
        variance,
    )
