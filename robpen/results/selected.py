"""A statsmodels result over the selected columns, for its tests and its tables."""

import re
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.base.model import LikelihoodModelResults

from robpen.inputs.messages import listing
from robpen.report.record import FitRecord


class Selected(LikelihoodModelResults):
    """The intercept and the selected columns, as ``summary_col`` and the tests expect them."""

    def __init__(self, record: FitRecord, labelled: bool = True) -> None:
        names, covariance = record.names.tolist(), record.covariance()
        data = SimpleNamespace(param_names=names, cov_names=names, xnames=names)
        model = SimpleNamespace(endog_names=record.design.endog_name, exog_names=names, data=data)
        if labelled:
            super().__init__(model, pd.Series(record.coef, record.names), covariance)
        else:
            super().__init__(model, record.coef, covariance.to_numpy())
        self._record, self.use_t = record, record.use_t
        self.nobs, self.df_model, self.rsquared = record.rows.n, len(record.slopes), record.rsquared
        rows = record.rows.n - record.design.intercept
        self.rsquared_adj = 1 - (1 - self.rsquared) * rows / max(record.df_resid, 1)
        self.df_resid = record.freedom if self.use_t else record.df_resid

    def conf_int(self, alpha: float = 0.05, cols: Any = None) -> pd.DataFrame:
        """The intervals of the fit."""
        return self._record.conf_int(alpha)


def run_test(record: FitRecord, test: str, hypothesis: Any, **options: Any) -> Any:
    """statsmodels' ``t_test`` or ``wald_test`` over the selected columns."""
    hypothesis = _restriction(record, hypothesis)
    try:
        return getattr(Selected(record, labelled=False), test)(hypothesis, **options)
    except patsy.PatsyError as error:
        known = listing(record.names.tolist())
        raise ValueError(f"Cannot read the hypothesis; the names are {known}. {error}") from None


def _restriction(record: FitRecord, hypothesis: Any) -> Any:
    """A hypothesis over the selected columns, from one in words or over all the columns."""
    if record.obstacle:
        raise ValueError(f"There is no test: {record.obstacle}.")
    names, used = record.all_names, record.used + record.design.intercept
    if isinstance(hypothesis, tuple) and not isinstance(hypothesis[0], str):
        return _restriction(record, hypothesis[0]), hypothesis[1]
    words = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if isinstance(hypothesis, dict) or all(isinstance(word, str) for word in words):
        text = ", ".join(words)
        for name in sorted(record.names, key=len, reverse=True):
            text = re.sub(_whole(name), " ", text)
        # A name that reads as a number cannot be told from one.
        suspects = (name for name in names.delete(used) if name in text and not name.isdigit())
        absent = [name for name in suspects if re.search(_whole(name), text)]
    else:
        hypothesis = np.atleast_2d(np.asarray(hypothesis, dtype=float))
        if hypothesis.shape[1] != len(names):
            return hypothesis
        absent = names.delete(used)[np.delete(hypothesis, used, axis=1).any(axis=0)].tolist()
        hypothesis = hypothesis[:, used]
    if absent:
        raise ValueError(
            f"{listing([repr(name) for name in absent])}: not selected, so there is no standard "
            "error to test with. Use debias() for such columns, or keep them with unpenalized=."
        )
    return hypothesis


def _whole(name: str) -> str:
    return rf"(?<![\w.]){re.escape(name)}(?![\w.\[])"
