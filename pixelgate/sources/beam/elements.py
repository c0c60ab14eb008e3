"""Makes examples of the dicts that a user's pipeline holds."""

from __future__ import annotations

import math
import os
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.fields.label import UNLABELLED
from pixelgate.sources import splits
from pixelgate.sources.example import Example
from pixelgate.sources.pictures.kinds import BareArray, FileContent, Picture
from pixelgate.sources.text import as_bytes, as_name, tidy
from pixelgate.sources.writing.spool import digest_of

_BYTES = (bytes, bytearray, memoryview)


def as_example(element: Any) -> Example[Picture]:
    """Raises DataError for an element of the wrong form. A damaged image is found later."""
    if not isinstance(element, Mapping):
        raise DataError(f"WriteDataset takes dicts, not {type(element).__name__}.")
    if "image" not in element:
        raise DataError(f"An element has no 'image', only {listed(element) or 'nothing'}.")
    name = _name(element.get(_name_key(element)))
    try:
        picture = _picture(element["image"])
        split, target = _split(element.get("split")), _target(element.get("target"))
    except ValueError as error:
        raise DataError(f"The element {name or 'without a name'!r} {error}.") from None
    # Named by its content, an example has the same place whatever order it came in.
    return Example(name or digest_of(picture.identity).hex(), picture, split, target)


def unused_keys(element: Mapping[Any, Any]) -> set[str]:
    unused = set(map(str, element.keys() - {"image", "target", "split", _name_key(element)}))
    meta = element.get("meta")
    if meta is None or isinstance(meta, Mapping):
        return (unused - {"meta"}) | {f"meta/{key}" for key in meta or ()}
    return unused


def image_bytes(element: Any) -> int:
    """Of any element, even one that `as_example` will refuse."""
    image = element.get("image") if isinstance(element, Mapping) else None
    return len(image) if isinstance(image, _BYTES) else getattr(image, "nbytes", 0)


def _name_key(element: Mapping[Any, Any]) -> str:
    return "filename" if "filename" in element else "name"


def _name(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, bytes | os.PathLike):
        return as_name(os.fsencode(value))
    return "" if value is None else as_name(as_bytes(str(value)))


def _picture(image: Any) -> FileContent | BareArray:
    if isinstance(image, np.ndarray):
        return BareArray(image)
    if image is None or isinstance(image, _BYTES):  # None is what a failed download leaves.
        return FileContent(bytes(image or b""))
    raise ValueError(
        f"has an image of the type {type(image).__name__}; give a file's bytes or a NumPy array"
    )


def _split(value: Any) -> str:
    value = _plain(value)
    if value is None or value in ("", b""):
        return "train"
    if split := splits.named_by(as_name(value) if isinstance(value, bytes) else str(value)):
        return split
    raise ValueError(f"has the split {reprlib.repr(value)}; use train, eval or test")


def _target(value: Any) -> str | None:
    value = _plain(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or (isinstance(value, int) and value == UNLABELLED):
        return None
    if isinstance(value, bytes):
        value = as_name(value)
    if isinstance(value, str | int):
        return tidy(str(value)) or None  # As the name of a class folder is.
    raise ValueError(
        f"has the target {reprlib.repr(value)}; give one class, as a name or a whole number"
    )


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own, and NaN, which is pandas' empty cell, as None."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    return None if isinstance(value, float) and math.isnan(value) else value
