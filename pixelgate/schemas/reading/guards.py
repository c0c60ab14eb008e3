"""What a graph does with a record that fails one of its cheap tests."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from pixelgate.schemas.fields import Field
from pixelgate.schemas.gate.record_check import RecordChecker
from pixelgate.schemas.records.breach import Breach, lacks
from pixelgate.schemas.records.graph import FOUND, entry_pattern
from pixelgate.schemas.schema import ImageSchema

_HOW_TO_FIND = " `pixelgate check` names the file, the record and the exact cause."


def guard_in_graph(
    records: tf.Tensor, field: Field, passed: Any, value: Any, fault: Breach, found: Any
) -> Any:
    """A `Guard` that fails with the test's own cause and fix, in TensorFlow's operations alone."""

    def complaint() -> tf.Tensor:
        shown = tf.fill(tf.shape(passed), "") if found is None else found
        if shown.dtype != tf.string:
            shown = tf.strings.as_string(shown)
        before, _, after = _worded(fault).partition(FOUND)
        keys = frozenset(field.parse_spec()).intersection(field.required_keys)
        return _complainer(keys)(records, passed, shown, tf.constant([before, after]))

    return _checked(passed, value, complaint)


def guard_by_gate(schema: ImageSchema, records: tf.Tensor, passed: Any, value: Any) -> Any:
    """Gives `value`, unless a record has not `passed` and the gate agrees.

    It calls back into Python for the gate's verdict, which says what the record holds.
    """

    def verdict(suspects: np.ndarray) -> bytes:
        checker = RecordChecker(schema)
        for record in suspects:
            for breach in checker.examine(record)[1]:
                return _worded(breach).encode()
        return b""

    def complaint() -> tf.Tensor:
        # An iterator cannot be saved if its graph has a callback with state.
        text = tf.numpy_function(verdict, [tf.reshape(records, [-1])], tf.string, stateful=False)
        return tf.reshape(text, [])

    return _checked(passed, value, complaint)


def _checked(passed: Any, value: Any, complaint: Callable[[], tf.Tensor]) -> Any:
    """`value`, once it has `passed`. The complaint is made only if not; an empty one passes."""

    def complain() -> tf.Tensor:
        text = complaint()
        with tf.control_dependencies([tf.raw_ops.Assert(condition=text == "", data=[text])]):
            return tf.constant(True)

    checked = tf.cond(tf.reduce_all(passed), lambda: tf.constant(True), complain)
    with tf.control_dependencies([checked]):
        return tf.identity(value)


def _worded(breach: Breach) -> str:
    message, fix = breach.explain()
    return f"{breach.code}: {message} Fix: {fix}".replace("×", "x")  # Assert escapes all but ASCII.


@functools.cache
def _complainer(required_keys: frozenset[str]) -> Callable[..., tf.Tensor]:
    """One function that is never inlined, as even a branch that is not taken costs by its size."""

    def complaint(
        records: tf.Tensor, passed: tf.Tensor, found: tf.Tensor, around_found: tf.Tensor
    ) -> tf.Tensor:
        first_failure = tf.argmin(tf.cast(tf.reshape(passed, [-1]), tf.int32))
        text = around_found[0] + tf.reshape(found, [-1])[first_failure] + around_found[1]
        # A missing feature is parsed to a default, of which the test's words would mislead.
        for key in sorted(required_keys):
            has_key = tf.reduce_all(tf.strings.regex_full_match(records, entry_pattern(key)))
            text = tf.where(has_key, text, _worded(lacks(key)))
        return tf.reshape(text + _HOW_TO_FIND, [])

    signature = [tf.TensorSpec(None, kind) for kind in (tf.string, tf.bool, tf.string, tf.string)]
    return tf.function(
        complaint, signature, autograph=False, experimental_attributes={"_noinline": True}
    )
