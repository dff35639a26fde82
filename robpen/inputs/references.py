"""Modules and functions that a saved model names. They are looked up only when they are used."""

import pickle
import sys
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from types import ModuleType
from typing import Any, Self

import patsy.builtins


@dataclass(frozen=True)
class Reference:
    """A module, or a name in one. With no module, it is something of the user's own session."""

    module: str | None
    name: str | None

    @classmethod
    def of(cls, value: Any, name: str) -> Self:
        """The reference to an object that the user calls ``name``."""
        if isinstance(value, ModuleType):
            return cls(value.__name__, None)
        if getattr(patsy.builtins, name, None) is value:
            return cls("patsy.builtins", name)
        own = getattr(value, "__qualname__", getattr(value, "__name__", name))
        module = getattr(value, "__module__", None) or pickle.whichmodule(value, own)  # type: ignore[attr-defined]
        found = _attribute(sys.modules.get(module), own)
        return cls(module, own) if found is value and module != "__main__" else cls(None, name)

    def find(self) -> Any:
        """The object itself."""
        if self.module is None:
            raise ValueError(
                f"The saved model needs your {self.name!r}, which no file can hold. Define or "
                "import it under that name before you call load."
            )
        module = import_module(self.module)
        return module if self.name is None else reduce(getattr, self.name.split("."), module)

    def __call__(self, *arguments: Any) -> Any:
        return self.find()(*arguments)


def _attribute(owner: Any, dotted: str) -> Any:
    for name in dotted.split("."):
        owner = getattr(owner, name, None)
    return owner


def resolved(value: Any) -> Any:
    """What a reference names, or any other value as it is."""
    return value.find() if isinstance(value, Reference) else value
