"""Linear hypotheses about the selected coefficients, tested by statsmodels."""

import re
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

import numpy as np
import patsy
from statsmodels.base.model import LikelihoodModelResults

from robpen.arrays import Array
from robpen.inputs.messages import listing
from robpen.report.labels import class_order
from robpen.report.record import FitRecord

_FORMS = 'text such as "x1 = x2", a matrix R, or a pair (R, q) for R params = q'
_EMPTY = f"The hypothesis is empty. Pass {_FORMS}."


class BareResults(LikelihoodModelResults):
    """As much of a statsmodels result as its tests and tables need, one class after another."""

    def __init__(self, record: FitRecord, params: Any, covariance: Any) -> None:
        names = record.names[record.order].tolist()
        data = SimpleNamespace(param_names=names, cov_names=names, xnames=names)
        model = SimpleNamespace(endog_names=record.design.endog_name, exog_names=names, data=data)
        super().__init__(model, params, covariance)
        self.cov_params_default = covariance
        self.use_t = record.use_t
        self.df_resid = record.freedom if record.use_t else record.df_resid


def run_test(record: FitRecord, test: str, hypothesis: Any, **options: Any) -> Any:
    """statsmodels' ``t_test`` or ``wald_test`` over the selected columns."""
    if record.obstacle:
        raise ValueError(f"There is no test: {record.obstacle}.")
    names = record.names[record.order].tolist()
    try:
        constraint = patsy.DesignInfo(names).linear_constraint(_restriction(record, hypothesis))
    except patsy.PatsyError as error:
        known = listing(names)
        raise ValueError(f"Cannot read the hypothesis; the names are {known}. {error}") from None
    results = BareResults(record, record.coef[record.order], record.covariance().to_numpy())
    found = getattr(results, test)((constraint.coefs, constraint.constants), **options)
    unbounded = record.is_unbounded(constraint.coefs[:, np.argsort(record.order)])
    if unbounded.any():
        _withhold(found, unbounded if test == "t_test" else unbounded.any())
    return found


def _withhold(test: Any, which: Any) -> None:
    """Blank out the tests of combinations that have no finite estimate."""
    for name in {"statistic", "tvalue", "fvalue", "pvalue"} & vars(test).keys():
        values = getattr(test, name)
        setattr(test, name, np.where(which, np.nan, np.ravel(values)).reshape(np.shape(values))[()])


def _restriction(record: FitRecord, hypothesis: Any) -> Any:
    """A hypothesis over the selected columns, from one in words or over all the columns."""
    if isinstance(hypothesis, str):
        hypothesis = [hypothesis]
    if not isinstance(hypothesis, Collection):
        raise TypeError(f"A hypothesis is {_FORMS}; not {hypothesis!r}.")
    if not len(hypothesis):
        raise ValueError(_EMPTY)
    if isinstance(hypothesis, dict) or all(isinstance(word, str) for word in hypothesis):
        _check_words(record, list(map(str, hypothesis)))
        return hypothesis if isinstance(hypothesis, dict) else list(hypothesis)
    if isinstance(hypothesis, tuple) and len(hypothesis) == 2:
        return _matrix(record, hypothesis[0]), hypothesis[1]
    return _matrix(record, hypothesis)


def _check_words(record: FitRecord, words: list[str]) -> None:
    if not all(word.strip() for word in words):
        raise ValueError(_EMPTY)
    text = ", ".join(words)
    for name in sorted(record.names, key=len, reverse=True):
        text = re.sub(_whole(name), " ", text)
    others = record.design.names.delete(record.slopes)
    # A name that reads as a number cannot be told from one.
    suspects = (name for name in others if name in text and not name.isdigit())
    _refuse_absent([name for name in suspects if re.search(_whole(name), text)])


def _matrix(record: FitRecord, hypothesis: Any) -> Array:
    every = class_order(record.design, len(record.all_coefficient_names))
    names = record.all_coefficient_names[every]
    used = np.argsort(every)[record.places[record.order]]
    try:
        matrix = np.atleast_2d(np.asarray(hypothesis, dtype=float))
    except (TypeError, ValueError):
        raise TypeError(f"A hypothesis is {_FORMS}; not {hypothesis!r}.") from None
    if matrix.ndim != 2 or matrix.shape[1] not in (len(names), len(used)):
        raise ValueError(
            f"The hypothesis has the shape {matrix.shape}, but needs a column for each of the "
            f"{len(used)} coefficients that are selected, or for each of the {len(names)} params."
        )
    if not np.isfinite(matrix).all() or not matrix.any(axis=1).all():
        raise ValueError("Each row of the hypothesis must be finite, and not all zero.")
    if matrix.shape[1] == len(used):
        return matrix
    _refuse_absent(names.delete(used)[np.delete(matrix, used, axis=1).any(axis=0)].tolist())
    return matrix[:, used]


def _refuse_absent(names: list[str]) -> None:
    if names:
        raise ValueError(
            f"{listing([repr(name) for name in names])}: not selected, so there is no standard "
            "error to test with. Use debias() for such columns, or keep them with unpenalized=."
        )


def _whole(name: str) -> str:
    return rf"(?<![\w.]){re.escape(name)}(?![\w.\[])"
