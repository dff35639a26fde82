"""Python code in a formula, such as ``np.log(x)`` or ``bs(x, df=4)``, evaluated by patsy."""

import ast
import builtins
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins
from joblib import wrap_non_picklable_objects
from numpy.typing import NDArray

from robpen.inputs.table import Table
from robpen.inputs.text import numbers_as_text


class _Resolver(ast.NodeTransformer):
    """Puts a placeholder where code refers to a column, so that no name is ever evaluated."""

    def __init__(self, code: str, table: Table, eval_env: patsy.EvalEnvironment) -> None:
        self.code, self.table, self.namespace = code, table, eval_env.namespace
        self.columns: dict[str, str] = {}
        self.objects: dict[str, Any] = {}

    def _placeholder(self, position: int) -> ast.Name:
        key = f"_column_{position}"
        self.columns[key] = self.table.names[position]
        return ast.Name(key, ast.Load())

    def _spelling(self, node: ast.expr) -> str:
        # The parser folds some characters, such as the micro sign, that column names keep.
        return ast.get_source_segment(self.code, node) or ""

    def _is_defined(self, name: str) -> bool:
        if name in self.namespace:
            self.objects[name] = self.namespace[name]
        return name in self.objects or name in patsy.builtins.__all__ or hasattr(builtins, name)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not isinstance(function, ast.Name):
            return self.generic_visit(node)
        if function.id == "Q":
            if len(node.args) != 1 or not isinstance(node.args[0], ast.Constant):
                raise ValueError(f"In {self.code!r}, Q takes one quoted name, as in Q('a b').")
            return self._placeholder(self.table.require(str(node.args[0].value)))
        # A name that is called is a function, even when the data has a column named C or center.
        if not self._is_defined(function.id):
            raise ValueError(f"The formula calls {function.id!r}, which is not defined. Import it.")
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        position = self.table.find(self._spelling(node))
        if position is not None:
            return self._placeholder(position)
        if isinstance(node.value, ast.Name):
            base = node.value.id
            if self._is_defined(base) and isinstance(self.objects.get(base), ModuleType):
                return node
            if base not in self.namespace and self.table.find(self._spelling(node.value)) is None:
                try:
                    self.table.require(self._spelling(node))
                except ValueError as error:
                    raise ValueError(f"{error} If {base} is a module, import it.") from None
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = self._spelling(node)
        position = self.table.find(name)
        if position is not None:
            return self._placeholder(position)
        value = self.namespace.get(node.id)
        if isinstance(value, np.ndarray | pd.Series) and value.shape == self.table.index.shape:
            # The caller's own vectors join the data, so that they lose the same rows.
            return self._placeholder(self.table.append(name, value))
        return node if self._is_defined(node.id) else self._placeholder(self.table.require(name))

    def visit_BitXor(self, node: ast.BitXor) -> ast.AST:
        raise ValueError(f"In {self.code!r}, ^ is not a power. Write I(x**2), or (a + b)**2.")


class Expression:
    """A piece of code with the columns and the caller's objects that it refers to."""

    def __init__(
        self, name: str, code: str, columns: dict[str, str], objects: dict[str, Any]
    ) -> None:
        self.name, self.code, self.columns, self.objects = name, code, columns, objects
        self._training: dict[str, pd.Series] = {}

    def __getstate__(self) -> dict[str, Any]:
        # patsy's state cannot be pickled, so it is learnt again from the training columns.
        state = {key: value for key, value in vars(self).items() if key != "_learnt"}
        return state | {"objects": wrap_non_picklable_objects(self.objects, keep_wrapper=False)}

    @cached_property
    def _learnt(self) -> tuple[patsy.EvalFactor, dict[str, Any]]:
        factor = patsy.EvalFactor(self.code)
        state: dict[str, Any] = {}
        for step in range(
            factor.memorize_passes_needed(state, patsy.EvalEnvironment([self.objects]))
        ):
            factor.memorize_chunk(state, step, self._training)
            factor.memorize_finish(state, step)
        return factor, state

    def evaluate(self, table: Table, rows: NDArray[np.bool_]) -> Any:
        """The value on these complete rows. The first call teaches ``center`` and its kin."""
        inputs = {key: _input(table, name, rows) for key, name in self.columns.items()}
        self._training = self._training or {key: value.copy() for key, value in inputs.items()}
        try:
            # The caller reports a value that is not finite, with its row.
            with np.errstate(all="ignore"):
                factor, state = self._learnt
                return factor.eval(state, inputs)
        except (patsy.PatsyError, ValueError) as error:
            reason = f"{error.__cause__ or error.args[0]}."
            for name in self.columns.values():
                column = table.column(table.require(name))
                if isinstance(column, pd.Categorical) and (fault := numbers_as_text(column)):
                    reason = f"{name!r} {fault}."
            raise ValueError(f"Cannot evaluate {self.name!r}: {reason}") from error


def _input(table: Table, name: str, rows: NDArray[np.bool_]) -> pd.Series:
    """A copy of a column's complete rows, in the NumPy dtype that code expects."""
    position = table.require(name)
    values = table.series(position)[rows].reset_index(drop=True).infer_objects()
    if values.dtype.kind in "iub":
        # Narrow integers would wrap around in I(x**2).
        return values.astype(bool if values.dtype.kind == "b" else np.int64)
    column = table.column(position)
    return pd.Series(column[rows]) if isinstance(column, np.ndarray) else values


def resolve(code: str, table: Table, eval_env: patsy.EvalEnvironment) -> int | Expression:
    """The position of the column that `code` names, or else the expression that it spells."""
    position = table.find(code)
    if position is not None:
        return position
    try:
        tree = ast.parse(code, mode="eval")
    except SyntaxError:
        raise ValueError(
            f"{code!r} in the formula is neither a column of {table.what} nor Python code. Join "
            "terms with +, quote odd names as Q('a-b'), and wrap arithmetic in I(...)."
        ) from None
    resolver = _Resolver(code, table, eval_env)
    body = resolver.visit(tree).body
    if not resolver.columns:
        return table.require(code)
    if isinstance(body, ast.Name):
        return table.require(resolver.columns[body.id])
    name = patsy.EvalFactor(code).name()
    return Expression(name, ast.unparse(body), resolver.columns, resolver.objects)
