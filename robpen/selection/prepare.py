"""From a specification to a problem: the start, the scaling and the scale's floor."""

from dataclasses import replace
from typing import Literal

import numpy as np

from robpen.arrays import Array, median
from robpen.columns.scaled import Columns, raw_block
from robpen.selection.starts.auto import Start, plain_loss, robust_start
from robpen.selection.starts.pool import Pool
from robpen.selection.starts.rlars import rlars_start
from robpen.solver.descent import TIGHT, descend
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.problem import FLOOR, Problem
from robpen.solver.specification import Specification

# A row whose eta exceeds both this and this multiple of the typical eta says nothing about scale.
_FAR = 50.0
# A typical eta beyond this means separation.
_SEPARATED = 20.0
# A cell this many robust scales from the middle of its column is a gross value.
_GROSS = 50.0

#: "auto", "rlars", or coefficients for every column followed by the intercept's (NaN if open).
StartChoice = Literal["auto", "rlars"] | Array


def prepare(
    spec: Specification, start: StartChoice, seed: int, tolerance: float = TIGHT
) -> Problem:
    """Find the robust start and standardize by it. Solutions set out from ``start``."""
    rows = spec.rows
    forced = spec.groups.forced
    if spec.loss.robustness and not spec.loss.family.linear and len(forced) > spec.groups.intercept:
        gross = (np.abs(Pool.of(spec.X, spec.groups, forced).Z) > _GROSS).any(axis=0)
        rows = replace(rows, gross=np.asarray(gross) if gross.any() else None)
    robust = robust_start(spec.X, spec.groups, spec.loss, rows, seed, tolerance)
    objective = Objective(spec.loss.calibrated(robust.scale), rows)
    plain = plain_loss(spec.loss)
    weights = rows.freq * plain.terms(rows, robust.eta, robust.scale).kept
    if not plain.family.linear and plain.alpha:
        size = np.abs(robust.eta - median(robust.eta, rows.freq))
        typical = median(size, rows.freq)
        # Under separation every eta is large, and the weights mean nothing.
        weights = rows.freq if typical > _SEPARATED else weights
        weights = weights * (size <= _FAR * max(1.0, typical))
    columns = Columns(
        spec.X, spec.groups, weights if weights.any() else rows.freq, spec.standardize
    )
    # A dispersion is a variance, not a standard deviation.
    floor = FLOOR ** (1 if plain.family.linear else 2) * robust.scale
    floor *= bool(plain.alpha) and plain.family.name != "negative_binomial"

    placed = _place(objective, columns, robust)
    problem = Problem(objective, columns, placed, placed, floor, spec.max_steps)
    problem.settle_start(tolerance)
    if isinstance(start, np.ndarray):
        groups = columns.groups
        given = (groups.norms(start[groups.order]) > 0) & groups.free
        chosen = np.union1d(groups.forced, np.flatnonzero(given))
        used = spec.groups.columns(chosen)
        eta = np.nan_to_num(start[used]) @ raw_block(spec.X, used) + rows.offset
        if np.isnan(start[-1]) and groups.intercept:
            eta += median(plain.family.linearized(rows) - eta, rows.freq)
        other = Start(chosen, eta, np.nan)
    elif start == "rlars":
        other = rlars_start(spec.X, spec.groups, rows)
    else:
        return problem
    origin = _place(objective, columns, other)
    return Problem(objective, columns, problem.robust, origin, floor, spec.max_steps)


def _place(objective: Objective, columns: Columns, start: Start) -> Fit:
    """A start in standardized coefficients, on the columns that are not constant or repeated."""
    groups, offset = columns.groups, objective.rows.offset
    chosen = np.union1d(start.groups[groups.sizes[start.groups] > 0], groups.forced)
    Z = columns.take(chosen)
    coef = columns.project(Z, start.eta - offset)
    scale = objective.first_scale(coef @ Z + offset) if np.isnan(start.scale) else start.scale
    return replace(descend(objective, Z, chosen, coef, scale, steps=0), status=Status.CONVERGED)
