"""patsy's formula algebra with ``.`` added, in time linear in the number of terms.

A variable is an integer: a column's position, or ``-1 - i`` for the i-th expression. A main effect
is its variable, which keeps a dot over many columns cheap.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, combinations, product
from math import comb
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import patsy

from robpen.inputs.expression import Expression
from robpen.inputs.limit import check_size
from robpen.inputs.resolve import resolve
from robpen.inputs.spelling import bar_outside_a_call
from robpen.inputs.table import Table
from robpen.selection.pairs import PAIR_COLUMNS

_PIECE = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\*\*|//|\w+|.""", re.DOTALL)
_SMOOTH = re.compile(r"s\s*\((.*)\)", re.DOTALL)
_OPERATORS = {"~", "+", "-", "*", "/", ":", "**", ")"}


class Product(tuple[int, ...]):
    """Variables in the order written, equal to any other order of them."""

    __slots__ = ()

    def __hash__(self) -> int:
        return hash(frozenset(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Product) and set(self) == set(other)


Term: TypeAlias = int | Product


def variables_of(term: Term) -> tuple[int, ...]:
    """The variables that are multiplied in `term`."""
    return (term,) if isinstance(term, int) else term


def _join(terms: Iterable[Term]) -> Term:
    variables = Product(dict.fromkeys(chain.from_iterable(map(variables_of, terms))))
    return variables[0] if len(variables) == 1 else variables


@dataclass
class _Sum:
    """An ordered set of terms, and the intercept: asked for, removed, or not mentioned."""

    terms: dict[Term, None]
    intercept: bool | None = None
    #: Whether it is just 0 or 1.
    constant: bool = False
    #: The variables among the terms that may bend.
    smooth: dict[int, None] = field(default_factory=dict)
    #: Sets of its variables whose pairs are terms too, though they are not listed.
    paired: list[tuple[int, ...]] = field(default_factory=list)

    def listed(self) -> "_Sum":
        """The same sum with all those pairs among its terms."""
        pairs = (Product(pair) for each in self.paired for pair in combinations(each, 2))
        terms = self.terms | dict.fromkeys(pairs)
        return _Sum(terms, self.intercept, self.constant, self.smooth)


@dataclass(frozen=True)
class Formula:
    """The terms on both sides; `named` holds the columns that the user added by name."""

    response: list[int]
    terms: list[Term]
    intercept: bool
    expressions: list[Expression]
    named: set[int]
    #: The variables that may bend, and the sets of those whose pairs are not among the terms.
    smooth: list[int] = field(default_factory=list)
    paired: list[tuple[int, ...]] = field(default_factory=list)
    #: Those that the user put in ``s(...)`` by name.
    named_smooth: set[int] = field(default_factory=set)

    def name(self, variable: int, table: Table) -> str:
        """A variable as the formula has it."""
        return table.names[variable] if variable >= 0 else self.expressions[~variable].name


def _tokens(formula: str) -> Iterator[str]:
    """Operators, grouping brackets, and the stretches of Python code between them."""
    code = ""
    depth = 0
    for piece in _PIECE.findall(formula.replace("\n", " ")):
        if not depth and (piece in _OPERATORS or (piece == "(" and not code.strip())):
            yield from filter(None, (code.strip(), piece))
            code = ""
        else:
            depth += (piece in "([{") - (piece in ")]}")
            code += piece
    if code.strip():
        yield code.strip()


def _has_bare(sign: str, code: str) -> bool:
    """Whether a stretch of code has a sign outside all brackets and quotes."""
    depth = 0
    for piece in _PIECE.findall(code) if sign in code else ():
        depth += (piece in "([{") - (piece in ")]}")
        if piece == sign and not depth:
            return True
    return False


class _Parser:
    """One method for each level of precedence, each a loop, so long sums need no deep stack."""

    def __init__(
        self, formula: str, table: Table, eval_env: patsy.EvalEnvironment, defers: bool
    ) -> None:
        self.table = table
        self.defers = defers
        self.eval_env = eval_env
        self.pending = ["", *reversed(list(_tokens(formula)))]
        self.dot: list[int] | None = None
        self.expressions: list[Expression] = []
        self.variables: dict[str, int] = {}
        self.named: set[int] = set()
        self.named_smooth: set[int] = set()

    def take(self, *tokens: str) -> str | None:
        return self.pending.pop() if self.pending[-1] in tokens else None

    def unexpected(self, wanted: str) -> ValueError:
        if self.pending[-1].startswith("|"):
            return bar_outside_a_call(self.pending[-1])
        found = repr(self.pending[-1]) if self.pending[-1] else "its end"
        return ValueError(f"The formula has {found} where {wanted} belongs, as in 'y ~ a + b'.")

    def sum(self) -> _Sum:
        total = self.signed()
        while sign := self.take("+", "-"):
            if sign == "+":
                part = self.signed()
                total.terms |= part.terms
                total.smooth |= part.smooth
                total.paired += part.paired
            else:
                named = self.named
                self.named = set()
                part = self.listed(self.signed())
                self.named = named
                total = self.listed(total) if part.terms else total
                for term in part.terms:
                    total.terms.pop(term, None)
                total.smooth = {v: None for v in total.smooth if v in total.terms}
            # As in patsy, adding (a - 1) or -1 adds a sum that has no intercept, and removes none.
            if part.intercept or part.constant:
                total.intercept = part.intercept == (sign == "+")
            total.constant = False
        return total

    def listed(self, total: _Sum) -> _Sum:
        check_size(len(self.table.index), sum(comb(len(each), 2) for each in total.paired))
        return total.listed() if total.paired else total

    def factor(self, total: _Sum) -> _Sum:
        """A sum that is about to be multiplied."""
        if total.smooth:
            raise ValueError(
                "The formula has s(...) inside an interaction. Give curves and interactions "
                "apart, as in 'y ~ s(a) + a * b' or 'y ~ s(.) + .**2'."
            )
        return self.listed(total)

    def signed(self) -> _Sum:
        sign = self.take("+", "-")
        if not sign:
            return self.product()
        part = self.signed()
        if sign == "+":
            return replace(part, constant=False)
        if not part.constant:
            raise ValueError("The formula subtracts from nothing. Write 'y ~ . - x'.")
        return _Sum({}, not part.intercept)

    def product(self) -> _Sum:
        left = self.interaction()
        while operator := self.take("*", "/"):
            left = self.factor(left)
            right = self.factor(self.interaction())
            if operator == "*":
                left = _Sum(left.terms | right.terms | self.cross(left, right))
            else:
                outer = _Sum({_join(left.terms): None} if left.terms else {}, left.intercept)
                left = _Sum(left.terms | (self.cross(outer, right) or right.terms))
        return left

    def interaction(self) -> _Sum:
        left = self.power()
        while self.take(":"):
            left = _Sum(self.cross(self.factor(left), self.factor(self.power())))
        return left

    def cross(self, left: _Sum, right: _Sum) -> dict[Term, None]:
        if left.intercept or right.intercept:
            raise ValueError("The formula has the intercept, 1, inside an interaction. Remove it.")
        check_size(len(self.table.index), len(left.terms) * len(right.terms))
        return dict.fromkeys(map(_join, product(left.terms, right.terms)))

    def power(self) -> _Sum:
        base = self.atom()
        while self.take("**"):
            if not re.fullmatch("[1-9][0-9]*", self.pending[-1]):
                raise self.unexpected("a positive whole power")
            base = self.factor(base)
            self.cross(base, _Sum({}))
            degrees = range(2, min(int(self.pending.pop()), len(base.terms)) + 1)
            mains = [term for term in base.terms if isinstance(term, int)]
            only_pairs = list(degrees) == [2] and len(mains) == len(base.terms)
            if self.defers and only_pairs and self.pair_columns(mains) > PAIR_COLUMNS:
                base = _Sum(base.terms, paired=[tuple(mains)])
                continue
            count = 0
            for degree in degrees:
                count += comb(len(base.terms), degree)
                check_size(len(self.table.index), count)
            groups = chain.from_iterable(combinations(base.terms, degree) for degree in degrees)
            base = _Sum(base.terms | dict.fromkeys(map(_join, groups)))
        return base

    def pair_columns(self, variables: list[int]) -> int:
        """About how many columns the pairs of some variables have."""
        widths = np.ones(len(variables), np.intp)
        columns = np.array(variables)
        for at in np.flatnonzero(columns >= 0)[~self.table.is_numeric(columns[columns >= 0])]:
            if isinstance(labels := self.table.column(columns[at]), pd.Categorical):
                widths[at] = len(labels.unique()) - 1
        return int(widths.sum() ** 2 - widths @ widths) // 2

    def atom(self) -> _Sum:
        if self.take("("):
            inner = self.sum()
            if not self.take(")"):
                raise self.unexpected("a closing bracket")
            return inner
        if constant := self.take("0", "1"):
            return _Sum({}, constant == "1", constant=True)
        if self.dot is not None and self.take("."):
            return _Sum(dict.fromkeys(self.dot))
        if self.pending[-1] in _OPERATORS or self.pending[-1] in ("", "."):
            raise self.unexpected("a column")
        code = self.pending.pop()
        call = _SMOOTH.fullmatch(code)
        # As with patsy's own functions, one of the caller's with the same name comes first.
        is_callers = callable(self.eval_env.namespace.get("s")) and code != "s(.)"
        if call and self.table.find(code) is None and not is_callers:
            return self.smooth(call[1].strip())
        return self.variable(code)

    def smooth(self, code: str) -> _Sum:
        """The variables inside ``s(...)``."""
        if self.dot is None:
            raise ValueError("s(...) is for predictors, but it is on the left of the formula.")
        if not code or (_has_bare(",", code) and self.table.find(code) is None):
            raise ValueError(
                f"s({code}) must hold one column, or the dot for all. It has no other argument: "
                "the data decide how smooth each curve is."
            )
        terms: Any = dict.fromkeys(self.dot) if code == "." else self.variable(code).terms
        self.named_smooth.update(() if code == "." else terms)
        return _Sum(terms, smooth=dict(terms))

    def variable(self, code: str) -> _Sum:
        if _has_bare("|", code) and self.table.find(code) is None:
            raise bar_outside_a_call(code)
        found = resolve(code, self.table, self.eval_env)
        if isinstance(found, Expression):
            if found.name not in self.variables:
                self.expressions.append(found)
                self.variables[found.name] = -len(self.expressions)
            return _Sum({self.variables[found.name]: None})
        self.named.update(found)
        return _Sum(dict.fromkeys(found))


def columns_behind(variable: int, expressions: list[Expression], table: Table) -> list[int]:
    """The positions of the columns that `variable` is computed from."""
    if variable >= 0:
        return [variable]
    return [table.require(name) for name in expressions[-1 - variable].columns.values()]


def parse(
    formula: str,
    table: Table,
    eval_env: patsy.EvalEnvironment,
    reserved: list[int],
    defers: bool = False,
) -> Formula:
    """Expand `formula`. The dot is every column that is not `reserved` or behind the response.

    If it `defers`, a square with many pairs is not multiplied out.
    """
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text such as 'y ~ .', not {type(formula).__name__}.")
    in_dot = np.ones(len(table.names), dtype=bool)
    parser = _Parser(formula, table, eval_env, defers)
    left = parser.sum()
    if not parser.take("~"):
        raise parser.unexpected("~")
    response = [term for term in left.terms if isinstance(term, int)]
    if left.intercept is not None or not 0 < len(response) == len(left.terms):
        raise ValueError(
            "The left of the formula must be a column or an expression. Wrap arithmetic in "
            "I(...), and write a column named by a number as Q('0')."
        )
    behind = [j for v in response for j in columns_behind(v, parser.expressions, table)]
    in_dot[[j for j in behind + reserved if j < len(in_dot)]] = False
    parser.dot = np.flatnonzero(in_dot).tolist()
    parser.named.clear()
    right = parser.sum()
    if parser.pending[-1]:
        raise parser.unexpected("an operator such as +")
    for variable in response:
        if variable in right.terms:
            name = table.names[variable] if variable >= 0 else parser.expressions[~variable].name
            raise ValueError(f"{name!r} is on both sides of the formula. Remove it on the right.")
    intercept = right.intercept is not False
    # Without an intercept, the coding of a pair depends on the other terms.
    right = right if intercept else parser.listed(right)
    return Formula(
        response,
        list(right.terms),
        intercept,
        parser.expressions,
        parser.named,
        list(right.smooth),
        right.paired,
        parser.named_smooth,
    )
