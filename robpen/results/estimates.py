"""The estimates of a fit and their covariance."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.base import model as statsmodels

from robpen.arrays import Array, Index
from robpen.columns.groups import INTERCEPT
from robpen.columns.scaled import raw_block
from robpen.families.binomial import trials_of
from robpen.inference.alpha import AlphaTable
from robpen.inference.equations import Equations
from robpen.inference.sandwich import Sandwich
from robpen.inputs import Design
from robpen.inputs.arguments import checks
from robpen.selection.procedure import Estimate, Options
from robpen.solver.objective import Fit, Status
from robpen.solver.specification import Specification


def interval(coef: Any, error: Any, freedom: float, alpha: float) -> tuple[Any, Any]:
    """The bounds of a t interval; of a normal one if ``freedom`` is infinite."""
    reach = special.stdtrit(min(freedom, 1e15), 1 - checks.level(alpha) / 2) * error
    return coef - reach, coef + reach


def pvalue(statistic: Any, freedom: float) -> Any:
    """The two-sided tail probability of a t or normal statistic."""
    return 2 * special.stdtr(min(freedom, 1e15), -np.abs(statistic))


class Estimates(statsmodels.Results):
    """The part of :class:`robpen.Results` that holds numbers."""

    def __init__(
        self,
        model: Any,
        spec: Specification,
        options: Options,
        estimate: Estimate,
        cov_type: str,
        clusters: Index | None,
        alpha_table: AlphaTable | None,
    ) -> None:
        self._design: Design = model.design
        self._spec, self._options, self._estimate = spec, options, estimate
        self._clusters, self._alpha_table = clusters, alpha_table
        problem, fit = estimate.problem, estimate.reported
        self._fit, self._loss, self._rows = fit, problem.objective.loss, problem.objective.rows
        self._family, self._columns = self._loss.family, problem.columns
        super().__init__(model, self._everywhere(fit))

        used = self._columns.groups.columns(fit.groups)
        order = np.argsort(used)
        #: The columns of the design that have a coefficient, the intercept first.
        self._used = used[order]
        self._slopes = self._used[self._used != INTERCEPT]
        # With as many coefficients as rows there is no covariance, and its matrices could be huge.
        few = fit.groups if len(used) < self._rows.n else fit.groups[: int(self._design.intercept)]
        self._Z = self._columns.take(few)
        self._mapping = self._columns.to_user(few, np.eye(len(self._Z)))
        self._mapping = self._mapping[order] if few is fit.groups else self._mapping
        self.cov_type = cov_type
        self.penalty, self.lam = estimate.penalty, estimate.lam
        self.alpha: float | None = getattr(self._loss, "alpha", None)
        self.c: float | None = getattr(self._loss, "c", None)
        self.nobs = self._rows.n
        self.converged = all(
            part.status not in (Status.UNFINISHED, Status.SEPARATED)
            for part in (fit, estimate.solution)
        )

    def _everywhere(self, fit: Fit) -> pd.Series:
        lead = int(self._design.intercept)
        values = np.zeros(len(self._design.names) + lead)
        used = self._columns.groups.columns(fit.groups)
        values[used + lead] = self._columns.to_user(fit.groups, fit.coef)
        return pd.Series(values, self._all_names, copy=False)

    @cached_property
    def _all_names(self) -> pd.Index:
        names = self._design.names
        return names.insert(0, "Intercept") if self._design.intercept else names

    @cached_property
    def _names(self) -> pd.Index:
        return self._all_names[self._used + self._design.intercept]

    @cached_property
    def support(self) -> pd.Index:
        """The names of the selected columns, without the intercept."""
        return self._names[self._design.intercept :]

    @cached_property
    def _coef(self) -> Array:
        return self.params.to_numpy()[self._used + self._design.intercept]

    @cached_property
    def params_penalized(self) -> pd.Series:
        """The penalized solution that selected the columns."""
        return self._everywhere(self._estimate.solution)

    def _scale(self, fit: Fit, name: str) -> float | None:
        if self._family.scale_name != name:
            return None
        return 0.0 if fit.status is Status.EXACT else fit.scale

    @property
    def sigma(self) -> float | None:
        """The standard deviation of the errors, in the linear model."""
        return self._scale(self._fit, "sigma")

    @property
    def sigma_penalized(self) -> float | None:
        """The sigma that goes with ``params_penalized``."""
        return self._scale(self._estimate.solution, "sigma")

    @property
    def dispersion(self) -> float | None:
        """The dispersion of the gamma or negative binomial family."""
        return self._scale(self._fit, "dispersion")

    @cached_property
    def _sandwich(self) -> Sandwich | None:
        if len(self._used) >= self.nobs:
            return None
        penalty = self._estimate.penalty_derivatives(self._fit)
        equations = Equations(self._estimate.problem.objective, self._Z, self._fit, penalty)
        groups = self._columns.groups.take(self._fit.groups)
        return Sandwich(equations, groups, self.cov_type, self._clusters)

    @property
    def _obstacle(self) -> str | None:
        if self._sandwich is None:
            return f"there are {len(self._used)} coefficients for {self.nobs:g} rows"
        return self._sandwich.obstacle

    def _require(self, what: str) -> Sandwich:
        if self._sandwich is None:
            raise ValueError(f"There is no {what}: {self._obstacle}.")
        return self._sandwich

    @cached_property
    def _full_mapping(self) -> Array:
        """The map from the standardized coefficients and a free log scale to the user's units."""
        k = len(self._used)
        mapping = np.eye(k + self._require("covariance").equations.with_scale) * self._fit.scale
        mapping[:k, :k] = self._mapping
        return mapping

    @cached_property
    def _full_names(self) -> pd.Index:
        if len(self._full_mapping) == len(self._used):
            return self._names
        name = self._family.scale_name
        return self._names.insert(
            len(self._used), f"{name} (scale)" if name in self._names else name
        )

    def _sum_over_rows(self, matrix: Array) -> pd.DataFrame:
        inverse = np.linalg.inv(self._full_mapping)
        return pd.DataFrame(inverse.T @ matrix @ inverse, self._full_names, self._full_names)

    @cached_property
    def psi_n(self) -> pd.DataFrame:
        """The summed curvature of the loss, over the intercept, the support and the scale."""
        return self._sum_over_rows(self._require("psi_n").psi)

    @cached_property
    def omega_n(self) -> pd.DataFrame:
        """The summed outer products of the estimating functions, adjusted as ``cov_type`` says."""
        return self._sum_over_rows(self._require("omega_n").omega)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the intercept and the selected coefficients."""
        k, mapping = len(self._used), self._mapping
        covariance = self._require("covariance").covariance[:k, :k]
        with np.errstate(over="ignore"):
            return pd.DataFrame(mapping @ covariance @ mapping.T, self._names, self._names)

    @cached_property
    def _errors(self) -> Array:
        """The standard errors of the coefficients, then of a free scale."""
        if self._sandwich is None:
            return np.full(len(self._used), np.nan)
        return self._sandwich.errors(self._full_mapping)

    @cached_property
    def bse(self) -> pd.Series:
        """The standard errors of the intercept and the selected coefficients."""
        return pd.Series(self._errors[: len(self._used)], self._names)

    @property
    def scale_bse(self) -> float:
        """The standard error of sigma or of the dispersion; NaN if neither is estimated."""
        return float(self._errors[-1]) if len(self._errors) > len(self._used) else np.nan

    @property
    def df_model(self) -> int:
        """The number of selected columns."""
        return len(self._slopes)

    @property
    def df_resid(self) -> float:
        """The number of observations less the number of coefficients."""
        return self.nobs - len(self._used)

    @property
    def _freedom(self) -> float:
        return np.inf if self._sandwich is None else self._sandwich.degrees_of_freedom

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use Student's t rather than the normal distribution."""
        return bool(self._freedom < np.inf)

    def _table(self, alpha: float = 0.05) -> Array:
        """Coefficient, standard error, statistic, p-value and bounds, one row each."""
        errors = self._errors[: len(self._used)]
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = self._coef / errors
        bounds = interval(self._coef, errors, self._freedom, alpha)
        return np.array([self._coef, errors, statistic, pvalue(statistic, self._freedom), *bounds])

    @cached_property
    def tvalues(self) -> pd.Series:
        """Each coefficient divided by its standard error."""
        return pd.Series(self._table()[2], self._names)

    @cached_property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values that take the selected set as given."""
        return pd.Series(self._table()[3], self._names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals at the level ``1 - alpha`` that take the selected set as given."""
        return pd.DataFrame(self._table(alpha)[4:].T, self._names)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficient table: coef, std_err, statistic, pvalue, lower and upper."""
        columns = ["coef", "std_err", "statistic", "pvalue", "lower", "upper"]
        return pd.DataFrame(self._table(alpha).T, self._names, columns)

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Odds, rate or mean ratios: the exponentials of the coefficients and their bounds."""
        if self._family.ratio_name is None:
            raise ValueError(f"Ratios need the log or logit link, not {self._family.link_name}.")
        with np.errstate(over="ignore"):
            values = np.exp(self._table(alpha)[[0, 4, 5]].T)
        return pd.DataFrame(values, self._names, ["ratio", "lower", "upper"])

    @cached_property
    def _eta(self) -> Array:
        """The linear predictor. The solver's own is cut off in rows with gross predictors."""
        eta = self._fit.eta.copy()
        gross = np.flatnonzero(
            np.abs(eta - self._rows.offset) > 1e30 * self._estimate.problem.objective.spread
        )
        if len(gross):
            with np.errstate(over="ignore"):
                eta[gross] = self._coef @ raw_block(self._design.exog[gross], self._used)
        return eta

    @cached_property
    def _observed(self) -> Array:
        return self._rows.y / trials_of(self._rows)

    @cached_property
    def fittedvalues(self) -> pd.Series:
        """The fitted means, by row label; for the binomial family, probabilities."""
        return pd.Series(self._family.mean(self._eta), self._design.rows)

    @cached_property
    def resid(self) -> pd.Series:
        """The response less the fitted mean."""
        return pd.Series(self._observed - self._family.mean(self._eta), self._design.rows)

    @cached_property
    def _row_scale(self) -> Any:
        return self._loss.row_scale(self._fit.eta, self._fit.scale)

    @cached_property
    def _standardized(self) -> Array:
        """Pearson's residuals."""
        mean = self._family.mean(
            self._fit.eta if self._family.linear else self._fit.eta.clip(-300, 300)
        )
        variance = self._family.variance(mean, self._row_scale) / trials_of(self._rows)
        with np.errstate(over="ignore"):
            return ((self._observed - mean) / np.sqrt(variance)).clip(-1e300, 1e300)

    @cached_property
    def _weights(self) -> Array:
        peak = self._loss.peak(self._rows, self._fit.eta, self._fit.scale)
        return np.minimum(self._fit.terms.kept / peak, 1.0)

    @cached_property
    def robustness_weights(self) -> pd.Series:
        """How much each row counts, from 1 at the most probable response down to 0."""
        return pd.Series(self._weights, self._design.rows)

    @cached_property
    def _flags(self) -> np.ndarray:
        return self._family.outliers(self._rows, self._fit.eta, self._row_scale)

    @cached_property
    def outliers(self) -> pd.Series:
        """True where the two-sided tail probability under the fit is below 0.0027 (3 sigma).

        For a binary response, where the label has a probability below 0.025.
        """
        return pd.Series(self._flags, self._design.rows)

    @cached_property
    def rsquared(self) -> float:
        """The share of the variance that the fit explains, under the robustness weights."""
        weights = self._weights * self._rows.freq
        live = weights > 1e-12 * weights.max()
        weights, mean = weights[live] / weights[live].sum(), self._family.mean(self._fit.eta[live])
        if self._family.linear:
            unexplained = weights @ (np.broadcast_to(self._row_scale, live.shape)[live] ** 2)
        else:
            mean = np.minimum(mean, 1e100)
            unexplained = weights @ (np.minimum(self._observed[live], 1e100) - mean) ** 2
        explained = weights @ (mean - self._design.intercept * (weights @ mean)) ** 2
        return float(explained / (explained + unexplained + 1e-300))
