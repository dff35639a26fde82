"""How the size of the residuals differs among the rows.

The model is ``E|r| = s exp(w'g)``, where w holds the fitted value or some columns.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from robpen.arrays import Array, Index, Mask, clip, median, spread
from robpen.columns.bulk import FAR
from robpen.columns.groups import INTERCEPT
from robpen.columns.passes import raw_block
from robpen.columns.scaled import Columns
from robpen.columns.spread import FITTED, Spread, values_of
from robpen.kernels.cholesky import aliased, least_squares
from robpen.selection.evidence import CLEAR
from robpen.selection.mode import Mode

# A sigma of its own takes at least this many rows, so rarer values of a column get none.
_ROWS_FOR_A_SIGMA = 8
# Sigma follows at most this many columns.
_MOST_COLUMNS = 30
# A residual counts up to this many times the mean size. However far out, under half of a group's
# rows then cannot set its sigma.
_CAP = 2.0
# The slopes are fitted until no sigma changes by more than this share.
_SIGMA_TOLERANCE = 0.01
# That takes at most this many steps.
_SCORING_STEPS = 30


@dataclass(frozen=True)
class SpreadSearch:
    """Forward selection of the terms that the sizes of some residuals ``z`` follow."""

    z: Array
    #: How much each row counts; and which rows give the mean size, since they are surely sound.
    mass: Array
    sound: Mask
    columns: Columns
    #: The fit that left them, and its linear predictor.
    mode: Mode
    eta: Array

    def run(self) -> Spread | None:
        """The spread that the residuals clearly call for, if any."""
        found = None
        while (term := self._next_term(found)) is not None:
            wider = with_term(found, term, self.columns.X, self.eta, self.mass, _ROWS_FOR_A_SIGMA)
            if len(wider.columns) == (0 if found is None else len(found.columns)):
                break
            found = self._fitted(wider)
        return found

    def _sizes(self, under: Spread | None) -> Array:
        """The capped sizes over their expected values, scaled to have the mean 1."""
        sizes = np.abs(self.z)
        if under is not None:
            sizes = sizes / under.relative_sigma(under.standardized(self.columns.X, self.eta))
        sound = self.mass * self.sound
        sizes = np.minimum(sizes, _CAP * (sound @ sizes) / (sound.sum() + 1e-300))
        return sizes / (self.mass @ sizes / self.mass.sum() + 1e-300)

    def _next_term(self, under: Spread | None) -> Index | None:
        """The columns of the term whose score statistic most exceeds its price, if any does.

        The price is Schwarz's log n for each column, 2 log G for the choice among G terms, and odds
        of 20 to 1 for equal variances. A term that predicts the signed residuals even better than
        their sizes marks rows that are shifted, not noisy, and is passed over. A factor in the
        model is not: its coefficients would take up a shift, so they have only settled on a few of
        a noisy level's rows that agree by chance.
        """
        mass = self.mass
        groups = self.columns.distinct
        taken = np.zeros(0, np.intp) if under is None else under.columns
        sizes = self._sizes(under)
        scores = np.array([sizes, sizes * np.sign(self.z)])
        scores -= (scores @ mass / mass.sum())[:, None]
        scores /= math.sqrt(mass @ scores[0] ** 2 + 1e-300)
        each_column = math.log(max(mass.sum(), 1.0))

        squares = self.columns.products(mass * scores).reshape(-1, 2) ** 2
        of_sizes = groups.sums(squares[:, 0])
        of_signed = groups.sums(squares[:, 1])
        gains = of_sizes - groups.sizes * each_column - 2 * math.log(len(groups))
        shifted = (of_signed >= of_sizes) & (gains > CLEAR)
        for group in self.mode.groups[shifted[self.mode.groups]]:
            shifted[group] = not self._is_factor(group)
        gains[shifted | groups.curves | (groups.sizes + len(taken) > _MOST_COLUMNS)] = -np.inf
        # A centered interaction is no column of the user's.
        centered = () if groups.heredity is None else groups.heredity.columns
        gains[groups.owner[np.isin(groups.order, np.r_[taken, INTERCEPT, centered])]] = -np.inf
        term = groups.columns(np.array([gains.argmax()]))
        gain = gains.max()

        # Along one column, the fitted value is that column.
        slopes = self.mode.size - groups.intercept + len(self.mode.effects)
        if slopes > 1 and FITTED not in taken:
            of_sizes, of_signed = (scores @ (mass * standardized_fit(self.eta, mass))) ** 2
            if of_sizes > of_signed and of_sizes - each_column > gain:
                term = np.array([FITTED])
                gain = of_sizes - each_column
        return term if gain > CLEAR else None

    def _is_factor(self, group: int) -> bool:
        dummies = raw_block(self.columns.X, self.columns.distinct.columns(np.array([group])))
        return all(len(np.unique(values)) <= 2 for values in dummies)

    def _fitted(self, found: Spread) -> Spread:
        """Fisher scoring for ``sum w (|r| / E|r| - 1) = 0``, as in a gamma model."""
        block = found.standardized(self.columns.X, self.eta)
        for _ in range(_SCORING_STEPS):
            step = least_squares(block, self.mass, self._sizes(found) - 1)
            largest = np.abs(step @ block).max()
            found = found.moved(step / max(largest, 1.0))
            if largest < _SIGMA_TOLERANCE:
                break
        return found


def standardized_fit(eta: Array, mass: Array) -> Array:
    """The fitted values with mean 0 and variance 1, once the far ones are drawn in."""
    deviations = eta - median(eta, mass)
    unit = spread(deviations, mass) or 1.0
    deviations = clip(deviations, -FAR * unit, FAR * unit) / unit
    deviations -= mass @ deviations / mass.sum()
    return deviations / math.sqrt(mass @ deviations**2 / mass.sum() + 1e-300)


def with_term(
    before: Spread | None, term: Index, X: Any, eta: Array, mass: Array, fewest: int
) -> Spread:
    """A spread with more columns: those of a term that differ in ``fewest`` rows or more, and
    repeat no others. Their slopes are 0."""
    values = values_of(term, X, eta)
    usable = np.array([mass @ (each != median(each, mass)) >= fewest for each in values])
    at_reference = (values[usable] == 0).all(axis=0)
    if usable.sum() > 1 and 0 < mass @ at_reference < fewest:
        # A rare reference level shares the sigma of the next.
        usable[usable.argmax()] = False
    found = Spread.of(term, values, mass).take(usable)
    found = found if before is None else before + found
    block = found.standardized(X, eta) * np.sqrt(mass / mass.sum())
    return found.take(~aliased(block @ block.T))
