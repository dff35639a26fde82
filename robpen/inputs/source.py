"""What a design remembers of the form in which its data came."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robpen.inputs.subset import Subset


@dataclass(frozen=True)
class Source:
    """How the data was given."""

    index: pd.Index | None  # labels of the rows, complete or not, if the input had any
    keep: NDArray[np.bool_]
    offsets: dict[str, str | None]  # "offset" and "exposure", if given, with their column names
    spare: pd.DataFrame | None = None  # the kept rows of the columns that exog does not hold
    inputs: pd.Index | None = None  # without a formula: the columns passed, less the ones
    ones: int | None = None  # where the column of ones was
    named: bool = True  # whether the columns' names are the user's own
    subset: Subset | None = None  # which rows of the data `index` and `keep` are about

    @property
    def labels(self) -> pd.Index:
        """The rows' labels, or else their positions in the data."""
        if self.index is not None:
            return self.index
        return pd.Index(self.subset.positions) if self.subset else pd.RangeIndex(len(self.keep))
