"""Python code in a formula, such as ``np.log(x)`` or ``bs(x, df=4)``, evaluated by patsy."""

import ast
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins
from joblib import wrap_non_picklable_objects
from numpy.typing import NDArray
from patsy.splines import BS

from robpen.inputs.frames import is_labelled, is_long
from robpen.inputs.references import resolved
from robpen.inputs.splines import LevelBeyondItsKnots
from robpen.inputs.table import Table
from robpen.inputs.text import numbers_as_text

# What NumPy and pandas call their tests and fillers of missing values. That code gives a value for
# a missing cell does not show that it means to: `a > 0` is False there, and np.digitize has a bin.
_ABOUT_MISSING = {
    *("isna", "isnull", "notna", "notnull", "isnan", "isfinite"),
    *("fillna", "ffill", "bfill", "interpolate", "combine_first", "nan_to_num", "fmin", "fmax"),
    *("nansum", "nanmean", "nanmedian", "nanmin", "nanmax", "nan", "NA"),
}
# What they call the functions that take a row's value from other rows. Those must see every row.
_ABOUT_NEIGHBOURS = {"shift", "diff", "pct_change", "rolling", "expanding", "ewm", "roll"}


def is_stateful(function: Any) -> bool:
    """Whether `function` learns from the fitted rows, as ``center`` and ``bs`` do."""
    return hasattr(function, "__patsy_stateful_transform__")


class Expression:
    """A piece of code with the columns and the caller's objects that it refers to."""

    def __init__(
        self,
        name: str,
        code: str,
        columns: dict[str, str],
        objects: dict[str, Any],
        memory: dict[str, dict[str, Any]] | None = None,
        training: dict[str, pd.Series] | None = None,
    ) -> None:
        """``memory`` is what ``center`` and its kin have learnt, if they have. If not, they learn
        from the ``training`` columns, or else from the first rows that they see."""
        self.name = name
        self.code = code
        self.columns = columns
        self.objects = objects
        self.memory = memory
        self.training = training

    def __getstate__(self) -> dict[str, Any]:
        # patsy's own state cannot be pickled.
        state = {
            key: value for key, value in vars(self).items() if key not in ("_learnt", "_objects")
        }
        return state | {"objects": wrap_non_picklable_objects(self.objects, keep_wrapper=False)}

    @cached_property
    def _learnt(self) -> tuple[patsy.EvalFactor, dict[str, Any]]:
        factor = patsy.EvalFactor(self.code)
        environment = patsy.EvalEnvironment([self._objects])
        state: dict[str, Any] = {}
        passes = factor.memorize_passes_needed(state, environment)
        transforms = state["transforms"]
        if self.memory is None:
            for step in range(passes):
                factor.memorize_chunk(state, step, self.training)
                factor.memorize_finish(state, step)
            self.memory = {name: dict(vars(each)) for name, each in transforms.items()}
            self.training = None
        for name, each in transforms.items():
            vars(each).update(self.memory[name])
            if type(each) is BS:
                each.__class__ = LevelBeyondItsKnots
        return factor, state

    @cached_property
    def _objects(self) -> dict[str, Any]:
        """The caller's objects. A saved model holds only the names of functions and modules."""
        return {name: resolved(value) for name, value in self.objects.items()}

    @cached_property
    def filled(self) -> set[str]:
        """The columns that the code hands to a test or a filler of missing values, or to a lag."""
        calls = self._calls(_ABOUT_MISSING | _ABOUT_NEIGHBOURS)
        return {name for call in calls for name in self._reaching(call)}

    @cached_property
    def lags(self) -> bool:
        """Whether the code looks at other rows, so that a complete row may get no value."""
        return bool(self._calls(_ABOUT_NEIGHBOURS))

    def _calls(self, functions: set[str]) -> list[ast.Call]:
        """The calls to any of these functions, or to one of the caller's own that uses any."""
        calls = (node for node in ast.walk(ast.parse(self.code)) if isinstance(node, ast.Call))
        return [call for call in calls if not self._words_of(call).isdisjoint(functions)]

    def _words_of(self, call: ast.Call) -> set[str]:
        words: set[str] = set()
        for part in (call.func, *call.args):
            if isinstance(part, ast.Attribute):
                words.add(part.attr)
            elif isinstance(part, ast.Name):
                code = getattr(self._objects.get(part.id), "__code__", None)
                words.update([part.id, *(code.co_names if code else ())])
        return words

    def _reaching(self, node: ast.AST) -> Iterator[str]:
        """The columns below `node`, but for those under a transform that one NaN would spoil."""
        match node:
            case ast.Name(name) if name in self.columns:
                yield self.columns[name]
            case ast.Call(ast.Name(name)) if is_stateful(
                self._objects.get(name, getattr(patsy.builtins, name, None))
            ):
                return
        for child in ast.iter_child_nodes(node):
            yield from self._reaching(child)

    def for_trial(self) -> "Expression":
        """The same code, in a form that can be evaluated without teaching this one."""
        if self.memory is not None or self.training is not None:
            return self
        return Expression(self.name, self.code, self.columns, self.objects)

    def evaluate(self, table: Table, rows: NDArray[np.bool_]) -> Any:
        """The value on these rows. The first call teaches ``center`` and its kin."""
        inputs = {key: _input(table, name, rows) for key, name in self.columns.items()}
        if self.memory is None and self.training is None:
            self.training = inputs
        try:
            # The caller reports a value that is not finite, with its row.
            with np.errstate(all="ignore"):
                factor, state = self._learnt
                value = factor.eval(state, inputs)
        except Exception as error:
            reason = f"{error.__cause__ or getattr(error, 'message', error)}."
            for name in self.columns.values():
                column = table.column(table.require(name))
                if isinstance(column, pd.Categorical) and (fault := numbers_as_text(column)):
                    reason = f"{name!r} {fault}."
            raise ValueError(f"Cannot evaluate {self.name!r}: {reason}") from error
        self._check_order(value.data if is_wrapper(value) else value, table.index[rows])
        return value

    def _check_order(self, value: Any, index: pd.Index) -> None:
        if not is_labelled(value) or len(value) != len(index) or value.index.equals(index):
            return
        if index.isin(value.index).all():
            raise ValueError(
                f"{self.name!r} gives the data's row labels in another order, so its rows may not "
                "correspond. Keep the index of its input, or return .to_numpy() to match rows by "
                "position."
            )


def is_wrapper(value: Any) -> bool:
    """Whether `value` is what patsy's ``C(...)`` returns."""
    return not is_labelled(value) and hasattr(value, "contrast") and hasattr(value, "levels")


def _widest(integers: pd.Series) -> type:
    """Narrow integers would wrap around in I(x**2), and unsigned ones in I(a - b)."""
    return np.uint64 if (integers > np.iinfo(np.int64).max).any() else np.int64


def _input(table: Table, name: str, rows: NDArray[np.bool_]) -> pd.Series:
    """A copy of these rows of a column, with their labels, in the NumPy dtype that code expects."""
    position = table.require(name)
    values = table.series(position)[rows].copy().infer_objects()
    if values.dtype.kind in "iub" and not values.hasnans:
        return values.astype(bool if values.dtype.kind == "b" else _widest(values))
    if is_long(values):
        return values
    column = table.column(position)
    if not isinstance(column, np.ndarray):
        return values
    # In double precision, the float32 nearest to 0.1 is greater than 0.1.
    own = getattr(values.dtype, "numpy_dtype", values.dtype)
    narrow = isinstance(own, np.dtype) and own.kind == "f" and own.itemsize < 8
    return pd.Series(column[rows], values.index, own if narrow else np.float64)
