"""What the chains say about the terms, the coefficients and new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from robpen import rowwise
from robpen.arrays import Array, Index, Mask, against_first
from robpen.averaging.background import Background
from robpen.averaging.problem import SamplingProblem
from robpen.columns.groups import INTERCEPT, Groups
from robpen.columns.scaled import Columns
from robpen.families import Family
from robpen.kernels.sampler import Chain
from robpen.levels import Levels
from robpen.selection.search import Search

# Chains agree if no term's probability differs by more than this.
_INCLUSIONS_APART = 0.12
# Nor may their fits differ by more than this share of the posterior variance.
_FITS_APART = 0.1
# This many draws are kept for the variances of predictions.
_DRAWS = 240


def agree(problem: SamplingProblem, chains: Sequence[Sequence[Chain]]) -> bool:
    """Whether the chains, each in its parts, say the same."""
    sweeps = sum(len(part.members) for part in chains[0])
    inclusion = np.array([sum(part.inclusion for part in chain) / sweeps for chain in chains])
    means, draws, scalars = (
        np.array([np.vstack([getattr(part, name) for part in chain]) for chain in chains])
        for name in ("means", "draws", "scalars")
    )
    between = problem.fitted(means, scalars[..., 0]).mean(axis=1).var(axis=0, ddof=1).sum()
    within = problem.fitted(draws, scalars[..., 0]).var(axis=1).mean(axis=0).sum()
    within += np.mean(problem.shrinkage(scalars[..., 0]).sum(axis=-1) * scalars[..., 2])
    return bool(
        np.ptp(inclusion, axis=0).max() <= _INCLUSIONS_APART and between <= _FITS_APART * within
    )


@dataclass(frozen=True)
class Draws:
    """The posterior mean, and then some draws, one in each row."""

    #: The coefficients of the pool's standardized columns, of the features and of any levels.
    columns: Array
    features: Array
    effects: Array
    #: The mean variance of the background.
    background: float


@dataclass(frozen=True)
class Posterior:
    """The average over the supports and the background."""

    family: Family
    #: The scale of the sound rows, and the probability that each row is one.
    scale: float
    inlier_probability: Array
    columns: Columns
    background: Background
    #: The terms that were ever in, and for each sweep which of them were.
    terms: Index
    members: Mask
    draws: Draws
    #: The large factors, and the variance of eta among any clusters.
    levels: Levels | None
    between_clusters: float
    #: Each term's probability of standing out, and that of there being a background.
    inclusion: Array
    dense: float
    #: By position among the groups: each standardized coefficient's mean and variance if it is in.
    if_in: Array
    settled: bool

    @classmethod
    def of(
        cls,
        found: Search,
        problem: SamplingProblem,
        background: Background,
        chain: Chain,
        residual: Array,
        settled: bool,
        rng: np.random.Generator,
    ) -> "Posterior":
        """The posterior from a chain.

        ``residual`` is each row's, when it is left out.
        """
        sites = problem.sites
        pool = problem.pool
        columns = found.evidence.columns
        sizes = chain.scalars[:, 0]
        variances = chain.scalars[:, 2]
        kept = ((np.arange(_DRAWS) + 0.5) / _DRAWS * len(sizes)).astype(np.intp)
        coefs = np.vstack([chain.means.mean(axis=0), chain.draws[kept]])
        features = problem.background(chain.draws[kept], sizes[kept])
        features += problem.background_noise(sizes[kept], variances[kept], rng)
        features = np.vstack([problem.background(chain.means, sizes).mean(axis=0), features])
        used = np.count_nonzero(chain.members, axis=0) > 0
        coefs = coefs[:, used[pool.local.owner]]
        Z = pool.Z[used[pool.local.repeated(1).owner]]

        levels = Levels(found.factors) if found.factors else None
        effects = np.zeros((len(coefs), 0))
        between = 0.0
        if (absorbed := problem.absorbed) is not None:
            left = sites.target - problem.level - coefs @ Z - features @ problem.features
            effects = absorbed.solve(absorbed.levels.total(left * absorbed.weights))
            noise = rng.standard_normal(effects[1:].shape) * np.sqrt(absorbed.inverse)
            effects[1:] += noise * np.sqrt(variances[kept, None])
            # The clusters' effects follow those of the large factors.
            effects, clusters = np.split(effects, [len(levels or ())], axis=1)
            between = np.mean(np.sum(clusters[1:] ** 2, axis=1))
        coefs[:, : columns.groups.lead] += found.best.coef[: columns.groups.lead]

        inclusion, if_in = _outside(found, problem, chain, residual)
        inclusion[pool.terms] = np.minimum(chain.inclusion / len(chain.members), 1.0)
        inclusion = _within_parents(columns.groups, inclusion)
        mean, square = chain.moments / chain.inclusion[pool.local.owner]
        if_in[:, columns.groups.positions(pool.terms)] = mean, np.maximum(square - mean**2, 0.0)
        return cls(
            family=sites.evidence.family,
            scale=sites.scale * float(variances.mean()) ** 0.5,
            inlier_probability=sites.inlier_probability,
            columns=columns,
            background=background,
            terms=pool.terms[used],
            members=chain.members[:, used],
            draws=Draws(coefs, features, effects, float(np.mean(sizes * variances)) * problem.unit),
            levels=levels,
            between_clusters=float(between),
            inclusion=inclusion,
            dense=1 - float(chain.scalars[:, 3].mean()),
            if_in=if_in,
            settled=settled,
        )

    @cached_property
    def coef(self) -> Array:
        """The mean coefficients, in the units of X: a line for each column, the intercept's last,
        with one for each linear predictor."""
        found = self._slopes.copy()
        count = self.columns.groups.count
        own = self.columns.to_user(self.terms, self.draws.columns[0]).reshape(-1, count)
        found[self.columns.distinct.columns(self.terms)] += own
        found[INTERCEPT] -= self.background.center @ self._slopes[self.background.columns]
        return found

    @cached_property
    def _to_user(self) -> Array:
        """From the linear predictors to the user's."""
        count = self.columns.groups.count
        return against_first(count) if count > 1 else np.ones((1, 1))

    @cached_property
    def coef_if_in(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of those coefficients, given that each is in."""
        groups = self.columns.groups
        mean, variance = self.if_in
        order = self.columns.distinct.order
        found = np.zeros((2, *self.coef.shape))
        found[0, order] = mean.reshape(len(order), -1) @ self._to_user.T
        found[1, order] = np.sqrt(variance.reshape(len(order), -1) @ self._to_user.T**2)
        found /= self.columns.scale[:, None]
        for group in np.flatnonzero(groups.free & (groups.sizes > groups.count)):
            own = np.array([group])
            both = np.array([0] * groups.intercept + [group])
            mapping = self.columns.to_user(both, np.eye(groups.sizes[both].sum()))
            mapping = mapping[groups.lead :, groups.lead :]
            at = groups.positions(own)
            columns = self.columns.distinct.columns(own)
            size = np.abs(mapping).max()
            moments = mapping @ mean[at], size * np.sqrt((mapping / size) ** 2 @ variance[at])
            found[:, columns] = np.reshape(moments, (2, len(columns), -1))
            # A term's part of the background is not in those moments.
            found[0, columns] += self._slopes[columns]
        return found[0], found[1]

    @cached_property
    def _slopes(self) -> Array:
        found = np.zeros((self.columns.X.shape[1] + 1, len(self._to_user)))
        features = self.draws.features[0].reshape(-1, len(self._to_user))
        found[self.background.columns] = self.background.slopes(features @ self._to_user.T)
        return found

    def by_predictor(self, features: Array) -> Array:
        """Draws of the features' coefficients, along the last axis, for the user's predictors."""
        return self._to_user @ features.reshape(-1, len(self._to_user), features.shape[-1])

    def in_user_units(self, columns: Index, own: Array, features: Array | None) -> Array:
        """Draws of the pool's and the features' coefficients, as those of some columns and then
        the intercept: by column, linear predictor and draw."""
        count = len(self._to_user)
        background = self.background
        found = np.zeros((len(columns) + 1, count, own.shape[-1]))
        line_of = np.full(len(self.columns.center), len(columns))
        line_of[columns] = np.arange(len(columns))
        lines = line_of[self.columns.distinct.columns(self.terms)]
        found[lines] = self.columns.to_user(self.terms, own).reshape(len(lines), *found.shape[1:])
        if features is not None and len(features):
            flat = self.by_predictor(features).reshape(len(background.columns), -1)
            slopes = background.slopes(flat)
            found[line_of[background.columns]] += slopes.reshape(-1, *found.shape[1:])
            found[-1] -= (background.center @ slopes).reshape(found.shape[1:])
        return found


def _within_parents(groups: Groups, inclusion: Array) -> Array:
    """The probabilities, of which none exceeds a parent's. Those of the sweeps may by chance."""
    if groups.heredity is None:
        return inclusion
    children, parents = groups.heredity.parents.nonzero()
    found = inclusion.copy()
    np.minimum.at(found, children, np.where(groups.sizes > 0, inclusion, 1.0)[parents])
    return found


def _outside(
    found: Search, problem: SamplingProblem, chain: Chain, residual: Array
) -> tuple[Array, Array]:
    """The same figures for terms outside the pool, as if they were orthogonal to the fit."""
    columns = found.evidence.columns
    prior = found.evidence.prior
    groups = columns.groups
    _, shared, variances, _ = chain.scalars.T
    inclusion = np.zeros(len(groups))
    if_in = np.zeros((2, len(groups.order)))
    if len(problem.pool.terms) == len(groups.open):
        return inclusion, if_in
    weights = problem.weights
    count = round(np.count_nonzero(chain.members & prior.main[problem.pool.terms], axis=1).mean())
    # The rows' residuals already hold what the background leaves unexplained.
    scores = rowwise.times(problem.sites.weights, residual)
    variance = float(np.sum(scores * residual)) / (problem.sites.count * groups.count)
    variance = max(variance, float(variances.mean()))
    information = weights.sum() / variance * columns.variances[groups.order]
    slab = float(np.median(shared * variances))
    if_in[1] = 1 / (information + 1 / slab)
    if_in[0] = columns.products(scores) / variance * if_in[1]
    gains = groups.sums(if_in[0] ** 2 / if_in[1] - np.log1p(information * slab))
    cost = np.diff(problem.pool.size_cost)[min(count, len(problem.pool.size_cost) - 2)]
    inclusion[groups.free] = special.expit(
        (gains - cost * prior.main - prior.extra)[groups.free] / 2
    )
    return inclusion, if_in
