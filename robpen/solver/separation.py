"""Estimates under separation, where the loss falls for ever along some directions.

Along those, some rows come to be predicted perfectly and lose their information. Every other
direction tends to a finite limit, which the remaining rows determine. So the fit is that limit,
except along the unbounded directions, where it is the fit under a weak prior.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from robpen.arrays import Array
from robpen.levels import Absorbed
from robpen.solver.descent import LOOSE
from robpen.solver.objective import Fit, Objective, Separation, Status
from robpen.solver.predictors import Predictors

# A direction is unbounded if the limit leaves it under this share of the information that it has
# under the prior. The others keep about all of theirs.
_LOST = 0.01
# The solver cannot follow a direction once it has far less than this share of the mean information.
_RESOLVED = 1e-8
# Newton's method moves such a level by about one unit a step.
_LEVEL_STEPS = 50


def localized(objective: Objective, Z: Array, limit: Fit, weak: Fit, ridge: Array | None) -> Fit:
    """The fit ``limit + P (weak - limit)``, where P projects onto the unbounded directions.

    With the informations A at the limit and B under the prior, those are the solutions V of
    ``A v = c B v`` whose c is about 0, and ``P = V V' B``.
    """
    assert weak.restraint is not None
    rows = objective.rows
    count = objective.loss.family.predictors
    through = np.zeros((len(Z), 0))
    if rows.levels is not None:
        absorbed = Absorbed(rows.levels, limit.terms.weight * rows.share)
        Z, through = absorbed.within(Z)
    predictors = Predictors(Z, count)
    at_limit, under_prior = (
        predictors.gram(fit.terms.weight * rows.share / weak.terms.divisor(rows))
        + (0.0 if ridge is None else ridge)
        for fit in (limit, weak)
    )
    under_prior = under_prior + weak.restraint
    under_prior += (_RESOLVED * under_prior.diagonal().mean() + 1e-300) * np.eye(len(under_prior))
    # A coefficient that a penalty holds at 0, or that the levels take up, has no direction.
    active = np.flatnonzero((limit.coef != 0) & np.repeat(Z.any(axis=1), count))
    block = np.ix_(active, active)
    shares, vectors = linalg.eigh(at_limit[block], under_prior[block])
    lost = shares < _LOST
    if not lost.any() and limit.status is Status.UNFINISHED:
        return limit
    if lost.all() or not lost.any():
        return replace(weak, status=Status.SEPARATED)
    directions = np.zeros((len(limit.coef), lost.sum()))
    directions[active] = vectors[:, lost]
    coordinates = directions.T @ under_prior

    step = directions @ (coordinates @ (weak.coef - limit.coef))
    eta = limit.eta + predictors.at(step)
    effects = limit.effects
    if effects is not None:
        effects = effects - step @ through
    return replace(
        limit,
        coef=limit.coef + step,
        eta=eta,
        terms=objective.loss.at_shape(limit.shape).terms(rows, eta, limit.scale),
        status=Status.SEPARATED,
        restraint=weak.restraint,
        effects=effects,
        separation=Separation(directions, coordinates, limit.eta),
    )


def with_finite_levels(objective: Objective, fit: Fit) -> Fit:
    """The fit, in which the absorbed levels that have run off, as one of only zeros does, stand at
    their modes under the weak prior. That is centered on the median of the other levels."""
    rows = objective.rows
    loss = objective.loss
    levels = objective.rows.levels
    precision = loss.family.weak_precision / objective.spread**2
    if levels is None or fit.effects is None or not precision:
        return fit
    information = loss.family.fisher(rows, fit.eta, fit.scale)[0]
    present = levels.total(rows.freq) > 0
    lost = levels.total(rows.freq * information) < _LOST * precision * levels.heights
    lost &= present
    if not lost.any():
        return fit

    center = fit.effects.copy()
    of_factor = np.repeat(levels.bounds[:-1], levels.sizes)
    for first in np.unique(of_factor[lost]):
        others = fit.effects[(of_factor == first) & present & ~lost]
        center[(of_factor == first) & lost] = np.median(others) if len(others) else 0.0
    effects = center.copy()
    ridge = precision * levels.heights**2
    loss = loss.at_shape(fit.shape)
    for _ in range(_LEVEL_STEPS):
        eta = fit.eta + levels.at(effects - fit.effects)
        terms = loss.terms(rows, eta, fit.scale)
        mass = rows.mass / terms.divisor(rows)
        gradient = levels.total(mass * terms.score) - ridge * (effects - center)
        step = lost * gradient / (levels.total(mass * terms.weight) * levels.heights + ridge)
        if np.abs(step * levels.heights).max() < LOOSE * objective.spread:
            break
        effects = effects + step / len(levels.factors)

    separation = fit.separation
    k = len(fit.coef)
    if fit.status is not Status.SEPARATED:
        separation = Separation(np.zeros((k, 0)), np.zeros((0, k)), fit.eta)
    separation = separation and replace(separation, levels=lost)
    return replace(fit, eta=eta, terms=terms, effects=effects, separation=separation)
