"""Reads a file of TFRecords by a schema that describes it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pixelgate.schemas.fields import BoxesField, LabelField, MaskField, TargetField, ValueField
from pixelgate.schemas.fields.boxes import SURELY_PIXELS
from pixelgate.schemas.fields.multi_hot import MultiHotField
from pixelgate.schemas.identification.guess_drawn import pixel_map
from pixelgate.schemas.identification.stored_classes import stored_classes
from pixelgate.schemas.inference.sampling import features_in, first_features
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import Features, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources.example import Example, Target
from pixelgate.sources.pictures.kinds import FileContent, Picture, RawPixels, Unusable, WholeRecord
from pixelgate.sources.read.data_files import DataFile, RowReader
from pixelgate.sources.read.objects import ONLY_CLASS
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.targets.labels import as_label
from pixelgate.sources.targets.mask_files import MaskArray, MaskContent
from pixelgate.sources.targets.masks import Mask
from pixelgate.sources.text import as_name

_SAMPLED_NAMES = 200

Names = Mapping[Any, str]  # By the id that a record stores, or else by the bytes of its text.


class _UnequalListsError(ValueError):
    """Its message completes "The file ..."."""


def value_of(features: Features, key: str | None) -> Any:
    """A feature's one value, or None."""
    if key not in features or len(features[key].values) != 1:
        return None
    kind, values = features[key]
    if kind == "float_list":
        return float(str(values[0]))  # The shortest number that is this float32.
    return as_name(values[0]) if kind == "bytes_list" else values[0]


@dataclasses.dataclass(frozen=True)
class RecordFile(DataFile):
    path: str
    schema: ImageSchema
    keys: Mapping[str, str]  # The feature of each column.
    name_key: str | None  # The feature with the names of the images' files.

    def values(self, column: str) -> Iterator[Any]:
        return (value_of(features, self.keys[column]) for _, features in features_in(self.path))

    def stored_names(self) -> Iterator[str]:
        sample = first_features(self.path, _SAMPLED_NAMES) if self.name_key else ()
        return filter(None, (value_of(each, self.name_key) for each in sample))

    def examples(
        self, reader: RowReader, targets: TargetReader | None, leaves_pixels: bool
    ) -> Iterator[Example[Picture]]:
        keys = {name: self.keys[name] for name in reader.wanted if name in self.keys}
        for index, (record, features) in enumerate(features_in(self.path)):
            place = f"{self.name}#{index}"
            row = {name: value_of(features, key) for name, key in keys.items()}
            stored = reader.by_stored_name and value_of(features, self.name_key)
            picture = self._picture(record, features, leaves_pixels)
            example = reader.example(self, stored or "", picture, row)
            example.name = as_name(scalar(features, FILENAME_KEY, "bytes_list") or b"") or place
            try:
                example.target = targets.read(features, place) if targets else example.target
            except _UnequalListsError as error:
                example.picture = Unusable(str(error))
            yield example

    def _picture(self, record: bytes, features: Features, leaves_pixels: bool) -> Picture:
        image = self.schema.image
        content = image.content(features)
        if leaves_pixels:
            decode = functools.partial(image.readable, [features])
            return WholeRecord(record, record if content is None else content, decode)
        if image.stored.is_compressed:
            return FileContent(content)
        return RawPixels(image.read_as_stored(features), self.schema.value_range, content)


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
            raise _UnequalListsError("has lists of boxes that differ in length")
        edges = field.boxes(features).T
        only_class = None if field.id_key or field.name_key else ONLY_CLASS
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
        """What planning could not tell, and would fix in a wrong way."""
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
