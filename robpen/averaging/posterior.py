"""What the chains say about the terms, the coefficients and new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from robpen.arrays import HUGE, Array, Index, Mask, clip
from robpen.averaging.background import Background
from robpen.averaging.problem import Problem
from robpen.averaging.stacking import dense_share
from robpen.columns.groups import INTERCEPT
from robpen.columns.scaled import Columns, raw_block
from robpen.families import Family
from robpen.kernels.gibbs import Chain
from robpen.levels import Levels
from robpen.selection.search import Search

# Chains agree if no term's probability differs by more than the first number, and their fits by no
# more than the second, as a share of the posterior variance.
_APART, _FITS_APART = 0.12, 0.1
# This many draws are kept for the variances of predictions.
_DRAWS = 240


def agree(problem: Problem, chains: Sequence[Sequence[Chain]]) -> bool:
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
    return bool(np.ptp(inclusion, axis=0).max() <= _APART and between <= _FITS_APART * within)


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
    sound: Array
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
        problem: Problem,
        background: Background,
        chain: Chain,
        alone: Chain,
        residual: Array,
        settled: bool,
        rng: np.random.Generator,
    ) -> "Posterior":
        """The posterior from a chain, stacked with that of the background ``alone``.

        ``residual`` is each row's, when it is left out.
        """
        sites, pool, columns = problem.sites, problem.pool, found.evidence.columns
        share, rounds = dense_share(found, problem, chain, alone), len(chain.means)
        weights = np.repeat(
            [(1 - share) / rounds, share / len(alone.means)], [rounds, len(alone.means)]
        )
        means, draws, scalars = (
            np.vstack(both) for both in zip(chain[1:4], alone[1:4], strict=True)
        )
        sizes, variances = scalars[:, 0], scalars[:, 2]
        kept = np.searchsorted(np.cumsum(weights), (np.arange(_DRAWS) + 0.5) / _DRAWS)
        coefs = np.vstack([weights @ means, draws[kept]])
        features = problem.background(draws[kept], sizes[kept])
        features += problem.background_noise(sizes[kept], variances[kept], rng)
        features = np.vstack([weights @ problem.background(means, sizes), features])
        used = np.count_nonzero(chain.members, axis=0) > 0
        coefs, Z = coefs[:, used[pool.local.owner]], pool.Z[used[pool.local.owner]]

        levels = Levels(found.factors) if found.factors else None
        effects, between = np.zeros((len(coefs), 0)), 0.0
        if (absorbed := problem.absorbed) is not None:
            left = sites.target - problem.level - coefs @ Z - features @ background.features
            effects = absorbed.solve(absorbed.levels.total(left * absorbed.weights))
            noise = rng.standard_normal(effects[1:].shape) * np.sqrt(absorbed.inverse)
            effects[1:] += noise * np.sqrt(variances[kept, None])
            effects, between = (
                effects[:, : len(levels or ())],
                np.mean(np.sum(effects[1:, len(levels or ()) :] ** 2, axis=1)),
            )
        coefs[:, : columns.groups.intercept] += found.best.coef[: columns.groups.intercept]

        inclusion, if_in = _outside(found, problem, chain, residual)
        inclusion[pool.terms] = np.minimum(chain.inclusion / len(chain.members), 1.0)
        mean, square = chain.moments / chain.inclusion[pool.local.owner]
        if_in[:, columns.groups.positions(pool.terms)] = mean, np.maximum(square - mean**2, 0.0)
        return cls(
            family=sites.evidence.family,
            scale=sites.scale * float(weights @ variances) ** 0.5,
            sound=sites.sound,
            columns=columns,
            background=background,
            terms=pool.terms[used],
            members=chain.members[:, used],
            draws=Draws(
                coefs, features, effects, float(weights @ (sizes * variances)) * problem.unit
            ),
            levels=levels,
            between_clusters=float(between),
            inclusion=inclusion,
            dense=1 - float(chain.scalars[:, 3].mean()),
            if_in=if_in,
            settled=settled,
        )

    @cached_property
    def coef(self) -> Array:
        """The mean coefficient of every column, in the user's units; the intercept's is last."""
        groups, found = self.columns.groups, np.zeros(self.columns.X.shape[1] + 1)
        found[groups.columns(self.terms)] = self.columns.to_user(self.terms, self.draws.columns[0])
        found[INTERCEPT] -= self.background.center @ self._slopes[self.background.columns]
        return found + self._slopes

    @cached_property
    def coef_if_in(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of those coefficients, given that each is in."""
        groups, (mean, variance) = self.columns.groups, self.if_in
        found = np.zeros((2, len(self.coef)))
        found[:, groups.order] = (
            np.array([mean, np.sqrt(variance)]) / self.columns.scale[groups.order]
        )
        for group in np.flatnonzero(groups.free & (groups.sizes > 1)):
            own, both = (
                np.array([group]),
                np.union1d([0] * groups.intercept, [group]).astype(np.intp),
            )
            mapping = self.columns.to_user(both, np.eye(groups.sizes[both].sum()))
            mapping, at = mapping[groups.intercept :, groups.intercept :], groups.positions(own)
            columns, size = groups.columns(own), np.abs(mapping).max()
            found[0, columns] = mapping @ mean[at]
            found[1, columns] = size * np.sqrt((mapping / size) ** 2 @ variance[at])
            # A term's part of the background is not in those moments.
            found[0, columns] += self._slopes[columns]
        return found[0], found[1]

    @cached_property
    def _slopes(self) -> Array:
        found = np.zeros(self.columns.X.shape[1] + 1)
        found[self.background.columns] = self.background.slopes(self.draws.features[0])
        return found

    def eta_variance(self, X: Any, dummies: Any = None) -> Array:
        """The variance of eta in some rows, which have these ``dummies`` for the levels."""
        Z = self.columns.standardized(
            self.terms, raw_block(X, self.columns.groups.columns(self.terms))
        )
        features, unseen = self.background.on_rows(X)
        draws, found = self.draws, unseen * self.draws.background
        for at in np.array_split(np.arange(X.shape[0]), 1 + X.shape[0] // 10_000):
            etas = draws.columns @ Z[:, at] + draws.features @ features[:, at]
            etas = etas if dummies is None else etas + (dummies[at] @ draws.effects.T).T
            found[at] += np.mean(clip(etas[1:] - etas[0], -HUGE, HUGE) ** 2, axis=0)
        return found


def _outside(found: Search, problem: Problem, chain: Chain, residual: Array) -> tuple[Array, Array]:
    """The same figures for terms outside the pool, as if they were orthogonal to the fit."""
    columns, prior = found.evidence.columns, found.evidence.prior
    groups, (_, shared, variances, _) = columns.groups, chain.scalars.T
    inclusion, if_in = np.zeros(len(groups)), np.zeros((2, len(groups.order)))
    if len(problem.pool.terms) == len(groups.open):
        return inclusion, if_in
    weights, count = problem.weights, np.count_nonzero(chain.members, axis=1).mean()
    count = max(round(count) - len(groups.forced), 0)
    # The rows' residuals already hold what the background leaves unexplained.
    variance = max(float(weights @ residual**2) / problem.sites.count, float(variances.mean()))
    information, slab = weights.sum() / variance, float(np.median(shared * variances))
    if_in[1] = 1 / (information + 1 / slab)
    if_in[0] = columns.products(weights * residual) / variance * if_in[1]
    gains = groups.sums(if_in[0] ** 2 / if_in[1] - np.log1p(information * slab))
    cost = np.diff(problem.pool.size_cost)[min(count, len(problem.pool.size_cost) - 2)]
    inclusion[groups.free] = special.expit((gains - cost - prior.extra)[groups.free] / 2)
    return inclusion, if_in
