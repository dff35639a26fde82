"""The normal linear model that the sites give, in the form that the sampler takes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index, Mask
from robpen.averaging.sites import Cavity, Sites
from robpen.columns.groups import Groups
from robpen.kernels import sampler
from robpen.kernels.cholesky import invert
from robpen.kernels.ridge_walk import RidgeProblem, new_state
from robpen.levels import Absorbed
from robpen.selection.working_problem import whitened

# The background's variance over one observation's: none, at odds of 1 to 2; or on a grid under a
# half-Cauchy prior for its root. Spectra, which leave little noise, need the top of it.
_SIZES = np.append(0.0, 2.5 ** np.arange(-4, 19))
# The selected columns' variance, in the same unit.
_VARIANCES = 3.0 ** np.arange(-4, 20)
#: Each further term is this much less probable: the odds at which the probabilities are calibrated.
ODDS = 1.5
# The squared scale of the columns' Cauchy prior is this share of the evidence's. The selection
# looks for clear effects, whereas an average must give the small ones their due.
_SLAB = 0.1
# The other rows say nothing about a row that is alone in its level. Its prediction still errs by
# no more than this many times the spread of the response.
_VAGUEST = 10.0
# The background may use this many degrees of freedom for each of its columns.
_TOLD = 0.5
# A state has at most this share of the observations as columns.
_FULLEST = 0.5
# The sampler updates an inverse, whose rounding grows like the square of its condition
# number. So every coefficient has a prior precision of at least this share of the rows' weight,
# which shrinks it by as little, and leaves even an exact fit some error to weigh the supports by.
_WEAKEST = 1e-6


@dataclass(frozen=True)
class Pool:
    """The terms that may stand out from the background."""

    terms: Index
    local: Groups
    Z: Array
    #: For each column: its prior precision, whether that is drawn, and its part of the background.
    ridge: Array
    shared: Mask
    parts: Array
    #: What each term costs, and each number of them.
    term_cost: Array
    size_cost: Array


@dataclass(frozen=True)
class Position:
    """Where a chain stands: its terms, by their numbers in the design, and its grid points."""

    terms: Index
    places: Index


class SamplingProblem:
    """The pool and the target, weighted, and rotated to the background's principal axes."""

    def __init__(
        self, sites: Sites, pool: Pool, features: Array, level: Array, ridge: Array
    ) -> None:
        """``level`` is taken off the target. ``ridge`` is the prior precision of any levels."""
        self.sites = sites
        self.pool = pool
        self.level = level
        matrices = sites.weights
        self.features = features
        self.weights = rowwise.size(matrices)
        self._roots = rowwise.root(matrices)
        rows = sites.evidence.rows
        self.unit = sites.count / self.weights.sum()
        self.absorbed = None if rows.levels is None else Absorbed(rows.levels, self.weights, ridge)
        target = sites.target - level
        target = (
            self._whitened(target[None]) if target.ndim == 1 else rowwise.times(self._roots, target)
        )
        self._block = np.vstack([self._whitened(pool.Z), target.ravel()])
        features = self._whitened(features) * np.sqrt(self.unit)
        if features.shape[1] <= len(features) + len(self._block) // 2:
            values, self._axes = np.linalg.eigh(features.T @ features)
            values = np.maximum(values, 0.0)
            rest = self._block[:, :0]
            self.block = self._block @ self._axes
        else:
            values, vectors = _principal(features)
            self._axes = features.T @ (vectors / np.sqrt(values))
            along = self._block @ self._axes
            sizes, vectors = _principal(self._block - along @ self._axes.T)
            rest = vectors * np.sqrt(sizes)
            self.block = np.hstack([along, rest])
        self.eigenvalues = np.append(values, np.zeros(rest.shape[1]))
        #: The features' products with the axes, on the scale of a background of size 1.
        self.loadings = features @ self._axes
        flat = (
            np.count_nonzero(~(pool.local.free | pool.local.curves)[pool.local.owner])
            + rows.absorbed
        )
        self.observations = max(sites.count - flat, 2.0) * sites.evidence.family.linear

    def _whitened(self, block: Array) -> Array:
        if self.absorbed is None:
            return rowwise.stacked(self._roots, block)
        return whitened(self.absorbed, block)

    @cached_property
    def _model(self) -> sampler.Model:
        priors = np.sqrt(_SIZES) / (1 + _SIZES)
        priors[0] = priors.sum() / 2
        priors = np.log(priors) - np.log1p(np.outer(_SIZES, self.eigenvalues)).sum(axis=1) / 2
        # The background is of effects that are too small to be told singly. If the rows determined
        # most of them, it would stand in for terms that plainly belong.
        width = self.sites.evidence.prior.shares.sum()
        freedom = self.shrinkage(_SIZES).sum(axis=1)
        priors[(_SIZES > 0) & (freedom >= _TOLD * width)] -= 1e6
        # The columns are measured against all that they leave: the errors and the background.
        ratios = _SLAB * (1 + _SIZES[:, None] * bool(self.observations)) / _VARIANCES
        others = (np.log(ratios) - ratios) / 2
        others -= np.logaddexp.reduce(others, axis=1, keepdims=True)
        pool = self.pool
        block = np.ascontiguousarray(self.block)
        variances = np.minimum(_VARIANCES * self.unit, 1 / (_WEAKEST * self.weights.sum()))
        grids = _SIZES, priors, variances, others
        return sampler.Model(block, self.eigenvalues, pool.shared, pool.parts * self.unit, *grids)

    @cached_property
    def _ridge(self) -> Array:
        return np.maximum(self.pool.ridge, _WEAKEST * self.weights.sum())

    def run(self, start: Position, rounds: int, seed: int) -> tuple[sampler.Chain, Position]:
        """A chain, and where it ends."""
        pool = self.pool
        m = len(self.pool.ridge)
        terms = len(self.pool.terms)
        inside = np.isin(pool.terms, start.terms)
        places = start.places.copy()
        problem = RidgeProblem(
            np.empty((m, self.block.shape[1])),
            np.zeros(self.block.shape[1]),
            pool.local.bounds,
            self._ridge.copy(),
            pool.term_cost,
            pool.size_cost,
            self.sites.evidence.prior.main[pool.terms].astype(np.intp),
            np.zeros(0),
            np.zeros(0),
            np.empty((m, m)),
            np.zeros(m, dtype=bool),
            self.observations,
            *self.sites.evidence.columns.groups.parents_among(pool.terms),
        )
        room = min(
            m,
            max(
                int(_FULLEST * self.sites.count) * pool.local.count, pool.local.sizes[inside].sum()
            ),
        )
        chain = sampler.Chain(
            np.zeros((rounds * sampler.SWEEPS, terms), dtype=bool),
            np.zeros((rounds, m)),
            np.zeros((rounds, m)),
            np.zeros((rounds, 4)),
            np.zeros(terms),
            np.zeros((2, m)),
        )
        state = new_state(problem, room)
        rng = np.random.default_rng(seed)
        sampler.sample(self._model, problem, state, chain, inside, places, rng)
        return chain, Position(pool.terms[inside], places)

    def shrinkage(self, size: Array) -> Array:
        """The share of each axis that a background of each size takes up."""
        taken = np.multiply.outer(size, self.eigenvalues[: self._axes.shape[1]])
        return taken / (1 + taken)

    def fitted(self, coefs: Array, sizes: Array) -> Array:
        """The rotated fit of the columns and the background, for coefficients and their sizes."""
        used = coefs.reshape(-1, coefs.shape[-1]).any(axis=0)
        left = self.block[-1] - coefs[..., used] @ self.block[:-1][used]
        return self.block[-1] - left / (1 + sizes[..., None] * self.eigenvalues)

    def background(self, coefs: Array, sizes: Array) -> Array:
        """The mean of the features' coefficients, for each row of the columns' and its size."""
        left = (self.block[-1] - coefs @ self.block[:-1])[:, : self._axes.shape[1]]
        return (
            (left * (1 - self.shrinkage(sizes)) * sizes[:, None]) @ self.loadings.T * self.unit**0.5
        )

    def background_noise(self, sizes: Array, variances: Array, rng: np.random.Generator) -> Array:
        """Draws of those coefficients around that mean: from the prior, less what the rows tell."""
        prior = rng.standard_normal((len(sizes), len(self.loadings))) * np.sqrt(sizes[:, None])
        seen = prior @ self.loadings + rng.standard_normal((len(sizes), self._axes.shape[1]))
        prior -= (seen * (1 - self.shrinkage(sizes)) * sizes[:, None]) @ self.loadings.T
        return prior * np.sqrt(self.unit * variances[:, None])

    def cavity(self, chain: sampler.Chain, count: int) -> Cavity:
        """How the other rows predict each, in so many of the later states of a chain."""
        n = self.sites.target.size
        found = []
        axes = self._axes[:n]
        states = np.linspace(len(chain.means) - 1, len(chain.means) / 3, count)
        for t in states.astype(int):
            active = np.flatnonzero(chain.means[t])
            size, variance, inflation, _ = chain.scalars[t]
            taken = self.shrinkage(size)
            own = self.block[np.append(active, -1)]
            left = self._block[np.append(active, -1), :n] - (own[:, : len(taken)] * taken) @ axes.T
            ridge = np.where(self.pool.shared, 1 / variance, self._ridge)[active]
            inverse = invert(own[:-1] / (1 + size * self.eigenvalues) @ own[:-1].T, ridge)[0]
            hat = self._by_row(axes.T * taken[:, None], axes.T)
            hat += self._by_row(inverse @ left[:-1], left[:-1])
            mean, spread = self._left_out(hat, left[-1] - chain.means[t, active] @ left[:-1])
            found.append((mean, inflation * spread, inflation))
        return Cavity(*(np.array(part) for part in zip(*found, strict=True)))

    def _by_row(self, first: Array, second: Array) -> Array:
        """Each row's entry, or block, on the diagonal of ``first.T @ second``."""
        shape = len(first), self.pool.local.count, len(self.weights)
        found = np.einsum("kan,kbn->abn", first.reshape(shape), second.reshape(shape))
        return found if len(found) > 1 else found[0, 0]

    def _left_out(self, hat: Array, residual: Array) -> tuple[Array, Array]:
        """The mean and variance of eta without one of the observations that a row stands for."""
        family = self.sites.evidence.family
        rows = self.sites.evidence.rows
        share = 1 / np.maximum(rows.mass, 1.0)
        back = rowwise.inverse(self._roots)
        if hat.ndim == 1:
            hat = hat + (0.0 if self.absorbed is None else self.absorbed.leverage * self.weights)
            vaguest = (_VAGUEST * family.spread(rows)) ** 2
            remaining = np.maximum(1 - hat * share, hat / (self.weights * vaguest) + 1e-12)
        else:
            remaining = rowwise.plus(-hat * share, 1 + 1e-6)
        gain = rowwise.solve(remaining, hat)
        residual = residual.reshape(self.sites.target.shape)
        residual = rowwise.times(back, residual + share * rowwise.times(gain, residual))
        spread = rowwise.times(back, rowwise.transposed(rowwise.times(back, gain)))
        return self.sites.target - residual, spread


def _principal(block: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of the products among the rows, less those of no size."""
    values, vectors = np.linalg.eigh(block @ block.T)
    real = values > 1e-15 * values.max(initial=0.0) + 1e-300
    return values[real], vectors[:, real]
