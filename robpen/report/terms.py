"""The terms of a model: its factors, transforms, interactions and plain columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from robpen.arrays import Index, Mask
from robpen.inputs import Design


@dataclass(frozen=True, eq=False)
class DesignTerms:
    """Which columns of a design belong together. A term goes by the number of its first column."""

    design: Design

    @cached_property
    def of_column(self) -> Index:
        """Each column's term."""
        first = np.arange(len(self.design.names))
        for columns in self.design.terms.values():
            first[columns] = columns[:1]
        return first

    @cached_property
    def all(self) -> Index:
        """The terms, in the order of the design."""
        return np.flatnonzero(self.of_column == np.arange(len(self.of_column)))

    @cached_property
    def _named(self) -> dict[int, str]:
        return {int(at[0]): name for name, at in self.design.terms.items() if len(at)}

    def name(self, term: int) -> str:
        """The term as the formula has it."""
        return self._named[term] if term in self._named else self.design.names[term]

    def columns(self, term: int) -> Index:
        """The columns of a term."""
        return self.design.terms[self._named[term]] if term in self._named else np.array([term])

    @cached_property
    def coded(self) -> Mask:
        """The columns of factors and of their interactions, whose values depend on the coding."""
        coded = np.zeros(len(self.design.names), dtype=bool)
        for name, columns in self.design.terms.items():
            coded[columns] = any(f":{factor}:" in f":{name}:" for factor in self.design.factors)
        return coded

    @cached_property
    def of_curves(self) -> Mask:
        """The columns of the curves' bases, which mean nothing one by one."""
        found = np.zeros(len(self.design.names), dtype=bool)
        for curve in self.design.layout.curves.values():
            found[curve.columns] = True
        return found

    @cached_property
    def listed(self) -> tuple[Index, pd.Index]:
        """The columns, with the first of each curve standing for it; and their names."""
        first = self.of_column == np.arange(len(self.of_column))
        if not self.of_curves.any():
            return np.arange(len(first)), self.design.names
        names = self.design.names.to_numpy(dtype=object, copy=True)
        for column in np.flatnonzero(first & self.of_curves).tolist():
            names[column] = self.name(column)
        columns = np.flatnonzero(first | ~self.of_curves)
        return columns, pd.Index(names[columns], dtype=str)

    @cached_property
    def numbers(self) -> Index:
        """The numeric columns that are a term by themselves."""
        alone = np.bincount(self.of_column, minlength=len(self.coded))[self.of_column] == 1
        return np.flatnonzero(alone & ~self.coded & ~self.of_curves)
