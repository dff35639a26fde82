"""Pieces of wording that several error messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import pandas as pd

# A longer list hides the remedy that follows it.
MAX_LISTED = 10


def listing(items: Sequence[str], separator: str = ", ") -> str:
    """Join the first few items and count the rest."""
    rest = len(items) - MAX_LISTED
    return separator.join([*items[:MAX_LISTED], *([f"and {rest} more"] if rest > 0 else [])])


def near_matches(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names closest to `name`, or nothing."""
    folded = {other.strip().casefold(): other for other in known}
    close = [repr(folded[key]) for key in get_close_matches(name.casefold(), folded)]
    return f" Did you mean {' or '.join(close)}?" if close else ""


def row_name(index: pd.Index, position: Any) -> str:
    """The row at `position`, by the label that the user knows it by."""
    return f"row {index[[position]].tolist()[0]!r}"


def in_full(number: Any) -> str:
    """A number with every digit that it has, so that 1000000.5 does not pass for a whole one."""
    return repr(float(number)).removesuffix(".0")


def as_written(name: str) -> str:
    """How a formula refers to the column `name`."""
    return name if name.isidentifier() else f"Q({name!r})"
