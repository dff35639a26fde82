"""A statsmodels result over the selected columns, for its tables."""

from typing import Any

import pandas as pd

from robpen.report.record import FitRecord
from robpen.results.hypotheses import BareResults
from robpen.results.wald_tests import WaldTests


class Selected(WaldTests, BareResults):
    """The intercept and the selected columns, as ``summary_col`` expects them."""

    def __init__(self, record: FitRecord) -> None:
        super().__init__(record, pd.Series(record.coef, record.names), record.covariance())
        self._record, self.scale = record, record.likelihood.scale
        self.aic, self.bic = record.likelihood.aic, record.likelihood.bic
        self.nobs, self.df_model, self.rsquared = (
            record.nobs,
            len(record.slopes),
            record.by_row.rsquared,
        )
        rows = record.rows.n - record.design.intercept
        self.rsquared_adj = 1 - (1 - self.rsquared) * rows / max(record.df_resid, 1)

    @property
    def llf(self) -> float:
        """The log-likelihood of the fit."""
        return self._record.likelihood.llf

    def conf_int(self, alpha: float = 0.05, cols: Any = None) -> pd.DataFrame:
        """The intervals of the fit."""
        return self._record.conf_int(alpha)
