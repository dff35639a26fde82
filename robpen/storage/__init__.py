"""Saved models. The manual's page on saving describes the format."""

import io
from collections.abc import Mapping
from typing import Any

from statsmodels.iolib.openfile import get_file_obj

from robpen.averaging.record import AverageRecord
from robpen.results.files import Contents
from robpen.storage import archive, migration
from robpen.storage.state import results_of, state_of

# The first bytes of a zip archive, and of a pickle.
_ZIP, _PICKLE = b"PK", b"\x80"


def write(contents: Contents, fname: Any, remove_data: bool, average: AverageRecord | None) -> None:
    """Save a fit or its average. An error on the way leaves an existing file as it was."""
    whole = io.BytesIO()
    archive.write(state_of(contents, remove_data, average), whole)
    with get_file_obj(fname, "wb") as file:
        file.write(whole.getbuffer())


def read(fname: Any, namespace: Mapping[str, Any]) -> Any:
    """The results or the average in a file. The user's own functions come from ``namespace``."""
    with get_file_obj(fname, "rb") as file:
        whole = file.read()
    if not whole.startswith((_ZIP, _PICKLE)):
        raise ValueError(f"{fname!r} is empty, or is no file that robpen saved.")
    reader = archive.read if whole.startswith(_ZIP) else migration.read
    try:
        return results_of(reader(io.BytesIO(whole), namespace))
    except archive.Refusal as refusal:
        raise refusal.kind(f"{fname!r} {refusal}") from None
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise ValueError(f"{fname!r} is damaged, or is not robpen's ({reason}).") from error
