"""Catches readings that fit every length and are wrong all the same, such as CHW read as HWC."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.schemas import diagnose, payload, writer
from pixelgate.schemas.identification.identify import identify, is_smoother
from pixelgate.schemas.records.breach import Breach
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema

_STRIP = 256  # Values compared between two planes.
_PLANES_ALIKE = 0.8


def misreading(schema: ImageSchema, samples: Sequence[Features]) -> Breach | None:
    """Identifies records that passed every other test, and objects only when certain."""
    if schema.storage == "encoded" or not samples:
        return None
    if breach := _scaled_twice(schema, samples):
        return breach
    if schema.storage == "tensor" or schema.channels > payload.MAX_CHANNELS or schema.channels == 2:
        return None
    if writer.VERSION_KEY in samples[0]:  # These state their type and shape, and are always HWC.
        actual = dataclasses.replace(schema, layout="HWC")
    else:
        found = identify(schema.key, samples)
        if not found or not found.certain or found.best.storage != schema.storage:
            return None
        # Stripes and ramps have several tidy readings. Only a scrambled picture is an alarm.
        if schema.dtype in (found.best.dtype, "uint8") and not is_smoother(
            found.best, schema, samples
        ):
            return None
        actual = found.best
        if not all(schema.shape):  # Sizes that vary cannot be compared.
            actual = dataclasses.replace(actual, shape=schema.shape)
    verdict = diagnose.wrong_reading(schema, actual)
    return Breach(verdict[0], lambda: verdict[1:]) if verdict else None


def _scaled_twice(schema: ImageSchema, samples: Sequence[Features]) -> Breach | None:
    """Floats in [0, 1] fit a range of [0, 255], and would reach the model all but black."""
    if not schema.dtype.startswith("float") or (schema.value_range or (0, 1))[1] < 255:
        return None
    high = 0.0
    for features in samples:
        with contextlib.suppress(ValueError):
            high = max(high, float(payload.read_pixels(schema, features).max()))
    if not 0 < high <= 1:
        return None
    return Breach(Code.VALUE_OUT_OF_RANGE, lambda: diagnose.wrong_range(schema, 0, high))


def can_hide_planar_strays(schema: ImageSchema) -> bool:
    return (
        schema.storage in ("raw", "float_list", "int64_list")
        and schema.layout == "HWC"
        and all(schema.shape)
        and schema.channels in (3, 4)
        and math.prod(schema.shape[:2]) >= _STRIP + 4  # type: ignore[arg-type]
    )


def planar_strays(schema: ImageSchema, records: Sequence[Features]) -> list[tuple[int, Breach]]:
    """Finds single CHW records among HWC ones, with their positions in `records`.

    In a planar image the same detail comes again one plane later. That is tested on one strip of
    every record, and only the few that pass are identified in full.
    """
    plane = math.prod(schema.shape[:2])  # type: ignore[arg-type]
    start, length = (plane - _STRIP - 4) // 2, _STRIP + 4
    contents = [payload.stored_content(schema, features) for features in records]
    if schema.storage == "raw":
        unit = np.dtype(schema.dtype).itemsize
        pieces = [
            each[at * unit : (at + length) * unit]
            for each in contents
            for at in (start, start + plane)
        ]
        strips = np.frombuffer(b"".join(pieces), schema.dtype)
    else:
        strips = np.array(
            [each[at : at + length] for each in contents for at in (start, start + plane)]
        )
    strips = strips.astype(np.float32).reshape(len(records), 2, length)
    detail = strips[..., schema.channels :] - strips[..., : -schema.channels]
    shared = np.einsum("ij,ij->i", detail[:, 0], detail[:, 1])
    energy = np.sqrt(np.einsum("ipj,ipj->ip", detail, detail)).prod(axis=1)
    strays = []
    for position in np.flatnonzero(shared > _PLANES_ALIKE * energy):
        if _is_smoother_as_planes(schema, records[position]):
            breach = misreading(schema, [records[position]])
            if breach and breach.code == Code.LAYOUT_MISMATCH:
                strays.append((int(position), breach))
    return strays


def _is_smoother_as_planes(schema: ImageSchema, features: Features) -> bool:
    as_stated = payload.read_pixels(schema, features).astype(np.float32)
    as_planes = payload.as_hwc(as_stated.ravel(), schema.shape, "CHW")
    stated, planes = (np.abs(each[1:] - each[:-1]).sum() for each in (as_stated, as_planes))
    return bool(planes < 0.9 * stated)
