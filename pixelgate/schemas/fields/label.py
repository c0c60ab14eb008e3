"""One class an example."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from pixelgate.core.codes import Code
from pixelgate.schemas.fields.base import Field, Scrutiny
from pixelgate.schemas.fields.entries import Entries
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.fields.target import TargetField
from pixelgate.schemas.records.breach import Breach, breach, single_value_breach
from pixelgate.schemas.records.graph import Graph, tf
from pixelgate.schemas.records.keys import FIRST_FORMAT_VERSION
from pixelgate.schemas.records.protos import Feature, Features, scalar
from pixelgate.schemas.task_names import TaskName

MAX_CLASSES = 100_000  # Larger ids are not class numbers.
UNLABELLED = -1


@dataclasses.dataclass(frozen=True)
class LabelField(TargetField):
    """A class id, stored as a number, as a name, or as both. With neither, it is UNLABELLED."""

    task = TaskName.CLASSIFY
    roles = ("label", "class_name")

    id_key: str | None = None
    name_key: str | None = None
    classes: tuple[str, ...] = ()  # In the order of their ids.

    @property
    def format_version(self) -> int:
        return FIRST_FORMAT_VERSION

    @functools.cached_property
    def feature_kinds(self) -> dict[str, str]:
        kinds = [(self.id_key, "int64_list"), (self.name_key, "bytes_list")]
        return {key: kind for key, kind in kinds if key}

    def declare(self, entries: Entries) -> None:
        if self.id_key:
            domain = entries.add(self.id_key, "int64_list", is_single=True, role="label").int_domain
            domain.min, domain.is_categorical = 0, True
        name = None
        if self.name_key:
            name = entries.add(self.name_key, "bytes_list", is_single=True, role="class_name")
        self._declare_classes(entries, name)

    @classmethod
    def declared_in(cls, entries: Entries) -> Sequence[Field]:
        id_key, name_key = map(entries.key_of, cls.roles)
        return [cls(id_key, name_key, cls._declared_classes(entries))]

    def encode(self, value: int) -> Features:
        features = {}
        if self.id_key:
            features[self.id_key] = Feature("int64_list", (value,))
        if self.name_key:
            features[self.name_key] = Feature("bytes_list", (self.classes[value].encode(),))
        return features

    def breaches(self, features: Features, scrutiny: Scrutiny) -> Iterator[Breach]:
        for key, kind in self.feature_kinds.items():
            if found := single_value_breach(features, key, kind):
                yield found
        if found := self._class_breach(*self.stored(features)):
            yield found

    def _class_breach(self, label: int | None, name: bytes | None) -> Breach | None:
        if not self.classes:
            return self.out_of_range(label, "class ids run from 0") if (label or 0) < 0 else None
        if label is not None and not 0 <= label < len(self.classes):
            count = len(self.classes)
            return self.out_of_range(
                label, f"the {count:,} classes have the ids 0 to {count - 1:,}"
            )
        return None if name is None else self._name_breach(label, name)

    def out_of_range(self, label: int | None, rule: str) -> Breach:
        return breach(
            Code.LABEL_OUT_OF_RANGE,
            f"{self.id_key!r} is {label}, but {rule}. tf.one_hot would silently make it all zeros.",
            "number the labels from 0, drop unlabelled records, or append the missing classes to "
            "the schema.",
        )

    def stored(self, features: Features) -> tuple[int | None, bytes | None]:
        """The id and the name, of any record, as far as it has them."""
        label = scalar(features, self.id_key, "int64_list")
        return label, scalar(features, self.name_key, "bytes_list")

    def class_name(self, features: Features) -> str | None:
        """Of any record. None where it has no name, or an id that the schema does not list."""
        label, name = self.stored(features)
        if label is not None:
            return self.classes[label] if 0 <= label < len(self.classes) else None
        return None if name is None else name.decode(errors="replace")

    def classes_in(self, features: Features) -> Collection[str]:
        name = self.class_name(features)
        return () if name is None else (name,)

    def read(self, features: Features) -> int:
        label, name = self.stored(features)
        if label is not None:
            return label
        if name is None:
            return UNLABELLED
        self._require_classes()
        return self._ids[name]

    def parse_spec(self) -> dict[str, Any]:
        if self.id_key:
            return {self.id_key: tf.io.FixedLenFeature([], tf.int64, UNLABELLED)}
        return {self.name_key: tf.io.FixedLenFeature([], tf.string, "")} if self.name_key else {}

    def decode(self, graph: Graph) -> Any:
        if self.id_key:
            label = graph.features[self.id_key]
        elif self.name_key:
            self._require_classes()
            matches = graph.features[self.name_key][..., None] == tf.constant(self.classes)
            label = tf.where(tf.reduce_any(matches, -1), tf.argmax(matches, -1), UNLABELLED)
        else:
            return tf.fill(tf.shape(graph.records), tf.constant(UNLABELLED, tf.int64))
        is_known = (label >= 0) & (label < len(self.classes)) if self.classes else label >= 0
        return graph.guard(is_known, label)

    def print_decoding(self, listing: Listing) -> str:
        """Gives the name where no id is stored, as a class list can be too long to print."""
        return listing.feature(*next(iter(self.feature_kinds.items())))


def sorted_classes(names: Iterable[str]) -> list[str]:
    """The order of ids for classes that come with none: by number if all are numbers."""
    ordered = sorted(set(names))
    if all(re.fullmatch(r"[-+]?\d+(\.\d+)?", name) for name in ordered):
        ordered.sort(key=float)
    return ordered
