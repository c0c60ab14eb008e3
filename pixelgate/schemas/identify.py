"""Works out how one feature stores its images, from a sample of records."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pixelgate.schemas import conventions, encoded, frames, other_dtypes, payload, writer
from pixelgate.schemas.guess_dtype import narrowest_range, plausible_dtypes
from pixelgate.schemas.guess_shape import NOISE_ROUGHNESS, guess_geometry, roughness
from pixelgate.schemas.protos import Features, parse_tensor, scalar
from pixelgate.schemas.schema import DTYPES, ImageSchema, common_shape, stored_row

_MIN_VALUES = 36  # Anything shorter is a name, a box or an id, unless its shape is stated.
_MIN_STATED_VALUES = 4  # Anything shorter is a label, or the shape itself.
_LONGEST_ID = 256  # In values. A SHA-512 has 128 digits.
_HEXADECIMAL = re.compile(rb"(?i)(?=[a-f-]*\d)(?=[\d-]*[a-f])[\da-f-]+\s*")  # Hashes and UUIDs.
_USUAL_CHANNELS = (1, 3, 4, 2)  # Likeliest first.
_MOST_READINGS = 5
_CLEARLY = 0.9


@dataclasses.dataclass(frozen=True)
class Identification:
    """The readings of one image feature, best first."""

    readings: Sequence[ImageSchema]
    certain: bool
    stated: bool = False  # The records themselves give the shape, and their lengths bear it out.
    # What the bytes seem to be that no reading describes, with the fix. One that has a doubt is
    # neither certain nor stated.
    doubt: str | None = None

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
            not _is_guess(each),
            bool(conventions.IMAGE_NAME.search(key)),
            math.prod(size or 1024 for size in each.best.shape[:2]) * each.best.channels,
        )

    # Embeddings and token lists get readings too, but never a certain one.
    likely = [each for each in found if _is_likely_an_image(each)]
    return sorted(likely, key=prominence, reverse=True) or sorted(found, key=prominence)[-1:]


def _is_guess(found: Identification) -> bool:
    return not (found.certain or found.stated or found.doubt)


def _is_likely_an_image(found: Identification) -> bool:
    key, shape = found.best.key, found.best.shape
    is_named = bool(conventions.IMAGE_NAME.search(key)) and not conventions.METADATA_NAME.search(
        key
    )
    size = math.prod(each or _LONGEST_ID for each in shape)
    if _is_guess(found):
        return is_named and size >= _LONGEST_ID
    return is_named or size >= _MIN_VALUES or found.best.storage == "encoded"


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
    if _is_identifier(schema, samples):
        return None
    found = _identify_arrays(schema, samples)
    if not _can_be_pixels(found, samples):
        return None
    found = _with_dtype_doubt(found, samples)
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
        if content is None or content.dtype != schema.dtype:
            return False
        # A small matrix is more often a list of boxes.
        is_image = content.ndim > 2 or conventions.IMAGE_NAME.search(schema.key)
        return content.size >= (_MIN_STATED_VALUES if is_image else _MIN_VALUES)
    if len(content) >= _MIN_VALUES:
        return True
    if writer.VERSION_KEY in features and schema.key == writer.IMAGE_KEY:
        return True
    return len(content) >= _MIN_STATED_VALUES and _fills_stated_area(schema, features, len(content))


def _fills_stated_area(schema: ImageSchema, features: Features, length: int) -> bool:
    """Whether `length` is a multiple of the size that the record's shape features give."""
    if key := conventions.shape_list_key(features, schema.key):
        sizes = features[key].values
    else:
        keys = conventions.shape_keys(features, schema.key)[:2]
        sizes = [scalar(features, key, "int64_list") or 0 for key in keys]
    return min(sizes) > 0 and length % math.prod(sizes) == 0


def _is_identifier(schema: ImageSchema, samples: Sequence[Features]) -> bool:
    """Hashes and ids pass for base64, and their length can match a small image's by chance."""
    stored = [scalar(features, schema.key, "bytes_list") for features in samples]
    if conventions.METADATA_NAME.search(schema.key):
        return all(len(payload.stored_content(schema, each)) <= _LONGEST_ID for each in samples)
    return schema.storage == "raw" and _most(stored, _HEXADECIMAL.fullmatch)


def _can_be_pixels(found: Identification, samples: Sequence[Features]) -> bool:
    """Text and very short values are images only on good evidence."""
    contents = [payload.stored_content(found.best, features) for features in samples]
    longest = max(map(len, contents))
    if longest < _MIN_VALUES and not found.stated:
        return False
    if not all(map(_is_text, contents)):
        return True
    # A dull picture's bytes can all be printable.
    is_named = conventions.IMAGE_NAME.search(found.best.key)
    return not _is_guess(found) and bool(longest >= _LONGEST_ID or is_named)


def _with_dtype_doubt(found: Identification, samples: Sequence[Features]) -> Identification:
    best = found.best
    if best.storage != "raw":
        return found
    contents = _typical([payload.stored_content(best, features) for features in samples])
    if other_dtypes.is_other_tensor(contents[0]):
        return Identification(found.readings, False, doubt=other_dtypes.tensor_doubt(contents[0]))
    width_is_known = found.stated and _states_channels(best)
    doubt = other_dtypes.raw_doubt(contents, best.dtype, width_is_known=width_is_known)
    return Identification(found.readings, certain=False, doubt=doubt) if doubt else found


def _states_channels(reading: ImageSchema) -> bool:
    return bool(reading.shape_keys[2] or reading.shape_list_key or reading.storage == "tensor")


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
        certain = len(typed) == 1 and _stands(guessed[0], samples)
        return Identification(readings, certain, doubt=guessed[0].doubt)

    # A channel count that the records state settles a doubt between two types.
    stated = [pair for pair in stated if pair[0].best.shape_keys[2]] or stated
    found, blind = stated[0]
    readings = [each.best for each, _ in stated] + [*found.readings]
    if blind.certain and _contradicts(blind.best, found.best, samples):
        if schema.storage == "tensor":  # Its reader has no choice but to use its own shape.
            return Identification([*readings, blind.best], certain=False, stated=True)
        return Identification([blind.best, *readings], certain=len(typed) == 1)
    if not _states_channels(found.best) and (
        doubt := frames.channel_frames_doubt(_readable(found.best, samples[:8]))
    ):
        return Identification(readings, certain=False, doubt=doubt)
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
    pictures = [payload.as_hwc(image, *geometries[0]) for image in images]
    if not (certain or roughness(pictures[0]) < NOISE_ROUGHNESS):
        return Identification(readings, certain=False)
    doubt = frames.tiled_frames_doubt(pictures) or frames.channel_frames_doubt(pictures)
    return Identification(readings, certain and not doubt, doubt=doubt)


def _contradicts(blind: ImageSchema, stated: ImageSchema, samples: Sequence[Features]) -> bool:
    if not all(stated.shape) or stated.channels not in (1, 3, 4):
        return False
    return stored_row(blind) != stored_row(stated) and is_smoother(blind, stated, samples)


def is_smoother(reading: ImageSchema, other: ImageSchema, samples: Sequence[Features]) -> bool:
    """Whether the pictures are clearly smoother under `reading`."""
    return _mean_roughness(reading, samples) < _CLEARLY * _mean_roughness(other, samples)


def _from_statement(schema: ImageSchema, samples: Sequence[Features]) -> Identification | None:
    """Tries the shape that the records state, in both layouts and with its sides swapped."""
    options = _stated_readings(schema, samples)
    if not options:
        return None
    stated = options[0]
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


def _stated_readings(schema: ImageSchema, samples: Sequence[Features]) -> list[ImageSchema]:
    """The first way of taking the shape from the records that their lengths agree with."""
    lists = [schema] if schema.storage == "tensor" else []
    if key := conventions.shape_list_key(samples[0], schema.key):
        lists.append(dataclasses.replace(schema, shape_list_key=key))
    for way in lists:
        if readings := _in_either_layout(way, samples):
            return readings
    ways = []
    height, width, channels = conventions.shape_keys(samples[0], schema.key)
    if height and width and schema.storage != "tensor":
        if channels:
            ways.append(dataclasses.replace(schema, shape_keys=(height, width, channels)))
        ways += [
            dataclasses.replace(schema, shape_keys=(height, width, None), shape=(None, None, count))
            for count in range(1, payload.MAX_CHANNELS + 1)
        ]
    return next(([reading] for way in ways if (reading := _borne_out(way, samples))), [])


def _in_either_layout(way: ImageSchema, samples: Sequence[Features]) -> list[ImageSchema]:
    """A list of sizes leaves the layout open where both its ends can be channels, as in 3, 4, 4."""
    last, first = (
        _borne_out(dataclasses.replace(way, layout=layout), samples) for layout in ("HWC", "CHW")
    )
    if not (last and first):
        return [each for each in (last, first) if each]
    if last.shape == first.shape and last.channels == 1:  # Two sizes have no layout.
        return [last]
    # A single row or column of pixels is no rival to a picture.
    readings = [each for each in (last, first) if 1 not in each.shape[:2]] or [last]
    rank = {count: place for place, count in enumerate(_USUAL_CHANNELS)}
    return sorted(readings, key=lambda each: rank.get(each.channels, len(rank)))


def _borne_out(way: ImageSchema, samples: Sequence[Features]) -> ImageSchema | None:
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
