"""P-values and intervals from estimates and their errors.

``freedom`` is that of Student's t, and infinite where the normal distribution is used.
"""

from typing import Any

import numpy as np
from scipy import special

# With this many degrees of freedom, t is normal to the last digit.
_NORMAL = 1e15


def interval(coef: Any, error: Any, freedom: float, alpha: float) -> tuple[Any, Any]:
    """The bounds at the level ``1 - alpha``."""
    reach = special.stdtrit(min(freedom, _NORMAL), 1 - alpha / 2) * error
    return coef - reach, coef + reach


def pvalue(statistic: Any, freedom: float) -> Any:
    """The two-sided tail probability."""
    return 2 * special.stdtr(min(freedom, _NORMAL), -np.abs(statistic))
