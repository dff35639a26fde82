"""The posterior mode on one support, by the EM algorithm.

The E step gives each row its probability of coming from the fit, and estimates the priors'
variances. The M step is one step over all the blocks (see ``solver.blocks``), with the rows under
those weights. The score is the one that ``evidence`` states.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index
from robpen.families.base import Coupling
from robpen.families.shape import beside_scale, values_of
from robpen.selection.cells import Seen
from robpen.selection.mixture import Mixture, Weighed
from robpen.selection.support import Support
from robpen.selection.variances import Variances
from robpen.solver.blocks import Limits, MeanStep, Nuisance, NuisanceTerms, joint_step
from robpen.solver.predictors import Curvature, Predictors
from robpen.solver.stride import Stride

#: Scores that are this close are equal but for the tolerance of the fits.
TIE = 0.02
# A step that raises the score is halved, at most this often.
_HALVINGS = 3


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
    #: The coefficients of the absorbed levels, and their prior precisions.
    effects: Array
    effects_precision: Array
    #: The family's shape, if it has one.
    shape: Array | None = None
    #: The degrees of freedom that the curves' smoothness spares.
    spared: float = 0.0

    @property
    def size(self) -> float:
        """The number of coefficients, with each curve at its effective degrees of freedom."""
        return len(self.coef) - self.spared


class _Iterate(NamedTuple):
    """The coefficients of the columns and then of any levels, and the nuisance blocks."""

    coef: Array
    nuisance: Nuisance
    #: The degrees of freedom that each coefficient takes, and the mixture's shares.
    freedom: Array
    shares: Array | None = None

    def halfway_to(self, other: "_Iterate") -> "_Iterate":
        """The iterate that half of the step to another one reaches."""
        scale = math.sqrt(self.nuisance.scale) * math.sqrt(other.nuisance.scale)
        nuisance = Nuisance(self.nuisance.family, scale)
        nuisance = nuisance.with_others((self.nuisance.others + other.nuisance.others) / 2)
        return other._replace(coef=(self.coef + other.coef) / 2, nuisance=nuisance)


class _Expectation(NamedTuple):
    """What the E step finds at an iterate."""

    mode: Mode
    seen: Seen
    predictors: Predictors
    eta: Array
    weighed: Weighed
    #: How much each row counts, and its curvature in eta as far as it does.
    mass: Array
    weights: Array
    coupling: Coupling | None
    #: The priors' precisions, and the degrees of freedom that their variances take from the scale.
    precision: Array
    prior_freedom: float
    curvature: Curvature


class ModeSearch(NamedTuple):
    """The posterior of one support's parameters."""

    groups: Index
    support: Support
    mixture: Mixture
    variances: Variances
    #: Minus twice the log of the support's prior probability.
    prior: float
    #: What each coefficient's precision has in the curvature alone, to keep that invertible.
    least_precision: Array
    limits: Limits

    def run(self, coef: Array, scale: float, steps: int) -> Mode:
        """The mode from this start: where the score settles, or stands after so many steps."""
        columns = len(self.support.predictors)
        tolerance = TIE / 2 * max(columns / 10, 1) * max(math.sqrt(len(coef) - columns) / 10, 1)
        now = _Iterate(coef, Nuisance(self.mixture.family, scale), np.ones(len(coef)))
        at = self._expect(now)
        for _ in range(steps):
            new = self._maximize(now, at)
            at_new = self._expect(new)
            for _ in range(_HALVINGS):
                if at_new.mode.score <= at.mode.score + tolerance:
                    break
                new = now.halfway_to(new)
                at_new = self._expect(new)
            gain = at.mode.score - at_new.mode.score
            if gain > 0:
                now = new
                at = at_new
            if not gain > tolerance:
                break
        if not self.variances.of_curves.any():
            return at.mode
        shrunken = at.precision * at.curvature.variances()
        return replace(at.mode, spared=float(shrunken[self.variances.of_curves].sum()))

    def _expect(self, now: _Iterate) -> _Expectation:
        coef = now.coef
        family = now.nuisance.family
        scale = now.nuisance.scale
        rows = self.mixture.rows
        seen, predictors, eta, _ = self.support.see(family, coef, scale)
        weighed = self.mixture.weigh(seen.log_f, now.shares)
        mass = weighed.inlier_probability * rows.mass
        weights = mass * seen.ee
        coupling = family.coupling(rows, seen.closest, scale, 1.0)
        if coupling is not None:
            weights = weights * coupling.stiffness

        one_row = (mass.sum() + 1e-300) / (rowwise.size(weights).sum() + 1e-300)
        precision, of_variances, prior_freedom = self.variances.at(coef, now.freedom, one_row)
        ridge = precision + self.least_precision
        curvature = Curvature(predictors, weights, ridge)
        score = weighed.deviance + precision @ coef**2 + of_variances
        score += curvature.log_determinant + self.prior

        k = len(predictors)
        mode = Mode(
            groups=self.groups,
            coef=coef[:k],
            scale=scale,
            precision=precision[:k],
            deviance=weighed.deviance,
            score=float(score),
            effects=coef[k:],
            effects_precision=ridge[k:],
            shape=values_of(family),
        )
        of_rows = seen, predictors, eta, weighed, mass, weights, coupling
        return _Expectation(mode, *of_rows, precision, prior_freedom, curvature)

    def _maximize(self, now: _Iterate, at: _Expectation) -> _Iterate:
        rows = self.mixture.rows
        nuisance = now.nuisance
        family = now.nuisance.family
        gradient = at.predictors.total(at.mass * at.seen.e) - at.precision * now.coef
        step = at.curvature.solve(gradient)
        moved = at.predictors.at(step)
        if family.trust < np.inf:
            of_rows = rows.share, at.weighed.inlier_probability, at.weights
            reach = Stride.of(family, nuisance.scale, moved, at.eta, *of_rows).reach(family)
            step = reach * step
            moved = reach * moved
        freedom = np.maximum(1 - at.precision * at.curvature.variances(), 0.0)

        if family.free_scale or family.shape is not None:
            terms = self._nuisance_terms(nuisance, at, freedom)
            mean = MeanStep(at.predictors, at.weights, moved, at.curvature.regress)
            joint = joint_step(nuisance, terms, mean, self.limits, rows, at.seen.closest + moved)
            step = step + joint.following
            nuisance = joint.nuisance
        return _Iterate(now.coef + step, nuisance, freedom, at.weighed.shares)

    def _nuisance_terms(self, now: Nuisance, at: _Expectation, freedom: Array) -> NuisanceTerms:
        """The coefficients use up degrees of freedom, as in restricted maximum likelihood. Each
        adds sqrt(I / 2) to the gradient in the log scale, where I is a row's mean information about
        that. For normal errors I is 2."""
        rows = self.mixture.rows
        seen = at.seen
        mass = at.mass
        shape = now.family.shape
        scores = seen.t
        k = len(at.predictors)
        if now.family.free_scale:
            used = freedom[:k].sum() + at.prior_freedom
            used += self.support.freedom(freedom[k:], at.weights)
            information = mass * seen.tt
            total = mass.sum() + 1e-300
            scores = scores + used * math.sqrt(information.sum() / total / 2) / total
        if shape is not None:
            scores = beside_scale(scores, shape.scores(rows, seen.closest, now.scale))
            coupling = Coupling.of(shape.moments(rows, seen.closest, now.scale, 1.0), len(mass))
            return NuisanceTerms(scores @ mass, coupling.own @ mass, coupling.ratio)
        if at.coupling is None:
            return NuisanceTerms(scores @ mass, information.sum(), None)
        return NuisanceTerms(scores @ mass, information @ at.coupling.own, at.coupling.ratio)
