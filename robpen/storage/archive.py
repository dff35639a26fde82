"""A tree of values as a zip archive: one JSON document, and a NumPy file for each large array."""

import json
import math
import zipfile
from collections.abc import Mapping
from importlib.metadata import version
from typing import IO, Any

import numpy as np

from robpen.inputs.references import Reference
from robpen.storage import kinds

#: The version of the format. The first two were pickles.
FORMAT = 3
_DOCUMENT = "robpen.json"
# The key that names a value's kind.
_KIND = "$"
# An array of up to this many finite numbers stands in the document itself.
_INLINE = 64


class Refusal(Exception):
    """A sound file that cannot be opened. Its text follows the file's name."""

    def __init__(self, text: str, kind: type[Exception] = ValueError) -> None:
        super().__init__(text)
        self.kind = kind


def write(state: dict[str, Any], file: IO[bytes]) -> None:
    """Write a tree of the values that ``kinds`` lists."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        tree = {name: _encoded(value, name, archive) for name, value in state.items()}
        document = {"format": FORMAT, "version": version("robpen")} | tree
        archive.writestr(_DOCUMENT, json.dumps(document, allow_nan=False))


def _encoded(value: Any, name: str, archive: zipfile.ZipFile) -> Any:
    """The JSON for a value, whose ``name`` serves if all that can be stored is a reference."""
    if isinstance(value, np.number | np.bool_) and not isinstance(value, np.timedelta64):
        value = float(value) if isinstance(value, np.floating) else value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {_KIND: "float", "text": repr(value)}
    if type(value) is list:
        return [_encoded(item, name, archive) for item in value]
    if type(value) is dict and all(type(key) is str and key != _KIND for key in value):
        return {key: _encoded(item, key, archive) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype != object:
        return {_KIND: "array"} | _array(value, archive)
    kind, fields = kinds.fields_of(value, name)
    return {_KIND: kind} | {key: _encoded(item, key, archive) for key, item in fields.items()}


def _array(array: np.ndarray, archive: zipfile.ZipFile) -> dict[str, Any]:
    # Extended precision differs between machines.
    array = array.astype(np.float64) if array.dtype == np.longdouble else array
    if array.size <= _INLINE and array.dtype.kind in "fiub" and np.isfinite(array).all():
        return {"dtype": array.dtype.name, "shape": array.shape, "cells": array.ravel().tolist()}
    square = array.ndim == 2 and array.shape[0] == array.shape[1]
    symmetric = square and np.array_equal(array, array.T)
    member = f"arrays/{len(archive.filelist)}.npy"
    with archive.open(member, "w", force_zip64=array.nbytes > 2**30) as file:
        np.save(file, np.tril(array) if symmetric else array, allow_pickle=False)
    return {"file": member, "symmetric": symmetric}


def read(file: IO[bytes], namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The tree in an archive, whose checksums are verified on the way."""
    with zipfile.ZipFile(file) as archive:
        document = json.loads(archive.read(_DOCUMENT))
        if document["format"] > FORMAT:
            raise Refusal(
                f"has format {document['format']}, from robpen {document.get('version')}. This "
                f"version reads formats up to {FORMAT}, so upgrade to a newer robpen."
            )
        return _decoded(document, archive, namespace)


def _decoded(node: Any, archive: zipfile.ZipFile, namespace: Mapping[str, Any]) -> Any:
    if isinstance(node, list):
        return [_decoded(item, archive, namespace) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {key: _decoded(item, archive, namespace) for key, item in node.items()}
    kind = fields.pop(_KIND, None)
    if kind is None:
        return fields
    if kind == "array" and "cells" in fields:
        return np.array(fields["cells"], fields["dtype"]).reshape(fields["shape"])
    if kind == "array":
        with archive.open(fields["file"]) as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        return array + np.tril(array, -1).T if fields["symmetric"] else array
    return built(kind, fields, namespace)


def built(kind: str, fields: dict[str, Any], namespace: Mapping[str, Any]) -> Any:
    """The value of some kind. What belongs to the user's session is taken from ``namespace``."""
    try:
        value = kinds.value_of(kind, fields)
    except kinds.UnknownClass as unknown:
        raise Refusal(
            f"uses your class {unknown}. Define or import that before you call load."
        ) from None
    if isinstance(value, Reference) and value.module is None:
        return namespace.get(str(value.name), value)
    return value
