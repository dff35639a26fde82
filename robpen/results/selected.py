"""A statsmodels result over the selected columns, for its tables."""

import inspect
from typing import Any

import pandas as pd
from statsmodels.iolib import summary2

from robpen.report.record import FitRecord
from robpen.results.hypotheses import BareResults
from robpen.results.wald_tests import WaldTests

# The functions behind summary_col, and what they read that must follow the selected columns.
_READERS = {"summary_params", "_col_params", "_col_info"}
_TABULATED = {"params", "bse", "tvalues", "pvalues", "model", "rsquared_adj"}
_INFO = {"N": lambda results: f"{results.nobs:.10g}"}


class Tabulated:
    """What lets statsmodels' ``summary_col`` take the results as they are.

    It stacks ``params``, which has every column, on ``bse``, which has the selected ones, and has
    no hook for that. So its functions, and no others, are answered from ``selected``.
    """

    default_model_infos = _INFO

    def __getattribute__(self, name: str) -> Any:
        if name in _TABULATED:
            caller = inspect.currentframe().f_back  # type: ignore[union-attr]
            if caller and caller.f_code.co_name in _READERS and caller.f_globals is vars(summary2):
                return getattr(self.selected, name)
        return super().__getattribute__(name)


class Selected(WaldTests, BareResults):
    """The intercept and the selected columns, as a statsmodels result."""

    default_model_infos = _INFO

    def __init__(self, record: FitRecord) -> None:
        self._record = record
        super().__init__(record, self._table()[0].rename(None), record.covariance())
        self.scale = record.figures.variance
        self.aic = record.figures.aic
        self.bic = record.figures.bic
        self.nobs = record.nobs
        self.df_model = record.df_model
        self.rsquared = record.figures.rsquared
        rows = record.n - record.design.intercept
        self.rsquared_adj = 1 - (1 - self.rsquared) * rows / max(record.df_resid, 1)

    def _table(self, alpha: float = 0.05) -> pd.DataFrame:
        record = self._record
        return pd.DataFrame(record.table(alpha, record.order).T, record.names[record.order])

    @property
    def bse(self) -> pd.Series:
        """The standard errors of the fit."""
        return self._table()[1].rename(None)

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient divided by its standard error."""
        return self._table()[2].rename(None)

    @property
    def pvalues(self) -> pd.Series:
        """The p-values of the fit."""
        return self._table()[3].rename(None)

    @property
    def llf(self) -> float:
        """The log-likelihood of the fit."""
        return self._record.figures.llf

    def conf_int(self, alpha: float = 0.05, cols: Any = None) -> pd.DataFrame:
        """The intervals of the fit."""
        return self._table(alpha)[[4, 5]].set_axis([0, 1], axis=1)
