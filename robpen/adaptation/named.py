"""A spread that the user names. Its slopes are fitted on the best support, and then held."""

from dataclasses import replace

import numpy as np

from robpen.adaptation.spreads import with_term
from robpen.arrays import Index
from robpen.columns.spread import FITTED, Spread
from robpen.selection.prepare import smoothing_at
from robpen.selection.search import Search
from robpen.selection.selection_model import search
from robpen.solver.descent import LOOSE, TIGHT, FreeSpread, descend
from robpen.solver.objective import Fit, Objective
from robpen.solver.specification import Specification

# The spread and the support are fitted in turn, at most this often.
_ROUNDS = 2
# A row this many typical sigmas out has no say in the range of a spread's columns.
_BEYOND_ANY_SIGMA = 30.0


def search_named(
    spec: Specification, columns: Index | None, seed: int
) -> tuple[Specification, Search]:
    """Search the supports, with a spread along these columns if there are any."""
    found = search(spec, seed)
    if columns is not None:
        spec = replace(spec, spread=_first_spread(spec, found, columns))
    for _ in range(_ROUNDS if spec.spread is not None else 0):
        spec, fit = _with_fitted_spread(spec, found, LOOSE)
        found = search(spec, seed, (found, fit.coef, fit.scale))
        if np.array_equal(fit.groups, found.best.groups):
            break
    return replace(spec, loss=spec.loss.at_shape(found.best.shape)), found


def tuned(spec: Specification, found: Search) -> Specification:
    """The specification with the spread that minimizes the loss on the best support."""
    return spec if spec.spread is None else _with_fitted_spread(spec, found, TIGHT)[0]


def _first_spread(spec: Specification, found: Search, columns: Index) -> Spread | None:
    """The spread with no slopes yet."""
    rows = found.evidence.rows
    eta = found.rows.eta
    sizes = np.abs(found.evidence.family.residuals(rows, eta, found.best.scale))
    mass = rows.mass * (sizes <= max(_BEYOND_ANY_SIGMA, np.median(sizes)))
    spread = with_term(None, columns, spec.X, eta, mass, 2)
    if len(spread.columns):
        return spread
    if FITTED not in columns:
        raise ValueError("spread: its columns are constant, or differ in one row only.")
    return None


def _with_fitted_spread(
    spec: Specification, found: Search, tolerance: float
) -> tuple[Specification, Fit]:
    """The fit from the search's best mode. The effects of absorbed levels stay as they are."""
    assert spec.spread is not None
    best = found.best
    rows = found.evidence.rows
    if rows.levels is not None:
        rows = replace(rows, offset=found.rows.shift, levels=None)
    objective = Objective(spec.loss.at_shape(best.shape), rows)
    Z = found.evidence.columns.take(best.groups)
    smoothing = smoothing_at(found, rows)
    local = found.evidence.columns.groups.take(best.groups)
    roughness = None if smoothing is None else np.diag(smoothing[best.groups][local.owner])
    free = FreeSpread(spec.spread, spec.X)
    fit = descend(
        objective,
        Z,
        best.groups,
        best.coef,
        best.scale,
        quadratic=roughness,
        spread=free,
        tolerance=tolerance,
    )
    assert fit.spread is not None
    relative_sigma = fit.spread.relative_sigma(fit.spread.standardized(spec.X, fit.eta))
    spec = replace(spec, rows=replace(spec.rows, relative_sigma=relative_sigma), spread=fit.spread)
    return replace(spec, loss=spec.loss.at_shape(fit.shape)), fit
