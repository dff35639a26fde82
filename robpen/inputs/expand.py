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

from robpen.inputs.formula import Formula, Interaction, columns_behind, variables_of
from robpen.inputs.layout import Block, Layout, Part
from robpen.inputs.limit import check_size
from robpen.inputs.rows import finite_rows, refuse_rows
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


class Predictors:
    """The right side of a formula. Numeric main effects are `plain` and move as one block."""

    def __init__(self, table: Table, formula: Formula) -> None:
        self.table, self.formula = table, formula
        mains = np.array([-1 if type(t) is Interaction else t for t in formula.terms], np.intp)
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

    def cells(self) -> list[tuple[Any, Any]]:
        """The values that a row needs, with their names."""
        table, expressions = self.table, self.formula.expressions
        variables = self.formula.response + self.used
        behind: dict[int, None] = {}
        filled = []
        for v in variables:
            if v < 0 and (expression := expressions[-1 - v]).filled:
                gaps = np.where(known_rows(expression, table), 0.0, np.nan)
                filled.append((gaps, [expression.name]))
            else:
                behind |= dict.fromkeys(columns_behind(v, expressions, table))
        others = [(table.column(j), [table.names[j]]) for j in behind]
        return [(self.numbers, self.names), *others, *filled]

    def expand(self, keep: NDArray[np.bool_], weights: NDArray[np.float64] | None) -> Expanded:
        """The design on the kept rows."""
        numbers = self.numbers if keep.all() else self.numbers[keep]
        if not self.built:
            return Expanded(numbers, Layout(self.names), {}, {})
        variables, values, contrasts, factors = {}, {}, {}, {}
        for v in self.used:
            source = v if v >= 0 else self.formula.expressions[-1 - v]
            variable, column, contrasts[v] = learn(source, self.table, keep, weights)
            if isinstance(column, pd.Categorical):
                factors[variable.name] = column
            variables[v], values[variable] = variable, getattr(column, "codes", column)
        order, codings = self._arrange(variables, len(numbers))

        part = cache(lambda v, full: _part(variables[v], full, contrasts[v]))
        products = {
            i: [[part(v, full) for v, full in coding] for coding in codings[i]] for i in codings
        }
        widths = np.ones(len(order), dtype=np.intp)
        widths[list(products)] = [sum(map(_width, term)) for term in products.values()]
        starts = np.empty_like(widths)
        starts[order] = np.cumsum(widths[order]) - widths[order]

        exog = np.empty((len(numbers), widths.sum()), order="F")
        names = np.empty(exog.shape[1], dtype=object)
        block_of = np.full(exog.shape[1], -1, dtype=np.intp)
        exog[:, starts[self.is_plain]], names[starts[self.is_plain]] = numbers, self.names
        blocks: list[Block] = []
        terms = {}
        with np.errstate(over="ignore", invalid="ignore"):
            for i in order[~self.is_plain[order] & (widths[order] > 0)].tolist():
                start = int(starts[i])
                name = ":".join(variables[v].name for v in self.built[i])
                terms[name] = np.arange(start, start + widths[i])
                for parts in products[i]:
                    block, span = Block(start, parts), slice(start, start + _width(parts))
                    exog[:, span], names[span] = block.columns(values), block.names()
                    block_of[span], start = len(blocks), span.stop
                    blocks.append(block)
        if not finite_rows(exog).all():
            j = np.isfinite(exog).all(axis=0).argmin()
            rule = f"The product {names[j]!r} must be finite (rescale its columns)"
            refuse_rows(~np.isfinite(exog[:, j]), exog[:, j], self.table.index[keep], rule)
        layout = Layout(pd.Index(names, dtype=str), blocks, block_of)
        if not layout.names.is_unique:
            clash = layout.names[layout.names.duplicated()][0]
            raise ValueError(f"A column and a term are both named {clash!r}. Rename the column.")
        return Expanded(exog, layout, terms, factors)

    def _arrange(
        self, variables: dict[int, Variable], n_rows: int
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
        products = (product for term_codings in codings.values() for product in term_codings)
        check_size(
            n_rows, sum(prod(variables[v].width - (not full) for v, full in p) for p in products)
        )
        return np.lexsort((degree, rank)), codings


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
    name, levels = variable.name, variable.levels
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
