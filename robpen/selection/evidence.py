"""The robust marginal likelihood of a support, by Laplace's approximation.

Row i has the density ``p_i = s f(y_i | eta_i, scale) + (1 - s) g(y_i)``: the family's, mixed with a
broad contaminant (see ``mixture``). A selected coefficient b_j has a normal prior with the variance
v_j, which is estimated (see ``variances``). The score of a support S is minus twice the log of its
posterior probability, up to a constant:

    score = -2 sum_i log p_i                  the deviance
            + sum_j (b_j^2 / v_j + log v_j)   the prior on the coefficients
            + log det(Z'WZ + diag(1 / v))     the coefficients integrated out
            + sum of ``variance_cost``        the variances integrated out
            - 2 log P(S)                      the prior on supports (see ``prior``)

It is taken at the mode, which the EM algorithm finds. Z holds the standardized columns of S, and
W each row's information about eta times its probability of coming from f. See Tierney and Kadane
(1986) for the approximation.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from robpen import rowwise
from robpen.arrays import HUGE, Array, Index, Mask, clip
from robpen.columns.scaled import Columns
from robpen.families import Family, Rows
from robpen.kernels.cholesky import least_squares
from robpen.selection.cells import Cells, Seen, see
from robpen.selection.mixture import Mixture
from robpen.selection.prior import Prior
from robpen.selection.variances import Variances
from robpen.solver.blocks import scale_block
from robpen.solver.descent import Stride, scale_step
from robpen.solver.objective import first_effects
from robpen.solver.predictors import Curvature, Predictors

#: Scores that are this close are equal but for the tolerance of the fits.
TIE = 0.02
#: Odds of 20 to 1, on the scale of a deviance: Occam's window (Madigan and Raftery, 1994).
CLEAR = 2 * math.log(20)
#: A row that is less likely to be sound than this is discarded.
HOPELESS = 1e-4
# The EM algorithm usually takes under ten steps. One that creeps on has no clear mode to find.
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
    #: The coefficients of the absorbed levels, and their prior precisions.
    effects: Array
    effects_precision: Array


@dataclass(frozen=True)
class Working:
    """The rows at a fit, as the weighted least squares problem whose solution improves it."""

    eta: Array
    #: Each row's probability of being sound, and its information about eta if it is.
    sound: Array
    information: Array
    #: The step in eta that each row asks for.
    residual: Array
    #: The part of eta that is not due to the columns: the offset and the levels' effects.
    shift: Array
    #: The rows that are sound but for a wrong cell.
    wrong: Mask
    #: The variance that missing and wrong cells add to eta.
    blur: Array
    #: The columns as the rows are read, if any cells are missing or doubted.
    Z: Array | None = None

    @cached_property
    def z(self) -> Array:
        """The standardized residuals."""
        return clip(self.residual * np.sqrt(self.information), -HUGE, HUGE)


@dataclass(frozen=True)
class Evidence:
    """Scores the supports of one data set."""

    mixture: Mixture
    columns: Columns
    prior: Prior
    cells: Cells = field(default_factory=Cells)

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

    def under(self, family: Family, rows: Rows, robust: bool) -> "Evidence":
        """The same columns, levels and prior under another likelihood, with no cell in doubt."""
        mixture = Mixture(family.smoothed(), replace(rows, levels=self.rows.levels), robust)
        return replace(self, mixture=mixture, cells=replace(self.cells, doubted=False))

    def at(self, mode: Mode) -> Working:
        """The rows at a mode."""
        return self.working(mode.groups, mode.coef, mode.scale, mode.effects)

    def working(
        self, chosen: Index, coef: Array, scale: float, effects: Array | None = None
    ) -> Working:
        """The rows at some coefficients. Those of the levels are rough, unless they are given."""
        family, rows, support = self.family, self.rows, _Support(self, chosen)
        effects = support.first_effects(coef) if effects is None else effects
        seen, predictors, eta, taken = support.see(np.append(coef, effects), scale)
        wrong, blur = np.zeros(len(rows.y), dtype=bool), np.zeros(len(rows.y))
        if (doubts := support.doubts) is not None:
            index = doubts.index[taken]
            squares = (coef**2).reshape(-1, family.predictors).mean(axis=1)
            wrong[index], blur[index] = taken >= len(taken), squares @ doubts.variances[:, taken]
        information = rowwise.positive(seen.ee, len(rows.y))
        sound = self.mixture.weigh(seen.log_f).sound
        # The link's tangent is no guide to where a discarded row lies.
        limit = HUGE * family.unit(scale)
        residual = np.where(
            sound > HOPELESS, rowwise.solve(information, seen.e), family.linearized(rows) - eta
        )
        residual = clip(residual, -limit, limit)
        Z = None if support.doubts is None else predictors.Z
        return Working(eta, sound, information, residual, support.shift(effects), wrong, blur, Z)

    def near(self, chosen: Index, at: Working) -> Array:
        """The coefficients on a support that come closest to a fit, on the rows that it keeps."""
        weights = (
            at.sound
            * ((at.sound > HOPELESS) & ~at.wrong)
            * rowwise.size(at.information)
            * self.rows.mass
        )
        return least_squares(self.columns.take(chosen), weights, at.eta - at.shift)

    @cached_property
    def outset(self) -> Mode:
        """The model with no terms. An intercept alone stays at the median, with the response's
        robust scale: the missing terms scatter the sound rows, which a fit might take for wrong."""
        groups = self.columns.groups
        coef = np.zeros(groups.sizes[groups.forced].sum())
        coef[: groups.lead] = np.resize(self.family.center(self.rows), groups.lead)
        rough = self.mixture.robust and len(coef) == groups.lead and not self.rows.levels
        return self.mode(groups.forced, coef, steps=0 if rough else _MOST_STEPS)

    def mode(
        self, chosen: Index, coef: Array, scale: float | None = None, steps: int = _MOST_STEPS
    ) -> Mode:
        """The mode that the EM algorithm reaches from ``coef``, with the priors' variances."""
        family, rows, support, k = self.family, self.rows, _Support(self, chosen), len(coef)
        vague = family.spread(rows) ** -2
        variances = Variances(
            self.columns.groups.take(chosen), rows.levels, family.weak_precision * vague
        )
        prior = self.prior(chosen)
        found: list[Mode] = []
        shares = None
        if not self.cells.affords(self.columns.groups.columns(chosen), rows):
            prior, steps = np.inf, 0
        coef = clip(coef, -(HUGE**3), HUGE**3)
        coef = np.append(coef, support.first_effects(coef))
        if scale is None:
            scale = family.first_scale(rows, support.predictors.at(coef) + rows.offset)
        scale, spent, tolerance = self._bounded(scale), np.ones(len(coef)), TIE / 2 * max(k / 10, 1)
        tolerance *= max(math.sqrt(len(coef) - k) / 10, 1)
        # A coefficient with no prior must not gain from rows that say nothing about it.
        least = (family.weak_precision or 1.0) * vague * variances.flat
        while True:
            at, predictors, eta, _ = support.see(coef, scale)
            deviance, sound, shares = self.mixture.weigh(at.log_f, shares)
            mass = sound * rows.mass
            weights, kept = mass * at.ee, mass.sum() + 1e-300
            coupling = family.coupling(rows, at.closest, scale, 1.0)
            if coupling is not None:
                weights = weights * coupling.stiffness
            precision, score, tied = variances.at(
                coef, spent, kept / (rowwise.size(weights).sum() + 1e-300)
            )
            curvature = Curvature(predictors, weights, precision + least)
            score += deviance + prior + curvature.log_determinant + float(precision @ coef**2)
            score, levels = float(score), (coef[k:], (precision + least)[k:])
            found.append(Mode(chosen, coef[:k], scale, precision[:k], deviance, score, *levels))
            if len(found) > steps or (found[1:] and not abs(found[-2].score - score) > tolerance):
                break

            step = curvature.solve(predictors.total(mass * at.e) - precision * coef)
            moved = predictors.at(step)
            if family.trust < np.inf:
                stride = Stride.of(family, scale, moved, eta, rows.share, sound, weights)
                reach = stride.reach(family)
                step, moved = reach * step, reach * moved
            coef, spent = coef + step, np.maximum(1 - precision * curvature.variances(), 0.0)
            if not family.free_scale:
                continue

            # The coefficients use up degrees of freedom, as in restricted maximum likelihood.
            # Each adds sqrt(I / 2) to the gradient in the log scale, where I is a row's mean
            # information about that. For normal errors I is 2.
            used = spent[:k].sum() + tied + support.freedom(spent[k:], weights)
            information = mass * at.tt
            gradient = mass @ at.t + used * math.sqrt(information.sum() / kept / 2)
            ratio = None
            if coupling is not None:
                ratio = coupling.ratio
                information = information * coupling.own
            block = scale_block(
                gradient, information.sum(), ratio, weights, moved, predictors, curvature.regress
            )
            new_scale = scale_step(family, scale, block.length, self.mixture.robust)
            if self.mixture.robust:
                new_scale = family.supported_scale(rows, at.closest + moved, len(coef), new_scale)
            new_scale = self._bounded(new_scale)
            coef = coef + block.following * math.log(new_scale / scale)
            scale = new_scale
        return min(found, key=lambda mode: mode.score)

    def _bounded(self, scale: float) -> float:
        low, high = self.scale_range
        return min(max(scale, low), high) if self.family.free_scale else scale


class _Support:
    """The columns of a support, the rows' levels, and the cells that are in doubt."""

    def __init__(self, evidence: Evidence, chosen: Index) -> None:
        self._mixture, rows, Z = evidence.mixture, evidence.rows, evidence.columns.take(chosen)
        self.predictors = Predictors(Z, evidence.family.predictors, rows.levels)
        self.doubts = evidence.cells.doubts(evidence.columns, chosen, Z, rows)

    def first_effects(self, coef: Array) -> Array:
        """Where the levels' coefficients start, beside those of the columns."""
        family, rows = self._mixture.family, self._mixture.rows
        if rows.levels is None:
            return coef[:0]
        return first_effects(family, rows, coef @ self.predictors.Z + rows.offset)

    def shift(self, effects: Array) -> Array:
        """The offset plus the levels' effects."""
        rows = self._mixture.rows
        return rows.offset if rows.levels is None else rows.offset + rows.levels.at(effects)

    def freedom(self, spent: Array, weights: Array) -> float:
        """What the levels take from the residuals. A level of light rows takes less."""
        rows = self._mixture.rows
        if rows.levels is None:
            return 0.0
        own, total = rows.levels.total(np.array([weights * rows.relative, weights]))
        return float(spent @ (own / (total + 1e-300)))

    def see(self, coef: Array, scale: float) -> tuple[Seen, Predictors, Array, Index]:
        """The rows; their predictors and eta as they are read; and the readings that are taken."""
        mixture, predictors, doubts = self._mixture, self.predictors, self.doubts
        eta = predictors.at(coef) + mixture.rows.offset
        seen = see(mixture.family, mixture.rows, eta, scale)
        if doubts is None:
            return seen, predictors, eta, np.zeros(0, np.intp)
        k, log_g = len(predictors), mixture.contaminant[0]
        shift = self.shift(coef[k:])
        seen, taken = doubts.revise(mixture.family, seen, coef[:k], shift, scale, log_g)
        Z = predictors.Z.copy()
        Z[:, doubts.index[taken]] = doubts.Z[:, taken]
        predictors = replace(predictors, Z=Z)
        return seen, predictors, predictors.at(coef) + mixture.rows.offset, taken
