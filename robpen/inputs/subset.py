"""The rows that ``subset=`` picks from the data."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from robpen.inputs.frames import is_foreign, is_labelled, to_pandas


@dataclass(frozen=True, eq=False)
class Subset:
    """The labels of all the rows, and the positions of the chosen ones, in their order."""

    whole: pd.Index
    positions: NDArray[np.intp]

    @classmethod
    def of(cls, whole: pd.Index, subset: Any) -> Self:
        """The rows of ``data.loc[subset]``, as in statsmodels."""
        if is_foreign(subset):
            subset = to_pandas(subset).iloc[:, 0].to_numpy()
            # As in polars' own filter, a null in a mask is False.
            if infer_dtype(subset) == "boolean" or pd.isna(subset).all():
                subset = pd.array(subset, "boolean").to_numpy(bool, na_value=False)
        try:
            chosen = pd.Series(np.arange(len(whole)), whole).loc[subset]
        except (KeyError, IndexError, TypeError, ValueError, pd.errors.IndexingError) as error:
            raise ValueError(
                f"subset must be True or False for each of the {len(whole)} rows, or labels "
                f"from the data's index. pandas says: {str(error)[:200]}"
            ) from error
        positions = np.atleast_1d(chosen)
        if not len(positions):
            raise ValueError("subset selects no rows.")
        if len(positions) == len(whole) > 2 and whole[positions].isin([0, 1]).all():
            raise ValueError(
                "subset holds 0 and 1, which are read as row labels. For a mask, convert it "
                "with .astype(bool)."
            )
        return cls(whole, positions)

    def take(self, values: Any) -> Any:
        """`values` on the chosen rows, if it covers all the rows; otherwise as it is."""
        if isinstance(values, str) or not hasattr(values, "__len__"):
            return values
        if is_labelled(values):
            chosen = values.index.equals(self.whole[self.positions])
            covers = len(values) == len(self.whole) and not chosen
            return values.iloc[self.positions] if covers else values
        if not len(values) == len(self.whole) != len(self.positions):
            return values
        if isinstance(values, np.ndarray):
            return values[self.positions]
        frame = to_pandas(values) if is_foreign(values) else pd.DataFrame(values)
        frame = frame.iloc[self.positions]
        return frame.iloc[:, 0].array if frame.shape[1] == 1 else frame.to_numpy()
