"""Results as the tree of values that a file holds, and back."""

import warnings
from typing import Any

from robpen.averaging.record import AverageRecord
from robpen.exceptions import MissingDataWarning
from robpen.report.stored import StoredRecord
from robpen.results import Results
from robpen.results.files import Contents, kept_of
from robpen.results.run import Run
from robpen.storage.fitted import Fitted, fit_state
from robpen.storage.model import model_state, procedure_state


def state_of(
    contents: Contents, remove_data: bool, average: AverageRecord | None
) -> dict[str, Any]:
    """The tree for a fit, or for an ``average`` of it."""
    model, record, source, own_average = contents
    shown = average or own_average
    state = {
        "holds": "results" if average is None else "average",
        "estimates": kept_of(record, held_out=remove_data and average is None),
        "average": shown and shown.without_rows(),
    }
    if remove_data or source is None:
        return state | {"design": record.design.without_rows()}
    if isinstance(source, Run):
        return state | {
            "design": model.design,
            "model": model_state(model),
            "procedure": procedure_state(source.procedure),
            "fit": fit_state(source),
        }
    assert isinstance(source, Fitted)
    return state | source.state


def results_of(state: dict[str, Any]) -> Any:
    """The results or the average that a tree describes."""
    design = state["design"]
    estimates = state["estimates"]
    if "fit" in state:
        with warnings.catch_warnings():
            # The user heard of the lost rows when the model was fitted.
            warnings.simplefilter("ignore", MissingDataWarning)
            source = Fitted({name: state[name] for name in ("design", "model", "procedure", "fit")})
        record = StoredRecord(source.design, estimates, source.record)
        results = Results(source.model, record, source, state["average"])
    else:
        results = Results(None, StoredRecord(design, estimates), None, state["average"])
    return results.average() if state["holds"] == "average" else results
