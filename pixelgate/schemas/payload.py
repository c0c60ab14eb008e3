"""Reads one record's image and label with NumPy, as the schema describes them."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelgate.schemas.formats import encoded
from pixelgate.schemas.formats.samples import Samples, deep_samples
from pixelgate.schemas.records.protos import Features, parse_tensor, scalar
from pixelgate.schemas.schema import ImageSchema, Shape, ValueRange

MAX_CHANNELS = 4  # Of a reading that is guessed; a stated shape may have more.
_BASE64 = re.compile(rb"[\w+/\r\n-]{16,}={0,2}\s*")
_TO_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")


def unwrap_base64(content: bytes) -> bytes | None:
    """Decodes either alphabet of base64, or gives None for other bytes."""
    if not _BASE64.fullmatch(content):
        return None
    try:
        return base64.b64decode(content.translate(_TO_STANDARD_ALPHABET) + b"==")
    except ValueError:
        return None


def stored_content(schema: ImageSchema, features: Features) -> Any:
    """The image's bytes, or its list of numbers. None where the record has no such thing."""
    if schema.kind != "bytes_list":
        feature = features.get(schema.key)
        return np.asarray(feature.values) if feature and feature.kind == schema.kind else None
    content = scalar(features, schema.key, "bytes_list")
    return unwrap_base64(content) if schema.base64 and content is not None else content


def as_hwc_shape(sizes: Sequence[int], layout: str) -> tuple[int, int, int] | None:
    """Puts a stored array's shape in the order height, width, channels."""
    if len(sizes) == 4 and sizes[0] == 1:
        sizes = sizes[1:]
    if len(sizes) == 2:
        return sizes[0], sizes[1], 1
    if len(sizes) != 3:
        return None
    return (sizes[0], sizes[1], sizes[2]) if layout == "HWC" else (sizes[1], sizes[2], sizes[0])


def declared_shape(schema: ImageSchema, features: Features) -> Shape:
    """What the record's own shape features say."""
    listed = features.get(schema.shape_list_key) if schema.shape_list_key else None
    if listed and listed.kind == "int64_list":
        return as_hwc_shape(listed.values, schema.layout) or (None, None, None)
    height_key, width_key, channels_key = schema.shape_keys
    return (
        scalar(features, height_key, "int64_list"),
        scalar(features, width_key, "int64_list"),
        scalar(features, channels_key, "int64_list"),
    )


def fill_shape(first: Shape, second: Shape) -> Shape:
    """`first`, with its gaps filled from `second`."""
    return first[0] or second[0], first[1] or second[1], first[2] or second[2]


def as_hwc(flat: np.ndarray, shape: Sequence[Any], layout: str) -> np.ndarray:
    height, width, channels = shape
    if layout == "HWC":
        return flat.reshape(height, width, channels)
    return flat.reshape(channels, height, width).transpose(1, 2, 0)


def read_pixels(schema: ImageSchema, features: Features) -> np.ndarray:
    """The image as an HWC array. Raises ValueError if the record does not fit the schema."""
    content = stored_content(schema, features)
    if content is None:
        raise ValueError(f"The record has no {schema.storage} image under {schema.key!r}.")
    if schema.storage == "encoded":
        return _decode(content, schema.dtype)
    shape: Shape = fill_shape(schema.shape, declared_shape(schema, features))
    if schema.storage == "tensor":
        content = parse_tensor(content)
        if content is None:
            raise ValueError(f"{schema.key!r} is not a serialized tensor.")
        shape = as_hwc_shape(content.shape, schema.layout) or shape
    elif schema.storage == "raw":
        content = np.frombuffer(content, schema.dtype)
    if not all(shape):
        raise ValueError(f"The shape of {schema.key!r} is unknown.")
    return as_hwc(content, shape, schema.layout)


def _decode(content: bytes, dtype: str) -> np.ndarray:
    height, width, channels = encoded.read_header(content).shape
    encoded.require_within(height, width, encoded.MAX_PIXELS)
    with encoded.opened(content) as image:
        samples = deep_samples(image)
        if samples is None:
            pixels = np.asarray(image.convert(("L", "LA", "RGB", "RGBA")[channels - 1]))
            samples = Samples(pixels.reshape(height, width, channels), nominal_range("uint8"))
    if samples.value_range is None:
        raise ValueError(f"The image has {samples.pixels.dtype} values of no stated range.")
    return rescale(samples.black_first(samples.value_range), samples.value_range, dtype)


def rescale(pixels: np.ndarray, value_range: ValueRange | None, dtype: str) -> np.ndarray:
    """Maps `value_range` onto the full range of an integer `dtype`, or onto [0, 1] of a float."""
    if value_range is None or (pixels.dtype == dtype and value_range == nominal_range(dtype)):
        return pixels.astype(dtype, copy=False)
    low, high = value_range
    unit = (pixels.astype(np.float64) - low) / (high - low)
    if dtype.startswith("float"):
        return unit.astype(dtype)
    return np.rint(np.nan_to_num(unit).clip(0, 1) * nominal_range(dtype)[1]).astype(dtype)


def nominal_range(dtype: str) -> ValueRange:
    """The range that pixelgate itself writes in `dtype`."""
    return (0.0, 1.0) if dtype.startswith("float") else (0.0, float(np.iinfo(dtype).max))


def read_class_name(schema: ImageSchema, features: Features) -> str | None:
    """The record's class, or None where it has none that the schema lists."""
    label = scalar(features, schema.label_key, "int64_list")
    if label is not None:
        return schema.classes[label] if 0 <= label < len(schema.classes) else None
    name = scalar(features, schema.class_name_key, "bytes_list")
    return None if name is None else name.decode(errors="replace")
