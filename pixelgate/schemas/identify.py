"""Works out how one feature stores its images, from a sample of records."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pixelgate.schemas import conventions, encoded, payload, writer
from pixelgate.schemas.guess_dtype import narrowest_range, plausible_dtypes
from pixelgate.schemas.guess_shape import NOISE_ROUGHNESS, guess_geometry, roughness
from pixelgate.schemas.protos import Features, parse_tensor, scalar
from pixelgate.schemas.schema import DTYPES, ImageSchema, common_shape, stored_row

_MIN_VALUES = 36  # Anything shorter is a name, a box or an id.
_MOST_READINGS = 5
_CLEARLY = 0.9


@dataclasses.dataclass(frozen=True)
class Identification:
    """The readings of one image feature, best first."""

    readings: Sequence[ImageSchema]
    certain: bool
    stated: bool = False  # The records themselves give the shape, and their lengths bear it out.

    @property
    def best(self) -> ImageSchema:
        return self.readings[0]


def find_images(samples: Sequence[Features]) -> list[Identification]:
    """Identifies every feature that holds images, the main one first."""
    keys = sorted({key for features in samples for key in features})
    found = [each for key in keys if (each := identify(key, samples))]

    def prominence(each: Identification) -> tuple[bool, bool, bool, int]:
        key = each.best.key
        return (
            not conventions.AUXILIARY_NAME.search(key),
            each.certain or each.stated,
            bool(conventions.IMAGE_NAME.search(key)),
            math.prod(size or 1024 for size in each.best.shape[:2]) * each.best.channels,
        )

    # Embeddings and token lists get readings too, but never a certain one.
    likely = [each for each in found if any(prominence(each)[1:3])]
    return sorted(likely, key=prominence, reverse=True) or sorted(found, key=prominence)[-1:]


def identify(key: str, samples: Sequence[Features]) -> Identification | None:
    """Gives None where the feature cannot hold an image."""
    kinds = collections.Counter(features[key].kind for features in samples if key in features)
    kind = kinds.most_common(1)[0][0] if kinds else "empty"
    if kind == "empty":
        return None
    schema = _storage_of(key, kind, samples)
    samples = [each for each in samples if _is_stored_as(schema, each)]
    if not samples:
        return None
    if scalar(samples[0], writer.VERSION_KEY, "int64_list") and (own := _own(schema, samples)):
        return own
    if schema.storage == "encoded":
        return _identify_encoded(schema, samples)
    found = _identify_arrays(schema, samples)
    is_guess = not (found.certain or found.stated)
    if is_guess and _is_text(payload.stored_content(schema, samples[0])):
        return None
    readings = [_with_range(reading, samples) for reading in dict.fromkeys(found.readings)]
    return dataclasses.replace(found, readings=readings[:_MOST_READINGS])


def _storage_of(key: str, kind: str, samples: Sequence[Features]) -> ImageSchema:
    if kind != "bytes_list":
        return ImageSchema(
            key=key, storage=kind, dtype="float32" if kind == "float_list" else "int64"
        )
    contents = [each for features in samples if (each := scalar(features, key, kind))]
    base64 = _most(contents, payload.unwrap_base64)
    if base64:
        contents = [each for content in contents if (each := payload.unwrap_base64(content))]
    if _most(contents, encoded.sniff_format):
        return ImageSchema(key=key, storage="encoded", base64=base64)
    if _most(contents, parse_tensor):
        tensor = next(each for content in contents if (each := parse_tensor(content)) is not None)
        return ImageSchema(key=key, storage="tensor", base64=base64, dtype=tensor.dtype.name)
    return ImageSchema(key=key, storage="raw", base64=base64)


def _most(contents: Sequence[bytes], read: Callable[[bytes], Any]) -> bool:
    return sum(read(content) is not None for content in contents) > len(contents) / 2


def _is_stored_as(schema: ImageSchema, features: Features) -> bool:
    content = payload.stored_content(schema, features)
    if content is None:
        return False
    if schema.storage == "encoded":
        return encoded.sniff_format(content) is not None
    if schema.storage == "tensor":
        content = parse_tensor(content)
        return content is not None and content.size >= _MIN_VALUES and content.dtype == schema.dtype
    return len(content) >= _MIN_VALUES or (
        writer.VERSION_KEY in features and schema.key == writer.IMAGE_KEY
    )


def _is_text(content: Any) -> bool:
    try:
        return isinstance(content, bytes) and "".join(content.decode().split()).isprintable()
    except UnicodeDecodeError:
        return False


def _own(schema: ImageSchema, samples: Sequence[Features]) -> Identification | None:
    """pixelgate's records state everything; the gate tests that they tell the truth."""
    dtype = (scalar(samples[0], writer.DTYPE_KEY, "bytes_list") or b"").decode(errors="replace")
    if schema.key != writer.IMAGE_KEY or dtype not in DTYPES:
        return None
    is_raw = scalar(samples[0], writer.FORMAT_KEY, "bytes_list") == b"raw"
    bounds = samples[0].get(writer.RANGE_KEY)
    own = ImageSchema(
        key=schema.key,
        storage="raw" if is_raw else "encoded",
        dtype=dtype,
        shape_keys=writer.SHAPE_KEYS,
        value_range=(float(bounds.values[0]), float(bounds.values[-1])) if bounds else None,
    )
    return Identification([_with_common_shape(own, samples)], certain=True, stated=True)


def _identify_encoded(schema: ImageSchema, samples: Sequence[Features]) -> Identification:
    headers = []
    for features in samples:
        with contextlib.suppress(encoded.DamagedImageError):
            headers.append(encoded.read_header(payload.stored_content(schema, features)))
    is_deep = {header.dtype for header in headers} == {"uint16"}
    reading = dataclasses.replace(
        schema,
        dtype="uint16" if is_deep else "uint8",
        value_range=(0, 65535 if is_deep else 255),
        shape=common_shape(header.shape for header in headers if all(header.shape)),
        shape_keys=conventions.shape_keys(samples[0], schema.key),
    )
    return Identification([reading], certain=bool(headers), stated=bool(headers))


def _identify_arrays(schema: ImageSchema, samples: Sequence[Features]) -> Identification:
    dtypes = [schema.dtype]
    if schema.storage == "raw":
        dtypes = plausible_dtypes(
            _typical([payload.stored_content(schema, each) for each in samples])
        )
    typed = [dataclasses.replace(schema, dtype=dtype, value_range=None) for dtype in dtypes]
    guessed = [_from_pixels(each, samples) for each in typed]
    stated = [(found, blind) for each, blind in zip(typed, guessed, strict=True)
              if (found := _from_statement(each, samples))]  # fmt: skip
    if not stated:
        guessed.sort(key=lambda each: not each.certain)
        readings = [each.best for each in guessed] + [r for each in guessed for r in each.readings]
        return Identification(readings, len(typed) == 1 and _stands(guessed[0], samples))

    # A channel count that the records state settles a doubt between two types.
    stated = [pair for pair in stated if pair[0].best.shape_keys[2]] or stated
    found, blind = stated[0]
    readings = [each.best for each, _ in stated] + [*found.readings]
    if blind.certain and _contradicts(blind.best, found.best, samples):
        if schema.storage == "tensor":  # Its reader has no choice but to use its own shape.
            return Identification([*readings, blind.best], certain=False, stated=True)
        return Identification([blind.best, *readings], certain=len(typed) == 1)
    # Two channels that nobody stated are more often one channel of a wider type.
    is_odd = found.best.channels == 2 and found.best.shape_keys[0] and not found.best.shape_keys[2]
    return Identification(readings, found.certain and not is_odd and len(stated) == 1, stated=True)


def _stands(guess: Identification, samples: Sequence[Features]) -> bool:
    """uint8 enlarged twofold has equal pairs of bytes, as uint16 made from uint8 has."""
    if not guess.certain or (guess.best.storage, guess.best.dtype) != ("raw", "uint16"):
        return guess.certain
    images = _readable(guess.best, samples[:4])
    return not all(np.array_equal(image[:-1:2], image[1::2]) for image in images)


def _typical(contents: Sequence[Any]) -> Sequence[Any]:
    """Leaves out strays, where most are of one length."""
    length, count = collections.Counter(map(len, contents)).most_common(1)[0]
    if count <= 0.8 * len(contents):
        return contents
    return [each for each in contents if len(each) == length]


def _flat_values(schema: ImageSchema, features: Features) -> np.ndarray:
    content = payload.stored_content(schema, features)
    if schema.storage == "raw":
        return np.frombuffer(content, schema.dtype, len(content) // np.dtype(schema.dtype).itemsize)
    return np.ravel(parse_tensor(content) if schema.storage == "tensor" else content)  # type: ignore[arg-type]


def _from_pixels(schema: ImageSchema, samples: Sequence[Features]) -> Identification:
    images = _typical([_flat_values(schema, features) for features in samples])
    if len({image.size for image in images}) > 1:
        return Identification([schema], certain=False)
    geometries, certain = guess_geometry(images)
    readings = [
        dataclasses.replace(schema, shape=shape, layout=layout) for shape, layout in geometries
    ]
    return Identification(readings, certain)


def _contradicts(blind: ImageSchema, stated: ImageSchema, samples: Sequence[Features]) -> bool:
    if not all(stated.shape) or stated.channels not in (1, 3, 4):
        return False
    return stored_row(blind) != stored_row(stated) and is_smoother(blind, stated, samples)


def is_smoother(reading: ImageSchema, other: ImageSchema, samples: Sequence[Features]) -> bool:
    """Whether the pictures are clearly smoother under `reading`."""
    return _mean_roughness(reading, samples) < _CLEARLY * _mean_roughness(other, samples)


def _from_statement(schema: ImageSchema, samples: Sequence[Features]) -> Identification | None:
    """Tries the shape that the records state, in both layouts and with its sides swapped."""
    stated = _stated_reading(schema, samples)
    if stated is None:
        return None
    options = [stated]
    if stated.storage != "tensor" and not stated.shape_list_key:
        if stated.shape[2] != 1:
            options.append(dataclasses.replace(stated, layout="CHW"))
        height, width, channels = stated.shape_keys
        if stated.shape[0] is None or stated.shape[0] != stated.shape[1]:
            options += [
                dataclasses.replace(each, shape_keys=(width, height, channels),
                                    shape=(each.shape[1], each.shape[0], each.shape[2]))
                for each in options
            ]  # fmt: skip
    scores = {each: _mean_roughness(each, samples) for each in options}
    # The statement stands unless another reading is clearly smoother.
    ranked = sorted(options, key=lambda each: scores[each] * (_CLEARLY if each is stated else 1))
    best, score = ranked[0], scores[ranked[0]]
    certain = score < NOISE_ROUGHNESS and all(
        score < (_CLEARLY if other.layout != best.layout else 1) * scores[other]
        for other in ranked[1:]
    )
    return Identification(ranked, certain, stated=True)


def _stated_reading(schema: ImageSchema, samples: Sequence[Features]) -> ImageSchema | None:
    """The first way of taking the shape from the records that their lengths agree with."""
    ways = []
    if schema.storage == "tensor":
        ways += [schema, dataclasses.replace(schema, layout="CHW")]
    if key := conventions.shape_list_key(samples[0], schema.key):
        ways += [
            dataclasses.replace(schema, shape_list_key=key, layout=each) for each in ("HWC", "CHW")
        ]
    height, width, channels = conventions.shape_keys(samples[0], schema.key)
    if height and width and schema.storage != "tensor":
        if channels:
            ways.append(dataclasses.replace(schema, shape_keys=(height, width, channels)))
        ways += [
            dataclasses.replace(schema, shape_keys=(height, width, None), shape=(None, None, count))
            for count in range(1, payload.MAX_CHANNELS + 1)
        ]
    for way in ways:
        shapes = [image.shape for image in _readable(way, samples)]
        if len(shapes) > len(samples) / 2 and all(
            way.shape_keys[2] or shape[2] <= max(payload.MAX_CHANNELS, min(shape[:2]) - 1)
            for shape in shapes
        ):
            return dataclasses.replace(way, shape=common_shape(shapes))
    return None


def _readable(schema: ImageSchema, samples: Sequence[Features]) -> list[np.ndarray]:
    images = []
    for features in samples:
        with contextlib.suppress(ValueError):
            images.append(payload.read_pixels(schema, features))
    return images


def _mean_roughness(schema: ImageSchema, samples: Sequence[Features]) -> float:
    scores = [roughness(image) for image in _readable(schema, samples[:32])]
    scores = [score for score in scores if not math.isnan(score)]
    return float(np.mean(scores)) if scores else NOISE_ROUGHNESS


def _with_common_shape(schema: ImageSchema, samples: Sequence[Features]) -> ImageSchema:
    shapes = (payload.declared_shape(schema, features) for features in samples)
    return dataclasses.replace(schema, shape=common_shape(each for each in shapes if all(each)))  # type: ignore[misc]


def _with_range(schema: ImageSchema, samples: Sequence[Features]) -> ImageSchema:
    if schema.dtype == "uint8":
        return schema
    values = (_flat_values(schema, features) for features in samples)
    bounds = [(each.min(), each.max()) for flat in values if (each := flat[np.isfinite(flat)]).size]
    if not bounds:
        return schema
    low, high = min(low for low, _ in bounds), max(high for _, high in bounds)
    return dataclasses.replace(schema, value_range=narrowest_range(float(low), float(high)))
