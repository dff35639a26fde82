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

It is taken at the mode, which the EM algorithm finds (see ``mode``). Z holds the standardized
columns of S, and W each row's information about eta times its probability of coming from f. The
scale and any shape are at their modes too. See Tierney and Kadane (1986) for the approximation.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from robpen import rowwise
from robpen.arrays import HUGE, Array, Index, Mask, clip
from robpen.columns.samples import ranked_rows
from robpen.columns.scaled import Columns
from robpen.families import Family, Rows
from robpen.families.shape import at_shape
from robpen.kernels.cholesky import least_squares
from robpen.selection.cells import Cells
from robpen.selection.mixture import Mixture
from robpen.selection.mode import Mode, ModeSearch
from robpen.selection.prior import Prior
from robpen.selection.support import Support
from robpen.selection.variances import Variances
from robpen.solver.blocks import Limits

#: Odds of 20 to 1, on the scale of a deviance: Occam's window (Madigan and Raftery, 1994).
CLEAR = 2 * math.log(20)
#: A row that is less likely to be sound than this is discarded.
HOPELESS = 1e-4
# The EM algorithm usually takes under ten steps. One that creeps on has no clear mode to find.
_EM_STEPS = 60
# So many columns tell nearly all the rows apart.
_RANKING_COLUMNS = 5


@dataclass(frozen=True)
class Working:
    """The rows at a fit, as the weighted least squares problem whose solution improves it."""

    eta: Array
    #: Each row's probability of being sound, and its information about eta if it is.
    inlier_probability: Array
    information: Array
    #: The step in eta that each row asks for.
    residual: Array
    #: The part of eta that is not due to the columns: the offset and the levels' effects.
    shift: Array
    #: The rows that are sound but for a wrong cell.
    wrong: Mask
    #: The variance that missing and wrong cells add to eta.
    imputation_variance: Array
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

    def at_shape(self, shape: Array | None) -> "Evidence":
        """The same evidence, whose family has the shape of some mode. Fits set out from there."""
        own = self.family.shape
        if shape is None or own is None or np.array_equal(shape, own.values):
            return self
        return replace(self, mixture=replace(self.mixture, family=at_shape(self.family, shape)))

    def at(self, mode: Mode) -> Working:
        """The rows at a mode."""
        return self.at_shape(mode.shape).working(mode.groups, mode.coef, mode.scale, mode.effects)

    def working(
        self, chosen: Index, coef: Array, scale: float, effects: Array | None = None
    ) -> Working:
        """The rows at some coefficients. Those of the levels are rough, unless they are given."""
        family = self.family
        rows = self.rows
        support = self._support(chosen)
        effects = support.first_effects(coef) if effects is None else effects
        seen, predictors, eta, taken = support.see(family, np.append(coef, effects), scale)
        wrong = np.zeros(len(rows.y), dtype=bool)
        imputation_variance = np.zeros(len(rows.y))
        if (doubts := support.doubts) is not None:
            index = doubts.index[taken]
            squares = (coef**2).reshape(-1, family.predictors).mean(axis=1)
            wrong[index] = taken >= len(taken)
            imputation_variance[index] = squares @ doubts.variances[:, taken]
        information = rowwise.positive(seen.ee, len(rows.y))
        sound = self.mixture.weigh(seen.log_f).inlier_probability
        # The link's tangent is no guide to where a discarded row lies.
        limit = HUGE * family.unit(scale)
        residual = np.where(
            sound > HOPELESS, rowwise.solve(information, seen.e), family.linearized(rows) - eta
        )
        residual = clip(residual, -limit, limit)
        Z = None if support.doubts is None else predictors.Z
        return Working(
            eta, sound, information, residual, support.shift(effects), wrong, imputation_variance, Z
        )

    def sample(self, most: int) -> Index:
        """Rows in proportion to their mass, in an order that no shuffle of the data changes.

        They are ranked by a combination of a few columns, and where that ties, by the response.
        """
        groups = self.columns.groups
        narrow = groups.open[groups.sizes[groups.open] <= _RANKING_COLUMNS]
        Z = self.columns.take(narrow[:_RANKING_COLUMNS])
        ranking = np.cos(np.arange(len(Z))) @ Z + 1e-9 * np.arcsinh(self.rows.y)
        return ranked_rows(ranking, self.rows.mass, most)

    def near(self, chosen: Index, at: Working) -> Array:
        """The coefficients on a support that come closest to a fit, on the rows that it keeps."""
        weights = (
            at.inlier_probability
            * ((at.inlier_probability > HOPELESS) & ~at.wrong)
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
        return self.mode(groups.forced, coef, steps=0 if rough else _EM_STEPS)

    def mode(
        self, chosen: Index, coef: Array, scale: float | None = None, steps: int = _EM_STEPS
    ) -> Mode:
        """The mode that the EM algorithm reaches from ``coef``, with the priors' variances."""
        family = self.family
        rows = self.rows
        support = self._support(chosen)
        prior = self.prior(chosen)
        if not self.cells.affords(self.columns.groups.columns(chosen), rows):
            prior = np.inf
            steps = 0
        coef = clip(coef, -(HUGE**3), HUGE**3)
        coef = np.append(coef, support.first_effects(coef))
        if scale is None:
            scale = family.first_scale(rows, support.predictors.at(coef) + rows.offset)
        limits = Limits(*self.scale_range, self.mixture.robust, len(coef))
        if family.free_scale:
            scale = min(max(scale, limits.low), limits.high)

        vague = family.spread(rows) ** -2
        local = self.columns.groups.take(chosen)
        variances = Variances(local, rows.levels, family.weak_precision * vague)
        # A coefficient with no prior must not gain from rows that say nothing about it.
        least = (family.weak_precision or 1.0) * vague * variances.flat
        search = ModeSearch(chosen, support, self.mixture, variances, prior, least, limits)
        return search.run(coef, scale, steps)

    def _support(self, chosen: Index) -> Support:
        return Support(self.mixture, self.columns, self.cells, chosen)
