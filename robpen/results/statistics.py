"""The numbers of a fit, under statsmodels' names and with the user's labels."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from statsmodels.base import model as statsmodels

from robpen.arrays import Array
from robpen.families import Family
from robpen.inference.wald import interval
from robpen.report.labels import by_name, by_row
from robpen.report.record import FitRecord


class Statistics(statsmodels.Results):
    """The part of :class:`robpen.Results` that holds numbers."""

    def __init__(self, model: Any, record: FitRecord) -> None:
        self.model = model
        self.k_constant = int(record.design.intercept)
        self._record = record
        self.cov_type = record.cov_type
        self.nobs = record.nobs
        self.converged = record.converged
        self.penalty = record.selection.penalty
        self.lam = record.selection.lam
        self.alpha = record.alpha
        self.c = record.c

    def _by_row(self, values: Any) -> pd.Series:
        return pd.Series(values, self._record.design.rows)

    def _by_name(self, values: Array) -> Any:
        return by_name(self._record.design, values, self._record.used_names)

    @cached_property
    def params(self) -> Any:
        """The coefficient of every column, exactly 0 where it was not selected.

        For classes it is a frame with a column for each but the first, as are ``bse``, ``tvalues``
        and ``pvalues``.
        """
        return self._record.params_of(self._record.used, self._record.coef)

    @cached_property
    def support(self) -> pd.Index:
        """The names of the selected columns, without the intercept."""
        return self._record.used_names[self._record.design.intercept :]

    @property
    def shapes(self) -> pd.Series:
        """For each column of the formula's ``s(...)`` that can bend: ``"out"``, ``"linear"`` or
        ``"curved"``."""
        return self._record.shapes()

    @cached_property
    def params_penalized(self) -> Any:
        """The penalized solution that selected the columns."""
        solution = self._record.penalized
        return self._record.params_of(solution.used, solution.coef)

    def _scale(self, scale: float, name: str) -> float | None:
        return scale if self._record.family.scale_name == name else None

    @property
    def sigma(self) -> float | None:
        """The standard deviation of the errors, in the linear model."""
        return self._scale(self._record.shown_scale, "sigma")

    @property
    def sigma_penalized(self) -> float | None:
        """The sigma that goes with ``params_penalized``."""
        return self._scale(self._record.penalized.scale, "sigma")

    @property
    def dispersion(self) -> float | None:
        """The dispersion of a gamma or Tweedie response, or of overdispersed counts."""
        return self._record.scatter.dispersion or self._scale(
            self._record.shown_scale, "dispersion"
        )

    @property
    def family(self) -> Family:
        """The distribution of the sound rows, which may be wider than the model's own."""
        record = self._record
        return record.family if record.family.linear else record.scatter.family

    @property
    def spread_params(self) -> pd.Series:
        """The slopes of the log of sigma, if it varies."""
        return self._record.spread_params

    def _shape(self, name: str) -> float | None:
        shape = self.family.shape
        return shape.values.item() if shape is not None and shape.names == (name,) else None

    @property
    def skewness(self) -> float | None:
        """The skewness of the errors, under ``errors="skewed"``."""
        return self._shape("skewness")

    @property
    def zero_share(self) -> float | None:
        """The share of structural zeros, if there are any."""
        return self._shape("zero share")

    @property
    def var_power(self) -> float | None:
        """The power of the mean in the variance, if a Tweedie fit has estimated it."""
        return self._shape("power")

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal model's thresholds: P(y <= class) is F(threshold - x'slopes).

        The ``Intercept`` in ``params`` is minus one of them, that nearest to the median class.
        """
        return self._record.thresholds()[0]

    @property
    def thresholds_bse(self) -> pd.Series:
        """Their standard errors."""
        return self._record.thresholds()[1]

    @cached_property
    def added_bse(self) -> pd.Series:
        """The standard errors of an estimated spread or shape, such as a skewness; or NaN."""
        names = self._record.added.index
        return pd.Series([self._record.error_of(name) for name in names], names, float)

    def _sum_over_rows(self, matrix: Array) -> pd.DataFrame:
        mapping = self._record.full_mapping
        # Absorbed levels take up the intercept.
        own = slice(mapping.shape[1] - len(mapping), None)
        inverse = np.linalg.inv(mapping[:, own])
        matrix = matrix[own, own]
        return pd.DataFrame(
            inverse.T @ matrix @ inverse, self._record.full_names, self._record.full_names
        )

    @cached_property
    def psi_n(self) -> pd.DataFrame:
        """The summed curvature of the loss, over the intercept, the support and the scale."""
        return self._sum_over_rows(self._record.require("psi_n").psi)

    @cached_property
    def omega_n(self) -> pd.DataFrame:
        """The summed outer products of the estimating functions, adjusted as ``cov_type`` says."""
        return self._sum_over_rows(self._record.require("omega_n").omega)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the intercept and the selected coefficients, class after class."""
        return self._record.covariance()

    @cached_property
    def bse(self) -> Any:
        """The standard errors of the intercept and the selected coefficients."""
        return self._by_name(self._record.errors)

    @property
    def scale_bse(self) -> float:
        """The standard error of sigma or of the dispersion; NaN if neither is estimated."""
        return self._record.scale_error

    @property
    def df_model(self) -> float:
        """The number of selected columns. A curve counts by its effective degrees of freedom."""
        return self._record.df_model

    @property
    def df_resid(self) -> float:
        """The number of observations less the number of coefficients."""
        return self._record.df_resid

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use Student's t rather than the normal distribution."""
        return self._record.use_t

    @cached_property
    def tvalues(self) -> Any:
        """Each coefficient divided by its standard error."""
        return self._by_name(self._record.table()[2])

    @cached_property
    def pvalues(self) -> Any:
        """Two-sided p-values that take the selected set as given."""
        return self._by_name(self._record.table()[3])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals at the level ``1 - alpha`` that take the selected set as given."""
        return self._record.conf_int(alpha)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficient table: coef, std_err, statistic, pvalue, lower and upper."""
        columns = ["coef", "std_err", "statistic", "pvalue", "lower", "upper"]
        return self._record.lines(self._record.table(alpha).T, columns)

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Odds, rate, mean or time ratios: the exponentials of the coefficients and their bounds.

        A Weibull fit adds ``hazard_ratio``, ``hazard_lower`` and ``hazard_upper``. The last column
        is the coefficient's ``pvalue``, which tests that the ratio is 1. A curve has no ratio.
        """
        record = self._record
        headings = ["ratio", "lower", "upper"]
        record.require_ratios()
        coef, _, _, pvalues, lower, upper = record.table(alpha)
        logs = [coef, lower, upper]
        if record.family.name == "weibull":
            logs += list(self._log_hazard_ratios(alpha))
            headings += ["hazard_ratio", "hazard_lower", "hazard_upper"]
        with np.errstate(over="ignore"):
            table = record.lines(np.column_stack([*np.exp(logs), pvalues]), [*headings, "pvalue"])
        return table[~record.in_curves[record.order]]

    def _log_hazard_ratios(self, alpha: float) -> Array:
        """Minus the coefficients over sigma, with bounds that allow for the error in sigma."""
        record = self._record
        coef = self._record.coef
        errors = record.errors
        if np.isfinite(record.scale_error):
            each = sparse.identity(len(coef), format="csr")
            errors = record.require_errors("interval").of(each, -coef[:, None])
        return np.array([-coef, *interval(-coef, errors, record.freedom, alpha)]) / record.scale

    @property
    def concordance(self) -> float:
        """Harrell's share of the pairs of rows, of known order, that the fit orders rightly.

        For successes in trials it is the area under the ROC curve.
        """
        if self._record.design.predictors > 1:
            raise ValueError("Classes have no order, so there is no concordance.")
        return self._record.concordance

    @cached_property
    def fittedvalues(self) -> Any:
        """The fitted means, by row label; for the binomial family and classes, probabilities."""
        record = self._record
        return by_row(record.design, record.family.response_mean(record.by_row.eta, record.scale))

    @cached_property
    def resid(self) -> Any:
        """The response, or its limit, less the fitted mean."""
        record = self._record
        observed = (
            record.design.endog if record.family.logged else record.family.observed(record.rows)
        )
        return by_row(record.design, observed) - self.fittedvalues

    @cached_property
    def resid_pearson(self) -> pd.Series:
        """The residuals over the root of ``scale`` in the linear model, as in ``OLS``.

        In other families they are over the root of the variance function, as in ``GLM``.
        """
        return self._by_row(self._record.likelihood.pearson(self._record.by_row.standardized))

    @property
    def scale(self) -> float:
        """statsmodels' scale, on ``df_resid`` degrees of freedom and as robust as the fit.

        It is the variance of the errors in the linear model, Pearson's estimate of the dispersion
        in the gamma family, and 1 for binary responses and for counts that are not overdispersed.
        """
        return self._record.figures.variance

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimates. Beside a divergence, outliers count in full."""
        return self._record.figures.llf

    @property
    def aic(self) -> float:
        """Akaike's criterion from ``llf``. It makes no charge for the search among columns."""
        return self._record.figures.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion from ``llf``. It is not the criterion that chose the model."""
        return self._record.figures.bic

    @cached_property
    def robustness_weights(self) -> pd.Series:
        """How much each row counts, from 1 at the most probable response down to 0."""
        return self._by_row(self._record.by_row.weights)

    @cached_property
    def outliers(self) -> pd.Series:
        """True for the rows that neither the model nor the rows like them can explain.

        Where the model holds, those have a two-sided tail probability below 0.0027 (3 sigma), or a
        label whose probability is below 0.025, or less if it is rare.
        """
        return self._by_row(self._record.by_row.flags)

    @cached_property
    def rsquared(self) -> float:
        """The share of the variance that the fit explains, under the robustness weights."""
        return self._record.figures.rsquared
