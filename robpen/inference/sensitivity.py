"""The price and the worth of a loss: its efficiency and its worst-case influence."""

from dataclasses import replace
from typing import Any

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index, Mask
from robpen.families import Rows
from robpen.inference.reach import Reach
from robpen.inference.sandwich import Sandwich
from robpen.losses import Loss
from robpen.solver.objective import Fit

# Standardized residuals, dense near zero and reaching a million either way.
_FAR_PROBES = np.geomspace(50, 1e6, 100)
_PROBES = np.r_[-_FAR_PROBES[::-1], np.sinh(np.linspace(-4.5, 4.5, 1200)), _FAR_PROBES]
# The supremum over the rows is sought among this many for each coefficient, at either extreme.
_EXTREMES = 8


def efficiency(loss: Loss, rows: Rows, fit: Fit) -> float:
    """Maximum likelihood's variance as a share of the fit's, under the model, at a typical row."""
    rows, eta = typical_rows(rows, fit, 25)
    scale = fit.scale
    curvature, variance = loss.expected(rows, eta, scale)
    information = loss.family.fisher(rows, eta, loss.row_scale(eta, scale))[0]
    count = loss.family.predictors
    curvature, variance = (part.sum(axis=-1)[:count, :count] for part in (curvature, variance))
    information = np.reshape(np.sum(information + 0 * rows.y, axis=-1), (count, count))
    gain = curvature @ np.linalg.pinv(variance) @ curvature @ np.linalg.pinv(information)
    return min(float(np.trace(gain)) / count, 1.0)


def typical_rows(rows: Rows, fit: Fit, count: int) -> tuple[Rows, Array]:
    """Rows at evenly spaced quantiles of the linear predictor, among those that the fit keeps."""
    eta = fit.eta if fit.eta.ndim == 1 else np.linalg.norm(fit.eta, axis=0)
    kept = np.flatnonzero(
        fit.terms.robustness_weight >= min(0.01, fit.terms.robustness_weight.max())
    )
    kept = kept[:: 1 + len(kept) // 1000]
    ranks = ((np.arange(count) + 0.5) / count * len(kept)).astype(np.intp)
    index = kept[np.argpartition(eta[kept], ranks)[ranks]]
    return replace(rows.take(index), censored=None), fit.eta[..., index]


def _probes(loss: Loss, row: Rows, eta: Any, scale: float) -> Rows:
    """One row, repeated with responses that cover the family's range."""
    y = loss.family.probes(row, eta, scale, _PROBES)
    repeated = row.take(np.zeros(len(y), np.intp))
    return replace(repeated, y=y, freq=np.ones(len(y)), gross=None, weight=None, censored=None)


def _bounded(loss: Loss) -> bool:
    return loss.robustness > 0 or loss.family.bounded


def model_influence(
    loss: Loss, rows: Rows, eta: Array, scale: float, reach: Reach | None = None
) -> Array:
    """The influence on eta, and on the log of a free scale, when the data follow the model."""
    terms = loss.terms(rows, eta, scale)
    scores = np.atleast_2d(terms.score)
    if loss.family.free_scale:
        scores = np.vstack([scores, np.atleast_2d(terms.nuisance_score)[0]])
    if reach is not None:
        scores = np.where(reach.holds(loss.family.residuals(rows, eta, scale)), scores, 0.0)
    curvature = loss.expected(rows.take(slice(1)), eta[..., :1], scale)[0][:, :, 0]
    if eta.ndim > 1:
        return np.linalg.pinv(curvature) @ scores
    return scores / np.maximum(curvature.diagonal()[: len(scores)], 1e-300)[:, None]


def standardized_sensitivity(loss: Loss, rows: Rows, fit: Fit, reach: Reach | None) -> Array:
    """The largest influence over y at the median row: on eta, in standard deviations of one
    observation's estimate of it, and on a free scale, relative to that scale."""
    row, eta = typical_rows(rows, fit, 1)
    scale = fit.scale
    probes = _probes(loss, row, eta[..., 0], scale)
    curves = model_influence(loss, probes, np.repeat(eta, len(probes.y), axis=-1), scale, reach)
    if eta.ndim > 1:
        information = loss.family.fisher(row, eta, scale)[0][..., 0]
        return np.sqrt(np.sum(information @ curves * curves, axis=0).max(keepdims=True))
    curves = np.abs(curves)
    largest = curves.max(axis=1)
    if not _bounded(loss):
        largest[_rising(curves)] = np.inf
    largest[0] *= loss.family.precision(row, eta, scale)
    return largest


def _rising(curves: Array) -> Mask:
    """Which curves are still growing at the last probe."""
    return curves[:, -1] > 1.005 * curves[:, max(curves.shape[1] - 2, 0)]


def gross_error_sensitivity(sandwich: Sandwich, to_user: Array) -> Array:
    """For each parameter, the supremum of its influence over y, at the x that were observed."""
    equations = sandwich.equations
    loss = equations.objective.loss
    rows = equations.objective.rows
    fit = equations.fit
    Z = equations.within
    mapping = to_user @ sandwich.influence_of(np.eye(equations.size))
    largest = np.zeros(len(to_user))
    if sandwich.obstacle:
        return largest * np.nan
    roots = rowwise.root(rowwise.positive(equations.of_eta(equations.expected[1]), Z.shape[1]))
    reach = mapping[:, : len(fit.coef)] @ rowwise.stacked(roots, Z)
    for i in _extremes(reach) % Z.shape[1]:
        probes = _probes(loss, rows.take(slice(i, i + 1)), fit.eta[..., i], fit.scale)
        again = np.full(len(probes.y), i)
        spread = equations.spread_columns
        spread = None if spread is None else spread[:, again]
        curves = np.abs(mapping @ equations.at(probes, Z[:, again], fit.eta[..., again], spread))
        found = np.where(_rising(curves) & (not _bounded(loss)), np.inf, curves.max(axis=1))
        largest = np.maximum(largest, found)
    return largest


def _extremes(values: Array) -> Index:
    count = min(_EXTREMES, values.shape[1])
    ends = [np.argpartition(sign * values, count - 1, axis=1)[:, :count] for sign in (1, -1)]
    return np.unique(ends)
