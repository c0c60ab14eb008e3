"""An example's image. What depends on how its bytes are stored is in `storage`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import listed, require
from pixelgate.schemas.fields.base import CheckContext, Field
from pixelgate.schemas.fields.entries import TAG_PREFIX, Entries, tag, tags_of
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.fields.shape_features import AXIS_ROLES, LIST_ROLE, ShapeFeatures, ShapeKeys
from pixelgate.schemas.pixels.ranges import ValueRange, parse_range, range_text
from pixelgate.schemas.pixels.shapes import LAYOUTS, Shape, fill_shape, parse_shape, shape_text
from pixelgate.schemas.records.breach import Breach, breach, missing_keys, wrong_count
from pixelgate.schemas.records.graph import PARSED_DTYPES, Graph, Tensor, tf
from pixelgate.schemas.records.keys import DTYPE_KEY, IMAGE_KEY
from pixelgate.schemas.records.protos import Feature, Features, scalar
from pixelgate.schemas.storage import STORAGES, base64_text, mismatch
from pixelgate.schemas.storage.base import NOT_THIS_STORAGE, Content, ImageToCheck, Storage
from pixelgate.schemas.storage.form import DTYPES, ImageForm

_TAGS = ("storage", "dtype", "shape", "layout", "base64", "range")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageField(ImageForm, Field):
    """Its value is an HWC array of `dtype`, with `channels` channels."""

    roles = (*AXIS_ROLES, LIST_ROLE)

    shape_keys: ShapeKeys = (None, None, None)
    shape_list_key: str | None = None
    source_range: ValueRange | None = None

    def __post_init__(self) -> None:
        if self.value_range is None and self.dtype == "uint8":
            object.__setattr__(self, "value_range", (0.0, 255.0))
        # Any sequence will do as an argument, but a field must be hashable.
        for name in ("shape", "value_range", "shape_keys", "source_range"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(value))
        for name, choices in [("storage", STORAGES), ("dtype", DTYPES), ("layout", LAYOUTS)]:
            value = getattr(self, name)
            require(value in choices, f"{name} is {value!r}; use one of {', '.join(choices)}.")
        dtypes = STORAGES[self.storage].dtypes
        require(self.dtype in dtypes, f"{self.storage} storage holds {' or '.join(dtypes)} only.")
        require(
            len(self.shape) == 3 and all(size is None or size > 0 for size in self.shape),
            "shape needs a positive height, width and channel count, such as 32,32,3.",
        )
        require(
            self.value_range is None or self.value_range[0] < self.value_range[1],
            "the value range must rise, such as 0,1.",
        )

    @functools.cached_property
    def stored(self) -> Storage:
        return STORAGES[self.storage](self)

    @functools.cached_property
    def shape_features(self) -> ShapeFeatures:
        return ShapeFeatures(self, self.shape_keys, self.shape_list_key)

    @property
    def shape_is_known(self) -> bool:
        """Whether the schema or the record itself gives every record's shape."""
        return self.stored.is_self_describing or self.shape_features.complete_the_shape

    @property
    def is_flat_and_fixed(self) -> bool:
        """Whether all images are the same run of values, so that a batch decodes at once."""
        return all(self.shape) and not self.stored.is_self_describing

    @property
    def feature_kinds(self) -> dict[str, str]:
        return {self.key: self.stored.kind, **self.shape_features.feature_kinds}

    def declare(self, entries: Entries) -> None:
        shape = shape_text(self.shape, ",")
        tags = {"storage": self.storage, "dtype": self.dtype, "shape": shape, "layout": self.layout}
        if self.base64:
            tags["base64"] = "true"
        if self.value_range:
            tags["range"] = range_text(self.value_range)
        if self.source_range:
            tag(entries.proto, source_range=range_text(self.source_range))
        entries.add(self.key, self.stored.kind, self._is_bytes, **tags)
        self.shape_features.declare(entries)

    @classmethod
    def declared_in(cls, entries: Entries) -> Sequence[Field]:
        images = [(feature.name, tags) for feature, tags in entries.tagged() if "storage" in tags]
        require(
            len(images) == 1,
            f'exactly one feature needs the tag "{TAG_PREFIX}storage=...", and {len(images)} have '
            "it. `pixelgate inspect --write-schema` writes a schema to start from.",
        )
        ((key, tags),) = images
        unknown = sorted(tags.keys() - set(_TAGS))
        require(not unknown, f"unknown tag {listed(unknown)}; use {', '.join(_TAGS)}.")
        require("dtype" in tags, f'{key!r} needs a tag such as "{TAG_PREFIX}dtype=uint8".')
        height, width, channels = map(entries.key_of, AXIS_ROLES)
        source_range = tags_of(entries.proto).get("source_range")
        image = cls(
            key=key,
            storage=tags["storage"],
            dtype=tags["dtype"],
            shape=parse_shape(tags.get("shape", "?,?,?")),
            layout=tags.get("layout", "HWC").upper(),
            base64=tags.get("base64") == "true",
            value_range=parse_range(tags["range"]) if "range" in tags else None,
            shape_keys=(height, width, channels),
            shape_list_key=entries.key_of(LIST_ROLE),
            source_range=parse_range(source_range) if source_range else None,
        )
        return [image]

    @property
    def _is_bytes(self) -> bool:
        return self.stored.kind == "bytes_list"

    def encode(self, value: np.ndarray) -> Features:
        content = self.stored.encode(value)
        if self._is_bytes:
            content = (base64_text.wrap(content) if self.base64 else content,)
        image = Feature(self.stored.kind, content)
        return {self.key: image, **self.shape_features.encode(value.shape)}

    def content(self, features: Features) -> Content:
        """The image's bytes, or its array of numbers. None where the record has no such thing."""
        if not self._is_bytes:
            feature = features.get(self.key)
            is_there = feature and feature.kind == self.stored.kind
            return np.asarray(feature.values) if feature and is_there else None
        content = scalar(features, self.key, "bytes_list")
        return base64_text.unwrap(content) if self.base64 and content is not None else content

    def breaches(self, features: Features, context: CheckContext) -> Iterator[Breach]:
        yield from self.shape_features.breaches(features)
        if self.key in features and (found := self._image_breach(features, context)):
            yield found

    def _image_breach(self, features: Features, context: CheckContext) -> Breach | None:
        feature = features[self.key]
        if feature.kind == "empty":
            return missing_keys([self.key], features)
        if self._is_bytes and feature.kind == "bytes_list" and len(feature.values) != 1:
            return wrong_count(self.key, len(feature.values))
        guess = functools.partial(context.guess, self.key, [features])
        content = self.content(features)
        found: Breach | None = NOT_THIS_STORAGE
        if content is not None:
            declared = self.shape_features.read(features)
            found = self.stored.breach(ImageToCheck(content, declared, guess, context.in_full))
        if found is None or found.code in (Code.VALUE_OUT_OF_RANGE, Code.NOT_FINITE):
            return self._stated_dtype_breach(features) or found
        # Bytes of another storage explain whatever else is wrong with them.
        is_certain = found is NOT_THIS_STORAGE
        return mismatch.other_storage(self, feature, content, is_certain, guess) or found

    def _stated_dtype_breach(self, features: Features) -> Breach | None:
        """The breach if the type that pixelgate's own records state is not the schema's."""
        stated = scalar(features, DTYPE_KEY, "bytes_list")
        if not (stated and self.stored.is_bare and self.key == IMAGE_KEY):
            return None
        if stated == self.dtype.encode():
            return None
        return breach(
            Code.DTYPE_MISMATCH,
            f"{DTYPE_KEY!r} says {stated.decode(errors='replace')!r}, not {self.dtype}.",
            f"make {DTYPE_KEY!r}, the bytes and the schema's pixelgate.dtype agree.",
        )

    def read_as_stored(self, features: Features) -> np.ndarray:
        """An HWC array with the record's own channels. Raises ValueError if it does not fit."""
        content = self.content(features)
        if content is None:
            raise ValueError(f"The record has no {self.storage} image under {self.key!r}.")
        return self.stored.read(content, fill_shape(self.shape, self.shape_features.read(features)))

    def size(self, features: Features) -> tuple[int, int] | None:
        """The height and width of any record's image. None where the record does not show them."""
        if self.stored.is_self_describing:
            shape: Shape | None = self.stored.own_shape(self.content(features) or b"")
        else:
            shape = fill_shape(self.shape, self.shape_features.read(features))
        return (shape[0], shape[1]) if shape and shape[0] and shape[1] else None

    def readable(self, records: Iterable[Features]) -> Iterator[np.ndarray]:
        """The images, as stored, of those records that fit."""
        for features in records:
            with contextlib.suppress(ValueError):
                yield self.read_as_stored(features)

    def read(self, features: Features) -> np.ndarray:
        pixels = self.read_as_stored(features)
        if pixels.shape[2] == self.channels:
            return pixels
        return pixels[..., [0, 0, 0] if pixels.shape[2] < 3 else [0, 1, 2]]

    def parse_spec(self) -> dict[str, Any]:
        if self._is_bytes:
            image = tf.io.FixedLenFeature([], tf.string, "")
        else:
            image = tf.io.RaggedFeature(PARSED_DTYPES[self.stored.kind])
        return {self.key: image, **self.shape_features.parse_spec()}

    def decode(self, graph: Graph) -> Tensor:
        """The image as a tensor. It takes a batch only if `is_flat_and_fixed`."""
        declared = None if self.stored.is_self_describing else self.shape_features.decode(graph)
        image = self.stored.decode(self._decode_content(graph), declared, graph)
        if self.shape[2] is None and image.shape[-1] != self.channels:
            image = tf.gather(image, tf.where(tf.shape(image)[2] < 3, 0, tf.range(3)), axis=2)
        return tf.ensure_shape(image, [*graph.records.shape, *self.shape[:2], self.channels])

    def decode_size(self, graph: Graph) -> Tensor:
        """One image's height and width, without decoding it where that can be avoided."""
        if all(self.shape[:2]):
            return tf.constant(self.shape[:2])
        if all(self.shape_keys[:2]):
            return tf.cast([graph.features[str(key)] for key in self.shape_keys[:2]], tf.int32)
        return self.decode_own_size(graph)

    def decode_own_size(self, graph: Graph) -> Tensor:
        """As `decode_size`, but believes an image's own header over what its record says."""
        if not self.stored.is_self_describing:
            return tf.stack(self.shape_features.decode(graph).sizes[:2])
        whole = functools.partial(self.decode, graph)
        return self.stored.decode_size(self._decode_content(graph), graph, whole)

    def decode_window(self, graph: Graph, box: Tensor, shrink: Tensor) -> Tensor:
        whole = functools.partial(self.decode, graph)
        return self.stored.decode_window(self._decode_content(graph), box, shrink, graph, whole)

    def _decode_content(self, graph: Graph) -> Any:
        content = graph.features[self.key]
        return base64_text.decode(self.key, content, graph) if self.base64 else content

    def print_decoding(self, listing: Listing) -> str:
        gives_own_shape = self.stored.is_self_describing and not all(self.shape)
        shape = None if gives_own_shape else self.shape_features.print_decoding(listing)
        values = math.prod(size or 0 for size in self.shape) or None
        content = listing.feature(self.key, self.stored.kind, 1 if self._is_bytes else values)
        if self.base64:
            lines, content = base64_text.print_decoding(content)
            listing.lines += lines
        listing.lines += self.stored.print_decoding(content, shape)
        shape_is_stored = gives_own_shape or self.shape_features.uses_list
        is_grey = self.channels == 1 and self.layout == "HWC"
        if is_grey and shape_is_stored and not self.stored.is_compressed:  # It may have two axes.
            listing.lines.append("image = tf.reshape(image, [tf.shape(image)[0], -1, 1])")
        return "image"
