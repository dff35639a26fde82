"""The robust marginal likelihood of a support, by Laplace's approximation.

The rows follow the mixture. The coefficients of the selected single columns share a multivariate
Cauchy prior that is worth one observation (Zellner and Siow, 1980), and each selected factor has
one of its own. Such a prior is a normal one whose variance is estimated, so what a column costs
follows the strength of the signal, and a factor pays only for the variation that it shows.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robpen.arrays import HUGE, Array, Index, clip
from robpen.columns.groups import Groups
from robpen.columns.scaled import Columns
from robpen.families import Family, Rows
from robpen.kernels.cholesky import invert, least_squares
from robpen.selection.mixture import Mixture, first_shares
from robpen.selection.prior import Prior
from robpen.solver.descent import Stride, scale_step

#: Scores that are this close are equal but for the tolerance of the fits.
TIE = 0.02
#: A row that is less likely to be sound than this is discarded.
HOPELESS = 1e-4
_MOST_STEPS = 60


@dataclass(frozen=True)
class Mode:
    """The most probable coefficients on a support, and the support's score."""

    groups: Index
    coef: Array
    scale: float
    #: Each coefficient's prior precision.
    precision: Array
    #: Minus twice the log of the mixture's likelihood at the mode.
    deviance: float
    #: Minus twice the log of the marginal likelihood times the prior. Lower is better.
    score: float


@dataclass(frozen=True)
class Working:
    """The rows at a fit, as the weighted least squares problem whose solution improves it."""

    eta: Array
    #: Each row's probability of being sound, and its information about eta if it is.
    sound: Array
    information: Array
    #: The step in eta that each row asks for.
    residual: Array

    @cached_property
    def z(self) -> Array:
        """The standardized residuals."""
        return clip(self.residual * np.sqrt(self.information), -HUGE, HUGE)


class _Variances:
    """The estimated variances of the coefficients: one for the single columns, one a factor."""

    def __init__(self, local: Groups, weak_precision: float) -> None:
        self._free = free = np.flatnonzero(local.free[local.owner])
        joint = local.sizes[local.owner[free]] > 1
        self._kind: Index = np.zeros(len(free), np.intp)
        self._width: Index = np.ones(min(len(free), 1), np.intp)
        if joint.any():
            labels = np.where(joint, local.owner[free], -1)
            _, first, self._kind = np.unique(labels, return_index=True, return_inverse=True)
            self._width = local.sizes[local.owner[free[first]]]
        self._fixed = weak_precision * (np.arange(len(local.order)) >= local.intercept)
        #: Which coefficients have no prior.
        self.flat = (self._fixed == 0) & ~local.free[local.owner]

    def at(self, coef: Array, spent: Array, unit: float) -> tuple[Array, float, float]:
        """Each coefficient's precision, what the variances add to the score, and the degrees of
        freedom that they take from the scale.

        ``spent`` is each coefficient's degrees of freedom, and ``unit`` one observation's variance
        in eta, which a term's columns share as the squared scale of their Cauchy prior.
        """
        freedom, units = np.bincount(self._kind, spent[self._free]) + 1, unit / self._width
        variance = (np.bincount(self._kind, coef[self._free] ** 2) + units) / freedom
        precision, each = self._fixed.astype(float), variance[self._kind]
        precision[self._free] = 1 / each
        ratio = variance / np.maximum(units, variance / HUGE**4)
        score = np.log(each).sum() + variance_cost(ratio, freedom).sum()
        return precision, score, (1 - 1 / ratio).sum()


def variance_cost(ratio: Any, freedom: Any) -> Array:
    """What it costs to integrate out a variance of ``ratio`` times the Cauchy prior's own."""
    return np.log(ratio * freedom / 2) + 1 / ratio


@dataclass(frozen=True)
class Evidence:
    """Scores the supports of one data set."""

    mixture: Mixture
    columns: Columns
    prior: Prior

    @property
    def family(self) -> Family:
        """The distribution of the sound rows."""
        return self.mixture.family

    @property
    def rows(self) -> Rows:
        """The rows."""
        return self.mixture.rows

    @cached_property
    def scale_range(self) -> tuple[float, float]:
        """The bounds of a free scale."""
        low, high = self.family.scale_range(self.rows)
        ceiling = self.family.scale_ceiling(self.rows, self.columns.groups.intercept)
        return low, max(min(high, ceiling), low) if self.mixture.robust else high

    def working(self, chosen: Index, coef: Array, scale: float) -> Working:
        """The rows at some coefficients."""
        family, rows = self.family, self.rows
        eta = coef @ self.columns.take(chosen) + rows.offset
        at, information = family.likelihood(rows, eta, scale), family.fisher(rows, eta, scale)[0]
        information = np.maximum(information, np.full(len(eta), 1e-250))
        sound = self.mixture.weigh(at.log_f, first_shares())[1]
        # The link's tangent is no guide to where a discarded row lies.
        limit = HUGE * family.unit(scale)
        residual = np.where(sound > HOPELESS, at.e / information, family.linearized(rows) - eta)
        return Working(eta, sound, information, clip(residual, -limit, limit))

    def near(self, chosen: Index, at: Working) -> Array:
        """The coefficients on a support that come closest to a fit, on the rows that it keeps."""
        weights = at.sound * (at.sound > HOPELESS) * at.information * self.rows.mass
        return least_squares(self.columns.take(chosen), weights, at.eta - self.rows.offset)

    @cached_property
    def outset(self) -> Mode:
        """The model with no terms. An intercept alone stays at the median, with the response's
        robust scale: the missing terms scatter the sound rows, which a fit might take for wrong."""
        groups = self.columns.groups
        coef = np.zeros(groups.sizes[groups.forced].sum())
        coef[: groups.intercept] = self.family.center(self.rows)
        rough = self.mixture.robust and len(coef) == groups.intercept
        return self.mode(groups.forced, coef, steps=0 if rough else _MOST_STEPS)

    def mode(
        self, chosen: Index, coef: Array, scale: float | None = None, steps: int = _MOST_STEPS
    ) -> Mode:
        """The mode that the EM algorithm reaches from ``coef``, with the priors' variances."""
        family, rows, Z = self.family, self.rows, self.columns.take(chosen)
        variances = _Variances(self.columns.groups.take(chosen), family.weak_precision)
        shares, prior, spent = first_shares(), self.prior(chosen), np.ones(len(coef))
        coef = clip(coef, -(HUGE**3), HUGE**3)
        eta, found = coef @ Z + rows.offset, list[Mode]()
        scale = self._bounded(family.first_scale(rows, eta) if scale is None else scale)
        tolerance = TIE / 2 * max(len(coef) / 10, 1.0)
        # A coefficient with no prior must not gain from rows that say nothing about it.
        least = (family.weak_precision or family.spread(rows) ** -2) * variances.flat
        while True:
            at, (ee, tt) = family.likelihood(rows, eta, scale), family.fisher(rows, eta, scale)
            deviance, sound = self.mixture.weigh(at.log_f, shares)
            mass = sound * rows.mass
            weights, kept = mass * ee, mass.sum() + 1e-300
            precision, score, tied = variances.at(coef, spent, kept / (weights.sum() + 1e-300))
            rooted = Z * np.sqrt(weights)
            covariance, log_determinant = invert(rooted @ rooted.T, precision + least)
            score += deviance + prior + log_determinant + float(precision @ coef**2)
            found.append(Mode(chosen, coef, scale, precision, deviance, float(score)))
            if len(found) > steps or (found[1:] and not abs(found[-2].score - score) > tolerance):
                break

            step = covariance @ (Z @ (mass * at.e) - precision * coef)
            moved = step @ Z
            if family.trust < np.inf:
                reach = Stride.of(family, scale, moved, eta, rows.share, sound, mass).reach(family)
                step, moved = reach * step, reach * moved
            coef, eta = coef + step, eta + moved
            spent = np.maximum(1 - precision * covariance.diagonal(), 0.0)
            if family.free_scale:
                # The coefficients use up degrees of freedom, as in restricted maximum likelihood.
                curvature = (mass * tt).sum() + 1e-100
                pull = mass @ at.t + (spent.sum() + tied) * (curvature / kept / 2) ** 0.5
                before, tie = scale, family.tie(rows, scale, 1.0)
                if tie is not None:
                    pull, curvature = pull - (weights * tie.ratio) @ moved, curvature * tie.left
                scale = scale_step(family, scale, pull / curvature, self.mixture.robust)
                if self.mixture.robust:
                    scale = family.supported_scale(rows, eta, len(coef), scale)
                scale = self._bounded(scale)
                if tie is not None:
                    step = covariance @ (Z @ (weights * tie.ratio)) * math.log(before / scale)
                    coef, eta = coef + step, eta + step @ Z
        return min(found, key=lambda mode: mode.score)

    def _bounded(self, scale: float) -> float:
        low, high = self.scale_range
        return min(max(scale, low), high) if self.family.free_scale else scale
