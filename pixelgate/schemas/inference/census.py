"""One pass over all records, for what a sample cannot tell: every feature, shape and label."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence

from pixelgate.core import progress
from pixelgate.core.errors import Finding
from pixelgate.schemas.fields.label import MAX_CLASSES, sorted_classes
from pixelgate.schemas.gate.record_check import RecordChecker
from pixelgate.schemas.gate.tally import Tally
from pixelgate.schemas.pixels.shapes import common_shape, fill_shape
from pixelgate.schemas.records.breach import Breach
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.records.tfrecord import read_until_damage
from pixelgate.schemas.schema import ImageSchema


@dataclasses.dataclass
class FeatureSummary:
    kind: str
    records: int
    fewest_values: int
    most_values: int

    @property
    def values(self) -> str:
        """How many values a record has, such as "1" or "3 to 12"."""
        return " to ".join(f"{count:,}" for count in sorted({self.fewest_values, self.most_values}))


class Census:
    """Counts the features, shapes and labels of every record, in bounded memory."""

    def __init__(self, draft: ImageSchema | None) -> None:
        self._tally = Tally()
        self.shapes: collections.Counter[tuple[int, ...]] = collections.Counter()
        self._forms: collections.Counter[tuple[str, str]] = collections.Counter()
        self._lengths: dict[str, tuple[int, int]] = {}
        self._last_outline: tuple[tuple[str, str, int], ...] = ()
        self._repeats = 0
        self._labels: collections.Counter[tuple[int | None, bytes | None]] = collections.Counter()
        self._false_shape_keys: set[str | None] = set()
        self._schema = schema = draft or ImageSchema(key="")
        if _records_state_shapes(schema):  # The sample's shape may not be that of all records.
            channels_vary = schema.image.stored.is_compressed or schema.shape_keys[2]
            channels = None if channels_vary else schema.shape[2]
            self._schema = dataclasses.replace(schema, shape=(None, None, channels))
        # Any id from 0 is fine here, since the class list is yet to be made.
        self._checker = RecordChecker(self._schema, decode=False)
        self._has_image = draft is not None

    def read(self, path: str) -> None:
        for index, record in enumerate(read_until_damage(path, [])):
            features, breaches = self._checker.examine(record)
            self._count_features(features)
            if features and self._has_image:
                self._count_image(features)
                breaches += self._count_label(features)
            if breaches and (self._has_image or not features):
                self._tally.add(breaches, path, index)
            progress.advance()
        self._count_repeats()

    def findings(self, total: int) -> list[Finding]:
        return self._tally.findings(self._schema, total)

    def _count_features(self, features: Features) -> None:
        """Most records have the same keys, kinds and lengths, which are then counted as one."""
        outline = tuple([(key, kind, len(values)) for key, (kind, values) in features.items()])
        if outline != self._last_outline:
            self._count_repeats()
            self._last_outline = outline
        self._repeats += 1

    def _count_repeats(self) -> None:
        for key, kind, length in self._last_outline:
            self._forms[key, kind] += self._repeats
            fewest, most = self._lengths.get(key, (length, length))
            self._lengths[key] = min(fewest, length), max(most, length)
        self._last_outline, self._repeats = (), 0

    def _count_image(self, features: Features) -> None:
        schema = self._schema
        declared = schema.image.shape_features.read(features)
        shape: Sequence[int | None] | None = fill_shape(schema.shape, declared)
        if schema.image.stored.is_self_describing and not all(schema.shape):
            shape = schema.image.stored.own_shape(schema.image.content(features) or b"")
            if shape and shape != declared:
                pairs = zip(schema.shape_keys, declared, shape, strict=True)
                self._false_shape_keys.update(key for key, said, real in pairs if said != real)
        if shape and all(size and size > 0 for size in shape):
            self.shapes[tuple(shape)] += 1  # type: ignore[arg-type]

    def _count_label(self, features: Features) -> list[Breach]:
        pair = label, _ = self._schema.label.stored(features)
        if label is not None and label < 0:  # The checker has said so.
            return []
        if label is not None and label >= MAX_CLASSES:
            rule = f"class ids stay below {MAX_CLASSES:,}"
            return [self._schema.label.out_of_range(label, rule)]
        if pair != (None, None) and (pair in self._labels or len(self._labels) < MAX_CLASSES):
            self._labels[pair] += 1
        return []

    def features(self) -> dict[str, FeatureSummary]:
        summaries: dict[str, FeatureSummary] = {}
        for (key, kind), count in self._forms.most_common():
            summaries.setdefault(key, FeatureSummary(kind, 0, *self._lengths[key])).records += count
        return summaries

    def with_classes(self, draft: ImageSchema) -> tuple[ImageSchema, dict[str, int]]:
        """The draft with the classes of all records, and each class's count."""
        classes, counts, names_hold = _class_list(self._labels)
        schema = dataclasses.replace(
            draft,
            label_key=draft.label_key if classes else None,
            class_name_key=draft.class_name_key if names_hold else None,
            classes=classes,
        )
        return schema, counts

    def complete(self, draft: ImageSchema, total: int) -> tuple[ImageSchema, dict[str, int]]:
        """The draft with the shape and classes of all records, and each class's count."""
        height, width, channels = (
            None if k in self._false_shape_keys else k for k in draft.shape_keys
        )
        schema, counts = self.with_classes(
            dataclasses.replace(
                draft,
                shape=common_shape(self.shapes) if self.shapes else draft.shape,
                shape_keys=(height, width, channels),
            )
        )
        others = [
            (key, kind)
            for (key, kind), count in sorted(self._forms.items())
            if count == total and kind != "empty" and key not in schema.feature_kinds
        ]
        return dataclasses.replace(schema, other_features=tuple(others)), counts


def _records_state_shapes(schema: ImageSchema) -> bool:
    if schema.image.stored.is_compressed or schema.shape_list_key or any(schema.shape_keys):
        return True
    return schema.image.stored.is_self_describing and not all(schema.shape)


def _class_list(
    labels: collections.Counter[tuple[int | None, bytes | None]],
) -> tuple[tuple[str, ...], dict[str, int], bool]:
    """The classes in id order, their counts, and whether the records' names can be used."""
    named = {(label, name.decode(errors="replace")) for label, name in labels if name is not None}
    ids = {label for label, _ in labels if label is not None}
    counts: collections.Counter[str] = collections.Counter()
    if not ids:
        for (_, name), count in labels.items():
            counts[(name or b"").decode(errors="replace")] += count
        classes = tuple(sorted_classes(counts))
        return classes, {name: counts[name] for name in classes}, bool(classes)
    names = dict(named)
    classes = tuple(names.get(label, str(label)) for label in range(max(ids) + 1))
    names_hold = bool(names) and len(names) == len(named) and len(set(classes)) == len(classes)
    if not names_hold:
        classes = tuple(map(str, range(max(ids) + 1)))
    for (label, _), count in labels.items():
        if label is not None:
            counts[classes[label]] += count
    return classes, {name: counts[name] for name in classes}, names_hold
