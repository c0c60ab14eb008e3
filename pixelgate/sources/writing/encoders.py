"""The one place where a target becomes ids and features, with one encoder for each task."""

from __future__ import annotations

import abc
import collections
import dataclasses
import functools
import itertools
import operator
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from pixelgate.schemas import pbtxt
from pixelgate.schemas.fields import (
    BoxesField,
    Field,
    LabelField,
    LabelListField,
    MaskField,
    TargetField,
    ValueField,
)
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.records.keys import CLASS_NAME_KEY, LABEL_KEY
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.writer import encode_record, entries_of
from pixelgate.sources.example import Batch
from pixelgate.sources.targets import kept
from pixelgate.sources.targets.annotation import Placed
from pixelgate.sources.targets.boxes import Boxes
from pixelgate.sources.targets.masks import MaskValue, VerifiedMask


@dataclasses.dataclass(frozen=True, kw_only=True)
class Encoder(abc.ABC):
    classes: tuple[str, ...] = ()  # In the order of their ids.
    kept_fields: kept.KeptFields = dataclasses.field(default_factory=dict)

    @property
    @abc.abstractmethod
    def field(self) -> TargetField: ...

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.field, *self.kept_fields.values()

    @abc.abstractmethod
    def classes_of(self, target: Any) -> Collection[str]: ...

    def stated_classes(self, target: Any) -> Collection[str]:
        """Those that a target names while its image is not decoded. A mask names none."""
        stated = target.annotation if isinstance(target, Placed) else target
        if isinstance(stated, Boxes):
            return {box.name for box in stated.boxes if not box.is_point}
        return self.classes_of(stated) if self.classes and isinstance(stated, str | tuple) else ()

    def count(self, targets: Iterable[Any]) -> collections.Counter[str]:
        """The images that have each class."""
        return collections.Counter(name for each in targets for name in self.classes_of(each))

    @abc.abstractmethod
    def features(self, target: Any) -> Features: ...

    def entries(self, target: Any) -> bytes:
        """The target as a record holds it."""
        return entries_of(self.features(target))

    def records(self, batch: Batch) -> list[bytes]:
        if not all(batch.types):  # A source gives whole records for all its examples, or none.
            return list(batch.payloads)
        entries: Iterable[bytes] = map(self.entries, batch.targets)
        if self.kept_fields:
            columns = (entries_of(kept.encode(self.kept_fields, x or {})) for x in batch.kept)
            entries = map(operator.add, entries, columns)
        types, versions = filter(None, batch.types), itertools.repeat(self._format_version)
        return list(map(encode_record, batch.payloads, types, batch.names, entries, versions))

    @functools.cached_property
    def _format_version(self) -> int:
        return pbtxt.format_version(self.fields)

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.classes)}


class ClassEncoder(Encoder):
    """Also of images with no target."""

    @functools.cached_property
    def field(self) -> LabelField:
        return LabelField(LABEL_KEY, CLASS_NAME_KEY, self.classes) if self.classes else LabelField()

    def classes_of(self, target: str | None) -> Collection[str]:
        return (target,) if target else ()

    def count(self, targets: Iterable[str | None]) -> collections.Counter[str]:
        return collections.Counter(filter(None, targets))

    def features(self, target: str) -> Features:
        return self.field.encode(self._ids[target])

    def entries(self, target: str) -> bytes:
        """Serialises each class once, since all its records share the bytes."""
        if not self.classes:
            return b""
        if target not in self._entries_by_class:
            self._entries_by_class[target] = super().entries(target)
        return self._entries_by_class[target]

    @functools.cached_property
    def _entries_by_class(self) -> dict[str, bytes]:
        return {}


class LabelListEncoder(Encoder):
    @functools.cached_property
    def field(self) -> LabelListField:
        return LabelListField(classes=self.classes)

    def classes_of(self, target: tuple[str, ...]) -> Collection[str]:
        return target

    def features(self, target: tuple[str, ...]) -> Features:
        return self.field.encode_ids(sorted(self._ids[name] for name in target))


class ValueEncoder(Encoder):
    field = ValueField()

    def classes_of(self, target: str) -> Collection[str]:
        return ()

    def features(self, target: str) -> Features:
        return self.field.encode(float(target))


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaskEncoder(Encoder):
    class_of: Mapping[MaskValue, str | None]
    assumed_view: str

    @functools.cached_property
    def field(self) -> MaskField:
        return MaskField(classes=self.classes)

    @functools.cached_property
    def _ids_by_value(self) -> dict[MaskValue, int]:
        return {
            value: IGNORE if name is None else self._ids[name]
            for value, name in self.class_of.items()
        }

    def classes_of(self, target: Placed[VerifiedMask]) -> Collection[str]:
        return set(filter(None, map(self.class_of.get, target.annotation.values.values())))

    def features(self, target: Placed[VerifiedMask]) -> Features:
        frame = target.seen(self.assumed_view)
        return self.field.encode_png(target.annotation.fitted(frame, self._ids_by_value))


@dataclasses.dataclass(frozen=True, kw_only=True)
class BoxesEncoder(Encoder):
    assumed_view: str

    @functools.cached_property
    def field(self) -> BoxesField:
        return BoxesField(classes=self.classes)

    def classes_of(self, target: Placed[Boxes]) -> Collection[str]:
        return set(target.annotation.fitted(target.seen(self.assumed_view)).names)

    def features(self, target: Placed[Boxes]) -> Features:
        fitted = target.annotation.fitted(target.seen(self.assumed_view))
        return self.field.encode(
            {
                "boxes": np.frombuffer(fitted.corners, np.float32),
                "labels": [self._ids[name] for name in fitted.names],
                "is_crowd": fitted.is_crowd,
                "difficult": fitted.difficult,
            }
        )
