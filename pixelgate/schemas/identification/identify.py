"""Finds the features that hold images, and works out how each is stored, from sample records."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixelgate.schemas.formats import encoded
from pixelgate.schemas.identification import conventions, guess_storage
from pixelgate.schemas.identification.guess_array import guess_array, with_dtype_doubt
from pixelgate.schemas.identification.readings import Identification, flat_values
from pixelgate.schemas.pixels.ranges import narrowest_range, range_of_most
from pixelgate.schemas.pixels.shapes import common_shape
from pixelgate.schemas.records import keys
from pixelgate.schemas.records.protos import Features, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.storage.form import DTYPES

_MOST_READINGS = 5
_FAR_WIDER = 100  # One range over another, as 0 to 255 is over 0 to 1.
_VARYING_SIDE = 1024  # What a side that varies counts as, since such images are mostly photos.


class _Prominence(NamedTuple):
    """What makes an image a record's main one, weightiest first."""

    is_not_auxiliary: bool
    has_evidence: bool
    has_image_name: bool
    size: int


def find_images(samples: Sequence[Features]) -> list[Identification]:
    """Identifies every feature that holds images, the main one first."""
    all_keys = sorted({key for features in samples for key in features})
    found = [each for key in all_keys if (each := identify(key, samples))]
    if likely := [each for each in found if _is_likely_an_image(each)]:
        return sorted(likely, key=_prominence, reverse=True)
    return sorted(found, key=_prominence)[-1:]


def identify(key: str, samples: Sequence[Features]) -> Identification | None:
    """Gives None where the feature cannot hold an image."""
    schema = guess_storage.guess_storage(key, samples)
    if schema is None:
        return None
    samples = [each for each in samples if guess_storage.may_hold_image(schema, each)]
    if not samples:
        return None
    if found := _identify_pixelgate_records(schema, samples):
        return found
    if schema.image.stored.is_compressed:
        return _identify_encoded(schema, samples)
    return _identify_array(schema, samples)


def _is_likely_an_image(found: Identification) -> bool:
    """Whether a feature is likely an image. Weak evidence or a tiny size needs a fit name."""
    key, shape = found.best.key, found.best.shape
    is_named = conventions.IMAGE_NAME.search(key) and not conventions.METADATA_NAME.search(key)
    size = math.prod(each or _VARYING_SIDE for each in shape)
    if found.is_guess:
        return bool(is_named) and size >= guess_storage.LONGEST_ID
    return (
        bool(is_named) or size >= guess_storage.MIN_VALUES or found.best.image.stored.is_compressed
    )


def _prominence(found: Identification) -> _Prominence:
    best = found.best
    return _Prominence(
        is_not_auxiliary=not conventions.AUXILIARY_NAME.search(best.key),
        has_evidence=not found.is_guess,
        has_image_name=bool(conventions.IMAGE_NAME.search(best.key)),
        size=math.prod(side or _VARYING_SIDE for side in best.shape[:2]) * best.channels,
    )


def _identify_pixelgate_records(
    schema: ImageSchema, samples: Sequence[Features]
) -> Identification | None:
    """The reading that pixelgate's own records state. The gate tests that it is true."""
    if not scalar(samples[0], keys.VERSION_KEY, "int64_list"):
        return None
    dtype = (scalar(samples[0], keys.DTYPE_KEY, "bytes_list") or b"").decode(errors="replace")
    if schema.key != keys.IMAGE_KEY or dtype not in DTYPES:
        return None
    is_raw = scalar(samples[0], keys.FORMAT_KEY, "bytes_list") == b"raw"
    bounds = samples[0].get(keys.RANGE_KEY)
    reading = ImageSchema(
        key=schema.key,
        storage="raw" if is_raw else "encoded",
        dtype=dtype,
        shape_keys=keys.SHAPE_KEYS,
        value_range=(float(bounds.values[0]), float(bounds.values[-1])) if bounds else None,
    )
    return Identification([_with_common_shape(reading, samples)], certain=True, stated=True)


def _identify_encoded(schema: ImageSchema, samples: Sequence[Features]) -> Identification:
    contents = map(schema.image.content, samples)
    headers = [header for each in contents if (header := encoded.find_header(each))]
    is_deep = {header.dtype for header in headers} == {"uint16"}
    reading = dataclasses.replace(
        schema,
        dtype="uint16" if is_deep else "uint8",
        value_range=(0, 65535 if is_deep else 255),
        shape=common_shape(header.shape for header in headers if all(header.shape)),
        shape_keys=conventions.shape_keys(samples[0], schema.key),
    )
    return Identification([reading], certain=bool(headers), stated=bool(headers))


def _identify_array(schema: ImageSchema, samples: Sequence[Features]) -> Identification | None:
    if guess_storage.is_identifier(schema, samples):
        return None
    found = guess_array(schema, samples)
    if not guess_storage.can_be_pixels(found, samples):
        return None
    found = with_dtype_doubt(found, samples)
    readings = [_with_range(reading, samples) for reading in dict.fromkeys(found.readings)]
    return dataclasses.replace(found, readings=readings[:_MOST_READINGS])


def _with_common_shape(schema: ImageSchema, samples: Sequence[Features]) -> ImageSchema:
    shapes = (schema.image.shape_features.read(features) for features in samples)
    return dataclasses.replace(schema, shape=common_shape(each for each in shapes if all(each)))  # type: ignore[misc]


def _with_range(schema: ImageSchema, samples: Sequence[Features]) -> ImageSchema:
    if schema.dtype == "uint8":
        return schema
    values = (flat_values(schema, features) for features in samples)
    bounds = [(each.min(), each.max()) for flat in values if (each := flat[np.isfinite(flat)]).size]
    if not bounds:
        return schema
    low, high = min(low for low, _ in bounds), max(high for _, high in bounds)
    of_all, of_most = narrowest_range(float(low), float(high)), range_of_most(bounds)
    # A hot pixel must not turn the other images black. The gate names its record instead.
    is_far_wider = of_all and of_most and of_all[1] > _FAR_WIDER * of_most[1]
    is_odd = is_far_wider and schema.dtype != "uint16"  # There a dark image is no oddity.
    return dataclasses.replace(schema, value_range=of_most if is_odd else of_all)
