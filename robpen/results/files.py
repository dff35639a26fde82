"""What results hand to ``robpen.storage``. That builds models, so it is imported on first use."""

from importlib import import_module
from typing import Any, NamedTuple, Protocol

import patsy

from robpen.averaging.record import AverageRecord
from robpen.report.stored import KEPT, RemovedData
from robpen.report.summary import account_of
from robpen.results.run import Run


class LoadedFile(Protocol):
    """A file that was loaded with its data."""

    @property
    def run(self) -> Run:
        """Its procedure, run again."""


class Contents(NamedTuple):
    """All that a result consists of. Without data, it has neither a model nor a source."""

    model: Any
    record: Any
    source: Run | LoadedFile | None
    average: AverageRecord | None = None


def kept_of(record: Any, held_out: bool = True) -> dict[str, Any]:
    """The values of a record that need no rows, as far as it has them.

    The held-out errors may take ten more fits. Without ``held_out``, they are kept only if known.
    """
    kept: dict[str, Any] = {}
    for name in KEPT:
        if name == "held_out_variance" and not (held_out or name in vars(record)):
            continue
        try:
            kept[name] = account_of(record) if name == "account" else getattr(record, name)
        except RemovedData:
            continue
    if (errors := kept.get("uncertainty")) is not None:
        kept["uncertainty"] = errors.without_rows()
    return kept


def write(
    contents: Contents, fname: Any, remove_data: bool, average: AverageRecord | None = None
) -> None:
    """Save a fit; or an ``average`` of it, which is then what ``load`` returns."""
    import_module("robpen.storage").write(contents, fname, remove_data, average)


def load(fname: Any, eval_env: Any = 0) -> Any:
    """Read the results or the average that ``save`` wrote, in this version or an earlier one.

    Loading runs no code from the file. Predicting runs the code of the model's formula, so
    predict only from a file whose formula you trust.

    Parameters
    ----------
    fname : path or open binary file
        The file.
    eval_env : int or patsy.EvalEnvironment
        Where to look for functions of your own that the model uses: by default, where you call
        this. Those that can be imported are found by themselves.
    """
    namespace = patsy.EvalEnvironment.capture(eval_env, reference=1).namespace
    return import_module("robpen.storage").read(fname, namespace)
