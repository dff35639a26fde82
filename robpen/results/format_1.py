"""The migration of format 1: the pickles that version 0.2.0 saved."""

import pickle
from dataclasses import dataclass
from typing import Any

from robpen.adaptation import Freedom
from robpen.families import LocationScale, Rows
from robpen.inference.scatter import Scatter
from robpen.report.bare import BareRecord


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


_CLASSES = {
    ("robpen.adaptation.rivals", "Freedom"): Freedom,
    ("robpen.families.location", "LocationScale"): BoundedLinear,
}


class Unpickler(pickle.Unpickler):
    """Reads saved results of format 1, and of the present one."""

    def find_class(self, module: str, name: str) -> Any:
        return _CLASSES.get((module, name)) or super().find_class(module, name)

    def load(self) -> Any:
        found = super().load()
        record = getattr(found, "__dict__", {}).get("_record")
        if isinstance(record, BareRecord):
            vars(record).setdefault("scatter", Scatter(record.family, spread=record.spread))
        return found
