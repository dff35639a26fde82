"""Everything that says what is estimated, as arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robpen.arrays import Index
from robpen.columns.groups import Groups
from robpen.columns.spread import Spread
from robpen.dependence import Dependence
from robpen.families import Rows
from robpen.levels import Factor
from robpen.losses import Loss
from robpen.penalties import Penalty
from robpen.solver.descent import MAX_STEPS


@dataclass(frozen=True)
class Adjustment:
    """The columns that are kept since they predict a kept term; and the terms as they were."""

    columns: Index
    groups: Groups
    factors: tuple[Factor, ...]


@dataclass(frozen=True)
class Specification:
    """The data, the loss and the penalty."""

    X: Any
    rows: Rows
    groups: Groups
    loss: Loss
    penalty: Penalty | None
    standardize: bool = True
    max_steps: int = MAX_STEPS
    #: What gives the rows their ``relative_sigma``.
    spread: Spread | None = None
    #: True where X holds a placeholder for a missing cell.
    missing_cells: Any = None
    #: The large factors, whose columns are in no group. The random ones may be left out.
    factors: tuple[Factor, ...] = ()
    dependence: Dependence | None = None
    #: Whether a term's price follows the observed variance of its score, and not the model's.
    sandwich_prices: bool = False
    adjustment: Adjustment | None = None

    def unadjusted(self) -> "Specification":
        """The same model, in which only the user's own terms are kept."""
        if self.adjustment is None:
            return self
        pairs = zip(self.factors, self.adjustment.factors, strict=True)
        factors = tuple(replace(now, random=before.random) for now, before in pairs)
        return replace(self, groups=self.adjustment.groups, factors=factors, adjustment=None)

    def blocks(self) -> Index:
        """Labels from 0 of the rows that stay together when some are held out."""
        count = len(self.rows.y)
        return np.arange(count) if self.dependence is None else self.dependence.blocks(count)

    def on_rows(self, index: Index) -> "Specification":
        """The same model on some of the rows."""
        return replace(
            self,
            X=self.X[index],
            rows=self.rows.take(index),
            missing_cells=None if self.missing_cells is None else self.missing_cells[index],
            factors=tuple(factor[index] for factor in self.factors),
            dependence=self.dependence and self.dependence.take(index),
        )
