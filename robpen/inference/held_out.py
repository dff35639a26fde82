"""How far the predictions of a selected or a dense fit err on rows that it has not seen.

Such a fit lies closer to its own rows than its degrees of freedom say, and may have the wrong
columns.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import Array, Index, Mask, spread
from robpen.columns.missing import lacking
from robpen.families import Family
from robpen.families.classes import Classes
from robpen.parallel import Workers
from robpen.selection.cross_validation import Split, folds, predicted
from robpen.selection.procedure import Estimate, Options, estimate
from robpen.solver.specification import Specification

# With this many folds, each fit has nearly all the rows, and so about the same errors.
_FOLDS = 10
# With this many rows for each candidate column, or for each column of a decisive fit, the
# selection costs next to nothing.
_ROWS_FOR_NO_COST = 20
# An error counts up to this many robust standard deviations.
_LARGEST_ERROR = 4.0


class HeldOut(NamedTuple):
    """Each row's linear predictors from a fit to the other folds; NaN if it lacks their cells."""

    eta: Array
    #: How far the mean of that fit's predictor lies from the mean over all the folds.
    drift: Array


def out_of_fold(
    fit_on: Callable[[Index], Estimate], spec: Specification, splits: list[Split], workers: Workers
) -> HeldOut:
    """Predict the test rows of each split by a fit to its training rows."""
    parts = workers.map(_one_fold, [(fit_on, spec, split) for split in splits], "held-out errors")
    back = np.argsort(np.concatenate([test for _, test in splits]))
    eta, level = (np.concatenate(each, axis=-1)[..., back] for each in zip(*parts, strict=True))
    return HeldOut(eta, level - level.mean(axis=-1, keepdims=True))


def _one_fold(
    fit_on: Callable[[Index], Estimate], spec: Specification, split: Split
) -> tuple[Array, Array]:
    """The test rows' linear predictors, and beside each the mean of the training rows'."""
    train, test = split
    found = fit_on(train)
    fit = found.reported
    rows = found.problem.objective.rows
    eta = predicted(spec, found.problem, [fit], test)[0]
    if spec.missing_cells is not None:
        eta = np.where(lacking(spec.missing_cells, found.needed)[test], np.nan, eta)
    # The columns are centered on the sound rows, so the intercept is that mean.
    level = found.problem.columns.groups.level(fit.coef)
    if rows.levels is not None and fit.effects is not None:
        level += rows.share @ rows.levels.at(fit.effects)
    return eta, np.broadcast_to(level, eta.shape)


def eta_variance(spec: Specification, options: Options, found: Estimate) -> float:
    """The variance of eta that the held-out errors of the whole procedure call for; 0 where the
    fit's own is to be trusted."""
    rows = found.problem.objective.rows
    fit = found.reported
    path = found.path
    shrunken = found.is_shrunken(fit)
    settled = found.search.decisive and np.array_equal(fit.groups, found.search.best.groups)
    settled = settled and _ROWS_FOR_NO_COST * found.problem.size(fit) <= rows.n
    if (
        path is None
        or isinstance(spec.loss.family, Classes)
        or (settled and not shrunken)
        or rows.n >= _ROWS_FOR_NO_COST * len(spec.groups.order)
    ):
        return 0.0
    if shrunken or options.splits:
        options = replace(options, lams=np.array([found.lam]), splits=())
    whole = spec.blocks()
    rng = np.random.default_rng(options.seed)
    splits = folds(min(_FOLDS, whole.max() + 1), 1, np.zeros(len(whole)), whole, rng)
    eta = out_of_fold(partial(_estimate_on, spec, options), spec, splits, options.workers).eta
    family = found.problem.objective.loss.family
    counted = ~np.isnan(eta) & (rows.mass > 0)
    if spec.loss.robustness:
        counted &= ~family.outliers(rows, fit.eta, fit.scale)
    return _excess(family, found, eta, counted) if counted.any() else 0.0


def _estimate_on(spec: Specification, options: Options, rows: Index) -> Estimate:
    return estimate(spec.on_rows(rows), options)


def _excess(family: Family, found: Estimate, eta: Array, counted: Mask) -> float:
    """By the method of moments, on the rows that the fit takes for sound."""
    rows = found.problem.objective.rows.take(counted)
    fit = found.reported
    mean = family.moderate_mean(eta[counted])
    scale = found.problem.objective.loss.row_scale(eta[counted], fit.scale)
    variance = family.row_variance(rows, mean, scale)
    z = family.residuals(rows, eta[counted], scale)
    if family.censorable:
        # The errors of log times need not have mean 0 or variance 1.
        z = special.ndtri(family.density.cdf(z).clip(1e-15, 1 - 1e-15))  # type: ignore[attr-defined]
    squares = np.minimum(np.abs(z), _LARGEST_ERROR * spread(z, rows.mass)) ** 2
    information = rows.share @ (family.mean_slope(eta[counted]) ** 2 / variance)
    return max(float(rows.share @ squares - 1) / float(information), 0.0)
