"""Everything that says what is estimated, as arrays."""

from dataclasses import dataclass, replace
from typing import Any

from robpen.arrays import Index
from robpen.columns.groups import Groups
from robpen.columns.spread import Spread
from robpen.families import Rows
from robpen.losses import Loss
from robpen.penalties import Penalty
from robpen.solver.descent import MAX_STEPS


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
    #: What gives the rows their ``stretch``.
    spread: Spread | None = None

    def on_rows(self, index: Index) -> "Specification":
        """The same model on some of the rows."""
        return replace(self, X=self.X[index], rows=self.rows.take(index))
