"""One class an example."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import require
from pixelgate.schemas.fields.base import CheckContext, Field
from pixelgate.schemas.fields.entries import Entries, tags_of
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.fields.stored_numbers import INTEGERS, StoredNumbers
from pixelgate.schemas.fields.target import TargetField
from pixelgate.schemas.records.breach import Breach, breach, single_value_breach
from pixelgate.schemas.records.graph import FOUND, Graph, tf
from pixelgate.schemas.records.keys import FIRST_FORMAT_VERSION, SECOND_FORMAT_VERSION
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
    form: str = INTEGERS  # How the id is stored, as `StoredNumbers` has it.
    is_one_hot: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._coded and self.is_one_hot:
            require(self._coded.count > 1, f"{self.id_key!r} needs two classes or more.")

    @functools.cached_property
    def _coded(self) -> StoredNumbers | None:
        """The id's numbers, unless it is one plain integer."""
        if not self.id_key or (self.form == INTEGERS and not self.is_one_hot):
            return None
        return StoredNumbers(self.id_key, self.form, len(self.classes) if self.is_one_hot else 1)

    @property
    def format_version(self) -> int:
        return SECOND_FORMAT_VERSION if self._coded else FIRST_FORMAT_VERSION

    @functools.cached_property
    def feature_kinds(self) -> dict[str, str]:
        id_kind = self._coded.kind if self._coded else INTEGERS
        kinds = [(self.id_key, id_kind), (self.name_key, "bytes_list")]
        return {key: kind for key, kind in kinds if key}

    def declare(self, entries: Entries) -> None:
        if coded := self._coded:
            tags = {"form": self.form, **({"one_hot": "true"} if self.is_one_hot else {})}
            entries.add(
                coded.key, coded.kind, coded.is_raw or coded.count == 1, role="label", **tags
            )
        elif self.id_key:
            domain = entries.add(self.id_key, "int64_list", is_single=True, role="label").int_domain
            domain.min, domain.is_categorical = 0, True
        name = None
        if self.name_key:
            name = entries.add(self.name_key, "bytes_list", is_single=True, role="class_name")
        self._declare_classes(entries, name)

    @classmethod
    def declared_in(cls, entries: Entries) -> Sequence[Field]:
        id_key, name_key = map(entries.key_of, cls.roles)
        tags = tags_of(entries.with_role("label")[-1]) if id_key else {}
        form, is_one_hot = tags.get("form", INTEGERS), tags.get("one_hot") == "true"
        return [cls(id_key, name_key, cls._declared_classes(entries), form, is_one_hot)]

    def encode(self, value: int) -> Features:
        features = {}
        if coded := self._coded:
            features = coded.encode(np.arange(coded.count) == value if self.is_one_hot else [value])
        elif self.id_key:
            features[self.id_key] = Feature("int64_list", (value,))
        if self.name_key:
            features[self.name_key] = Feature("bytes_list", (self.classes[value].encode(),))
        return features

    def breaches(self, features: Features, context: CheckContext) -> Iterator[Breach]:
        for key, kind in self.feature_kinds.items():
            if self._coded and key == self.id_key:
                yield from self._coded_breaches(self._coded, features)
            elif found := single_value_breach(features, key, kind):
                yield found
        if found := self._class_breach(*self.stored(features)):
            yield found

    def _coded_breaches(self, coded: StoredNumbers, features: Features) -> Iterator[Breach]:
        if found := coded.breach(features):
            yield found
        elif (numbers := coded.read(features)) is not None and self._id_in(numbers) is None:
            yield self._no_id(coded, f"{numbers[0]:g}")

    def _no_id(self, coded: StoredNumbers, first_number: str) -> Breach:
        return coded.malformed(
            "is not one 1 among zeros" if self.is_one_hot else f"is {first_number}, no id",
            "give each record one class, or let `pixelgate inspect --write-schema` describe the "
            "labels as they are.",
        )

    def _id_in(self, numbers: np.ndarray) -> int | None:
        if not self.is_one_hot:
            return int(numbers[0]) if float(numbers[0]).is_integer() else None
        (places,) = numbers.nonzero()
        return int(places[0]) if len(places) == 1 and numbers[places[0]] == 1 else None

    def _class_breach(self, label: int | None, name: bytes | None) -> Breach | None:
        if not self.classes:
            return self._out_of_range(label) if (label or 0) < 0 else None
        if label is not None and not 0 <= label < len(self.classes):
            return self._out_of_range(label)
        return None if name is None else self._name_breach(label, name)

    def _out_of_range(self, label: int | str | None) -> Breach:
        rule = "class ids run from 0"
        if count := len(self.classes):
            rule = f"the {count:,} classes have the ids 0 to {count - 1:,}"
        return breach(
            Code.LABEL_OUT_OF_RANGE,
            f"{self.id_key!r} is {label}, but {rule}. tf.one_hot would silently make it all zeros.",
            "number the labels from 0, drop unlabelled records, or append the missing classes to "
            "the schema.",
        )

    def stored(self, features: Features) -> tuple[int | None, bytes | None]:
        """The id and the name, of any record, as far as it has them."""
        if self._coded:
            numbers = self._coded.read(features)
            label = None if numbers is None else self._id_in(numbers)
        else:
            label = scalar(features, self.id_key, "int64_list")
        return label, scalar(features, self.name_key, "bytes_list")

    def class_name(self, features: Features) -> str | None:
        """Any record's class, or None if it has no name or an id that the schema lacks."""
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
        if self._coded:
            return self._coded.parse_spec()
        if self.id_key:
            return {self.id_key: tf.io.FixedLenFeature([], tf.int64, UNLABELLED)}
        return {self.name_key: tf.io.FixedLenFeature([], tf.string, "")} if self.name_key else {}

    def decode(self, graph: Graph) -> Any:
        if self._coded:
            label = self._decode_id(self._coded, graph)
        elif self.id_key:
            label = graph.features[self.id_key]
        elif self.name_key:
            return self._decode_names(graph.features[self.name_key], graph)
        else:
            return tf.fill(tf.shape(graph.records), tf.constant(UNLABELLED, tf.int64))
        return graph.guard(self._is_in_range(label), label, self._out_of_range(FOUND), found=label)

    def _decode_id(self, coded: StoredNumbers, graph: Graph) -> Any:
        numbers, fault = coded.decode(graph), self._no_id(coded, FOUND)
        if self.is_one_hot:
            is_one_hot = (tf.math.count_nonzero(numbers, -1) == 1) & (
                tf.reduce_max(numbers, -1) == 1
            )
            return graph.guard(is_one_hot, tf.argmax(numbers, -1), fault)
        ids = graph.guard(numbers % 1 == 0, numbers[..., 0], fault, found=numbers)
        return tf.cast(ids, tf.int64)

    def print_decoding(self, listing: Listing) -> str:
        """Gives the name where no id is stored, as a class list can be too long to print."""
        if self._coded:
            numbers = self._coded.print_decoding(listing)
            label = f"tf.argmax({numbers})" if self.is_one_hot else f"tf.cast({numbers}, tf.int64)"
            listing.lines.append(f"label = {label}")
            return "label"
        stored = listing.feature(*next(iter(self.feature_kinds.items())))
        names_are_ids = self.classes and self.classes == numbered_classes(len(self.classes))
        if names_are_ids and not self.id_key:
            return f"tf.strings.to_number({stored}, tf.int64)"
        return stored


def numbered_classes(count: int) -> tuple[str, ...]:
    """Classes that have no names but their ids."""
    return tuple(map(str, range(count)))


def sorted_classes(names: Iterable[str]) -> list[str]:
    """The order of ids for classes that come with none: by number if all are numbers."""
    ordered = sorted(set(names))
    if all(re.fullmatch(r"[-+]?\d+(\.\d+)?", name) for name in ordered):
        ordered.sort(key=float)
    return ordered
