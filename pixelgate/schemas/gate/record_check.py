"""Tests one record against a schema."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.schemas import diagnose, payload, writer
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.gate.constraints import constraints_of
from pixelgate.schemas.gate.skeletons import Skeletons
from pixelgate.schemas.pixels.guess_dtype import fits
from pixelgate.schemas.records.breach import Breach, breach, missing_keys, wrong_count, wrong_kind
from pixelgate.schemas.records.protos import (
    Features,
    NotAnExampleError,
    parse_example,
    parse_tensor,
    scalar,
)
from pixelgate.schemas.schema import FORMAT_VERSION, ImageSchema, Shape, newer_format, shape_text

_SMALLEST_REAL_PIXEL = 1e-30  # Integers read as floats are far smaller still.


class RecordChecker:
    """Finds the breaches of a schema. `decode=False` trusts an encoded image past its header."""

    def __init__(self, schema: ImageSchema, decode: bool = True) -> None:
        self.schema = schema
        self._read_encoded = encoded.verify if decode else encoded.read_header
        self._other_kinds = {k: kind for k, kind in schema.feature_kinds.items() if k != schema.key}
        self._itemsize = np.dtype(schema.dtype).itemsize
        self._dtype = schema.dtype.encode()
        self._class_ids = {name.encode(): number for number, name in enumerate(schema.classes)}
        self._all_values_pass = schema.dtype == "uint8" and fits(
            0, 255, schema.value_range or (0, 255)
        )
        self._constraints = constraints_of(schema)
        with_domain = [rule.key for rule in self._constraints.rules if rule.domain]
        constrained = (schema.class_name_key, writer.DTYPE_KEY, *with_domain)
        is_plain_raw = schema.storage == "raw" and not schema.base64
        self._sound = Skeletons(schema.key, constrained) if is_plain_raw else None

    def examine(self, record: bytes) -> tuple[Features, list[Breach]]:
        """The record's breaches and features. Values that the schema leaves free may be blank."""
        if self._sound and (features := self._sound.recall(record)):
            found = self._raw_pixel_breach(features, features[self.schema.key].values[0])
            return features, [found] if found else []
        try:
            features = parse_example(record)
        except NotAnExampleError as error:
            return {}, [breach(*error.args)]
        breaches = self._breaches(features)
        if self._sound and not breaches:
            self._sound.remember(record, features)
        return features, breaches

    def _breaches(self, features: Features) -> list[Breach]:
        version = scalar(features, writer.VERSION_KEY, "int64_list") or FORMAT_VERSION
        if version > FORMAT_VERSION:
            return [
                breach(Code.NEWER_FORMAT, newer_format("The record", version), "upgrade pixelgate.")
            ]
        found = [*self._key_breaches(features), self._image_breach(features)]
        found += [self._label_breach(features), *self._constraints.breaches(features)]
        return [each for each in found if each]

    def _key_breaches(self, features: Features) -> Iterator[Breach]:
        missing = [] if self._has_image(features) else [self.schema.key]
        for key, kind in self._other_kinds.items():
            feature = features.get(key)
            if feature is None:
                missing.append(key)
            elif feature.kind != kind and feature.kind != "empty":
                yield wrong_kind(key, feature.kind, kind)
            elif len(feature.values) != 1 and self._is_single(key):
                yield wrong_count(key, len(feature.values))
        if missing:
            yield missing_keys(missing, features)

    def _has_image(self, features: Features) -> bool:
        return self.schema.key in features and features[self.schema.key].kind != "empty"

    def _is_single(self, key: str) -> bool:
        return key in (self.schema.label_key, self.schema.class_name_key, *self.schema.shape_keys)

    def _image_breach(self, features: Features) -> Breach | None:
        schema = self.schema
        if not self._has_image(features):
            return None
        feature = features[schema.key]
        if feature.kind != schema.kind:
            if feature.kind == "bytes_list" and feature.values:
                return self._storage_breach(features, feature.values[0], otherwise="raw")
            return self._stored_as(features, feature.kind.replace("bytes_list", "raw"))
        if schema.kind != "bytes_list":
            return self._flat_breach(features, np.asarray(feature.values))
        if len(feature.values) != 1:
            return wrong_count(schema.key, len(feature.values))
        content = payload.unwrap_base64(feature.values[0]) if schema.base64 else feature.values[0]
        if content is None:
            return self._storage_breach(features, feature.values[0], otherwise="raw")
        if schema.storage == "encoded":
            return self._encoded_breach(features, content)
        if schema.storage == "tensor":
            return self._tensor_breach(features, content)
        return self._flat_breach(features, content)

    def _stored_as(
        self, features: Features, actual: str, image_format: str | None = None
    ) -> Breach:
        return Breach(
            Code.STORAGE_MISMATCH,
            lambda: diagnose.wrong_storage(self.schema, features, actual, image_format),
        )

    def _storage_breach(
        self, features: Features, content: bytes, otherwise: str | None
    ) -> Breach | None:
        if image_format := encoded.sniff_format(content):
            return self._stored_as(features, "encoded", image_format)
        if parse_tensor(content) is not None:
            return self._stored_as(features, "tensor")
        if payload.unwrap_base64(content) is not None and len(set(content)) > 32:
            return self._stored_as(features, "base64")
        return self._stored_as(features, otherwise) if otherwise else None

    def _encoded_breach(self, features: Features, content: bytes) -> Breach | None:
        key = self.schema.key
        if content and not encoded.sniff_format(content):
            return self._storage_breach(features, content, otherwise="raw")
        try:
            header = self._read_encoded(content)
        except encoded.DamagedImageError as error:
            fix = "write the record again from a sound file; `pixelgate convert` verifies each."
            return breach(Code.DAMAGED_IMAGE, f"The image in {key!r} {error}.", fix)
        if header.tensorflow_cannot_read:
            return breach(
                Code.UNSUPPORTED_FORMAT,
                f"{key!r} holds {header.tensorflow_cannot_read}, which TensorFlow cannot read.",
                "write baseline JPEG or PNG"
                + ("; `pixelgate convert` re-encodes this kind." if header.is_decodable else "."),
            )
        return self._shape_breach(
            features, header.shape, f"The {header.format.upper()} in {key!r} is"
        )

    def _tensor_breach(self, features: Features, content: bytes) -> Breach | None:
        schema = self.schema
        tensor = parse_tensor(content)
        if tensor is None:
            return self._storage_breach(features, content, otherwise="raw")
        if (actual := tensor.dtype.name) != schema.dtype:
            message = f"The tensor in {schema.key!r} is {actual}, not {schema.dtype}."
            return breach(Code.DTYPE_MISMATCH, message, diagnose.dtype_fix(schema, actual))
        shape = payload.as_hwc_shape(tensor.shape, schema.layout)
        if shape is None:
            return self._flat_breach(features, tensor.ravel())
        source = f"Read as {schema.layout}, the tensor in {schema.key!r} is"
        return self._shape_breach(features, shape, source) or self._value_breach(tensor)

    def _shape_breach(self, features: Features, actual: Shape, source: str) -> Breach | None:
        """Holds an image's real shape against the schema's and against the record's own."""
        if not _agrees(self.schema.shape, actual):
            return Breach(
                Code.SHAPE_MISMATCH,
                lambda: diagnose.wrong_shape(self.schema, actual, source),
                actual,
            )
        declared = payload.declared_shape(self.schema, features)
        if _agrees(declared, actual):
            return None
        return breach(
            Code.DECLARED_SHAPE_MISMATCH,
            f"{source} {shape_text(actual)}, but the record's shape features say "
            f"{shape_text(declared)} (height × width × channels).",
            "take the shape from the decoded image, or write the features from the "
            "image as stored.",
        )

    def _flat_breach(self, features: Features, content: Any) -> Breach | None:
        schema = self.schema
        declared = payload.declared_shape(schema, features)
        shape: Any = payload.fill_shape(schema.shape, declared)
        is_raw = schema.storage == "raw"
        if not all(shape):
            return (is_raw and self._storage_breach(features, content, None)) or breach(
                Code.SHAPE_UNKNOWN,
                f"Neither the schema nor the record gives the whole shape of {schema.key!r}.",
                "write height, width and channels into each record, or state a fixed shape.",
            )
        count = math.prod(shape)
        if len(content) != count * (self._itemsize if is_raw else 1) or min(shape) < 0:
            return self._length_breach(features, content, shape)
        if declared != shape and not _agrees(declared, shape):
            source = f"By its shape features, {schema.key!r} is"
            return Breach(
                Code.SHAPE_MISMATCH,
                lambda: diagnose.wrong_shape(schema, declared, source),
                declared,
            )
        if not is_raw:
            return self._value_breach(content)
        stated = scalar(features, writer.DTYPE_KEY, "bytes_list")
        if stated and stated != self._dtype and schema.key == writer.IMAGE_KEY:
            actual = stated.decode(errors="replace")
            message = f"{writer.DTYPE_KEY!r} says {actual!r}, not {schema.dtype}."
            fix = f"make {writer.DTYPE_KEY!r}, the bytes and the schema's pixelgate.dtype agree."
            return breach(Code.DTYPE_MISMATCH, message, fix)
        return self._raw_pixel_breach(features, content)

    def _raw_pixel_breach(self, features: Features, content: bytes) -> Breach | None:
        if encoded.sniff_format(content) and _is_sound_image(content):
            return self._storage_breach(features, content, None)
        if self._all_values_pass:
            return None
        return self._value_breach(np.frombuffer(content, self.schema.dtype))

    def _length_breach(self, features: Features, content: Any, shape: Any) -> Breach:
        schema = self.schema
        if schema.storage == "raw":
            if found := self._storage_breach(features, content, None):
                return found
            if min(shape) > 0 and (actual := diagnose.dtype_by_length(content, math.prod(shape))):
                return Breach(
                    Code.DTYPE_MISMATCH,
                    lambda: diagnose.wrong_dtype_length(schema, content, shape, actual),
                )
        values = len(content) / (self._itemsize if schema.storage == "raw" else 1)
        return Breach(
            Code.SHAPE_MISMATCH,
            lambda: diagnose.wrong_length(schema, features, len(content), shape),
            values,
        )

    def _value_breach(self, values: np.ndarray) -> Breach | None:
        schema = self.schema
        low, high = float(values.min()), float(values.max())
        is_finite = math.isfinite(low) and math.isfinite(high)
        in_range = schema.value_range is None or fits(low, high, schema.value_range)
        extent = (
            max(-low, high) if is_finite else np.abs(values[np.isfinite(values)]).max(initial=0)
        )
        # By their bits, since on TensorFlow's threads the processor takes denormals for zero.
        is_tiny = extent < _SMALLEST_REAL_PIXEL and values.view(f"i{values.itemsize}").max() > 0
        is_odd = (is_tiny and is_finite) or extent > 2**20
        if is_finite and in_range and not is_odd:
            return None
        if schema.storage == "raw" and (actual := diagnose.dtype_by_values(values, extent)):
            return Breach(
                Code.DTYPE_MISMATCH, lambda: diagnose.wrong_dtype_values(schema, values, actual)
            )
        if not is_finite:
            return breach(
                Code.NOT_FINITE,
                f"{schema.key!r} has {np.sum(~np.isfinite(values)):,} values that are "
                "NaN or infinite.",
                "drop the record, or look for a division by zero in the writer.",
            )
        if in_range:
            return None
        return Breach(Code.VALUE_OUT_OF_RANGE, lambda: diagnose.wrong_range(schema, low, high))

    def _label_breach(self, features: Features) -> Breach | None:
        schema = self.schema
        label = scalar(features, schema.label_key, "int64_list")
        name = scalar(features, schema.class_name_key, "bytes_list")
        if not schema.classes:
            if label is not None and label < 0:
                return label_breach(schema.label_key, label, "class ids run from 0")
            return None
        if label is not None and not 0 <= label < len(schema.classes):
            count = len(schema.classes)
            rule = f"the {count:,} classes have the ids 0 to {count - 1:,}"
            return label_breach(schema.label_key, label, rule)
        if name is None:
            return None
        if name not in self._class_ids:
            return breach(
                Code.UNKNOWN_CLASS,
                f"The schema does not list the class {name.decode(errors='replace')!r}.",
                "append it to the schema's class list, so that the other ids stay as they are.",
            )
        if label is None or self._class_ids[name] == label:
            return None
        return breach(
            Code.CLASS_MISMATCH,
            f"The record calls label {label} {name.decode()!r}, but in the schema that id is "
            f"{schema.classes[label]!r}.",
            "convert the source again with --schema, which takes its ids from the schema.",
        )


def label_breach(key: str | None, label: int, rule: str) -> Breach:
    return breach(
        Code.LABEL_OUT_OF_RANGE,
        f"{key!r} is {label}, but {rule}. tf.one_hot would silently make it all zeros.",
        "number the labels from 0, drop unlabelled records, or append the missing classes to the "
        "schema.",
    )


def _agrees(expected: Shape, actual: Shape) -> bool:
    return expected == actual or all(
        want in (None, have) for want, have in zip(expected, actual, strict=True)
    )


def _is_sound_image(content: bytes) -> bool:
    """Raw pixels can begin with the bytes that a JPEG does."""
    try:
        encoded.verify(content)
    except encoded.DamagedImageError:
        return False
    return True
