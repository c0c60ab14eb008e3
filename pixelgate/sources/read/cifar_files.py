"""Reads the files of CIFAR-10, CIFAR-100 and home-made sets, as pickles or binary."""

from __future__ import annotations

import dataclasses
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.pixels.ranges import nominal_range
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources import splits
from pixelgate.sources.example import Batch
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import payloads
from pixelgate.sources.read import safe_pickle
from pixelgate.sources.text import Text, as_bytes, as_name, decode_unless_unicode

IMAGE_BYTES = 3 * 32 * 32
_IMAGES_AT_ONCE = 256
_HIGHEST_LABEL = 99  # Of CIFAR-100. A binary batch starts with a label.
# A dict as protocols 2 to 5 start it, then as 0 and 1 do.
_PICKLE_START = re.compile(rb"(\xff\xfe)?\x80[\x02-\x05][}\x95(c]|\(dp|}q")
_STRAY_BOM = b"\xff\xfe"  # Some Windows tools put it before a pickle.


class BatchRows(NamedTuple):
    planes: np.ndarray  # uint8, as images × channels × height × width.
    labels: list[int]
    names: Sequence[str] | None


@dataclasses.dataclass(frozen=True)
class BatchFile:
    path: str
    split: str
    has_coarse: bool
    classes: Sequence[str]  # By the batch's own ids.
    options: ConvertOptions

    def batches(self) -> Iterator[Batch]:
        batch = read_batch(self.path, self.options.labels, self.has_coarse)
        self._require_known(batch.labels)
        targets = [self.classes[label] for label in batch.labels]
        own_name = os.path.basename(self.path)
        names = batch.names or [f"{own_name}#{row}" for row in range(len(targets))]
        order = list(range(len(names)))
        if self.split == "train":
            order.sort(key=list(map(splits.rank, names)).__getitem__)
        for start in range(0, len(order), _IMAGES_AT_ONCE):
            rows = order[start : start + _IMAGES_AT_ONCE]
            contents, types = _payloads(batch.planes[rows], self.options)
            own_names, own_targets = ([each[row] for row in rows] for each in (names, targets))
            yield Batch(own_names, contents, types, own_targets, [None] * len(rows))

    def _require_known(self, labels: Sequence[int]) -> None:
        count = len(self.classes)
        if 0 <= min(labels) <= max(labels) < count:
            return
        row = next(row for row, label in enumerate(labels) if not 0 <= label < count)
        finding = Finding(
            Code.LABEL_OUT_OF_RANGE,
            f"The label is {labels[row]}, but the {count} classes have the ids 0 to {count - 1}.",
            "number the labels from 0, or add the missing names to the meta file.",
            file=self.path,
            index=row,
        )
        raise DataError(f"The batch {self.path} does not match its meta file.", [finding])


def _payloads(planes: np.ndarray, options: ConvertOptions) -> tuple[list[bytes], list[PayloadType]]:
    # Plane by plane: three times quicker than copying a transposed view.
    images = np.stack(list(planes.transpose(1, 0, 2, 3)), axis=-1)
    value_range = nominal_range("uint8")
    if options.changes_pixels:
        made = [payloads.from_pixels(image, value_range, options, "raw") for image in images]
        return [content for content, _ in made], [kind for _, kind in made]
    count, height, width, channels = images.shape
    payload_type = PayloadType("raw", "uint8", (height, width, channels), value_range)
    # As one opaque value each, the images become bytes without an array being made for each.
    contents = images.reshape(count, -1).view(f"V{height * width * channels}").ravel().tolist()
    return contents, [payload_type] * count


def is_pickle(path: str) -> bool:
    return bool(_PICKLE_START.match(files.read(path, 8)))


def read_batch(path: str, labels: str, has_coarse: bool) -> BatchRows:
    """A batch's rows. With `has_coarse`, a binary row starts with two labels, as in CIFAR-100."""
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
    return BatchRows(rows[:, -IMAGE_BYTES:].reshape(-1, 3, 32, 32), rows[:, column].tolist(), None)


def read_class_names(
    path: str, labels: str, encoding: str | None
) -> tuple[list[str], list[Finding]]:
    text = (
        _pickled_class_names(path, labels, encoding)
        if is_pickle(path)
        else decode_unless_unicode(files.read(path), os.path.basename(path), encoding)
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
        return decode_unless_unicode(b"\n".join(names), os.path.basename(path), encoding)
    lines = [as_name(name).strip() for name in names]
    _require_printable(path, lines)
    return Text("\n".join(lines), [])


def _require_printable(path: str, names: Sequence[str]) -> None:
    # isprintable() refuses wide and no-break spaces, which split() takes out.
    if odd := [name for name in names if "\n" in name or not "".join(name.split()).isprintable()]:
        raise DataError(
            f"{path} has class names that are not printable text ({listed(odd, 2)}); correct them, "
            "or give the file's encoding with --encoding."
        )


def _read_pickled_batch(path: str, labels: str) -> BatchRows:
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
    return BatchRows(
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
            return {as_name(key): value for key, value in fields.items()}
        except safe_pickle.ForbiddenPickleError as error:
            raise DataError(
                f"{path} asks to load {error}, which could run code, so it was not loaded; "
                "a batch may hold only lists, strings, numbers and NumPy arrays."
            ) from None
        except Exception:  # A broken pickle can raise nearly anything.
            raise DataError(f"The pickle {path} is cut short or damaged; fetch it again.") from None


def _is_list(value: Any) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _file_name(value: Any) -> str:
    """Spells out the lone surrogates that a record cannot hold."""
    return as_name(value if isinstance(value, bytes) else as_bytes(str(value)))


def _no_coarse_labels(path: str) -> DataError:
    return DataError(f"{path} has no coarse labels; --labels coarse is for CIFAR-100.")
