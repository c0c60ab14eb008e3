"""A parsed record inside a TensorFlow graph."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.records.breach import Breach, lacks

# Fields and storages keep their NumPy and TensorFlow halves side by side, and most commands need
# only the first.
tf = lazy_module("tensorflow")
Tensor = Any  # A `tf.Tensor`, which cannot be named without that import.

# The dtype that TensorFlow parses each kind of feature to.
PARSED_DTYPES = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}
_LIST_TAGS = {"bytes_list": r"\x0a", "float_list": r"\x12", "int64_list": r"\x1a"}
FOUND = "<found>"  # In a guard's message, it stands for what the record has.


class Guard(Protocol):
    def __call__(self, passed: Any, value: Any, fault: Breach, found: Any = None) -> Any:
        """Gives `value`, or fails with the `fault` where a record has not `passed` a cheap test.

        The test must pass whatever the gate does. `found` has the shape of `passed`, and its first
        value that failed takes the place of FOUND.
        """


class Graph(NamedTuple):
    """The features of one record, or of a batch."""

    features: dict[str, Any]
    records: Any  # Still serialized.
    guard: Guard
    image_size: Callable[[], Any]  # The height and width that one record's image really has.

    @property
    def is_batch(self) -> bool:
        return bool(self.records.shape.rank)

    def lists(self, key: str | None) -> Any:
        """A feature that was parsed as a list, with a row for each record, even for only one."""
        values = self.features[str(key)]
        if self.is_batch:
            return values
        return tf.RaggedTensor.from_row_splits(
            values, [0, tf.size(values, tf.int64)], validate=False
        )

    def has(self, key: str) -> Any:
        """Whether each record has the feature, which parsing cannot tell of an empty list."""
        return tf.strings.regex_full_match(self.records, entry_pattern(key))

    def guard_empty(self, key: str, is_excused: Callable[[], Any], value: Any) -> Any:
        """Guards `value` by a slow test, which is made only if a record's list is empty."""
        is_filled = tf.reduce_all(self.lists(key).row_lengths() > 0)
        passed = tf.cond(is_filled, lambda: is_filled, lambda: tf.reduce_all(is_excused()))
        return self.guard(passed, value, lacks(key))

    def guard_in_turn(self, tests: Iterable[tuple[Any, Breach]], value: Any) -> Any:
        """`value` under several guards. Of those that fail, the first names the fault."""
        for passed, fault in tests:
            with tf.control_dependencies([value]):
                value = self.guard(passed, value, fault)
        return value

    def guarding(self, keys: Collection[str], passed: Any, fault: Breach) -> Graph:
        """A graph in which nothing uses these lists before each record has `passed`."""

        def explained() -> Any:
            """A list that is missing explains the fault."""
            missing = [(passed | self.has(key), lacks(key)) for key in keys]
            return self.guard_in_turn([*missing, (passed, fault)], tf.constant(True))

        checked = tf.cond(tf.reduce_all(passed), lambda: tf.constant(True), explained)
        with tf.control_dependencies([checked]):
            guarded = {
                key: tf.ragged.map_flat_values(tf.identity, self.features[key]) for key in keys
            }
        return self._replace(features={**self.features, **guarded})


def entry_pattern(key: str, kind: str | None = None) -> str:
    """Matches a serialized record that has the key, any length, and then any such kind of list.

    TensorFlow's parsers fail on a feature of another kind before any test of ours could run, and
    a graph cannot catch an error. No operation tells a feature's kind, so a pattern has to.
    """
    return rf"\C*{_literal(key)}\x12\C{{0,3}}[\x00-\x7f]{_LIST_TAGS[kind] if kind else ''}\C*"


def other_kind_pattern(kinds: Mapping[str, str]) -> str:
    """Matches a record in which one of these features is a list of another kind, of under 16 KB.

    A pattern cannot ask for a byte above 127, so a longer length looks like a list's own start.
    """
    entries = []
    for key, kind in kinds.items():
        own = _LIST_TAGS[kind]
        others = "".join(tag for tag in _LIST_TAGS.values() if tag != own)
        length = rf"([\x01-\x7f]|\C[^\x00{own}])"
        entries.append(rf"\x0a\x{{{len(key.encode()):x}}}{_literal(key)}\x12{length}[{others}]")
    return rf"\C*({'|'.join(entries)})\C*"


def _literal(key: str) -> str:
    return re.sub(r"[ -/:-@\[-`{-~]", r"\\\g<0>", key)
