"""The covariance of the estimates, and each row's influence on them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Mask
from robpen.columns.groups import Groups
from robpen.dependence import Clusters, Dependence, sums_by
from robpen.inference.clusters import left_out_sums, nested_levels
from robpen.inference.effects import LevelErrors
from robpen.inference.equations import Equations
from robpen.inference.likelihood import LikelihoodStatistics
from robpen.inference.wald import standard_errors
from robpen.kernels.cholesky import aliased
from robpen.kernels.gram import quadratic_forms, weighted_gram
from robpen.solver.objective import Separation, Status
from robpen.solver.predictors import Predictors

COV_TYPES = ("HC0", "HC1", "HC2", "HC3", "model", "nonrobust", "cluster", "HAC")
# The residuals of a level with this few rows say too little about its variance.
_RARE = 5
# A row with more leverage than this is fitted exactly, and its residual says nothing at all.
_FULL_LEVERAGE = 0.99
# A singular value that is this small a part of the largest is rounding.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Sandwich:
    """``Psi^-1 Omega Psi^-T`` over the standardized parameters."""

    equations: Equations
    groups: Groups
    cov_type: str = "HC2"
    dependence: Dependence | None = None

    @cached_property
    def obstacle(self) -> str | None:
        """Why there are no standard errors, if there are none."""
        equations = self.equations
        status = equations.fit.status
        k = equations.fitted
        if status is Status.EXACT:
            return "the fit is exact"
        if k >= equations.objective.rows.n:
            return (
                f"there are {round(k, 1):.10g} coefficients for {equations.objective.rows.n:g} rows"
            )
        if status is Status.COLLAPSED:
            return "the scale is held at its floor rather than estimated"
        if self.degrees_of_freedom <= 0 and self.dependence is not None:
            return "there is no second cluster to compare the first with"
        if aliased(self._information).any() and equations.penalty is None:
            return "the selected columns are collinear on the rows that the fit keeps"
        if not np.isfinite(self._inverse).all():
            return "the loss is flat in some direction at the fit"
        return None

    @property
    def _model_based(self) -> bool:
        # Under separation every residual is small, and says nothing about the errors.
        return self.cov_type in ("model", "nonrobust") or self.separated

    @property
    def separated(self) -> bool:
        """Whether some coefficients are finite only by a weak prior."""
        return self.equations.fit.status is Status.SEPARATED

    @cached_property
    def _information(self) -> Array:
        equations = self.equations
        weights = equations.weights * equations.objective.rows.mass
        gram = Predictors(equations.within, self.groups.count).gram(weights)
        return equations.with_held(gram + np.diag(equations.roughness))

    @cached_property
    def _information_inverse(self) -> Array:
        return _inverse(self._information, pseudo=True)

    @property
    def carried(self) -> tuple[Array, Array]:
        """How each row enters each weighted least squares coefficient, and their variances."""
        inverse = self._information_inverse
        return inverse @ self._whitened, inverse.diagonal()

    @property
    def _whitened(self) -> Array:
        return rowwise.stacked(rowwise.root(self.equations.weights), self.equations.within)

    @cached_property
    def own_leverage(self) -> Array:
        """The part of the leverage that is not due to absorbed levels, per predictor."""
        inverse = self._information_inverse
        Z = self._whitened
        hat = quadratic_forms(inverse, Z).reshape(self.groups.count, -1)
        return hat.mean(axis=0) * self.equations.objective.rows.relative

    @cached_property
    def leverage(self) -> Array:
        """The diagonal of the hat matrix under the robustness weights."""
        equations = self.equations
        hat = self.own_leverage
        if equations.absorbed is not None:
            weights = equations.weights * equations.objective.rows.relative
            hat = hat + weights * equations.absorbed.leverage
        return hat.clip(0, 1)

    @cached_property
    def levels(self) -> LevelErrors:
        """The errors of the absorbed levels, of a fit that has any."""
        objective = self.equations.objective
        absorbed = self.equations.absorbed
        assert absorbed is not None
        separation = self.equations.fit.separation
        if separation is not None and separation.levels is not None:
            precision = objective.loss.family.weak_precision / objective.spread**2
            ridge = precision * absorbed.levels.heights**2 * separation.levels
            absorbed = replace(absorbed, ridge=ridge)
        return LevelErrors.of(self.equations, absorbed)

    @cached_property
    def rare(self) -> Mask:
        """The rows of rare levels and rare dummies, and those that are fitted exactly."""
        rare = self.own_leverage > _FULL_LEVERAGE
        if self.groups.count > 1:
            return np.zeros(len(rare), dtype=bool)
        # Even under uneven weights, the rows of such a level have more leverage than this.
        if self.own_leverage.max(initial=0.0) < 0.3 / _RARE:
            return rare
        Z = self.equations.Z
        ordered = np.sort(Z, axis=1).round(9)
        levels = 1 + np.count_nonzero(np.diff(ordered), axis=1)
        tied = (ordered == ordered[:, Z.shape[1] // 2, None]).mean(axis=1) >= 0.5
        dummies = Z[tied | (levels <= 1 + self.groups.sizes[self.groups.owner])]
        # Among the dummies alone, the rows of a level of m rows stand out by a leverage of 1 / m,
        # whichever level is the reference. The cut-off is a little below that of a rare level.
        counted = self.equations.fit.terms.robustness_weight > 0.01
        gram = weighted_gram(dummies, self.equations.objective.rows.freq * counted)
        hat = quadratic_forms(_inverse(gram, pseudo=True), dummies)
        usual = min(np.median(hat), 0.3)
        stands_out = hat > usual + 0.75 * (1 - usual) / _RARE
        return rare | (counted & stands_out & (len(dummies) > self.groups.intercept))

    @cached_property
    def psi(self) -> Array:
        """Psi_n."""
        family = self.equations.objective.loss.family
        return self.equations.jacobian(
            self._model_based and (self.separated or not family.censorable)
        )

    @cached_property
    def omega(self) -> Array:
        """Omega_n, with the adjustment of the covariance type."""
        equations = self.equations
        rows = self.equations.objective.rows
        if self.separated:
            return equations.total(equations.model_variance) + equations.prior_variance()
        if self._model_based and equations.objective.loss.family.censorable:
            # The expected information would depend on how the rows come to be censored.
            ratio = equations.total(equations.model_variance) @ _inverse(
                equations.total(equations.expected[0]), True
            )
            omega = ratio @ self.psi
            return (omega + omega.T) / 2
        if self.cov_type == "model":
            return equations.total(equations.model_variance)
        if self.cov_type == "nonrobust":
            factor = LikelihoodStatistics(equations.objective, equations.fit).inflation
            return equations.total(equations.model_variance) * factor
        rare = self.rare
        scores = equations.scores
        left = rows.n - equations.fitted
        if self.dependence is None:
            inflation = self._inflation()
            omega = weighted_gram(scores, rows.mass * rows.relative * inflation)
        else:
            inflation = 1.0
            omega = self._of_dependent(self.dependence, scores * rows.mass)
        if rare.any():
            # Such a row moves the estimates at least as much as one from the model would.
            curvature, variance = (part[0, 0] for part in equations.expected)
            known = rare & (curvature > 0)
            ratio = np.divide(equations.curvature, curvature, np.zeros(len(rare)), where=known)
            shortfall = variance * ratio**2
            shortfall *= rows.n / left
            shortfall = np.maximum(shortfall - equations.fit.terms.score**2 * inflation, 0.0)
            k = len(equations.fit.coef)
            Z = equations.within[:, rare]
            omega[:k, :k] += (Z * (shortfall * rows.mass * rows.relative)[rare]) @ Z.T
        return omega

    def _of_dependent(self, dependence: Dependence, scores: Array) -> Array:
        """Omega_n for dependent rows. Many clusters get statsmodels' factor, (n - 1) / (n - k)."""
        equations = self.equations
        rows = self.equations.objective.rows
        if not isinstance(dependence, Clusters):
            return dependence.covariance(scores, rows.freq)
        if not dependence.jackknife:
            left = rows.n - equations.fitted + nested_levels(rows, dependence)
            return dependence.covariance(scores, rows.freq) * ((rows.n - 1) / left)
        labels = dependence.codes[:, 0]
        predictors = Predictors(equations.within, self.groups.count)
        weights = equations.weights * rows.mass
        sums = left_out_sums(sums_by(labels, scores), labels, predictors, weights)
        return sums @ sums.T

    @property
    def _left(self) -> float:
        """The effective sample size, less its share of the coefficients."""
        rows = self.equations.objective.rows
        left = rows.effective * (1 - rows.absorbed / rows.n) - self.equations.fit.size
        return left if rows.weight is None else max(left, 1.0)

    def _inflation(self) -> Array | float:
        """What makes up for each squared residual being smaller than its error."""
        if self.cov_type == "HC1":
            # This is n / (n - k), or more if a few heavy rows carry the variance.
            rows = self.equations.objective.rows
            if rows.weight is None:
                return rows.n / self._left
            return 1 / (1 - np.average(self.leverage, weights=rows.mass * rows.relative))
        power = {"HC0": 0, "HC2": 1, "HC3": 2}[self.cov_type]
        return (1 - np.minimum(self.leverage, _FULL_LEVERAGE)) ** -power

    @cached_property
    def _inverse(self) -> Array:
        return _inverse(self.psi)

    @cached_property
    def covariance(self) -> Array:
        """The covariance of the parameters; NaN if there is an obstacle."""
        if self.obstacle:
            return np.full((self.equations.size,) * 2, np.nan)
        covariance = self._inverse @ (self.omega + self._for_smoothing()) @ self._inverse.T
        if (separation := self.equations.fit.separation) is not None:
            covariance = self._beside_the_limit(covariance, separation)
        return (covariance + covariance.T) / 2

    def _for_smoothing(self) -> Array | float:
        """What the bias of smooth curves adds to Omega_n, on average under their prior.

        It is ``phi P``, where P is the penalty's Hessian and phi the scores' variance over their
        curvature. That gives Wahba's (1983) Bayesian bands, which cover as they should on average
        along a curve (Nychka, 1988).
        """
        if self.equations.fit.smoothing is None:
            return 0.0
        penalty = np.zeros(self.equations.size)
        penalty[: len(self.equations.fit.coef)] = self.equations.roughness
        curved = penalty > 0
        curvature = np.sum((self.psi.diagonal() - penalty)[curved])
        return np.diag(penalty * self.omega.diagonal()[curved].sum() / max(curvature, 1e-300))

    def _beside_the_limit(self, under_prior: Array, separation: Separation) -> Array:
        """The covariance under the weak prior along the unbounded directions, plus the usual one of
        the limit along the others."""
        projection = separation.directions @ separation.coordinates
        k = len(projection)
        covariance = replace(self, equations=self.equations.at_limit(separation)).covariance
        covariance[:k, :k] += projection @ under_prior[:k, :k] @ projection.T
        return covariance

    @cached_property
    def precision(self) -> Array:
        """The inverse covariance of the coefficients under the model: no one row inflates it."""
        curvature, variance = (
            rowwise.size(self.equations.of_eta(part)).sum() for part in self.equations.expected
        )
        return self._information * (curvature / max(variance, 1e-300))

    @property
    def indefinite(self) -> bool:
        """Whether a variance can be negative beyond rounding, as under two ways of clustering."""
        return isinstance(self.dependence, Clusters) and not self.dependence.one_way

    def errors(self, combinations: Array) -> Array:
        """The standard errors of linear combinations of the leading parameters, one in each row."""
        return standard_errors(combinations, self.covariance, self.indefinite)

    def influence_of(self, scores: Array) -> Array:
        """The influence function of rows with these estimating functions, one column for each."""
        if self.obstacle:
            return np.full(scores.shape, np.nan)
        return self.equations.objective.rows.effective * self._inverse @ scores

    @property
    def influence(self) -> Array:
        """The influence function at each row that was fitted."""
        return self.influence_of(self.equations.scores)

    @property
    def deletions(self) -> Array:
        """How far deleting each row would move the coefficients, to first order."""
        return self.influence[: len(self.equations.fit.coef)] * self._deleted

    @property
    def _deleted(self) -> Array:
        rows = self.equations.objective.rows
        remaining = np.maximum(1 - self.leverage, 1 - _FULL_LEVERAGE)
        return rows.relative / (rows.effective * remaining)

    @cached_property
    def cooks(self) -> Array:
        """Cook's distance of each row."""
        k = len(self.equations.fit.coef)
        n = len(self.equations.objective.rows.y)
        if self.obstacle or not k:
            return np.full(n, np.nan)
        scores = self.equations.scores
        moves = self.influence_of(np.eye(self.equations.size))[:k]
        squares = quadratic_forms(moves.T @ self.precision @ moves, scores)
        return np.maximum(squares, 0.0) * self._deleted**2 / k

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Of the t distribution for tests and intervals; infinite where the normal is used."""
        objective = self.equations.objective
        if self.dependence is not None:
            return self.dependence.freedom(objective.rows.freq)
        return objective.loss.family.test_freedom(self._left)


def _inverse(matrix: Array, pseudo: bool = False) -> Array:
    """The inverse, unaffected by the parameters' units; NaN or a pseudoinverse if singular."""
    if not np.isfinite(matrix).all():
        return np.full(matrix.shape, np.nan)
    norms = np.sqrt(np.abs(matrix.diagonal())) + 1e-150
    unit = matrix / norms / norms[:, None]
    # A decomposition by singular values costs many times what an inverse does.
    if not len(unit) or np.linalg.cond(unit, 1) < 1 / _ROUNDING:
        return np.linalg.inv(unit) / norms / norms[:, None]
    if pseudo:
        return np.linalg.pinv(unit, _ROUNDING) / norms / norms[:, None]
    return np.full(matrix.shape, np.nan)
