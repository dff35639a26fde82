"""From a formula's terms to the matrix, with patsy's order, coding and names."""

from collections import defaultdict
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy
from numpy.typing import NDArray
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term
from scipy import sparse

from robpen.columns.missing import filled
from robpen.inputs.formula import Formula, Product, columns_behind, variables_of
from robpen.inputs.layout import Block, Layout, Part, assemble, is_large
from robpen.inputs.limit import check_size
from robpen.inputs.rows import find_missing_cells, refuse_rows
from robpen.inputs.table import Table
from robpen.inputs.text import check_factors
from robpen.inputs.variable import Variable, known_rows, learn

# patsy examines every subset of an interaction's factors, which takes minutes beyond this.
MAX_CROSSED_FACTORS = 10


class Expanded(NamedTuple):
    exog: Any
    layout: Layout
    terms: dict[str, NDArray[np.intp]]
    factors: dict[str, pd.Categorical]
    missing_cells: Any = None


def with_missing_cells(matrix: Any, names: Any, index: pd.Index) -> tuple[Any, Any]:
    """The matrix with placeholders in its missing cells, and where those are, if it has any."""
    return filled(matrix) if find_missing_cells(matrix, names, index)[1] else (matrix, None)


class RightSide:
    """The right side of a formula. Numeric main effects are `plain` and move as one block."""

    def __init__(self, table: Table, formula: Formula) -> None:
        self.table = table
        self.formula = formula
        mains = np.array([-1 if type(t) is Product else t for t in formula.terms], np.intp)
        self.is_plain = mains >= 0
        self.is_plain[self.is_plain] = table.is_numeric(mains[self.is_plain])
        self.plain = mains[self.is_plain]
        self.built = {
            i: variables_of(formula.terms[i]) for i in np.flatnonzero(~self.is_plain).tolist()
        }
        self.used = list(dict.fromkeys(v for term in self.built.values() for v in term))
        if not table.names.is_unique:
            for name in table.names[[*self.plain, *(v for v in self.used if v >= 0)]]:
                table.require(name)
        if "Intercept" in table.names and "Intercept" in table.names[self.plain]:
            raise ValueError(
                "A column is named 'Intercept', which clashes with the name of the model's "
                "intercept. Rename it, or leave it out."
            )
        labels = [v for v in self.used if v >= 0 and isinstance(table.column(v), pd.Categorical)]
        check_factors(table, labels, formula.named)
        self.names = table.names.take(self.plain).rename(None)
        self.numbers = table.numbers(self.plain)

    def cells(self, missing: str) -> list[tuple[Any, Any]]:
        """The values that a row needs, with their names."""
        table = self.table
        expressions = self.formula.expressions
        everything = missing != "available"
        variables = self.formula.response + self.used * everything
        behind: dict[int, None] = {}
        unfilled = []
        for v in variables:
            if v < 0 and (expression := expressions[-1 - v]).filled:
                missing_cells = np.where(known_rows(expression, table), 0.0, np.nan)
                unfilled.append((missing_cells, [expression.name]))
            else:
                behind |= dict.fromkeys(columns_behind(v, expressions, table))
        others = [(table.column(j), [table.names[j]]) for j in behind]
        return [(self.numbers, self.names)] * everything + others + unfilled

    def expand(self, keep: NDArray[np.bool_], weights: NDArray[np.float64] | None) -> Expanded:
        """The design on the kept rows."""
        numbers = self.numbers if keep.all() else self.numbers[keep]
        index = self.table.index[keep]
        numbers, missing_cells = with_missing_cells(numbers, self.names, index)
        if not self.built:
            return Expanded(numbers, Layout(self.names), {}, {}, missing_cells)
        variables = {}
        values = {}
        contrasts = {}
        factors = {}
        for v in self.used:
            source = v if v >= 0 else self.formula.expressions[-1 - v]
            variable, column, contrasts[v] = learn(source, self.table, keep, weights)
            if isinstance(column, pd.Categorical):
                factors[variable.name] = column
            variables[v] = variable
            values[variable] = getattr(column, "codes", column)
        order, codings = self._arrange(variables)

        part = cache(lambda v, full: _part(variables[v], full, contrasts[v]))
        _check_size(codings, variables, contrasts, len(index))
        products = {
            i: [[part(v, full) for v, full in coding] for coding in codings[i]] for i in codings
        }
        widths = np.ones(len(order), dtype=np.intp)
        widths[list(products)] = [sum(map(_width, term)) for term in products.values()]
        starts = np.empty_like(widths)
        starts[order] = np.cumsum(widths[order]) - widths[order]

        names = np.empty(widths.sum(), dtype=object)
        block_of = np.full(len(names), -1, dtype=np.intp)
        names[starts[self.is_plain]] = self.names
        pieces = [(starts[self.is_plain], numbers, missing_cells)]
        blocks: list[Block] = []
        terms = {}
        for i in order[~self.is_plain[order] & (widths[order] > 0)].tolist():
            start = int(starts[i])
            name = ":".join(variables[v].name for v in self.built[i])
            terms[name] = np.arange(start, start + widths[i])
            for parts in products[i]:
                block = Block(start, parts)
                span = np.arange(start, start + _width(parts))
                names[span] = block.names()
                block_of[span] = len(blocks)
                pieces.append(
                    (span, *with_missing_cells(_product(block, values, index), span, index))
                )
                blocks.append(block)
                start += len(span)
        layout = Layout(pd.Index(names, dtype=str), blocks, block_of)
        layout.check_names()
        exog = assemble([(at, piece) for at, piece, _ in pieces], len(index))
        return Expanded(exog, layout, terms, factors, joined_missing_cells(pieces, exog.shape))

    def _arrange(
        self, variables: dict[int, Variable]
    ) -> tuple[NDArray[np.intp], dict[int, list[list[tuple[int, bool]]]]]:
        """The order of the terms, and for each built one its products of (variable, full rank).

        Terms with the same numeric variables stand together, by degree, and share the record of
        which products of factors they already span.
        """
        numeric = {v for v, variable in variables.items() if variable.levels is None}
        buckets = defaultdict(list)
        for i, term in self.built.items():
            buckets[frozenset(numeric.intersection(term))].append(i)
        plain_at = dict(
            zip(self.plain.tolist(), np.flatnonzero(self.is_plain).tolist(), strict=True)
        )
        rank = np.arange(len(self.is_plain))
        degree = np.ones_like(rank)
        degree[list(self.built)] = [len(term) for term in self.built.values()]
        codings = {}
        for shared, members in buckets.items():
            main = plain_at.get(min(shared)) if len(shared) == 1 else None
            together = members if main is None else [*members, main]
            rank[together] = min(together) if shared else -1
            spanned: set[Any] = set()
            if main is not None or (not shared and self.formula.intercept):
                pick_contrasts_for_term(patsy.INTERCEPT, (), spanned)
            for i in sorted(members, key=lambda i: len(self.built[i])):
                codings[i] = _codings(self.built[i], variables, spanned)
        return np.lexsort((degree, rank)), codings


def _check_size(
    codings: dict[int, Any], variables: dict[int, Variable], contrasts: dict[int, Any], n_rows: int
) -> None:
    """Refuse a design that is too large, before its names are made. Sparse dummies are free."""
    width = 0
    for product in (product for term in codings.values() for product in term):
        parts = [Part(variables[v], [], 0, contrasts[v]) for v, _ in product]
        if not is_large(parts):
            width += prod(variables[v].width - (not full) for v, full in product)
    check_size(n_rows, width)


def _product(block: Block, values: dict[Variable, Any], index: pd.Index) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):
        columns = block.columns(values)
    check_finite(block, columns, index)
    return columns


def check_finite(block: Block, columns: Any, index: pd.Index) -> None:
    """Refuse a product that overflows."""
    if len(block.parts) > 1 and (infinite := np.isinf(columns)).any():
        j = infinite.any(axis=0).argmax()
        rule = f"The product {block.names()[j]!r} must be finite (rescale its columns)"
        refuse_rows(infinite[:, j], columns[:, j], index, rule)


def joined_missing_cells(pieces: list[tuple[Any, Any, Any]], shape: tuple[int, int]) -> Any:
    """The missing cells of a matrix, from its pieces' positions, cells and missing cells."""
    found = [
        (at, missing_cells.nonzero())
        for at, _, missing_cells in pieces
        if missing_cells is not None
    ]
    if not found:
        return None
    rows, columns = np.hstack([(rows, at[columns]) for at, (rows, columns) in found])
    return sparse.csc_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape)


def _codings(
    term: tuple[int, ...], variables: dict[int, Variable], spanned: set[Any]
) -> list[list[tuple[int, bool]]]:
    """The products that `term` adds to those already `spanned`, which it joins."""
    # patsy tells factors apart by their hashes, and -1 and -2 share one.
    factors = [variables[v] for v in term if variables[v].levels is not None]
    if len(factors) > MAX_CROSSED_FACTORS:
        raise ValueError(
            f"An interaction crosses {len(factors)} factors, starting with "
            f"{factors[0].name!r}. Cross at most {MAX_CROSSED_FACTORS}."
        )
    return [
        [
            (v, pick.get(variables[v], True))
            for v in term
            if variables[v].levels is None or variables[v] in pick
        ]
        for pick in pick_contrasts_for_term(patsy.Term(factors), (), spanned)
    ]


def _width(parts: list[Part]) -> int:
    return prod(len(part.names) for part in parts)


def _part(variable: Variable, full: bool, contrast: Any) -> Part:
    name = variable.name
    levels = variable.levels
    if levels is None:
        several = [f"{name}[{j}]" for j in range(variable.width)]
        return Part(variable, [name] if variable.width == 1 else several)
    if contrast is None:
        # Dummies need no contrast matrix, which is square in the number of levels.
        labels = [level if isinstance(level, str) else repr(level) for level in levels]
        prefix, first = ("", 0) if full else ("T.", 1)
        return Part(variable, [f"{name}[{prefix}{label}]" for label in labels[first:]], first)
    try:
        coded = code_contrast_matrix(full, levels, contrast)
    except (patsy.PatsyError, ValueError) as error:
        raise ValueError(f"Cannot code {name!r}, whose levels are {levels}: {error}") from error
    except (AttributeError, IndexError, TypeError) as error:
        raise ValueError(
            f"In {name!r}, {contrast!r} is not a contrast. Give Sum, Poly or a matrix, or choose "
            f"the reference level with Treatment({levels[-1]!r})."
        ) from error
    if len(coded.matrix) != len(levels):
        raise ValueError(f"The contrast of {name!r} needs a row for each of its levels, {levels}.")
    return Part(variable, [name + end for end in coded.column_suffixes], 0, coded.matrix * 1.0)
