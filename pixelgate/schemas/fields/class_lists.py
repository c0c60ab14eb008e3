"""What label lists and boxes share: any number of classes, stored as ids, as names, or as both."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from pixelgate.core.codes import Code
from pixelgate.core.errors import listed
from pixelgate.schemas.fields.entries import Entries
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.fields.target import TargetField
from pixelgate.schemas.records.breach import Breach, breach, wrong_kind
from pixelgate.schemas.records.graph import FOUND, Graph, tf
from pixelgate.schemas.records.protos import Feature, Features, values_of


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassListsField(TargetField):
    """Its first two roles are those of the ids and of the names."""

    id_key: str | None
    name_key: str | None
    classes: tuple[str, ...] = ()

    def stored(self, features: Features) -> list[tuple[int | None, bytes | None]]:
        """Each id as it is stored, with its name: of any record, as far as it has them."""
        ids = values_of(features, self.id_key, "int64_list")
        return list(itertools.zip_longest(ids, values_of(features, self.name_key, "bytes_list")))

    def ids(self, features: Features) -> list[int]:
        """A sound record's classes, in its own order, as places in `classes`."""
        if self.id_key:
            return [each - self.first_id for each in values_of(features, self.id_key, "int64_list")]
        self._require_classes()
        return [self._ids[name] for name in values_of(features, self.name_key, "bytes_list")]

    def classes_in(self, features: Features) -> Collection[str]:
        ids = set(self.ids(features)) if self.classes else ()
        return [self.classes[each] for each in sorted(ids)]

    @property
    def _class_kinds(self) -> dict[str, str]:
        kinds = [(self.id_key, "int64_list"), (self.name_key, "bytes_list")]
        return {key: kind for key, kind in kinds if key}

    def _declare_lists(self, entries: Entries) -> None:
        def add(key: str, kind: str, role: str) -> Any:
            if key in self.required_keys:
                return entries.add(key, kind, is_single=False, role=role)
            return entries.add_optional(key, kind, role=role)

        if self.id_key:
            domain = add(self.id_key, "int64_list", self.roles[0]).int_domain
            domain.min, domain.is_categorical = self.first_id, True
        names = add(self.name_key, "bytes_list", self.roles[1]) if self.name_key else None
        self._declare_classes(entries, names)

    def _encode_lists(self, ids: Sequence[int]) -> Features:
        features = {}
        if self.id_key:
            stored = tuple(int(each) + self.first_id for each in ids)
            features[self.id_key] = Feature("int64_list", stored)
        if self.name_key:
            names = tuple(self.classes[each].encode() for each in ids)
            features[self.name_key] = Feature("bytes_list", names)
        return features

    def _wrong_kinds(self, features: Features) -> list[Breach]:
        return [
            wrong_kind(key, features[key].kind, kind)
            for key, kind in self.feature_kinds.items()
            if key in features and features[key].kind not in (kind, "empty")
        ]

    def _class_breaches(self, features: Features) -> Iterator[Breach]:
        for label, name in dict.fromkeys(self.stored(features)):
            if label is not None and not self._is_in_range(label):
                yield self._out_of_range(label)
            elif name is not None and self.classes:
                yield from filter(None, [self._name_breach(label, name)])

    def _out_of_range(self, label: int | str) -> Breach:
        first, count = self.first_id, len(self.classes)
        rule = f"the {count:,} classes have the ids {first} to {first + count - 1:,}"
        return breach(
            Code.LABEL_OUT_OF_RANGE,
            f"{self.id_key!r} holds {label}, but {rule if count else f'its ids run from {first}'}.",
            f"number the classes from {first}, or append the missing ones to the schema.",
        )

    def _decode_ids(self, graph: Graph) -> Any:
        """As `ids`, for all records in one run. The lists' lengths must have been guarded."""
        if not self.id_key:
            return self._decode_names(graph.lists(self.name_key).values, graph)
        stored = graph.lists(self.id_key).values
        fault = self._out_of_range(FOUND)
        ids = graph.guard(self._is_in_range(stored), stored, fault, found=stored) - self.first_id
        if not (self.name_key and self.classes):
            return ids
        names = graph.lists(self.name_key).values
        fault = self._class_mismatch(f"The schema has another name for the id of {FOUND!r}.")
        return graph.guard(tf.gather(self.classes, ids) == names, ids, fault, found=names)

    def _print_ids(self, listing: Listing) -> str:
        if self.id_key:
            stored = listing.feature(self.id_key, "int64_list", length=None)
            return f"{stored} - {self.first_id}" if self.first_id else stored
        self._require_classes()
        names = listing.feature(str(self.name_key), "bytes_list", length=None)
        listing.lines += [
            f"matches = {names}[:, None] == tf.constant({list(self.classes)!a})",
            "tf.debugging.assert_equal(tf.reduce_any(matches, 1), True, 'Unknown class.')",
        ]
        return "tf.argmax(matches, 1)"


def unequal_lists(features: Features, strides: Mapping[str, int]) -> Breach | None:
    """The breach if lists differ in length. `strides` has each one's values for an item."""
    lengths = {key: len(features[key].values) for key in strides}
    entries = {length / strides[key] for key, length in lengths.items()}
    if len(entries) < 2 and all(each.is_integer() for each in entries):
        return None
    counts = ", ".join(
        f"{key!r} has {length:,}" + (f" ({strides[key]} for each)" if strides[key] > 1 else "")
        for key, length in lengths.items()
    )
    return _unequal(counts)


def _unequal(lists: str) -> Breach:
    return breach(
        Code.UNEQUAL_LISTS,
        f"Lists that must run side by side differ in length: {lists}.",
        "append to all of these lists together, and leave an entry out of all or none.",
    )


def guard_equal_lengths(graph: Graph, strides: Mapping[str, int]) -> Graph:
    """The graph, in which these lists are known to run side by side."""
    lengths = tf.stack([graph.lists(key).row_lengths() for key in strides])
    steps = tf.constant([[stride] for stride in strides.values()], lengths.dtype)
    are_equal = tf.reduce_all(lengths == lengths[0] // steps[0] * steps, axis=0)
    return graph.guarding(strides, are_equal, _unequal(listed(strides, len(strides))))
