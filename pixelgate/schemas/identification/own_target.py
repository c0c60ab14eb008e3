"""What the keys of pixelgate's own version 2 records say of their target and kept columns."""

from __future__ import annotations

from collections.abc import Sequence

from pixelgate.schemas.fields import (
    BoxesField,
    Field,
    LabelField,
    LabelListField,
    MaskField,
    NumberField,
    TargetField,
    TextField,
    ValueField,
)
from pixelgate.schemas.records import keys
from pixelgate.schemas.records.protos import Features, scalar


def own_target(samples: Sequence[Features]) -> TargetField | None:
    first = samples[0]
    if not _is_version_2(first):
        return None
    if keys.LABEL_KEY not in first:
        kinds = (ValueField(), MaskField(), BoxesField())
        return next((each for each in kinds if each.feature_kinds.keys() <= first.keys()), None)
    is_single = all(scalar(each, keys.LABEL_KEY, "int64_list") is not None for each in samples)
    # One class an image needs version 2 only for the sake of kept columns.
    if is_single and column_fields(first):
        return LabelField(keys.LABEL_KEY, keys.CLASS_NAME_KEY)
    return LabelListField()


def column_fields(features: Features) -> tuple[Field, ...]:
    """The kept columns in the order of a loaded schema, which has numbers before text."""
    kinds = {
        key: features[key].kind
        for key in sorted(features)
        if _is_version_2(features)
        and key.startswith(keys.META_PREFIX)
        and len(features[key].values) == 1
    }
    numbers = [NumberField(key, kind) for key, kind in kinds.items() if kind != "bytes_list"]
    return (*numbers, *(TextField(key) for key, kind in kinds.items() if kind == "bytes_list"))


def _is_version_2(features: Features) -> bool:
    return bool(scalar(features, keys.VERSION_KEY, "int64_list") == keys.SECOND_FORMAT_VERSION)
