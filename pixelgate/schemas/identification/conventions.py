"""The names that people give to shape and label features."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pixelgate.schemas.records.protos import Features, scalar

_COUNT = r"(^|[\W_])(n|num)?_?"
_SHAPE_NAMES = (
    rf"height$|{_COUNT}(h|rows?)$",
    rf"width$|{_COUNT}(w|cols?|columns)$",
    rf"(channels?|depth)$|{_COUNT}(c|d|ch|bands)$",
)
_SHAPE_LIST_NAME = r"(shape|size|dims|dimensions)$"
# Best first.
_LABEL_NAMES = (
    r"^(image/class/)?labels?$",
    r"fine_label$",
    r"(label|class|category|target)(s|es)?([\W_]?(id|idx|index|num|number))?$",
    r"^y$|label|class|digit",
)
_CLASS_NAME_NAMES = (r"(label|class|category)[\W_]?(text|name|str|string)$", *_LABEL_NAMES[:3])
_NOT_A_LABEL = r"object|bbox|(^|[\W_])(n|num)_"
IMAGE_NAME = re.compile("image|img|pixel|photo|picture|mask", re.IGNORECASE)
# Matches what describes an image, such as `image/key/sha256` and `imageId`.
METADATA_NAME = re.compile(
    r"(?i:(^|[\W_])(ids?|key|crc\d*))$|[a-z]Id$|(?i:sha[\W_]?\d*|md5|hash|digest|checksum|[ug]uid"
    r"|name|path|ur[il]|token|signature|caption|embeddings?|box(es)?|[xy]m(in|ax))$"
)
AUXILIARY_NAME = re.compile("mask|label|segment|annot|depth|thumb|target", re.IGNORECASE)


def shape_keys(features: Features, image_key: str) -> tuple[str | None, str | None, str | None]:
    numbers = [key for key in features if scalar(features, key, "int64_list") is not None]
    height, width, channels = (_nearest(numbers, name, image_key) for name in _SHAPE_NAMES)
    return height, width, channels


def shape_list_key(features: Features, image_key: str) -> str | None:
    lists = [
        key
        for key, (kind, values) in features.items()
        if kind == "int64_list" and len(values) in (2, 3)
    ]
    return _nearest(lists, _SHAPE_LIST_NAME, image_key)


def label_keys(samples: Sequence[Features]) -> tuple[str | None, str | None]:
    """The features that hold the class id and the class name, one value a record."""

    def find(kind: str, names: Sequence[str]) -> str | None:
        keys = [
            key
            for key in sorted(samples[0])
            if not re.search(_NOT_A_LABEL, key, re.IGNORECASE)
            and sum(_is_label(scalar(each, key, kind)) for each in samples) > 0.9 * len(samples)
        ]
        return next((k for name in names for k in keys if re.search(name, k, re.IGNORECASE)), None)

    return find("int64_list", _LABEL_NAMES), find("bytes_list", _CLASS_NAME_NAMES)


def _is_label(value: int | bytes | None) -> bool:
    if isinstance(value, bytes):
        return 0 < len(value) < 256 and value.decode(errors="replace").isprintable()
    return value is not None


def _nearest(keys: Sequence[str], name: str, image_key: str) -> str | None:
    """With `image/height` and `mask/height`, each image takes its own."""
    matching = [key for key in sorted(keys, key=len) if re.search(name, key, re.IGNORECASE)]
    words = set(re.split(r"[\W_]", image_key))
    return max(matching, key=lambda key: len(words & set(re.split(r"[\W_]", key))), default=None)
