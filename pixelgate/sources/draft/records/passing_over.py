"""Whole files that are left out: those with no targets, and smaller copies of others."""

from __future__ import annotations

import collections
import dataclasses
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, counted, listed
from pixelgate.schemas.fields import LabelField, TargetField
from pixelgate.schemas.fields.label import UNLABELLED
from pixelgate.schemas.inference.sampling import features_in, first_features
from pixelgate.schemas.pixels.ranges import rescale
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources import splits
from pixelgate.sources.draft.records.classes import is_one_or_multi_hot
from pixelgate.sources.draft.records.series import RecordSeries

_COMPARED_IMAGES, _THUMBNAIL = 8, (4, 4)
# Copies differ by less than this share of what the images of a file differ by among themselves.
_COPY_DISTANCE = 0.2

_PassedOver = tuple[Sequence[str], Finding]  # The paths, and the warning.


def sift(
    series: Sequence[RecordSeries], shown: Callable[[str], str]
) -> tuple[list[RecordSeries], list[Finding]]:
    """What is left, and warnings whose counts are those of the records that are not."""
    schemas = {path: each.schema for each in series for path in each.paths}
    names = {path: shown(path) for path in schemas}
    warnings = []
    for find in (_unlabelled, _smaller_copies):
        for paths, warning in list(find(schemas, names)):
            warnings.append(warning)
            names = {path: names[path] for path in sorted(names.keys() - set(paths))}
    left = (
        dataclasses.replace(x, paths=[path for path in x.paths if path in names]) for x in series
    )
    return [each for each in left if each.paths], warnings


def _unlabelled(
    schemas: Mapping[str, ImageSchema], names: Mapping[str, str]
) -> Iterator[_PassedOver]:
    """The parts in which no record has a target, if others have. Both mappings are by path."""
    parts = collections.defaultdict(list)
    for path, name in names.items():
        parts[splits.mentioned_in(name) or re.sub(r"\d+", "", name)].append(path)
    blank = [
        paths
        for paths in parts.values()
        if len(parts) > 1 and all(_is_unlabelled(x, schemas[x]) for x in paths)
    ]
    for paths in blank if len(blank) < len(parts) else ():
        count = sum(map(_count, paths))
        message = (
            f"{counted(count, 'image was', 'images were')} skipped for having no target, or only "
            f"-1: all in {listed(map(names.get, paths), 2)}."
        )
        fix = "give them targets, or label them with `pixelgate predict`."
        yield paths, Finding(Code.UNLABELLED_IMAGES, message, fix, count)


def _is_unlabelled(path: str, schema: ImageSchema) -> bool:
    """Whether the records lack targets. One without an image is broken, as the gate says."""
    records = (features for _, features in features_in(path))
    target = schema.target
    return not target.main_key or all(schema.key in x and _is_blank(target, x) for x in records)


def _smaller_copies(
    schemas: Mapping[str, ImageSchema], names: Mapping[str, str]
) -> Iterator[_PassedOver]:
    """The files that repeat others at a smaller size, which would leak across splits."""
    sizes = {each.shape[:2] for each in schemas.values()}
    if len(sizes) == 1 and all(sizes.pop()):
        return
    areas = {path: area for path in names if (area := _common_area(path, schemas[path]))}
    if len(set(areas.values())) < 2:
        return
    thumbnails = {path: _thumbnails(path, schemas[path]) for path in areas}
    smallest_first = sorted(areas, key=areas.__getitem__)  # Of several originals, the last counts.
    originals = {
        path: original
        for path in areas
        for original in smallest_first
        if areas[original] > areas[path]
        and _are_near_duplicates(thumbnails[path], thumbnails[original])
        and splits.mentioned_in(names[path]) == splits.mentioned_in(names[original])
        and _count(path) == _count(original)
    }
    if originals:
        message = (
            f"{listed(map(names.get, originals))} repeat the images of "
            f"{listed(dict.fromkeys(map(names.get, originals.values())), 2)} in smaller "
            "sizes, and were skipped."
        )
        fix = "to convert another size, name its files as the source."
        count = sum(map(_count, originals))
        yield list(originals), Finding(Code.REPEATED_IMAGES, message, fix, count)


def _common_area(path: str, schema: ImageSchema) -> int | None:
    """The area of a file's first images, if they are all of one size."""
    sizes = {schema.image.size(each) for each in first_features(path, _COMPARED_IMAGES)}
    return size[0] * size[1] if len(sizes) == 1 and (size := sizes.pop()) else None


def _thumbnails(path: str, schema: ImageSchema) -> np.ndarray:
    images = schema.image.readable(first_features(path, _COMPARED_IMAGES))
    greys = (rescale(each, schema.value_range, "float32").mean(axis=2) for each in images)
    small = (Image.fromarray(each).resize(_THUMBNAIL, Image.Resampling.BOX) for each in greys)
    return np.array(list(map(np.asarray, small)))


def _are_near_duplicates(one: np.ndarray, other: np.ndarray) -> bool:
    if one.shape != other.shape or len(one) < 2:
        return False
    return bool(np.abs(one - other).mean() < _COPY_DISTANCE * np.abs(np.diff(one, axis=0)).mean())


def _count(path: str) -> int:
    return sum(1 for _ in tfrecord.read_records(path))


def _is_blank(field: TargetField, features: Features) -> bool:
    """Whether a record has no target, or only what stands in for one, such as -1."""
    values: Any = features[field.main_key].values if field.main_key in features else ()
    if all(map(_stands_for_none, values)):
        return True
    if is_one_or_multi_hot(field):
        return not any(values[0] if isinstance(values[0], bytes) else values)
    return isinstance(field, LabelField) and field.stored(features)[0] == UNLABELLED


def _stands_for_none(value: Any) -> bool:
    if isinstance(value, bytes):
        return value in (b"", b"-1")
    return bool(value == UNLABELLED or math.isnan(value))
