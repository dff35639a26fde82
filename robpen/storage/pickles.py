"""Reading a pickle without running what it names.

A pickle is a program: it names functions and classes, and has them called. Here only the listed
ones are real, and those merely hold data. Any other becomes an inert stand-in that records its
name, its arguments and its attributes.
"""

import pickle
import zoneinfo
from typing import Any, ClassVar

import numpy as np

#: By the module's first name: the classes and functions that rebuild containers of data.
_DATA = {
    "builtins": "slice range set frozenset complex bytearray",
    "collections": "Counter OrderedDict",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "pytz": "_p _UTC",
    "numpy": "dtype scalar _frombuffer",
    "scipy": "csc_array csr_array csc_matrix csr_matrix",
    "pyarrow": "_restore_array py_buffer type_for_alias chunked_array dictionary timestamp "
    "decimal128 decimal256 duration time32 time64 binary field list_ large_list map_ struct",
    "pandas": "DataFrame Series BlockManager SingleBlockManager _unpickle_block "
    "Index RangeIndex MultiIndex CategoricalIndex DatetimeIndex TimedeltaIndex PeriodIndex "
    "IntervalIndex _new_Index _new_DatetimeIndex _new_IntervalIndex FrozenList "
    "__pyx_unpickle_NDArrayBacked __pyx_unpickle_IntervalMixin Categorical CategoricalDtype "
    "StringArray ArrowStringArray ArrowStringArrayNumpySemantics StringDtype ArrowExtensionArray "
    "ArrowDtype IntegerArray FloatingArray BooleanArray BooleanDtype Float32Dtype Float64Dtype "
    "Int8Dtype Int16Dtype Int32Dtype Int64Dtype UInt8Dtype UInt16Dtype UInt32Dtype UInt64Dtype "
    "SparseArray SparseDtype IntIndex BlockIndex DatetimeArray DatetimeTZDtype TimedeltaArray "
    "PeriodArray PeriodDtype IntervalArray IntervalDtype Interval NA __nat_unpickle _nat_unpickle "
    "_unpickle_timestamp _timedelta_unpickle _unpickle_period Period",
}
# Every frequency of dates is a class of this module.
_OFFSETS = "pandas._libs.tslibs.offsets"


class Inert:
    """An object of a pickle, as its ``arguments`` and attributes. The class stands for the name."""

    module: ClassVar[str] = ""
    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any, **_: Any) -> "Inert":
        self = super().__new__(cls)
        self.arguments = arguments
        return self

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert(*arguments)

    def __setitem__(self, key: Any, value: Any) -> None:
        """A pickle fills a mapping of an unknown class through this."""

    def extend(self, items: Any) -> None:
        """And a list through this."""


def _empty_array(*_: Any) -> np.ndarray:
    return np.empty(0, np.int8)


def _attribute(owner: Any, name: str) -> Any:
    """Of all the methods that a pickle may ask for, only the one that makes a time zone is real."""
    if getattr(owner, "module", None) == "zoneinfo" and name == "_unpickle":
        return lambda key, _: zoneinfo.ZoneInfo(key)
    return Inert(owner, name)


class Reader(pickle.Unpickler):
    """Loads a pickle's data, and stand-ins for all else."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if (package, name) == ("numpy", "_reconstruct"):
            return _empty_array
        if (module, name) == ("builtins", "getattr"):
            return _attribute
        is_offset = module == _OFFSETS and name.isalpha() and name[0].isupper()
        is_listed = name in _DATA.get(package, "").split() and "__main__" not in module
        if is_offset or (is_listed and ".test" not in module):
            return super().find_class(module, name)
        return type(name, (Inert,), {"module": module})
