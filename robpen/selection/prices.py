"""The prices of terms, where the rows do not vary as the model says.

If a term's score has D times the variance that the model gives it, a column of noise gains D times
as much, and so must pay D times as much (Rao and Scott, 1981). D is the design effect.
"""

import math
from dataclasses import replace

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index
from robpen.columns import passes
from robpen.levels import Absorbed
from robpen.selection.evidence import CLEAR
from robpen.selection.prior import ODDS
from robpen.selection.search import Search, explore

# The design effect of clusters is the mean over this many columns.
_PROBED = 50
# A price is only known roughly, so a term pays at least this share of it.
_LEAST_EFFECT = 0.5


def for_unequal_variance(found: Search, seed: int) -> Search:
    """The search at each term's own design effect, as White's sandwich would judge the term."""
    evidence = found.evidence
    groups = evidence.columns.groups
    size = min(groups.free[found.best.groups].sum(), groups.free.sum() - 1)
    by_prior = evidence.prior.of_size(size + 1) - evidence.prior.of_size(size)
    # About what a term pays under the model. Noise gains 1 with each further column.
    price = max(float(by_prior), 0.0) + math.log(evidence.rows.effective) + groups.sizes - 1
    return _at_extra_cost(found, (_design_effects(found) - 1) * price, seed)


def _design_effects(found: Search) -> Array:
    """For each term, the mean over its centered columns z of ``sum z^2 e^2 / sum z^2 i``, where a
    row has the score e and the information i.

    A few rows may give a low one by chance. So it is at least 1, or else that of all the rows.
    """
    columns, rows, at = found.evidence.columns, found.evidence.rows, found.rows
    groups, mass = columns.distinct, rows.mass * rows.relative
    scores = np.where(mass > 0, at.information * at.residual, 0.0)
    left = max(1 - (len(found.best.coef) + rows.absorbed) / rows.n, 0.5)
    observed, expected = mass * scores**2 / left, mass * at.information
    vectors = np.array([observed, observed, expected, expected])
    powers = [passes.SIGNED, passes.SQUARED] * 2
    sums = passes.products(columns.X, vectors, columns.center[:-1], columns.scale[:-1], powers)
    mean = groups.intercept * sums[2] / expected.sum()
    under_observed = sums[1] - 2 * mean * sums[0] + mean**2 * observed.sum()
    under_expected = sums[3] - mean * sums[2]
    # Rounding leaves nothing of a column that varies only in rows without information.
    known = under_expected > 1e-9 * sums[3]
    ratios = np.divide(under_observed, under_expected, np.ones(len(mean)), where=known)
    effects = groups.sums(np.append(ratios, 1.0)[groups.order]) / groups.sizes.clip(1)
    return np.maximum(effects, np.clip(observed.sum() / expected.sum(), _LEAST_EFFECT, 1.0))


def _at_extra_cost(found: Search, cost: Array | float, seed: int) -> Search:
    evidence, best = found.evidence, found.best
    prior = replace(evidence.prior, extra=evidence.prior.extra + cost)
    return explore(replace(evidence, prior=prior), seed, (best.groups, best.coef, best.scale))


def for_dependence(found: Search, clusters: Index, seed: int) -> Search:
    """The search at a higher price for each term, if the rows of a cluster depend on each other
    beyond their shared effect, as in a time series."""
    evidence, at = found.evidence, found.rows
    groups, rows = evidence.columns.groups, evidence.rows
    free = np.flatnonzero(groups.free & (groups.sizes < _PROBED))
    probed = free[:: 1 + groups.sizes[free].sum() // _PROBED]
    Z = evidence.columns.take(probed, trimmed=True)
    weights = rows.mass * at.sound * at.information
    scores = rowwise.times(at.information, at.residual)
    # Of several predictors, the first stands for all.
    weights, scores = (weights, scores) if groups.count == 1 else (weights[0, 0], scores[0])
    if rows.levels is not None:
        Z = Absorbed(rows.levels, weights).within(Z)[0]
    variances = Z**2 @ (weights * rows.relative)
    scores = (Z * (rows.mass * at.sound * scores))[variances > 0] / np.sqrt(
        variances[variances > 0, None]
    )
    if not len(scores):
        return found
    effect = max(
        np.mean([np.sum(np.bincount(way, score) ** 2) for score in scores]) for way in clusters.T
    )
    cost = (effect - 1) * (2 * math.log(ODDS * len(free)) + math.log(rows.effective))
    return found if cost < CLEAR / 2 else _at_extra_cost(found, cost, seed)
