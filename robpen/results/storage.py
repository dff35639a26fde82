"""Saving results, with or without their data."""

import copy
from collections.abc import Callable
from typing import Any, Self

from statsmodels.iolib.openfile import get_file_obj
from statsmodels.iolib.smpickle import save_pickle

from robpen.inputs.arguments import checks
from robpen.report.bare import BareRecord
from robpen.results.migration import Unpickler

# The attributes that stay, and those whose use then raises an error.
_WITHOUT_DATA = ("params", "cov_type", "nobs", "converged", "penalty", "lam", "alpha", "c")
_NEED_DATA = ("_spec", "_procedure", "_estimate", "_averaging", "_influence")


class Storage:
    """The part of :class:`robpen.Results` that is about pickles."""

    model: Any
    summary: Callable[..., Any]
    _record: Any

    def remove_data(self) -> None:
        """Drop the data, and all that has a value for each row, so that a pickle is small.

        What stays is ``predict`` for new rows, ``params``, ``support``, the table of coefficients
        with its intervals, and the summary as it prints by default. A column under ``center``,
        ``bs`` or another transform that learns from the rows stays too.
        """
        if self.model is not None:
            kept = {"_summary": self.summary(), "_record": BareRecord(self._record), "model": None}
            kept |= {name: getattr(self, name) for name in _WITHOUT_DATA}
            self.__dict__ = kept | dict.fromkeys(_NEED_DATA, kept["_record"])

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Pickle the results to a path or an open binary file, with or without their data."""
        results = copy.copy(self)
        if checks.flag("remove_data", remove_data):
            results.remove_data()
        save_pickle(results, fname)

    @classmethod
    def load(cls, fname: Any) -> Self:
        """Read what ``save`` wrote. A pickle can run any code: load only one that you trust."""
        with get_file_obj(fname, "rb") as file:
            found = Unpickler(file).load()
        if not isinstance(found, cls):
            raise TypeError(f"{fname!r} holds a {type(found).__name__}, not robpen's results.")
        return found
