"""The response and whatever else belongs to each row."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from robpen.arrays import HUGE, Array, Index, Mask, median, spread
from robpen.levels import Levels


@dataclass(frozen=True)
class Rows:
    """A row stands for ``freq`` observations, each of which has the same ``weight``.

    The counts give the sample size. The weights, at any scale, say only how much each observation
    counts in the estimating equations. Unequal ones carry less information than equal ones.
    """

    y: Array
    offset: Array
    freq: Array
    trials: Array | None = None
    #: The rows with a gross value in a column of the model, if any are known.
    gross: Mask | None = None
    weight: Array | None = None
    #: In a linear model, each row's sigma over the typical one.
    relative_sigma: Array | None = None
    #: The inverse of each row's variance, up to a factor, as the user gave it.
    precision: Array | None = None
    #: 1 where the response lies above y, -1 where it lies below, and 0 where it is y.
    censored: Array | None = None
    #: The factors whose effects are absorbed, and a linear predictor from which those set out.
    levels: Levels | None = None
    anchor: Array | None = None

    @classmethod
    def of(
        cls,
        y: Array,
        offset: Array | None = None,
        freq: Array | None = None,
        trials: Array | None = None,
        weight: Array | None = None,
    ) -> "Rows":
        """Rows with no offset and frequency 1, unless those are given."""
        offset = np.zeros(len(y)) if offset is None else offset
        return cls(y, offset, np.ones(len(y)) if freq is None else freq, trials, weight=weight)

    @cached_property
    def n(self) -> float:
        """The number of observations."""
        return float(self.freq.sum())

    @cached_property
    def relative(self) -> Any:
        """The weight of each row's observations, at the scale where a sum under these weights has
        the variance that its total weight suggests."""
        if self.weight is None:
            return 1.0
        weight = self.weight / self.weight.max()
        return weight * ((self.freq @ weight) / (self.freq @ weight**2))

    @cached_property
    def mass(self) -> Array:
        """How much each row counts in a sum over the observations."""
        return self.freq if self.weight is None else self.freq * self.relative

    @cached_property
    def effective(self) -> float:
        """The total mass: Kish's effective sample size."""
        return float(self.mass.sum())

    @cached_property
    def share(self) -> Array:
        """How much each row counts in a mean."""
        return self.mass / self.effective

    @property
    def censoring(self) -> Array:
        """``censored``, with zeros if no row is."""
        return np.zeros(len(self.y)) if self.censored is None else self.censored

    @cached_property
    def absorbed(self) -> int:
        """The degrees of freedom that the ``levels`` take."""
        return 0 if self.levels is None else self.levels.freedom(self.mass)

    @cached_property
    def location(self) -> tuple[float, float]:
        """The median of y less the offset, and a positive, robust scale around it."""
        center = median(self.y - self.offset, self.mass)
        found = min(spread(self.y - self.offset - center, self.mass), HUGE**2)
        # In a constant response, a lone gross value must not set the scale.
        fallback = abs(center) or 1.0
        tied = self.share @ (self.y - self.offset == center) > 0.5
        return center, fallback if not found or (tied and found > 1e6 * fallback) else found

    def sampled(self, index: Index) -> "Rows":
        """Rows that were drawn in proportion to their mass, and so count alike."""
        each = min(self.effective / len(index), 1.0)
        return replace(self.take(index), freq=np.full(len(index), each), weight=None)

    def take(self, index: Index | Mask | slice) -> "Rows":
        """The chosen rows."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: v[index] for name, v in parts.items() if v is not None})
