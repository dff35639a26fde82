"""Fitting the coefficients together with the scale, its spread and the family's shape.

The solver steps in the coefficients and the scale separately. That is too slow once a skewed
density or a share of zeros ties them to each other.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize

from robpen.arrays import Array, clip
from robpen.columns.spread import Spread
from robpen.families import Family, Rows

# The width of a difference, and the gradient at which a fit ends, both in standard errors.
_WIDTH, PRECISE, ROUGH = 1e-3, 1e-5, 0.05
# The scale moves by at most this factor, which keeps a fit from collapsing in one stride.
_FARTHEST = 1e4


@dataclass(frozen=True)
class Candidate:
    """A model on one support, at some values of its parameters."""

    X: Any
    #: The rows, but for their spread; and on them the standardized columns of the support.
    unstretched: Rows
    Z: Array
    family: Family
    coef: Array
    scale: float
    spread: Spread | None = None

    @cached_property
    def eta(self) -> Array:
        """The linear predictor."""
        return self.coef @ self.Z + self.unstretched.offset

    @cached_property
    def spread_columns(self) -> Array:
        """The standardized columns of the spread."""
        if self.spread is None:
            return np.zeros((0, len(self.eta)))
        return self.spread.standardized(self.X, self.eta)

    @cached_property
    def rows(self) -> Rows:
        """The rows, each with its own sigma."""
        return _stretched(self.unstretched, self.spread, self.spread_columns)


def _stretched(rows: Rows, spread: Spread | None, columns: Array) -> Rows:
    return replace(rows, stretch=None if spread is None else spread.stretch(columns))


#: From a family, rows, eta and a scale: a misfit in the units of minus the log
#: likelihood, and how fast each row lowers it along eta and along the log of its scale.
Misfit = Callable[[Family, Rows, Array, float], tuple[float, Array, Any]]


def fit_jointly(start: Candidate, misfit: Misfit, weights: Array, tolerance: float) -> Candidate:
    """The nearest minimum. The rows count about as much as their ``weights``.

    A spread along the fitted value keeps to the start's fitted values throughout.
    """
    family, Z, W, k = start.family, start.Z, start.spread_columns, len(start.coef)
    information, count = family.fisher(start.rows, start.eta, start.scale)[0], weights.sum()
    # In these coordinates, a unit is about a standard error in any direction.
    for_coef, for_spread = _whitener(Z, weights * information), _whitener(W, 2 * weights)
    first = k + len(W)
    # For the shape and the log scale: the value, its bounds, and its standard error in one row.
    origin: list[float] = []
    bounds: list[tuple[float, float, float]] = []
    if family.shape is not None:
        origin, bounds = [*origin, family.shape[1]], [*bounds, (*family.shape_range, 1.0)]
    differenced = range(first, first + len(origin))
    if family.free_scale:
        low, high = family.scale_range(start.rows)
        ends = max(low, start.scale / _FARTHEST), min(high, start.scale * _FARTHEST)
        origin = [*origin, math.log(start.scale)]
        bounds = [*bounds, (math.log(ends[0]), math.log(ends[1]), 1.0)]
    table = np.reshape(bounds, (-1, 3))
    unit = table[:, 2] / math.sqrt(count)
    limits = (table[:, :2] - np.array(origin)[:, None]) / unit[:, None]

    def candidate(x: Array) -> Candidate:
        others = origin + unit * x[first:]
        reshaped = family if family.shape is None else family.reshaped(float(others[0]))
        scale = start.scale
        if family.free_scale:
            scale = math.exp(others[-1])
        if family.free_scale and low > 0:
            # The units of a scale may depend on the shape. Its lower bound shows by how much.
            scale *= reshaped.scale_range(start.rows)[0] / low
        return replace(
            start,
            family=reshaped,
            coef=start.coef + for_coef @ x[:k],
            scale=scale,
            spread=start.spread and start.spread.moved(for_spread @ x[k:first]),
        )

    def at(x: Array) -> tuple[float, Array, Any]:
        now = candidate(x)
        rows = _stretched(start.unstretched, now.spread, W)
        return misfit(now.family, rows, now.eta, now.scale)

    def value_and_gradient(x: Array) -> tuple[float, Array]:
        (value, e, t), gradient = at(x), np.empty(len(x))
        gradient[:k] = -clip(Z @ e, -1e100, 1e100) @ for_coef
        if family.free_scale:
            gradient[k:first], gradient[-1] = -(W @ t) @ for_spread, -unit[-1] * t.sum()
        for j in differenced:
            # One side is enough for a rough fit. Neither leaves the bounds.
            up, down = x.copy(), x.copy()
            up[j] = min(x[j] + _WIDTH, limits[j - first, 1])
            down[j] = max(up[j] - _WIDTH * (1 + (tolerance < ROUGH)), limits[j - first, 0])
            ends = [value if abs(end[j] - x[j]) < 1e-12 else at(end)[0] for end in (up, down)]
            gradient[j] = (ends[0] - ends[1]) / (up[j] - down[j])
        return value, gradient

    found = optimize.minimize(
        value_and_gradient,
        np.zeros(first + len(origin)),
        method="L-BFGS-B",
        jac=True,
        bounds=[(None, None)] * first + limits.tolist(),
        options={"gtol": tolerance, "ftol": 0.0, "maxfun": 200, "maxcor": 20},
    )
    return candidate(found.x)


def _whitener(block: Array, weights: Array) -> Array:
    """The matrix that turns units of about a standard error into coefficients on the block."""
    block = clip(block, -1e3, 1e3)
    values, vectors = np.linalg.eigh((block * weights) @ block.T)
    return vectors / np.sqrt(np.maximum(values, 1e-6 * values.max(initial=0.0) + 1e-300))
