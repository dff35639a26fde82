"""The priors on the coefficients of a support, whose variances are estimated.

The standardized coefficients of the selected single columns share a spherical multivariate Cauchy
prior that is worth one observation, and each selected factor has one of its own. Such a prior is a
normal one whose variance is estimated, so what a column costs follows the strength of the signal,
and a factor pays only for the variation that it shows. A curve is like a factor, and its variance
says how smooth it is. So it has one even if it is always kept.
"""

from typing import Any

import numpy as np

from robpen.arrays import HUGE, Array, Index
from robpen.columns.groups import Groups
from robpen.levels import Levels


class Variances:
    """One variance for the single columns, and one for each curve and factor, absorbed or not."""

    def __init__(self, local: Groups, levels: Levels | None, weak_precision: float) -> None:
        if levels is not None:
            random = [float(factor.random) for factor in levels.factors]
            local = Groups(
                np.append(local.order, np.zeros(len(levels), np.intp)),
                np.append(local.bounds, local.bounds[-1] + levels.bounds[1:]),
                np.append(local.factor, random),
                curved=np.append(local.curves, np.zeros(len(random), bool)),
            )
        has_variance = (local.free | local.curves)[local.owner]
        self._free = free = np.flatnonzero(has_variance)
        #: Which coefficients are those of curves.
        self.of_curves = local.curves[local.owner]
        joint = ~local.alone[local.owner[free]]
        self._kind: Index = np.zeros(len(free), np.intp)
        self._width: Index = np.ones(min(len(free), 1), np.intp)
        if joint.any():
            labels = np.where(joint, local.owner[free], -1)
            _, first, self._kind = np.unique(labels, return_index=True, return_inverse=True)
            self._width = local.sizes[local.owner[free[first]]] // local.count
        self._fixed = weak_precision * (np.arange(len(local.order)) >= local.lead)
        #: Which coefficients have no prior.
        self.flat = (self._fixed == 0) & ~has_variance

    def at(self, coef: Array, spent: Array, unit: float) -> tuple[Array, float, float]:
        """Each coefficient's precision, what the variances add to the score, and the degrees of
        freedom that they take from the scale.

        ``spent`` is each coefficient's degrees of freedom, and ``unit`` one observation's variance
        in eta, which a term's columns share as the squared scale of their Cauchy prior.
        """
        freedom = np.bincount(self._kind, spent[self._free]) + 1
        units = unit / self._width
        variance = (np.bincount(self._kind, coef[self._free] ** 2) + units) / freedom
        precision = self._fixed.astype(float)
        each = variance[self._kind]
        precision[self._free] = 1 / each
        ratio = variance / np.maximum(units, variance / HUGE**4)
        score = np.log(each).sum() + variance_cost(ratio, freedom).sum()
        return precision, score, (1 - 1 / ratio).sum()


def variance_cost(ratio: Any, freedom: Any) -> Array:
    """Minus twice the log of the factor that comes from integrating out a prior variance v.

    A Cauchy prior with the squared scale u is a normal one with v ~ InverseGamma(1/2, u/2). As a
    density of log v, that is ``exp(-1 / (2 ratio)) / sqrt(2 pi ratio)``, with ratio = v / u.
    Laplace's method in log v, where the curvature is freedom / 2, multiplies it by
    ``sqrt(4 pi / freedom)``.
    """
    return np.log(ratio * freedom / 2) + 1 / ratio
