"""The recipe for each column of a design, used alike for the fitted rows and for new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from robpen.inputs.curves import Basis
from robpen.inputs.rows import find_missing_cells, require_numbers
from robpen.inputs.table import Table
from robpen.inputs.variable import AVERAGE, MISSING, Variable

#: From this many levels, a factor's dummies are sparse, and a fit absorbs them.
MANY_LEVELS = 64


class Part(NamedTuple):
    """A variable within a product. A factor has a contrast matrix, or dummies from `first` on. A
    curve has the basis of its splines."""

    variable: Variable
    names: list[str]
    first: int = 0
    contrast: NDArray[np.float64] | None = None
    basis: Basis | None = None

    def columns(self, values: NDArray[Any]) -> NDArray[np.float64]:
        counts = self.variable.counts
        if counts is None:
            return values if self.basis is None else self.basis.at(values[:, 0])
        if self.contrast is None:
            coded = (values[:, None] == np.arange(self.first, self.variable.width)).astype(float)
        else:
            coded = self.contrast[np.maximum(values, 0)]
        coded[values == MISSING] = np.nan
        if (values == AVERAGE).any():
            totals = counts[self.first :] if self.contrast is None else counts @ self.contrast
            coded[values == AVERAGE] = totals / counts.sum()
        return coded

    def sparse_dummies(self, codes: NDArray[Any]) -> Any:
        """The same as ``columns``, for a factor without a contrast."""
        width = len(self.names)
        plain = np.flatnonzero(codes >= self.first)
        odd = np.flatnonzero(codes < 0)
        rows = np.append(plain, np.repeat(odd, width))
        columns = np.append(codes[plain] - self.first, np.tile(np.arange(width), len(odd)))
        cells = np.append(np.ones(len(plain)), self.columns(codes[odd]))
        return sparse.csc_array((cells, (rows, columns)), (len(codes), width))


def is_large(parts: list[Part]) -> bool:
    """Whether a product is just the dummies of a factor with many levels."""
    variable = parts[0].variable
    plain = len(parts) == 1 and parts[0].contrast is None
    return plain and variable.levels is not None and variable.width >= MANY_LEVELS


def assemble(pieces: list[tuple[NDArray[np.intp], Any]], n_rows: int) -> Any:
    """One matrix from pairs of positions and columns: sparse if most of its columns are."""
    thin = sum(len(at) for at, piece in pieces if sparse.issparse(piece))
    width = sum(len(at) for at, _ in pieces)
    if 2 * thin > width:
        whole = sparse.hstack([sparse.csc_array(piece) for _, piece in pieces], format="csc")
        return sparse.csc_array(whole[:, np.argsort(np.concatenate([at for at, _ in pieces]))])
    matrix = np.empty((n_rows, width), order="F")
    for at, piece in pieces:
        matrix[:, at] = piece.toarray() if sparse.issparse(piece) else piece
    return matrix


class Block(NamedTuple):
    """Adjacent columns from `start` on: every product of one column from each part."""

    start: int
    parts: list[Part]

    def names(self) -> list[str]:
        names = self.parts[0].names
        for part in self.parts[1:]:
            names = [f"{left}:{right}" for right in part.names for left in names]
        return names

    def columns(self, values: Mapping[Variable, NDArray[Any]]) -> Any:
        if is_large(self.parts):
            return self.parts[0].sparse_dummies(values[self.parts[0].variable])
        return reduce(row_products, (part.columns(values[part.variable]) for part in self.parts))


def row_products(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Each column of the first times each of the second, in the order of a block's names."""
    shape = len(first), first.shape[1] * second.shape[1]
    return (second[:, :, None] * first[:, None, :]).reshape(shape)


def curve_name(variable: str) -> str:
    """The name of the term that holds a variable's curve."""
    return f"s({variable})"


class Curve(NamedTuple):
    """The columns of a curve, and that of the straight line which it bends."""

    columns: NDArray[np.intp]
    line: int
    basis: Basis


@dataclass(frozen=True)
class Layout:
    """The columns' names, and the blocks among them. The rest are copied from the data by name."""

    names: pd.Index
    blocks: list[Block] = field(default_factory=list)
    block_of: NDArray[np.intp] | None = None

    @cached_property
    def curves(self) -> dict[str, Curve]:
        """The curves, by the names of their variables."""
        found = {}
        for start, (part, *_) in self.blocks:
            if part.basis is not None:
                name = part.variable.name
                columns = start + np.arange(len(part.names))
                found[name] = Curve(columns, self.names.get_loc(name), part.basis)
        return found

    def check_names(self) -> None:
        """Refuse two columns of one name."""
        if not self.names.is_unique:
            clash = self.names[self.names.duplicated()][0]
            raise ValueError(f"A column and a term are both named {clash!r}. Rename the column.")

    def _owners(self, columns: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.full(len(columns), -1) if self.block_of is None else self.block_of[columns]

    def inputs(self, columns: NDArray[np.intp]) -> pd.Index:
        """The names in the data that these columns are computed from."""
        names = self.names[columns[self._owners(columns) < 0]].tolist()
        names += [name for variable in self.variables(columns) for name in variable.inputs]
        return pd.Index(names, dtype=str).unique()

    def variables(self, columns: NDArray[np.intp]) -> list[Variable]:
        """The variables of the blocks among these columns."""
        owners = [owner for owner in dict.fromkeys(self._owners(columns).tolist()) if owner >= 0]
        parts = (part for owner in owners for part in self.blocks[owner].parts)
        return list(dict.fromkeys(part.variable for part in parts))

    def build(
        self,
        table: Table,
        columns: NDArray[np.intp],
        unseen: str,
        given: Mapping[Variable, NDArray[Any]] | None = None,
        held: Mapping[str, float] | None = None,
    ) -> Any:
        """These columns on new rows, with NaN where a cell that they need is missing.

        The variables whose values are ``given`` are not read from the table. Those with curves
        may be ``held`` within the range of the fitted rows, each by a share of the way.
        """
        held = held or {}

        def within_range(name: str, cells: NDArray[Any]) -> NDArray[Any]:
            return self.curves[name].basis.held(cells, held[name]) if name in held else cells

        owners = self._owners(columns)
        names = self.names[columns[owners < 0]]
        positions = np.array([table.require(name) for name in names.tolist()], dtype=np.intp)
        copied = table.is_numeric(positions) & ~names.isin(list(held))
        plain = np.flatnonzero(owners < 0)
        pieces = [(plain[copied], table.numbers(positions[copied]))]
        for i in np.flatnonzero(~copied):
            numbers = require_numbers(table.column(positions[i]), repr(names[i]))
            pieces.append((plain[i : i + 1], within_range(names[i], numbers[:, None])))
        values = dict(given or {})
        for owner in np.unique(owners[owners >= 0]):
            block = self.blocks[owner]
            wanted = np.flatnonzero(owners == owner)
            for part in block.parts:
                if part.variable not in values:
                    cells = part.variable.read(table, unseen)
                    values[part.variable] = within_range(part.variable.name, cells)
            with np.errstate(over="ignore", invalid="ignore"):
                pieces.append((wanted, block.columns(values)[:, columns[wanted] - block.start]))
        exog = assemble(pieces, len(table.index))
        find_missing_cells(exog, self.names[columns], table.index)
        return exog
