"""The most resistant fit on one support."""

from dataclasses import replace

import numpy as np

from robpen.arrays import Array, Index
from robpen.losses import DensityPower
from robpen.selection.starts.search import Search
from robpen.selection.starts.subsets import s_estimate
from robpen.solver.objective import Fit, Objective, Status

#: Random subsets of the rows are of use for up to this many columns.
FEW_COLUMNS = 25
# Random halves of the rows give a generalized linear model this many more starts.
_HALVES = 8


def most_resistant(search: Search, chosen: Index, fits: list[Fit], rng: np.random.Generator) -> Fit:
    """The best fit on the groups ``chosen``, from ``fits`` and from random subsets of the rows."""
    known = np.array([search.pool.groups.carry(fit.groups, fit.coef, chosen) for fit in fits])
    if not search.objective.loss.robustness or not len(chosen):
        return search.settle(chosen, known[0])
    if search.objective.loss.family.linear:
        return _from_s_estimate(search, chosen, known, rng)
    return _lowest_minimum(search, chosen, known, rng)


def _from_s_estimate(search: Search, chosen: Index, known: Array, rng: np.random.Generator) -> Fit:
    """The divergence cannot rank linear fits: its lowest minimum may run through the outliers."""
    pool, objective = search.pool, search.objective
    usable = np.asarray(~pool.suspect[pool.groups.positions(chosen)].any(axis=0))
    subsets = rng if known.shape[1] <= 2 * FEW_COLUMNS else None
    least = objective.scale_range[0]
    coef, scale = s_estimate(pool.block(chosen), objective.rows, known, usable, least, subsets)
    fit = search.settle(chosen, coef, scale)
    if fit.status is not Status.COLLAPSED:
        return fit
    # With few rows for each column, the S-scale can be so small that it starts a collapse.
    wider = search.settle(chosen, coef, 3 * scale)
    return wider if wider.status is Status.CONVERGED else fit


def _lowest_minimum(search: Search, chosen: Index, known: Array, rng: np.random.Generator) -> Fit:
    loss, rows = search.objective.loss, search.objective.rows
    fits = [search.settle(chosen, coef) for coef in known]
    for _ in range(_HALVES * (known.shape[1] <= FEW_COLUMNS)):
        half = replace(rows, freq=rows.freq * rng.choice([1e-3, 1.0], len(rows.y)))
        mild = replace(search, objective=Objective(DensityPower(loss.family, 0.05), half))
        fits.append(search.settle(chosen, mild.settle(chosen, known[0], steps=3).coef))

    def standing(fit: Fit) -> tuple[bool, float]:
        return fit.status is not Status.CONVERGED, loss.value(rows, fit.eta, fit.scale)

    return min(fits, key=standing)
