"""The model under which supports are compared, and the one under which the best is then fitted.

The selection model has every row, with missing cells integrated out and with a random effect for
each cluster and each selected large factor. The fit has the rows that are complete in the best
support, and no random effects.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robpen.arrays import Array, Index
from robpen.columns.bulk import Bulk, many
from robpen.columns.scaled import Columns
from robpen.dependence import Clusters
from robpen.kernels.cholesky import least_squares
from robpen.levels import REFERENCE, Factor, Levels
from robpen.selection.cells import Cells
from robpen.selection.evidence import CLEAR, HOPELESS, Evidence
from robpen.selection.local_search import AtMode
from robpen.selection.mixture import Mixture
from robpen.selection.prices import for_dependence, for_unequal_variance
from robpen.selection.prior import ODDS, Prior
from robpen.selection.search import Search, explore
from robpen.solver.specification import Specification

# The usual alpha resists about this share of wrong rows, if they stand out. If wrong cells spoil
# more, or many that do not stand out, their rows are set aside before the fit.
_RESISTED = 0.25


def robustly_scaled(spec: Specification) -> Columns:
    """The columns, standardized without their far cells."""
    groups = spec.groups
    mass = spec.rows.mass
    bulk = Bulk.of(spec.X, mass, groups.intercept)
    bulk = bulk if groups.heredity is None else groups.heredity.in_bulk(bulk)
    return Columns(spec.X, groups, mass, bulk=bulk)


def search(
    spec: Specification, seed: int, known: tuple[Search, Array, float] | None = None
) -> Search:
    """The best support, with its mode on the rows that it is fitted to.

    A ``known`` search, under another shape or spread, comes with coefficients and a scale for this.
    Only the surroundings of its best support are searched again.
    """
    rows = spec.rows
    groups = spec.groups
    scaled = robustly_scaled(spec)
    clusters = tuple(_random_clusters(spec, scaled))
    robust = spec.loss.robustness > 0

    def evidence(factors: tuple[Factor, ...]) -> Evidence:
        levels = Levels(factors + clusters) if factors or clusters else None
        mixture = Mixture(spec.loss.family.smoothed(), replace(rows, levels=levels), robust)
        columns = scaled.beside(Levels(factors)) if factors else scaled
        cells = Cells(spec.missing_cells, robust and bool(spec.unadjusted().groups.free.any()))
        return Evidence(mixture, columns, Prior.of(columns.groups), cells)

    taken = tuple(factor for factor in spec.factors if not factor.random)
    if known is not None:
        taken = known[0].factors
        found = explore(evidence(taken), seed, (known[0].best.groups, *known[1:]))
    else:
        found = explore(evidence(taken), seed)
        # A large factor is one more term, picked from among all of them.
        cost = 2 * math.log(ODDS * (groups.free.sum() + 1))
        for factor in (factor for factor in spec.factors if factor.random):
            wider = evidence((*taken, factor))
            if _promises(wider, found, cost):
                trial = explore(wider, seed)
                if trial.best.score + cost < found.best.score:
                    found = trial
                    taken = (*taken, factor)
    if spec.sandwich_prices and found.evidence.columns.groups.free.any():
        found = for_unequal_variance(found, seed)
    if spec.dependence is not None and found.evidence.columns.groups.free.any():
        found = for_dependence(found, spec.dependence, seed)
    return for_fit(replace(found, factors=taken), found.best.groups)


def _promises(wider: Evidence, found: Search, cost: float) -> bool:
    """Whether a factor pays on the best support; or on the empty one, as columns may mimic it."""
    return any(
        wider.mode(chosen, wider.near(chosen, found.evidence.at(mode))).score + cost
        < mode.score + CLEAR
        for mode in (found.best, found.outset)
        for chosen in [wider.columns.groups.present(mode.groups)]
    )


def _random_clusters(spec: Specification, columns: Columns) -> Iterator[Factor]:
    """A random effect for each way of clustering, unless a term of the model can take it up."""
    groups = columns.groups
    selects = spec.groups.free.any() and spec.loss.family.predictors == 1
    for way in spec.dependence.codes.T if isinstance(spec.dependence, Clusters) and selects else ():
        labels, codes = np.unique(way, return_inverse=True)
        # Only the clusters' own dummies can reproduce an arbitrary value for each.
        probe = np.sin(1.0 + codes**2)
        fitted = [
            np.bincount(factor.codes, probe)[factor.codes] / np.bincount(factor.codes)[factor.codes]
            for factor in spec.factors
        ]
        for group in np.flatnonzero(groups.free & (groups.sizes >= max(len(labels) - 1, 2))):
            Z = columns.take(np.union1d(groups.forced, [group]))
            fitted.append(least_squares(Z, columns.weights, probe) @ Z)
        alone = len(labels) == len(codes)
        if not alone and all(columns.weights @ (probe - each) ** 2 > 1e-10 for each in fitted):
            yield Factor(codes, np.full(len(labels), REFERENCE), random=True)


def for_fit(selection: Search, chosen: Index) -> Search:
    """The search under the selection model, seen from the rows on which a support is fitted."""
    evidence = selection.evidence
    mode = selection.mode(chosen)
    rows = evidence.rows
    fixed = tuple(replace(each, random=False) for each in selection.factors)
    at = selection.rows if mode is selection.best else evidence.at(mode)
    complete = evidence.cells.complete(evidence.columns.groups.columns(chosen))
    random = rows.levels is not None and any(factor.random for factor in rows.levels.factors)
    if mode is selection.best and at.Z is None and not random:
        return selection
    rows = replace(rows, levels=Levels(fixed) if fixed else None)
    if complete is not None:
        rows = replace(rows, freq=rows.freq * complete)
    of_fit = replace(evidence, mixture=replace(evidence.mixture, rows=rows), cells=Cells())
    if at.wrong.any() and rows.freq @ ~at.wrong > 2 * len(mode.coef):
        hidden = of_fit.working(mode.groups, mode.coef, mode.scale).inlier_probability > HOPELESS
        unnoticed = rows.freq @ (at.wrong & hidden) >= many(int(rows.n))
        if rows.share @ at.wrong > _RESISTED or unnoticed:
            rows = replace(rows, weight=rows.relative * ~at.wrong)
            of_fit = replace(of_fit, mixture=replace(of_fit.mixture, rows=rows))
    best = of_fit.mode(mode.groups, mode.coef, None if random else mode.scale)
    of_fit = of_fit.at_shape(best.shape)
    modes = {best.groups.tobytes(): best}
    return replace(selection, at_best=AtMode(of_fit, best), modes=modes, selected_by=selection)
