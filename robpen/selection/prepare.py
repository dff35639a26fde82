"""From the search's best mode to a problem: the loss's own fit, the scaling and the floor."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index, Mask, beyond, median
from robpen.columns.bulk import GROSS
from robpen.columns.passes import raw_block
from robpen.columns.scaled import Columns
from robpen.families import Rows
from robpen.kernels.cholesky import least_squares
from robpen.kernels.gram import weighted_gram
from robpen.losses import DensityPower
from robpen.selection.evidence import Working
from robpen.selection.rlars import rlars_start
from robpen.selection.search import Search
from robpen.selection.subsets import FEW_COLUMNS
from robpen.solver.descent import LOOSE, TIGHT, descend
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.problem import Problem, Solver
from robpen.solver.specification import Specification

# Discarded rows that disagree settle on the nearest of them in this many steps.
_REVIVALS = 6
# With up to this many rows, a few of them can make a minimum of their own.
_FEW_ENOUGH_TO_SWAY = 1000
# So many random halves of the rows are then tried as starts.
_HALVES = 8
# With fewer rows than this for each coefficient, the residuals are so much smaller than the errors
# that a divergence's sigma sheds sound rows, and then shrinks further.
_ROWS_EACH = 5
# That does not happen with up to this many coefficients.
_FEW_COEFFICIENTS = 10

#: "auto", "rlars", or coefficients for every column followed by the intercept's (NaN if open).
StartChoice = Literal["auto", "rlars"] | Array


def prepare(
    spec: Specification, found: Search, start: StartChoice = "auto", tolerance: float = TIGHT
) -> Problem:
    """Standardize by the rows that the search keeps, and fit the loss on its support."""
    rows = fitted_rows(spec, found)
    loss = spec.loss
    best = found.best
    at, gross = _revive(found)
    weights = rows.mass
    if loss.robustness and loss.family.weak_precision and gross.any():
        rows = replace(rows, gross=gross)
        for eta in np.atleast_2d(at.eta) / loss.family.spread(rows):
            weights = weights * (np.abs(eta - median(eta, rows.mass)) < GROSS)
    weights = weights * (at.inlier_probability > 0.5)
    weights = weights if weights.any() else rows.mass
    columns = Columns(
        spec.X,
        spec.groups,
        weights,
        spec.standardize,
        near=found.evidence.columns,
        together=spec.groups.with_parents(best.groups),
        levels=rows.levels,
    )
    columns.smoothing = smoothing_at(found, rows)
    rows = rows if rows.levels is None else replace(rows, anchor=at.eta)

    loss = loss.at_shape(best.shape)
    starting_loss = DensityPower(loss.family.starting_family(), loss.robustness)
    solver = Solver(Objective(starting_loss, rows), columns, spec.max_steps)
    chosen = columns.groups.present(best.groups)
    crowded = is_crowded(rows, best.size / columns.groups.count) and spec.spread is None
    held = best.scale if crowded and loss.robustness and loss.family.location else 0.0
    robust = solver.fit(chosen, *solver.project(chosen, at.eta, best.scale), None, held, tolerance)
    if loss.robustness and not loss.family.location and not columns.groups.free.any():
        robust = _lowest_minimum(solver, robust)
    floor = loss.family.scale_floor(robust.scale) * bool(loss.robustness)
    if loss != starting_loss:
        solver = replace(solver, objective=Objective(loss.calibrated(robust.scale), rows))
        robust = solver.fit(robust.groups, robust.coef, robust.scale, None, held, tolerance)
    solver = replace(solver, objective=solver.objective.at_shape(robust.shape))
    if robust.status is Status.COLLAPSED and robust.scale <= held * (1 + 1e-9):
        robust = replace(robust, status=Status.HELD)
    if isinstance(start, str) and start == "auto":
        return Problem(solver, robust, floor)
    lars = isinstance(start, str)
    chosen, eta, scale = (
        rlars_start(found.evidence.columns, _without_levels(rows, at))
        if lars
        else _given(spec, start)
    )
    chosen = columns.groups.present(chosen)
    return Problem(solver, robust, floor, solver.at(chosen, *solver.project(chosen, eta, scale)))


def smoothing_at(found: Search, rows: Rows) -> Array | None:
    """The curves' priors as a penalty on the mean loss. One that is not in the best support has
    the variance that its prior expects: that of one observation, shared among its columns."""
    groups = found.evidence.columns.groups
    best = found.best
    if groups.curved is None:
        return None
    information = rows.share @ (
        rowwise.size(found.rows.information) * found.rows.inlier_probability
    )
    precision = information * groups.sizes / groups.count
    precision[best.groups] = best.precision[groups.take(best.groups).bounds[:-1]]
    return (
        groups.curved
        * precision
        * found.evidence.family.variance_factor(best.scale)
        / rows.effective
    )


def fitted_rows(spec: Specification, found: Search) -> Rows:
    """The rows on which the search's best support is fitted, under the specification's spread."""
    rows = found.evidence.rows
    return (
        rows
        if rows.relative_sigma is spec.rows.relative_sigma
        else replace(rows, relative_sigma=spec.rows.relative_sigma)
    )


def is_crowded(rows: Rows, coefficients: float, rows_each: int = _ROWS_EACH) -> bool:
    """Whether the residuals of so many coefficients say little about the errors."""
    return coefficients + rows.absorbed > max(rows.n / rows_each, _FEW_COEFFICIENTS)


def _lowest_minimum(solver: Solver, fit: Fit) -> Fit:
    """The lowest minimum of the loss that is reached from a fit, or from random halves of the rows.

    Outside the linear model the loss is bounded, so with no columns to choose it can rank fits.
    """
    loss, rows = (solver.objective.loss, solver.objective.rows)
    fits = [fit]
    if (
        fit.status is Status.SEPARATED
        or len(fit.coef) > FEW_COLUMNS
        or len(rows.y) > _FEW_ENOUGH_TO_SWAY
        or rows.levels
        or fit.smoothing is not None
    ):
        return fit
    rng = np.random.default_rng(0)
    Z = solver.columns.take(fit.groups)
    for _ in range(_HALVES):
        half = replace(rows, freq=rows.freq * rng.choice([1e-3, 1.0], len(rows.y)))
        mild = Objective(DensityPower(loss.family, 0.05), half)
        coef = descend(mild, Z, fit.groups, fit.coef, fit.scale, steps=3).coef
        fits.append(descend(solver.objective, Z, fit.groups, coef, fit.scale, tolerance=LOOSE))
    sound = [found for found in fits if found.status is Status.CONVERGED] or [fit]
    best = min(sound, key=lambda found: round(loss.value(rows, found.eta, found.scale), 7))
    return fit if best is fit else solver.fit(best.groups, best.coef, best.scale)


def _revive(found: Search) -> tuple[Working, Mask]:
    """The rows at the best mode, once discarded ones have decided what no other row does; and
    which rows have a gross cell.

    Without a prior, a level whose rows are all discarded has no estimate at all.
    """
    evidence = found.evidence
    best = found.best
    at = found.rows
    Z = evidence.columns.take(best.groups)
    gross = beyond(Z, GROSS)
    lost = (at.inlier_probability < 0.5) & ~gross
    residual = at.residual
    coef = best.coef
    if not lost.any() or len(Z) <= evidence.columns.groups.intercept or at.eta.ndim > 1:
        return at, gross
    unit = evidence.family.unit(best.scale)
    kept = at.inlier_probability >= 0.5
    # The directions in which the kept rows do not move.
    values, vectors = np.linalg.eigh(weighted_gram(Z, kept * ~gross * evidence.rows.share))
    if values[0] > 1e-9:
        return at, gross
    free = vectors[:, values <= 1e-9].T
    moves = free @ Z[:, lost]
    moves *= np.abs(moves) > 1e-6
    residual = residual[lost]
    shift = np.zeros(len(free))
    for _ in range(_REVIVALS):
        weights = evidence.rows.mass[lost] / (1 + ((residual - shift @ moves) / unit) ** 2)
        shift = least_squares(moves, weights, residual)
    return evidence.working(best.groups, coef + shift @ free, best.scale, best.effects), gross


def _without_levels(rows: Rows, at: Working) -> Rows:
    return replace(rows, offset=at.shift, levels=None)


def _given(spec: Specification, start: Any) -> tuple[Index, Array, None]:
    """The support and the linear predictor of the user's coefficients, but no scale."""
    groups = spec.groups
    rows = spec.rows
    if groups.heredity is not None:
        start = np.append(groups.heredity.of_reported(np.nan_to_num(start))[:-1], start[-1])
    chosen = np.flatnonzero((groups.norms(start[groups.order]) > 0) & groups.free)
    used = groups.columns(np.union1d(groups.forced, chosen))
    eta = np.nan_to_num(start[used]) @ raw_block(spec.X, used) + rows.offset
    if np.isnan(start[-1]) and groups.intercept:
        eta += median(spec.loss.family.linearized(rows) - eta, rows.mass)
    return chosen, eta, None
