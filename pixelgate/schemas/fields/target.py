"""What every kind of target knows besides: its task and its classes."""

from __future__ import annotations

import abc
import collections
import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, listed, require
from pixelgate.schemas.fields.base import Field
from pixelgate.schemas.fields.entries import Entries
from pixelgate.schemas.records.breach import Breach, breach
from pixelgate.schemas.records.graph import FOUND, Graph, tf
from pixelgate.schemas.records.keys import SECOND_FORMAT_VERSION
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.task_names import TaskName

CLASSES_DOMAIN = "classes"


class TargetField(Field):
    """What a model learns to give for an image. Each kind is a frozen dataclass with `classes`."""

    task: ClassVar[TaskName]
    first_id: ClassVar[int] = 0  # As stored. Readers always count from 0.
    # What `flags` gives. They share an example's `meta` with the kept columns.
    flag_names: ClassVar[tuple[str, ...]] = ()

    classes: tuple[str, ...]  # In the order of their ids. Empty while they are yet to be counted.

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(self.classes))
        repeated = [name for name, count in collections.Counter(self.classes).items() if count > 1]
        require(not repeated, f"the class list repeats {listed(repeated)}; name each class once.")

    @property
    def format_version(self) -> int:
        return SECOND_FORMAT_VERSION

    @property
    def main_key(self) -> str | None:
        """The feature by which people would name it."""
        return next(iter(self.feature_kinds), None)

    def with_classes(self, classes: Sequence[str]) -> TargetField:
        return dataclasses.replace(self, classes=classes)  # type: ignore[type-var]

    @abc.abstractmethod
    def classes_in(self, features: Features) -> Collection[str]:
        """The classes that a sound record shows, each once. There are none without a class list."""

    def flags(self, features: Features) -> dict[str, np.ndarray]:
        """What a sound record says of its target beside the value itself."""
        return {}

    @functools.cached_property
    def _ids(self) -> dict[bytes, int]:
        return {name.encode(): number for number, name in enumerate(self.classes)}

    def _declare_classes(self, entries: Entries, names: Any = None) -> None:
        """Adds the class list, and binds the entry of any feature of `names` to it."""
        if self.classes:
            entries.proto.string_domain.add(name=CLASSES_DOMAIN, value=self.classes)
            if names is not None:
                names.domain = CLASSES_DOMAIN

    @staticmethod
    def _declared_classes(entries: Entries) -> tuple[str, ...]:
        lists = (each.value for each in entries.proto.string_domain if each.name == CLASSES_DOMAIN)
        return tuple(next(lists, ()))

    def _is_in_range(self, label: Any) -> Any:
        """Whether a stored id, or each in a tensor of them, names a class."""
        first, count = self.first_id, len(self.classes)
        return (label >= first) & (label < first + count) if count else label >= first

    def _name_breach(self, label: int | None, name: bytes) -> Breach | None:
        """Holds a stored name against the class list, and against a stored id that is in range."""
        if name not in self._ids:
            return self._unknown_class(name.decode(errors="replace"))
        if label is None or self._ids[name] + self.first_id == label:
            return None
        return self._class_mismatch(
            f"The record calls label {label} {name.decode()!r}, but in the schema that id is "
            f"{self.classes[label - self.first_id]!r}."
        )

    def _decode_names(self, names: Any, graph: Graph) -> Any:
        """The id of each name, in TensorFlow."""
        self._require_classes()
        matches = names[..., None] == tf.constant(self.classes)
        is_known, ids = tf.reduce_any(matches, -1), tf.argmax(matches, -1)
        return graph.guard(is_known, ids, self._unknown_class(FOUND), found=names)

    @staticmethod
    def _unknown_class(name: str) -> Breach:
        return breach(
            Code.UNKNOWN_CLASS,
            f"The schema does not list the class {name!r}.",
            "append it to the schema's class list, so that the other ids stay as they are.",
        )

    @staticmethod
    def _class_mismatch(message: str) -> Breach:
        fix = "convert the source again with --schema, which takes its ids from the schema."
        return breach(Code.CLASS_MISMATCH, message, fix)

    def _require_classes(self) -> None:
        if not self.classes:
            raise DataError(
                f"The schema takes classes from {listed(self.feature_kinds)}, but lists no classes "
                "to number them by; `pixelgate inspect --write-schema` lists them."
            )
