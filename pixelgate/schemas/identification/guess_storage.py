"""Tells how a feature stores its values, and whether they can be pixels at all."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Sequence
from typing import Any

from pixelgate.schemas import payload, writer
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.identification import conventions
from pixelgate.schemas.identification.readings import Identification
from pixelgate.schemas.identification.stated_shape import fills_stated_area
from pixelgate.schemas.records.protos import Features, parse_tensor, scalar
from pixelgate.schemas.schema import ImageSchema

MIN_VALUES = 36  # Anything shorter is a name, a box or an id, unless its shape is stated.
LONGEST_ID = 256  # In values. A SHA-512 has 128 digits.
_MIN_STATED_VALUES = 4  # Anything shorter is a label, or the shape itself.
# Hashes and UUIDs. Both a digit and a letter are needed, since base64 writes black as "AAAA".
_HEXADECIMAL = re.compile(rb"(?i)(?=[a-f-]*\d)(?=[\d-]*[a-f])[\da-f-]+\s*")


def guess_storage(key: str, samples: Sequence[Features]) -> ImageSchema | None:
    """A schema with the storage that most records use. Gives None for an empty feature."""
    kinds = collections.Counter(features[key].kind for features in samples if key in features)
    kind = kinds.most_common(1)[0][0] if kinds else "empty"
    if kind == "empty":
        return None
    if kind != "bytes_list":
        dtype = "float32" if kind == "float_list" else "int64"
        return ImageSchema(key=key, storage=kind, dtype=dtype)
    contents = [each for features in samples if (each := scalar(features, key, kind))]
    base64 = _reads_most(payload.unwrap_base64, contents)
    if base64:
        contents = [each for content in contents if (each := payload.unwrap_base64(content))]
    if _reads_most(encoded.sniff_format, contents):
        return ImageSchema(key=key, storage="encoded", base64=base64)
    if _reads_most(parse_tensor, contents):
        tensor = next(each for content in contents if (each := parse_tensor(content)) is not None)
        return ImageSchema(key=key, storage="tensor", base64=base64, dtype=tensor.dtype.name)
    return ImageSchema(key=key, storage="raw", base64=base64)


def may_hold_image(schema: ImageSchema, features: Features) -> bool:
    """Whether a record uses the schema's storage, for enough values to be an image."""
    content = payload.stored_content(schema, features)
    if content is None:
        return False
    if schema.storage == "encoded":
        return encoded.sniff_format(content) is not None
    if schema.storage == "tensor":
        tensor = parse_tensor(content)
        if tensor is None or tensor.dtype != schema.dtype:
            return False
        # A small matrix is more often a list of boxes.
        may_be_tiny = tensor.ndim > 2 or conventions.IMAGE_NAME.search(schema.key)
        return tensor.size >= (_MIN_STATED_VALUES if may_be_tiny else MIN_VALUES)
    length = len(content)
    if length >= MIN_VALUES or (writer.VERSION_KEY in features and schema.key == writer.IMAGE_KEY):
        return True
    return length >= _MIN_STATED_VALUES and fills_stated_area(schema.key, features, length)


def is_identifier(schema: ImageSchema, samples: Sequence[Features]) -> bool:
    """Hashes and ids pass for base64, and their length can match a small image's by chance."""
    if conventions.METADATA_NAME.search(schema.key):
        return all(len(payload.stored_content(schema, each)) <= LONGEST_ID for each in samples)
    stored = [scalar(features, schema.key, "bytes_list") for features in samples]
    return schema.storage == "raw" and _reads_most(_HEXADECIMAL.fullmatch, stored)


def can_be_pixels(found: Identification, samples: Sequence[Features]) -> bool:
    """Text and very short values are images only on good evidence."""
    contents = [payload.stored_content(found.best, features) for features in samples]
    longest = max(map(len, contents))
    if longest < MIN_VALUES and not found.stated:
        return False
    if not all(map(_is_text, contents)):
        return True
    # A dull picture's bytes can all be printable.
    is_named = conventions.IMAGE_NAME.search(found.best.key)
    return not found.is_guess and bool(longest >= LONGEST_ID or is_named)


def _reads_most(read: Callable[[bytes], Any], contents: Sequence[bytes]) -> bool:
    return sum(read(content) is not None for content in contents) > len(contents) / 2


def _is_text(content: Any) -> bool:
    try:
        return isinstance(content, bytes) and "".join(content.decode().split()).isprintable()
    except UnicodeDecodeError:
        return False
