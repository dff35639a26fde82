"""Each row's likelihood as a normal one in eta, as in expectation propagation (Minka, 2001).

A row is judged by how the others predict it. It counts as far as it is then likely to be sound.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robpen import rowwise
from robpen.arrays import HUGE, Array, Mask, clip
from robpen.families import Family, Rows
from robpen.families.bulk import student
from robpen.families.linked import Linked
from robpen.families.location import standardized
from robpen.kernels.cholesky import least_squares
from robpen.selection.cells import with_error_in_eta
from robpen.selection.evidence import CLEAR, HOPELESS, Evidence, Working
from robpen.solver.blocks import Nuisance, scale_step

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
# A row keeps this share of a typical weight, so that its prediction can still be read off.
_LEAST_WEIGHT = 1e-9
# Where a row's likelihood is nearly straight, its site is curved to lie within so many units.
_FARTHEST_SITE = 10.0
# A site's curvature is at most this many times that of the likelihood.
_SHARPEST = 10.0
# A step takes this share of the way, since all the rows move at once.
_DAMPING = 0.7
# Real errors have longer tails than normal ones. So in a linear model, a row is judged by Student's
# t on these degrees of freedom.
_STUDENT_FREEDOM = 3.0
# From this many standard deviations on, its weight falls as under that t.
_FULL_WEIGHT = 2.5
# From this many on, it is an outlier.
_SURELY_WRONG = 6.0


class Cavity(NamedTuple):
    """Under some states of a chain, one in each row: each row's eta as the others predict it."""

    mean: Array
    variance: Array
    #: Each state's variance of the errors, over that at the start.
    inflation: Array


@dataclass(frozen=True)
class Sites:
    """Each row as an observation ``target`` of eta."""

    evidence: Evidence
    scale: float
    target: Array
    #: Its precision if it is sound, and the probability of that.
    information: Array
    inlier_probability: Array
    #: The variance that missing cells add to its eta.
    imputation_variance: Array
    #: The rows that take part: a cell too large to square leaves its row out.
    usable: Mask
    #: The share of its weight that a sound row in a long tail keeps.
    huber_weight: Any = 1.0

    @classmethod
    def of(cls, evidence: Evidence, at: Working, scale: float, usable: Mask) -> "Sites":
        """The sites at a mode. Any linear model is taken for least squares."""
        family = evidence.family
        rows = evidence.rows
        distance = np.abs(np.atleast_2d(at.residual)).max(axis=0)
        excess = np.maximum(distance / (_FARTHEST_SITE * family.unit(scale)), 1.0)
        target = at.eta + at.residual / excess
        information = at.information * excess
        found = cls(
            evidence,
            scale,
            target,
            information,
            at.inlier_probability,
            at.imputation_variance,
            usable,
        )
        if family.linear:
            variance = family.row_variance(rows, at.eta, scale) + at.imputation_variance
            found = replace(found, target=rows.y, information=1 / variance)
        return found._ignoring(at.eta)

    def _ignoring(self, eta: Array) -> "Sites":
        """A gross value would count even at the least weight, so its row aims at ``eta``."""
        sound = self.inlier_probability * self.usable * (self.evidence.rows.mass > 0)
        target = np.where(sound > HOPELESS, self.target, eta)
        target = np.where(self.usable, target, np.median(target[..., self.usable]))
        return replace(self, target=target, inlier_probability=sound)

    @property
    def weights(self) -> Array:
        """The precision of each row's observations together."""
        share = (
            self.huber_weight
            * self.inlier_probability
            * (self.inlier_probability > HOPELESS)
            * self.evidence.rows.mass
        )
        # Most rows may be censored, or so well classified that they say nothing.
        typical = max(
            np.median(rowwise.size(self.information)), self.evidence.family.unit(self.scale) ** -2
        )
        found = self.information * share
        least = _LEAST_WEIGHT * typical
        return np.maximum(found, least) if found.ndim == 1 else rowwise.plus(found, least)

    @property
    def count(self) -> float:
        """The number of sound observations."""
        return max(float(self.inlier_probability @ self.evidence.rows.mass), 1.0)

    def updated(self, cavity: Cavity) -> "Sites":
        """The sites that suit the predictions."""
        family = self.evidence.family
        rows = self.evidence.rows
        states = len(cavity.mean)
        if family.linear and not self.evidence.mixture.robust:
            return self
        every = rows.take(np.tile(np.arange(len(rows.y)), states))
        mean = np.concatenate(clip(cavity.mean, -HUGE, HUGE), axis=-1)
        imputation_variance = np.tile(
            self.imputation_variance + np.full(len(rows.y), 1e-100), states
        )
        variance = rowwise.plus(np.concatenate(cavity.variance, axis=-1), imputation_variance)
        scale = self.scale * float(np.mean(cavity.inflation)) ** 0.5

        def by_row(values: Any) -> Array:
            values = values + 0 * imputation_variance
            return values.reshape(*values.shape[:-1], states, -1).mean(axis=-2)

        def soundness(log_f: Array) -> Array:
            log_f = special.logsumexp(log_f.reshape(states, -1), axis=0) - np.log(states)
            deviance, sound, _ = self.evidence.mixture.weigh(log_f)
            # Among labels, a small share of wrong ones always fits about as well, at larger slopes.
            unneeded = family.labelled(rows) and deviance > -2 * rows.mass @ log_f - CLEAR
            return (
                np.ones(len(sound))
                if unneeded
                else sound
                if sound.max() > 0.5
                else self.inlier_probability
            )

        if family.linear:
            own = family.row_variance(every, mean, scale) + variance
            squares = standardized(every.y, mean, np.sqrt(own)) ** 2
            log_f = np.where(
                squares < _SURELY_WRONG**2,
                student(squares, _STUDENT_FREEDOM) - np.log(own) / 2,
                -HUGE,
            )
            huber = np.minimum(_FULL_WEIGHT**2 / (by_row(squares) + 1e-300), 1.0)
            found = replace(
                self, target=rows.y, inlier_probability=soundness(log_f), huber_weight=huber
            )
            return found._ignoring(by_row(mean))
        tilt = _tilted if mean.ndim == 1 else _tilted_classes
        log_f, first, precision, gradient, at, of_thresholds = tilt(
            family, every, mean, variance, scale
        )
        sound = soundness(log_f)
        weight = by_row(precision)
        total = by_row(rowwise.times(precision, first) + gradient)
        left = _DAMPING / (1 + rowwise.size(weight) * self.imputation_variance)
        weight = left * weight + (1 - _DAMPING) * self.information
        total = left * total + (1 - _DAMPING) * rowwise.times(self.information, self.target)
        if family.free_scale:
            mass = sound * rows.mass
            low, high = self.evidence.scale_range
            step = mass @ by_row(at.t) / (mass @ by_row(at.tt) + 1e-100)
            scale = min(max(scale_step(family, scale, _DAMPING * float(step), True), low), high)
        target = rowwise.solve(weight, total)
        found = replace(
            self, scale=scale, target=target, information=weight, inlier_probability=sound
        )
        if of_thresholds is not None:
            found = found._with_thresholds(by_row(of_thresholds))
        return found._ignoring(by_row(mean))

    def _with_thresholds(self, scores: Array) -> "Sites":
        """After a scoring step in the gaps of ordered classes, which widen with all that the
        average explains. The information is the sum of the ``scores``' squares."""
        now = Nuisance(self.evidence.family, self.scale)
        mass = self.inlier_probability * self.evidence.rows.mass
        step = least_squares(scores, mass, np.ones(len(mass)))
        new = now.with_others(now.others + clip(step, *now.step_bounds(1.0)))
        return replace(self, evidence=self.evidence.at_shape(new.others))


class _Tilted(NamedTuple):
    """Each row given its prediction: its log probability, the mean of eta, and its site there."""

    log_f: Array
    mean: Array
    precision: Array
    gradient: Array
    #: The scores for a free scale.
    at: Any = None
    #: The mean scores for the gaps of ordered classes.
    of_thresholds: Array | None = None


def _tilted(family: Family, rows: Rows, mean: Array, variance: Array, scale: float) -> _Tilted:
    """By quadrature around Laplace's approximation."""
    at = with_error_in_eta(family, rows, mean, scale, variance)
    width = np.sqrt(variance * np.maximum(1 - variance * at.ee, 1e-12))
    etas = at.closest + _NODES[:, None] * width
    log_w = np.array([family.likelihood(rows, eta, scale).log_f for eta in etas])
    log_w += (np.log(_WEIGHTS) + _NODES**2 / 2)[:, None] - (etas - mean) ** 2 / (2 * variance)
    shares = special.softmax(log_w, axis=0)
    log_f = special.logsumexp(log_w, axis=0) + np.log(width**2 / (2 * np.pi * variance)) / 2
    first = _NODES @ shares
    second = (_NODES**2 @ shares - first**2) * width**2 + 1e-200
    first = at.closest + first * width
    # Where the others say almost all, rounding would swamp the difference.
    slight = at.ee * variance < 1e-4
    precision = np.where(slight, at.ee, np.maximum(1 / second - 1 / variance, 0.1 * at.ee))
    gradient = np.where(slight, at.e, (first - mean) / variance)
    if isinstance(family, Linked):
        # Quadrature would miss the edge at which a link's range ends, so the mode stands alone.
        precision = family.fisher(rows, at.closest, scale)[0]
        gradient = (at.closest - mean) / variance * ~slight + at.e * slight
    # Quadrature that has missed the peak sees no width at all, and a gradient out of bounds.
    unit = family.unit(scale)
    most = _SHARPEST * np.maximum(family.fisher(rows, at.closest, scale)[0], unit**-2)
    precision = np.minimum(precision, most)
    gradient = np.clip(gradient, -most * _FARTHEST_SITE * unit, most * _FARTHEST_SITE * unit)
    first = mean + variance * gradient
    precision = np.maximum(precision, np.abs(gradient) / (_FARTHEST_SITE * unit) + 1e-200)
    of_thresholds = None
    if family.labelled(rows) and family.shape is not None:
        scores = np.array([family.shape.scores(rows, eta, scale) for eta in etas])
        of_thresholds = np.sum(shares[:, None] * scores, axis=0)
    return _Tilted(log_f, first, precision, gradient, at, of_thresholds)


def _tilted_classes(
    family: Family, rows: Rows, mean: Array, variance: Array, scale: float
) -> _Tilted:
    """From points of the prediction, weighted by the likelihood. The site has the mean score and
    the mean curvature."""
    total = 0.0 * rows.y
    moved = 0.0 * mean
    gradient = 0.0 * mean
    precision = 0.0 * variance
    for shift in rowwise.normal_points(variance):
        at = family.likelihood(rows, mean + shift, scale)
        chance = np.exp(at.log_f)
        total = total + chance
        gradient = gradient + chance * at.e
        moved += chance * shift
        precision += chance * family.fisher(rows, mean + shift, scale)[0]
    gradient = gradient / total
    precision = rowwise.positive(precision / total, len(total))
    first = mean + moved / total
    # A surely misclassified row has a gradient but no curvature, so its site lies far off.
    distance = np.linalg.norm(rowwise.solve(precision, gradient), axis=0)
    too_far = 1 - _FARTHEST_SITE / np.maximum(distance, _FARTHEST_SITE)
    precision = rowwise.plus(precision, too_far * np.linalg.norm(gradient, axis=0) / _FARTHEST_SITE)
    return _Tilted(np.log(total / rowwise.POINTS), first, precision, gradient)
