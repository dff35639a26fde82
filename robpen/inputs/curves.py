"""The basis of a curve: what a natural cubic spline adds to a straight line.

The prior is that of a P-spline (Eilers and Marx, 1996): the slope changes at each knot by an
independent normal amount, in inverse proportion to the distance between the knots there. So a
curve may bend sharply where the rows are dense, and only gently in a long tail.

The line is taken out, and the rest is turned to its principal axes over the rows (Demmler and
Reinsch, 1975). The columns are then uncorrelated, the first is the smoothest and by far the
largest, and the prior gives all their coefficients one variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from robpen.arrays import Array

# With n rows there are twice n to this power knots: 8 for 100 rows, and 12 for 400. The prior, and
# not their number, decides how smooth a curve is.
_KNOT_POWER = 0.3
# There are never more than these, which can follow four whole waves.
_MOST_KNOTS = 16
# At most this share of the distinct values on either side can be far from the rest.
_OUTER = 0.2
# A distance or a variance that is this small a part of the whole is rounding.
_ROUNDING = 1e-9


class Basis(NamedTuple):
    """Natural cubic splines, which are level beyond their first and last knots."""

    knots: Array
    #: The value of each spline at each knot, one spline in a column.
    values: Array
    #: The range of the fitted rows.
    low: float
    high: float

    def at(self, x: Array) -> Array:
        """The splines at some values, with NaN for a missing one."""
        first = self.knots[0]
        length = self.knots[-1] - first
        splines = CubicSpline((self.knots - first) / length, self.values, bc_type="natural")
        return splines(np.clip((x - first) / length, 0.0, 1.0))

    def held(self, x: Array, share: float) -> Array:
        """Values beyond the fitted rows, moved back by a share of the way."""
        beyond = np.where(np.isfinite(x), x - np.clip(x, self.low, self.high), 0.0)
        return x - share * beyond


def basis_of(x: Array, weights: Array, count: float) -> Basis | None:
    """The basis for weighted values that stand for so many rows, unless they cannot bend."""
    values, position = np.unique(x, return_inverse=True)
    if len(values) < 3:
        return None
    shares = np.bincount(position, weights) / weights.sum()
    knots = _knots(_without_far_ends(values), min(round(2 * count**_KNOT_POWER), _MOST_KNOTS))
    if len(knots) < 3:
        return None
    places = (knots - knots[0]) / (knots[-1] - knots[0])
    spacings = (places[2:] - places[:-2]) / 2
    hinges = np.maximum(places[:, None] - places[1:-1], 0.0) / spacings
    at_knots = np.column_stack([np.ones(len(knots)), places, hinges])

    basis = Basis(knots, at_knots, float(values[0]), float(values[-1]))
    weighted = basis.at(values) * np.sqrt(shares)[:, None]
    on_line = np.linalg.lstsq(weighted[:, :2], weighted[:, 2:], rcond=None)[0]
    left = weighted[:, 2:] - weighted[:, :2] @ on_line
    variances, axes = np.linalg.eigh(left.T @ left)
    kept = np.flatnonzero(variances > _ROUNDING * variances[-1])[::-1]
    splines = (hinges - at_knots[:, :2] @ on_line) @ axes[:, kept]
    # The columns' variances are 1 on average, as a factor's are, and each starts out positive.
    return basis._replace(values=splines * np.copysign(variances[kept].mean() ** -0.5, splines[0]))


def _without_far_ends(values: Array) -> Array:
    """Sorted values, up to the first gap on either side that is wider than all that went before.

    Beyond such a gap lies a code for a missing value, or a cluster of wrong rows. A curve with a
    knot there could bend to meet them at no cost to the other rows.
    """
    outer = int(_OUTER * len(values))
    end = _first_wide_gap(values, outer)
    start = len(values) - _first_wide_gap(-values[::-1], outer)
    return values[start:end]


def _first_wide_gap(values: Array, outer: int) -> int:
    """The number of sorted values before such a gap among the last few."""
    last = np.arange(len(values) - outer, len(values))
    wide = values[last] - values[last - 1] > values[last - 1] - values[0]
    return int(last[wide][0]) if wide.any() else len(values)


def _knots(values: Array, count: int) -> Array:
    """Knots that are halfway between evenly spaced in the distinct values and in their ranks."""
    length = values[-1] - values[0]
    if len(values) > count:
        places = (np.linspace(0, 1, len(values)) + (values - values[0]) / length) / 2
        values = np.interp(np.linspace(0, 1, count), places, values)
    return values[np.diff(values, prepend=-np.inf) > _ROUNDING * length]
