"""The solutions along lambda, labelled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from robpen.arrays import Array
from robpen.results.estimates import Estimates


@dataclass(frozen=True, repr=False)
class PathResults:
    """The penalized solutions, from the largest lambda to the smallest.

    Attributes
    ----------
    lams : ndarray
        The values of lambda.
    params : DataFrame
        The coefficients at each, for the intercept and every column that is ever selected.
    table : DataFrame
        For each: ``size`` (penalized columns selected), ``scale``, ``criterion``, ``std_err`` (of
        a cross-validated criterion), ``status``, ``eligible`` and ``chosen``.
    criterion : str
        The name of the criterion.
    """

    lams: Array
    params: pd.DataFrame
    table: pd.DataFrame
    criterion: str

    def __len__(self) -> int:
        return len(self.lams)

    def __repr__(self) -> str:
        return repr(self.table)


def label_path(results: Estimates) -> PathResults | None:
    """The whole path of a fit, if it has a penalty."""
    path, curve, columns = results._estimate.path, results._estimate.curve, results._columns
    if path is None:
        return None
    steps = path.complete()
    lams = pd.Index([step.lam for step in steps], name="lam")
    ever = np.unique(np.concatenate([step.groups for step in steps]))
    coefs = np.array([columns.groups.carry(step.groups, step.coef, ever) for step in steps])
    used = columns.groups.columns(ever)
    order = np.argsort(used)
    names = results._all_names[used[order] + results._design.intercept]
    table = {
        "size": [step.size for step in steps],
        "scale": [step.scale for step in steps],
        "criterion": [step.score for step in steps],
        "std_err": np.nan if curve is None else curve.error,
        "status": [step.status.value for step in steps],
        "eligible": [path.eligible(step) for step in steps] if curve is None else curve.eligible,
        "chosen": lams == results.lam,
    }
    params = pd.DataFrame(columns.to_user(ever, coefs.T)[order].T, lams, names)
    return PathResults(
        lams.to_numpy(), params, pd.DataFrame(table, lams), results._options.criterion
    )
