"""A class for every pixel, as DeepLab stores it."""

from __future__ import annotations

import dataclasses
import functools
import io
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from pixelgate.core.codes import Code
from pixelgate.core.errors import require
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.fields.base import CheckContext, Field
from pixelgate.schemas.fields.entries import Entries
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.fields.target import TargetField
from pixelgate.schemas.formats import encoded, png
from pixelgate.schemas.records.breach import Breach, breach, single_value_breach
from pixelgate.schemas.records.graph import FOUND, Graph, tf
from pixelgate.schemas.records.keys import MASK_FORMAT_KEY, MASK_KEY
from pixelgate.schemas.records.protos import Feature, Features, scalar
from pixelgate.schemas.storage.encoded import WRITE_AGAIN
from pixelgate.schemas.task_names import TaskName

encoded_ops = lazy_module("pixelgate.schemas.formats.encoded_ops")  # It imports TensorFlow.

IGNORE = 255  # The id of a pixel that counts for neither loss nor metrics.
MAX_MASK_CLASSES = 255

_WRITE_IDS = "write an 8-bit grey PNG whose values are the class ids"
_RESIZE_BOTH = "resize or crop both alike, and the mask with nearest-neighbour sampling."


class _NotIdsError(ValueError):
    """Its message says what the mask is instead, such as "a colour PNG"."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaskField(TargetField):
    """Its value is int32, of the image's height and width, with a class id or IGNORE."""

    task = TaskName.SEGMENT
    roles = ("mask", "mask_format")

    key: str = MASK_KEY
    format_key: str | None = MASK_FORMAT_KEY  # Written for DeepLab. The bytes say it for us.
    classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            len(self.classes) <= MAX_MASK_CLASSES,
            f"a mask holds at most {MAX_MASK_CLASSES} classes, not {len(self.classes):,}.",
        )

    @property
    def feature_kinds(self) -> dict[str, str]:
        return {key: "bytes_list" for key in (self.key, self.format_key) if key}

    @property
    def required_keys(self) -> Collection[str]:
        return (self.key,)

    def declare(self, entries: Entries) -> None:
        entries.add(self.key, "bytes_list", is_single=True, role="mask")
        if self.format_key:
            entries.add_optional(self.format_key, "bytes_list", role="mask_format")
        self._declare_classes(entries)

    @classmethod
    def declared_in(cls, entries: Entries) -> Sequence[Field]:
        format_key, classes = entries.key_of("mask_format"), cls._declared_classes(entries)
        return [
            cls(key=feature.name, format_key=format_key, classes=classes)
            for feature in entries.with_role("mask")
        ]

    def encode(self, value: np.ndarray) -> Features:
        require(0 <= value.min() <= value.max() <= IGNORE, f"a mask's ids run from 0 to {IGNORE}.")
        buffer = io.BytesIO()
        Image.fromarray(value.astype(np.uint8)).save(buffer, "png")
        return self.encode_png(buffer.getvalue())

    def encode_png(self, png: bytes) -> Features:
        """The features of a mask that is an 8-bit grey PNG of ids."""
        contents = [(self.key, png), (self.format_key, b"png")]
        return {key: Feature("bytes_list", (content,)) for key, content in contents if key}

    def breaches(self, features: Features, context: CheckContext) -> Iterator[Breach]:
        """Always decodes the mask, as no header shows its ids."""
        if found := single_value_breach(features, self.key, "bytes_list"):
            yield found
        content = scalar(features, self.key, "bytes_list")
        if content is None:
            return
        try:
            ids = _decode_ids(content)
        except encoded.DamagedImageError as error:
            yield breach(Code.DAMAGED_MASK, f"The mask in {self.key!r} {error}.", WRITE_AGAIN)
        except _NotIdsError as error:
            yield breach(
                Code.MASK_NOT_IDS,
                f"The mask in {self.key!r} is {error}, whose values are not class ids.",
                f"{_WRITE_IDS}; `pixelgate convert` makes one from a folder of colour masks.",
            )
        else:
            size = self._size_breach(ids.shape, context.image_size(features))
            yield from filter(None, [size, self._id_breach(ids), self._format_breach(content)])

    def _size_breach(self, size: tuple[int, ...], image: tuple[int, int] | None) -> Breach | None:
        if image is None or size == image:
            return None
        if size == image[::-1]:
            fix = "turn both alike; a photo's EXIF rotation is often applied to only one of them."
        else:
            fix = _RESIZE_BOTH
        return breach(
            Code.MASK_SIZE_MISMATCH,
            f"The mask in {self.key!r} is {size[0]}×{size[1]}, but its image is "
            f"{image[0]}×{image[1]}.",
            fix,
        )

    def _id_breach(self, ids: np.ndarray) -> Breach | None:
        strays = ids[(ids >= self._id_count) & (ids != IGNORE)]
        return self._stray_id(strays.max()) if strays.size else None

    @property
    def _id_count(self) -> int:
        return len(self.classes) or MAX_MASK_CLASSES

    def _stray_id(self, stray: int | str) -> Breach:
        return breach(
            Code.LABEL_OUT_OF_RANGE,
            f"The mask in {self.key!r} has the id {stray}, but the classes have the ids 0 "
            f"to {self._id_count - 1}, and only {IGNORE} means 'ignore'.",
            f"append the missing classes to the schema, or write {IGNORE} for such pixels. Stray "
            "ids along edges mean that the mask was resized with interpolation.",
        )

    def _format_breach(self, content: bytes) -> Breach | None:
        bits, colour_type = png.pixel_format(content)
        if colour_type == png.PALETTE:
            fault = "a palette PNG, of which TensorFlow silently gives the colours and not the ids"
        elif bits != 8:
            fault = f"a {bits}-bit PNG, whose ids TensorFlow silently rescales to 8 bits"
        else:
            return None
        return breach(
            Code.UNSUPPORTED_FORMAT,
            f"The mask in {self.key!r} is {fault}.",
            f"{_WRITE_IDS}; `pixelgate convert` re-encodes such masks.",
        )

    def stored_ids(self, features: Features) -> list[int]:
        """The ids below IGNORE that occur in any record's mask. An unreadable one has none."""
        try:
            ids = _decode_ids(scalar(features, self.key, "bytes_list") or b"")
        except (encoded.DamagedImageError, _NotIdsError):
            return []
        return list(np.flatnonzero(np.bincount(ids.ravel())[:IGNORE]).tolist())

    def classes_in(self, features: Features) -> Collection[str]:
        return [self.classes[each] for each in self.stored_ids(features) if self.classes]

    def read(self, features: Features) -> np.ndarray:
        """The mask's true ids, even if the gate calls it an unsupported format."""
        return _decode_ids(features[self.key].values[0]).astype(np.int32)

    def parse_spec(self) -> dict[str, Any]:
        return {self.key: tf.io.FixedLenFeature([], tf.string, "")}

    def decode(self, graph: Graph) -> Any:
        """The mask of one record, and never of a batch, as a tensor."""
        content = graph.features[self.key]
        mask = f"The mask in {self.key!r}"
        not_ids = breach(
            Code.MASK_NOT_IDS, f"{mask} is no 8-bit grey PNG, or is cut short.", f"{_WRITE_IDS}."
        )
        other_size = breach(
            Code.MASK_SIZE_MISMATCH, f"{mask} does not have the size of its image.", _RESIZE_BOTH
        )
        content = graph.guard(encoded_ops.is_whole_grey_png(content), content, not_ids)
        # By the header, as TensorFlow folds a test of a shape that a later step asserts.
        has_size = encoded_ops.png_size(content) == graph.image_size()
        content = graph.guard(has_size, content, other_size)
        ids = tf.squeeze(tf.io.decode_png(content, channels=1), -1)
        # One pass finds the highest id, since adding 1 to a byte turns IGNORE into 0.
        highest = tf.cast(tf.reduce_max(ids + 1), tf.int32) - 1
        ids = graph.guard(highest < self._id_count, ids, self._stray_id(FOUND), found=highest)
        return tf.cast(ids, tf.int32)

    def print_decoding(self, listing: Listing) -> str:
        content = listing.feature(self.key, "bytes_list")
        listing.lines.append(f"mask = tf.cast(tf.io.decode_png({content}, 1)[..., 0], tf.int32)")
        return "mask"


@functools.lru_cache(maxsize=1)  # A reader checks a record, and then reads it.
def _decode_ids(content: bytes) -> np.ndarray:
    """The stored values of a grey PNG, or the indices of one with a palette. Read-only."""
    header = encoded.read_header(content)
    if header.format != "png":
        raise _NotIdsError(f"a {header.format.upper()} file")
    encoded.require_within(*header.shape[:2], encoded.MAX_PIXELS)
    encoded.is_proven_sound(content, header)
    with encoded.opened(content) as image:
        ids = np.asarray(image.convert("L") if image.mode == "1" else image)
    bits, colour_type = png.pixel_format(content)
    if colour_type not in (png.GREY, png.PALETTE):
        raise _NotIdsError("a grey PNG with alpha" if header.shape[2] == 2 else "a colour PNG")
    if colour_type == png.GREY and bits < 8:  # Pillow has stretched these to 8 bits.
        return ids // (255 // (2**bits - 1))
    return ids
