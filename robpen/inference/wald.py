"""P-values and intervals from estimates and their errors.

``freedom`` is that of Student's t, and infinite where the normal distribution is used.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import Array

# With this many degrees of freedom, t is normal to the last digit.
_NORMAL = 1e15
# A covariance is singular if it has a direction with this small a share of the largest variance.
_SINGULAR = 1e-12


class JointTest(NamedTuple):
    """Wald's test: F, or chi-squared where the normal distribution is used."""

    statistic: float
    pvalue: float
    df: int


def standard_errors(combinations: Array, covariance: Array, indefinite: bool) -> Array:
    """Those of linear combinations of the leading parameters, one in each row. If the covariance
    may be ``indefinite``, a negative variance gives NaN; otherwise it is rounding."""
    k = combinations.shape[1]
    # Scaling each row first keeps its square from overflowing, whatever the user's units.
    sizes = np.abs(combinations).max(axis=1, initial=0.0) + 1e-300
    unit = combinations / sizes[:, None]
    variances = np.sum((unit @ covariance[:k, :k]) * unit, axis=1)
    if indefinite:
        variances[variances < 0] = np.nan
    return sizes * np.sqrt(np.abs(variances))


def interval(coef: Any, error: Any, freedom: float, alpha: float) -> tuple[Any, Any]:
    """The bounds at the level ``1 - alpha``."""
    reach = special.stdtrit(min(freedom, _NORMAL), 1 - alpha / 2) * error
    return coef - reach, coef + reach


def pvalue(statistic: Any, freedom: float) -> Any:
    """The two-sided tail probability."""
    return 2 * special.stdtr(min(freedom, _NORMAL), -np.abs(statistic))


def joint_test(combinations: Array, coef: Array, covariance: Array, freedom: float) -> JointTest:
    """Test that linear combinations of ``coef``, one in each row, are all zero.

    There is no test, and the answer is NaN, unless their covariance is positive definite. It is
    not when clusters are too few for so many combinations, or are the levels that are tested.
    """
    df = len(combinations)
    # An orthonormal basis states the same hypothesis, free of the columns' units.
    basis = np.linalg.qr(combinations.T / np.abs(combinations).max(axis=1))[0]
    variances, directions = np.linalg.eigh(basis.T @ covariance @ basis)
    if variances[0] <= _SINGULAR * variances[-1]:
        return JointTest(np.nan, np.nan, df)
    return from_squares(float(np.sum((coef @ basis @ directions) ** 2 / variances)), df, freedom)


def from_squares(squares: float, df: int, freedom: float) -> JointTest:
    """The test whose chi-squared statistic is ``squares``."""
    if freedom == np.inf:
        return JointTest(squares, float(special.chdtrc(df, squares)), df)
    return JointTest(squares / df, float(special.fdtrc(df, freedom, squares / df)), df)
