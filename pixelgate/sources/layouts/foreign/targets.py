"""Turns what a record stores into the target of an example."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from pixelgate.schemas.fields import BoxesField, LabelField, MaskField, TargetField, ValueField
from pixelgate.schemas.fields.boxes import SURELY_PIXELS
from pixelgate.schemas.fields.label import UNLABELLED
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.fields.multi_hot import MultiHotField
from pixelgate.schemas.identification.guess_drawn import pixel_map
from pixelgate.schemas.identification.stored_classes import stored_classes
from pixelgate.schemas.records.protos import Features, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources.example import Target
from pixelgate.sources.layouts.foreign.naming import NO_LABEL, Names
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.targets.labels import as_label
from pixelgate.sources.targets.legend import Legend, Meanings
from pixelgate.sources.targets.mask_files import MaskArray, MaskContent
from pixelgate.sources.targets.mask_marks import Sighting
from pixelgate.sources.targets.masks import Mask, MaskValue

_ONLY_CLASS = "object"  # Of boxes that have neither ids nor names.


class UnequalListsError(ValueError):
    """Its message completes "The file ..."."""


@dataclasses.dataclass(frozen=True)
class TargetReader:
    schema: ImageSchema
    names: Names
    boxes_in_pixels: bool

    def read(self, features: Features, origin: str) -> Target | None:
        """Gives None for a target that is absent, -1 or malformed."""
        field = self.schema.target
        if isinstance(field, LabelField):
            return self._name(*field.stored(features))
        if isinstance(field, BoxesField):
            return self._boxes(field, features, origin)
        if isinstance(field, MaskField):
            return self._mask(field.key, features)
        if isinstance(field, ValueField):
            return as_label(scalar(features, field.key, field.kind))
        return self._label_list(field, features)

    def _label_list(self, field: TargetField, features: Features) -> tuple[str, ...] | None:
        key, kind = next(iter(field.feature_kinds.items()))
        if key not in features or features[key].kind not in (kind, "empty"):
            return None
        if isinstance(field, MultiHotField) and field.stored_ids(features) is None:
            return None
        names = {self._name(*each) for each in stored_classes(field, features)}
        return None if None in names else tuple(sorted(filter(None, names)))

    def _mask(self, key: str, features: Features) -> Mask | None:
        if (array := pixel_map(self.schema.image, key, features)) is not None:
            return MaskArray(array)
        content = scalar(features, key, "bytes_list")
        return MaskContent(content) if content else None

    def _name(self, id_: int | None, text: bytes | None) -> str | None:
        return self.names.get((text or b"") if id_ is None else id_)

    def _boxes(self, field: BoxesField, features: Features, origin: str) -> Boxes:
        if field.unequal(features):
            raise UnequalListsError("has lists of boxes that differ in length")
        edges = field.boxes(features).T
        only_class = None if field.id_key or field.name_key else _ONLY_CLASS
        names = [self._name(*each) for each in field.stored(features)]
        names = names or [only_class] * len(edges[0])
        lists = [each.tolist() for each in (*edges, *field.flags(features).values())]
        boxes, unreadable = [], []
        for index, box in enumerate(map(Box, names, *lists)):
            if fault := self._fault(box):
                unreadable.append(f"Box {index} of {origin} {fault}.")
            else:
                boxes.append(box)
        return Boxes(boxes, origin, self.boxes_in_pixels, unreadable=unreadable)

    def _fault(self, box: Box) -> str | None:
        """What planning could not tell, and would mend in a wrong way."""
        if box.is_point:  # Lists are padded with such.
            return None
        if not box.name:
            return "has no class"
        is_tiny = self.boxes_in_pixels and 0 < max(box.corners) <= 1
        return "is in fractions, unlike most" if is_tiny else None


def are_in_pixels(field: TargetField, sample: Sequence[Features]) -> bool:
    """Whether most boxes are, although their keys promise fractions."""
    if not isinstance(field, BoxesField):
        return False
    whole = (field.boxes(each) for each in sample if not field.unequal(each))
    ends = [end for boxes in whole for end in boxes[:, 2:].ravel()]
    return sum(end >= SURELY_PIXELS for end in ends) > len(ends) / 2


def is_hot(field: TargetField) -> bool:
    """Whether it is stored as a 0 or 1 for every class."""
    return isinstance(field, MultiHotField) or (isinstance(field, LabelField) and field.is_one_hot)


def is_blank(field: TargetField, features: Features) -> bool:
    """Whether a record has no target, or only what stands in for one, such as -1."""
    values: Any = features[field.main_key].values if field.main_key in features else ()
    if all(map(_stands_for_none, values)):
        return True
    if is_hot(field):
        return not any(values[0] if isinstance(values[0], bytes) else values)
    return isinstance(field, LabelField) and field.stored(features)[0] == UNLABELLED


def _stands_for_none(value: Any) -> bool:
    if isinstance(value, bytes):
        return value in NO_LABEL
    return bool(value == UNLABELLED or math.isnan(value))


class SchemaLegend(Legend):
    """The gate has held these masks against their schema, so nothing is left to guess."""

    def settle(self, found: Mapping[MaskValue, Sighting], options: ConvertOptions) -> Meanings:
        ignored = (IGNORE, options.ignore_label)
        class_of = {
            value: None if value.number in ignored else self.names[value.number or 0]
            for value in found
        }
        return Meanings(list(self.names.values()), class_of)
