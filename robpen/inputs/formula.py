"""patsy's formula algebra with ``.`` added, in time linear in the number of terms.

A variable is an integer: a column's position, or ``-1 - i`` for the i-th expression. A main effect
is its variable, which keeps a dot over many columns cheap.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations, product
from math import comb
from typing import TypeAlias

import numpy as np
import patsy

from robpen.inputs.expression import Expression
from robpen.inputs.limit import check_size
from robpen.inputs.resolve import resolve
from robpen.inputs.spelling import bar_outside_a_call
from robpen.inputs.table import Table

_PIECE = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\*\*|//|\w+|.""", re.DOTALL)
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


@dataclass(frozen=True)
class Formula:
    """The terms on both sides; `named` holds the columns that the user added by name."""

    response: list[int]
    terms: list[Term]
    intercept: bool
    expressions: list[Expression]
    named: set[int]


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


def _has_bare_bar(code: str) -> bool:
    """Whether a stretch of code has a bar outside all brackets and quotes."""
    depth = 0
    for piece in _PIECE.findall(code) if "|" in code else ():
        depth += (piece in "([{") - (piece in ")]}")
        if piece == "|" and not depth:
            return True
    return False


class _Parser:
    """One method for each level of precedence, each a loop, so long sums need no deep stack."""

    def __init__(self, formula: str, table: Table, eval_env: patsy.EvalEnvironment) -> None:
        self.table = table
        self.eval_env = eval_env
        self.pending = ["", *reversed(list(_tokens(formula)))]
        self.dot: list[int] | None = None
        self.expressions: list[Expression] = []
        self.variables: dict[str, int] = {}
        self.named: set[int] = set()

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
            else:
                named = self.named
                self.named = set()
                part = self.signed()
                self.named = named
                for term in part.terms:
                    total.terms.pop(term, None)
            # As in patsy, adding (a - 1) or -1 adds a sum that has no intercept, and removes none.
            if part.intercept or part.constant:
                total.intercept = part.intercept == (sign == "+")
            total.constant = False
        return total

    def signed(self) -> _Sum:
        sign = self.take("+", "-")
        if not sign:
            return self.product()
        part = self.signed()
        if sign == "+":
            return _Sum(part.terms, part.intercept)
        if not part.constant:
            raise ValueError("The formula subtracts from nothing. Write 'y ~ . - x'.")
        return _Sum({}, not part.intercept)

    def product(self) -> _Sum:
        left = self.interaction()
        while operator := self.take("*", "/"):
            right = self.interaction()
            if operator == "*":
                left = _Sum(left.terms | right.terms | self.cross(left, right))
            else:
                outer = _Sum({_join(left.terms): None} if left.terms else {}, left.intercept)
                left = _Sum(left.terms | (self.cross(outer, right) or right.terms))
        return left

    def interaction(self) -> _Sum:
        left = self.power()
        while self.take(":"):
            left = _Sum(self.cross(left, self.power()))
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
            self.cross(base, _Sum({}))
            degrees = range(2, min(int(self.pending.pop()), len(base.terms)) + 1)
            count = 0
            for degree in degrees:
                count += comb(len(base.terms), degree)
                check_size(len(self.table.index), count)
            groups = chain.from_iterable(combinations(base.terms, degree) for degree in degrees)
            base = _Sum(base.terms | dict.fromkeys(map(_join, groups)))
        return base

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
        if _has_bare_bar(code) and self.table.find(code) is None:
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
    formula: str, table: Table, eval_env: patsy.EvalEnvironment, reserved: list[int]
) -> Formula:
    """Expand `formula`. The dot is every column that is not `reserved` or behind the response."""
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text such as 'y ~ .', not {type(formula).__name__}.")
    in_dot = np.ones(len(table.names), dtype=bool)
    parser = _Parser(formula, table, eval_env)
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
    return Formula(response, list(right.terms), intercept, parser.expressions, parser.named)
