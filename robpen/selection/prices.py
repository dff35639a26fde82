"""The prices of terms, where the rows do not vary as the model says.

If a term's score has D times the variance that the model gives it, a column of noise gains D times
as much, and so must pay D times as much (Rao and Scott, 1981). D is the design effect.
"""

import math
from dataclasses import replace

import numpy as np

from robpen import rowwise
from robpen.arrays import BLOCK_CELLS, Array, Index
from robpen.columns import passes
from robpen.dependence import Dependence
from robpen.kernels.gram import weighted_gram
from robpen.levels import Absorbed
from robpen.selection.evidence import CLEAR
from robpen.selection.prior import ODDS, Prior
from robpen.selection.search import Search, explore

# The observed design effect of dependent rows is the mean over this many columns.
_PROBED = 50
# The dependence and the support are revised in turn, at most this often.
_ROUNDS = 5
# A price is only known roughly, so a term pays at least this share of it.
_LEAST_EFFECT = 0.5
# This share of its information is all that is left of a column that varies only in rows with none.
_ROUNDING = 1e-9


def for_unequal_variance(found: Search, seed: int) -> Search:
    """The search at each term's own design effect, as White's sandwich would judge the term."""
    evidence = found.evidence
    groups = evidence.columns.groups
    main = evidence.prior.main
    size = min(main[found.best.groups].sum(), main.sum() - 1)
    by_prior = evidence.prior.of_size(size + 1) - evidence.prior.of_size(size)
    # About what a term pays under the model. Noise gains 1 with each further dimension.
    price = np.where(main, by_prior, evidence.prior.odds).clip(0.0)
    price += math.log(evidence.rows.effective) + evidence.columns.dimensions * groups.count - 1
    return _at_extra_cost(found, evidence.prior, (_design_effects(found) - 1) * price, seed)


def _design_effects(found: Search) -> Array:
    """For each term, ``sum z^2 e^2 / sum z^2 i``, where a row has the centered cell z, the score e
    and the information i. With several columns, it is the mean eigenvalue of that ratio.

    A few rows may give a low one by chance. So it is at least 1, or else that of all the rows.
    """
    columns = found.evidence.columns
    rows = found.evidence.rows
    at = found.rows
    groups = columns.distinct
    mass = rows.mass * rows.relative
    scores = np.where(mass > 0, at.information * at.residual, 0.0)
    left = max(1 - (found.best.size + rows.absorbed) / rows.n, 0.5)
    observed = mass * scores**2 / left
    expected = mass * at.information
    vectors = np.array([observed, observed, expected, expected])
    powers = [passes.SIGNED, passes.SQUARED] * 2
    sums = passes.products(columns.X, vectors, columns.center[:-1], columns.scale[:-1], powers)
    mean = groups.intercept * sums[2] / expected.sum()
    under_observed = sums[1] - 2 * mean * sums[0] + mean**2 * observed.sum()
    under_expected = sums[3] - mean * sums[2]
    known = under_expected > _ROUNDING * sums[3]
    ratios = np.divide(under_observed, under_expected, np.ones(len(mean)), where=known)
    variances = columns.variances[groups.order]
    effects = groups.sums(np.append(ratios, 1.0)[groups.order] * variances)
    effects /= groups.sums(variances) + 1e-300
    for group in np.flatnonzero(groups.free & (groups.sizes > 1) & ~groups.curves):
        Z = columns.take(np.array([group]))
        Z -= groups.intercept * (Z @ expected / expected.sum())[:, None]
        inverse = np.linalg.pinv(weighted_gram(Z, expected), _ROUNDING, hermitian=True)
        effects[group] = np.sum(inverse * weighted_gram(Z, observed)) / len(Z)
    return np.maximum(effects, np.clip(observed.sum() / expected.sum(), _LEAST_EFFECT, 1.0))


def _at_extra_cost(found: Search, prior: Prior, cost: Array, seed: int) -> Search:
    best = found.best
    evidence = replace(found.evidence, prior=replace(prior, extra=prior.extra + cost))
    return explore(evidence, seed, (best.groups, best.coef, best.scale))


def for_dependence(found: Search, dependence: Dependence, seed: int) -> Search:
    """The search at each term's design effect under the dependence that its residuals show.

    Columns of noise take up some of that dependence. So it is measured again once they have left.
    """
    prior = found.evidence.prior
    groups = found.evidence.columns.groups
    price = found.evidence.columns.dimensions * groups.count - 1
    price += 2 * math.log(ODDS * prior.main.sum()) + math.log(found.evidence.rows.effective)
    for _ in range(_ROUNDS):
        cost = (_effects_of(dependence, found) - 1) * price
        if cost[groups.free].max() < CLEAR / 2:
            break
        before = found.best.groups
        found = _at_extra_cost(found, prior, cost, seed)
        if np.array_equal(before, found.best.groups):
            break
    return found


def _effects_of(dependence: Dependence, found: Search) -> Array:
    """Each term's design effect, which is at least 1.

    A working correlation among the rows says how the terms differ. One term's observed effect is
    too noisy for that, but their mean shows by how much the working correlation falls short.
    """
    evidence = found.evidence
    at = found.rows
    groups = evidence.columns.distinct
    rows = evidence.rows
    counted = rows.mass * at.inlier_probability
    weights = counted * rowwise.size(at.information)
    scores = np.atleast_2d(rowwise.times(at.information, at.residual))

    def centered(chosen: Index) -> Array:
        Z = evidence.columns.take(chosen, trimmed=True)
        if rows.levels is not None:
            return Absorbed(rows.levels, weights).within(Z)[0]
        return Z - groups.intercept * (Z @ weights / weights.sum())[:, None]

    effects = np.ones(len(groups))
    free = np.flatnonzero(groups.free)
    residuals = scores * np.sqrt(counted / rowwise.size(at.information))
    if correlation := dependence.correlation(residuals):
        pieces = 1 + groups.sizes[free].sum() * len(weights) // BLOCK_CELLS
        for part in np.array_split(free, min(pieces, len(free))):
            each = dependence.design_effects(centered(part) * np.sqrt(weights), correlation)
            effects[part] = groups.take(part).sums(each) / groups.sizes[part]

    narrow = free[groups.sizes[free] < _PROBED]
    probed = narrow[:: 1 + groups.sizes[narrow].sum() // _PROBED]
    Z = centered(probed)
    variances = Z**2 @ (weights * rows.relative)
    varies = variances > 0
    if not varies.any():
        return np.maximum(effects, 1.0)
    observed = [dependence.variances(Z * (counted * each), rows.freq) for each in scores]
    observed_effects = np.mean(observed, axis=0)[varies] / variances[varies]
    working_effects = np.repeat(effects[probed], groups.sizes[probed])[varies]
    shortfall = max(observed_effects.sum() / working_effects.sum(), 1.0)
    return np.maximum(effects * shortfall, 1.0)
