"""The migration of earlier formats. Format 1 is the pickle that version 0.2.0 saved."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robpen.adaptation import Freedom
from robpen.dependence import Clusters
from robpen.families import LocationScale, Rows
from robpen.inference.procedure import Procedure
from robpen.inference.scatter import Scatter
from robpen.report.bare import BareRecord
from robpen.report.record import FitRecord
from robpen.selection.confounders import KeptTerms
from robpen.solver.specification import Specification


@dataclass(frozen=True)
class BoundedLinear(LocationScale):
    """The linear model of a format 1 fit to tied responses, whose sigma had a lower bound."""

    least: float = 0.0
    name = "gaussian"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Any other linear model is loaded as what it is."""
        vars(self).update(state)
        if not self.least:
            object.__setattr__(self, "__class__", LocationScale)

    @property
    def exact_at_floor(self) -> bool:
        return False

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        low, high = super().scale_range(rows)
        return low + self.least, high


def _with_dependence(state: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 hold the clusters as an array."""
    if (codes := state.pop("clusters", None)) is not None:
        state["dependence"] = Clusters(codes)
    return {"dependence": None} | state


def _with_scatter(state: dict[str, Any]) -> dict[str, Any]:
    """In format 1, a sound response always follows the family of the fit."""
    return {"scatter": Scatter(state["family"], spread=state["spread"])} | state


def _with_unbounded(state: dict[str, Any]) -> dict[str, Any]:
    """In formats 1 and 2, separation concerns every coefficient."""
    if "separated" in state:
        state["unbounded"] = np.full(len(state["coef"]), state.pop("separated"))
    return state


def _with_procedure(state: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 hold the options of the fit, and leave the rest of it to the model."""
    if (options := state.pop("_options", None)) is None:
        return state
    if (model := state["model"]) is None:
        return state | {"_procedure": options}
    named = {"loss": state["_record"].named, "rows": model.specification.rows}
    spec = replace(state["_spec"], **named, spread=None, sandwich_prices=False)
    kept = KeptTerms((), np.zeros(0, np.intp))
    procedure = Procedure(spec, options, model.left_open, kept, model._spread, model._auto_alpha)
    return state | {"_procedure": procedure}


def _upgrading(kind: type, *upgrades: Callable[[dict[str, Any]], dict[str, Any]]) -> type:
    """A stand-in for a class, which turns into that class once its state is upgraded."""

    def restore(self: Any, state: dict[str, Any]) -> None:
        for upgrade in upgrades:
            state = upgrade(state)
        vars(self).update(state)
        object.__setattr__(self, "__class__", kind)

    return type(kind.__name__, (kind,), {"__setstate__": restore})


_CLASSES = {
    ("robpen.adaptation.rivals", "Freedom"): Freedom,
    ("robpen.families.location", "LocationScale"): BoundedLinear,
    ("robpen.report.bare", "BareRecord"): _upgrading(BareRecord, _with_scatter, _with_unbounded),
    ("robpen.report.record", "FitRecord"): _upgrading(FitRecord, _with_dependence),
    ("robpen.solver.specification", "Specification"): _upgrading(Specification, _with_dependence),
}


class Unpickler(pickle.Unpickler):
    """Reads saved results of every format."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("robpen.results.results", "Results"):
            return _upgrading(super().find_class(module, name), _with_procedure)
        return _CLASSES.get((module, name)) or super().find_class(module, name)
