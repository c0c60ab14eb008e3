"""Reads the files of CIFAR-10, CIFAR-100 and home-made sets, as pickles or binary."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources.layouts import safe_pickle
from pixelgate.sources.text import Text, as_bytes, as_name, decode

IMAGE_BYTES = 3 * 32 * 32
_HIGHEST_LABEL = 99  # Of CIFAR-100. A binary batch starts with a label.
# A dict as protocols 2 to 5 start it, then as 0 and 1 do.
_PICKLE_START = re.compile(rb"(\xff\xfe)?\x80[\x02-\x05][}\x95(c]|\(dp|}q")
_STRAY_BOM = b"\xff\xfe"  # Some Windows tools put it before a pickle.


class Batch(NamedTuple):
    planes: np.ndarray  # uint8, as images × channels × height × width.
    labels: list[int]
    names: Sequence[str] | None


def is_pickle(path: str) -> bool:
    return bool(_PICKLE_START.match(files.read(path, 8)))


def read_batch(path: str, labels: str, has_coarse: bool) -> Batch:
    """`has_coarse` says that a binary row starts with two label bytes, as in CIFAR-100."""
    if is_pickle(path):
        return _read_pickled_batch(path, labels)
    row_bytes = IMAGE_BYTES + 1 + has_coarse
    content = files.read(path)
    is_whole_rows = content and len(content) % row_bytes == 0
    if not is_whole_rows or not (path.lower().endswith(".bin") or content[0] <= _HIGHEST_LABEL):
        raise DataError(
            f"The batch {path} is cut short or is no CIFAR batch: it is not a pickle, and its "
            f"{len(content):,} bytes are not whole rows of {row_bytes:,}; fetch it again."
        )
    if labels == "coarse" and not has_coarse:
        raise _no_coarse_labels(path)
    rows = np.frombuffer(content, np.uint8).reshape(-1, row_bytes)
    column = 1 if has_coarse and labels == "fine" else 0  # The coarse label comes first.
    return Batch(rows[:, -IMAGE_BYTES:].reshape(-1, 3, 32, 32), rows[:, column].tolist(), None)


def read_class_names(
    path: str, labels: str, encoding: str | None
) -> tuple[list[str], list[Finding]]:
    text = (
        _pickled_class_names(path, labels, encoding)
        if is_pickle(path)
        else decode(files.read(path), path, encoding)
    )
    names = [name.strip() for name in text.content.splitlines() if name.strip()]
    if not names or len(set(names)) < len(names):
        raise DataError(
            f"{path} must name each class once, as a pickle or a line each; fetch it again."
        )
    _require_printable(path, names)
    return names, text.warnings


def _pickled_class_names(path: str, labels: str, encoding: str | None) -> Text:
    """The names, a line each. Python 2 pickled them as bytes, in no stated encoding."""
    fields = _load(path)
    names = fields.get(f"{labels}_label_names", fields.get("label_names"))
    if not _is_list(names):
        raise DataError(f"{path} has no list of label_names, only {listed(fields)}; add one.")
    if all(isinstance(name, bytes) for name in names) and not b"".join(names).isascii():
        return decode(b"\n".join(names), path, encoding)
    lines = [_text(name).strip() for name in names]
    _require_printable(path, lines)
    return Text("\n".join(lines), [])


def _require_printable(path: str, names: Sequence[str]) -> None:
    # isprintable() refuses wide and no-break spaces, which split() takes out.
    if odd := [name for name in names if "\n" in name or not "".join(name.split()).isprintable()]:
        raise DataError(
            f"{path} has class names that are not printable text ({listed(odd, 2)}); mend them, "
            "or give the file's encoding with --encoding."
        )


def _read_pickled_batch(path: str, labels: str) -> Batch:
    fields = _load(path)
    if labels == "coarse" and "coarse_labels" not in fields:
        raise _no_coarse_labels(path)
    label_key = next(
        (key for key in (f"{labels}_labels", "labels", "label") if key in fields), None
    )
    if label_key is None or "data" not in fields:
        raise DataError(
            f"The batch {path} needs the keys 'data' and 'labels', but has {listed(fields)}."
        )
    try:
        planes = _as_planes(np.asarray(fields["data"]))
        ids = np.asarray(fields[label_key]).reshape(len(planes))
        if ids.dtype.kind not in "iuf" or (ids != ids.astype(int)).any():
            raise ValueError("its labels are not whole numbers")
    except (ValueError, TypeError) as error:
        raise DataError(
            f"The batch {path} does not hold one uint8 image and one label a row ({error}); "
            "write it as CIFAR does."
        ) from None
    names = fields.get("filenames")
    file_names = list(map(_file_name, names)) if _is_list(names) else []
    return Batch(
        planes, ids.astype(int).tolist(), file_names if len(file_names) == len(planes) else None
    )


def _as_planes(data: np.ndarray) -> np.ndarray:
    pixels = data.astype(np.uint8, copy=False)
    if pixels is not data and not np.array_equal(pixels, data):
        raise ValueError(f"its {data.dtype} values are not whole numbers from 0 to 255")
    if data.ndim == 4 and data.size and (data.shape[1] in (1, 3) or data.shape[3] in (1, 3)):
        return pixels if data.shape[1] in (1, 3) else pixels.transpose(0, 3, 1, 2)
    for channels in (3, 1) if data.ndim == 2 and data.size else ():
        side = math.isqrt(data.shape[1] // channels)
        if channels * side * side == data.shape[1]:
            return pixels.reshape(-1, channels, side, side)
    raise ValueError(f"its data has the shape {data.shape}")


def _load(path: str) -> dict[str, Any]:
    with files.open_file(path) as file:
        file.seek(len(_STRAY_BOM) if file.read(2) == _STRAY_BOM else 0)
        try:
            fields = safe_pickle.load(file, files.info(path).size)
            return {_text(key): value for key, value in fields.items()}
        except safe_pickle.ForbiddenPickleError as error:
            raise DataError(
                f"{path} asks to load {error}, which could run code, so it was not loaded; "
                "a batch may hold only lists, strings, numbers and NumPy arrays."
            ) from None
        except Exception:  # A broken pickle can raise nearly anything.
            raise DataError(f"The pickle {path} is cut short or damaged; fetch it again.") from None


def _is_list(value: Any) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _text(value: Any) -> str:
    return as_name(value) if isinstance(value, bytes) else str(value)


def _file_name(value: Any) -> str:
    """Spells out the lone surrogates that a record cannot hold."""
    return as_name(value if isinstance(value, bytes) else as_bytes(str(value)))


def _no_coarse_labels(path: str) -> DataError:
    return DataError(f"{path} has no coarse labels; --labels coarse is for CIFAR-100.")
