"""What the names in a formula's code refer to: columns, the caller's arrays, or other objects."""

import ast
import builtins
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from robpen.inputs.expression import Expression, is_stateful
from robpen.inputs.frames import is_foreign, is_frame
from robpen.inputs.spelling import undefined_function
from robpen.inputs.table import Table

_ARRAYS = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray)
_SEQUENCES = (list, tuple, range)
_REFERENCES = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
_PATSY = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}


def _shape(value: Any) -> tuple[int, ...]:
    """The shape of an array, a frame or a list, and () for anything else."""
    if isinstance(value, _SEQUENCES):
        return (len(value),)
    if is_foreign(value) and hasattr(value, "__len__"):
        return getattr(value, "shape", (len(value),))
    return value.shape if isinstance(value, _ARRAYS) else ()


def _is_unnamed(value: Any) -> bool:
    """Whether `value` is a vector or a matrix, and not a table that code reads by name."""
    return len(_shape(value)) in (1, 2) and not is_frame(value)


class _Resolver(ast.NodeTransformer):
    """Puts a placeholder where code refers to a column, so that no name is ever evaluated.

    The caller's own arrays join the table, so that they lose the same rows as its columns.
    """

    def __init__(self, code: str, table: Table, eval_env: patsy.EvalEnvironment) -> None:
        self.code = code
        self.table = table
        self.namespace = eval_env.namespace
        self.columns: dict[str, str] = {}
        self.objects: dict[str, Any] = {}

    def _placeholder(self, position: int) -> ast.Name:
        key = f"_column_{position}"
        self.columns[key] = self.table.names[position]
        return ast.Name(key, ast.Load())

    def _array(self, names: Any) -> ast.Call:
        """Code that puts one column, or a list of them, back into an array."""
        if isinstance(names, str):
            return self._call("asarray", self._placeholder(self.table.require(names)))
        parts: list[ast.expr] = [self._placeholder(self.table.require(name)) for name in names]
        return self._call("column_stack", ast.List(parts, ast.Load()))

    def _call(self, function: str, argument: ast.expr) -> ast.Call:
        self.objects[f"_{function}"] = getattr(np, function)
        return ast.Call(ast.Name(f"_{function}", ast.Load()), [argument], [])

    def _reference(self, name: str) -> ast.expr:
        if name in self.table.matrices:
            return self._array(self.table.matrices[name])
        if isinstance(self.table.joined.get(name), np.ndarray):
            # Its methods are not a Series': std, for one, divides by n.
            return self._array(name)
        return self._placeholder(self.table.require(name))

    def _spelling(self, node: ast.expr) -> str:
        # The parser folds some characters, such as the micro sign, that column names keep.
        return ast.get_source_segment(self.code, node) or ""

    def _is_defined(self, name: str) -> bool:
        if name in self.namespace:
            self.objects[name] = self.namespace[name]
        return name in self.objects or name in _PATSY or hasattr(builtins, name)

    def _is_data(self, node: ast.Name) -> bool:
        """Whether the table holds this name, once the caller's array of that name has joined."""
        name = self._spelling(node)
        table = self.table
        if name in table.matrices or table.find(name) is not None:
            return True
        value = self.namespace.get(node.id)
        return _is_unnamed(value) and table.join(name, value)

    def value(self, node: ast.expr, *namespaces: Any) -> Any:
        """The value of code that reads no column."""
        environment = patsy.EvalEnvironment([*namespaces, self.namespace, _PATSY])
        try:
            with np.errstate(all="ignore"):
                return environment.eval(ast.unparse(node))
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise ValueError(f"Cannot evaluate {self.code!r}: {reason}.") from error

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not isinstance(function, ast.Name):
            return self.generic_visit(node)
        if function.id == "Q":
            if len(node.args) != 1 or not isinstance(node.args[0], ast.Constant):
                raise ValueError(f"In {self.code!r}, Q takes one quoted name, as in Q('a b').")
            return self._reference(str(node.args[0].value))
        # A name that is called is a function, even when the data has a column named C or center.
        if not self._is_defined(function.id):
            raise undefined_function(function.id)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        # A list of levels or knots may be as long as the data by chance.
        value = node.value
        if isinstance(value, ast.Name) and self.table.find(self._spelling(value)) is None:
            listed = self._is_defined(value.id) and self.objects.get(value.id)
            if isinstance(listed, _SEQUENCES):
                return node
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        position = self.table.find(self._spelling(node))
        if position is not None:
            return self._placeholder(position)
        if isinstance(node.value, ast.Name):
            base = node.value.id
            if isinstance(self.namespace.get(base), ModuleType) and self._is_defined(base):
                return node
            if base not in self.namespace and not self._is_data(node.value):
                try:
                    self.table.require(self._spelling(node))
                except ValueError as error:
                    raise ValueError(f"{error} If {base} is a module, import it.") from None
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        base = node.value
        table = self.table
        if not isinstance(base, ast.Name):
            return self.generic_visit(node)
        name = self._spelling(base)
        match node.slice:
            # X[:, j] needs only these columns, both in the fitted rows and in new ones.
            case ast.Tuple([ast.Slice(None, None, None), key]) if (
                self._is_data(base) and name in table.matrices
            ):
                names = np.array(table.matrices[name], dtype=object)
                lookup = ast.Subscript(ast.Name("_names", ast.Load()), key, ast.Load())
                if np.ndim(chosen := self.value(lookup, {"_names": names})) < 2:
                    return self._array(chosen)
        in_data = (name in table.matrices or name in table.names) and name not in table.joined
        if in_data or not self._is_defined(base.id):
            return self.generic_visit(node)
        # Any other index counts in the array as the caller holds it, with all its rows.
        node.slice = self.visit(node.slice)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if self._is_data(node) or not self._is_defined(node.id):
            return self._reference(self._spelling(node))
        return node

    def visit_BitXor(self, node: ast.BitXor) -> ast.AST:
        raise ValueError(f"In {self.code!r}, ^ is not a power. Write I(x**2), or (a + b)**2.")

    def join_parts(self, node: Any, frames: bool) -> Any:
        """Make a column of each part, such as ``data['b']``, that gives rows without a column.

        Beside columns, a whole frame stays what it is, for code that reads it by name.
        """
        if isinstance(node, ast.keyword) or not isinstance(node, ast.AST):
            return node
        if isinstance(node, _REFERENCES) and self._is_fixed(node):
            value = self.value(node, self.objects)
            name = self._spelling(node)
            if _is_unnamed(value) or (frames and len(_shape(value)) == 2):
                name = patsy.EvalFactor(name).name()
                return self._reference(name) if self.table.join(name, value) else node
            return node
        if isinstance(node, ast.Subscript) and self._is_fixed(node.value):
            # A table that a column looks up keeps all its entries, whatever their number.
            node.slice = self.join_parts(node.slice, frames)
            return node
        for field, child in ast.iter_fields(node):
            if isinstance(child, list):
                setattr(node, field, [self.join_parts(part, frames) for part in child])
            else:
                setattr(node, field, self.join_parts(child, frames))
        return node

    def _is_fixed(self, node: ast.AST) -> bool:
        """Whether code uses no column, no C, and no transform that learns from its rows."""
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        found = [self.objects.get(name, _PATSY.get(name)) for name in names]
        patsys = any(one is patsy.builtins.C or is_stateful(one) for one in found)
        return names.isdisjoint(self.columns) and not patsys


def resolve(code: str, table: Table, eval_env: patsy.EvalEnvironment) -> list[int] | Expression:
    """The positions of the columns that `code` names, or else the expression that it spells."""
    position = table.find(code)
    if position is not None:
        return [position]
    try:
        tree = ast.parse(code, mode="eval")
    except (SyntaxError, ValueError):
        raise ValueError(
            f"{code!r} in the formula is neither a column of {table.what} nor Python code. Join "
            "terms with +, quote odd names as Q('a-b'), and wrap arithmetic in I(...)."
        ) from None
    resolver = _Resolver(code, table, eval_env)
    body = resolver.visit(tree).body
    body = resolver.join_parts(body, frames=not resolver.columns)
    if not resolver.columns:
        if shape := _shape(resolver.value(body)):
            raise ValueError(
                f"{code!r} in the formula has the shape {shape}, but {table.what} has "
                f"{len(table.index)} rows."
            )
        return [table.require(code)]
    name = patsy.EvalFactor(code).name()
    if isinstance(body, ast.Name) or name in table.matrices or name in table.joined:
        return [table.require(column) for column in resolver.columns.values()]
    used = {part.id for part in ast.walk(body) if isinstance(part, ast.Name)}
    objects = {key: value for key, value in resolver.objects.items() if key in used}
    return Expression(name, ast.unparse(body), resolver.columns, objects)
