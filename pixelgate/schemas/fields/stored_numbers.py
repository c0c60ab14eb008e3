"""The numbers of a label that other people have stored as a list, or as an array's bytes."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import require
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.records.breach import (
    Breach,
    breach,
    single_value_breach,
    wrong_count,
    wrong_kind,
)
from pixelgate.schemas.records.graph import FOUND, PARSED_DTYPES, Graph, tf
from pixelgate.schemas.records.protos import Feature, Features, scalar, values_of

INTEGERS = "int64_list"
LIST_FORMS = (INTEGERS, "float_list")
RAW_FORMS = ("int64", "float64", "int32", "float32", "int16", "uint8")  # Widest first.


@dataclasses.dataclass(frozen=True)
class StoredNumbers:
    """A part of a label's field: `count` numbers a record."""

    key: str
    form: str  # A kind of list, or the type of little-endian bytes.
    count: int

    def __post_init__(self) -> None:
        forms = (*LIST_FORMS, *RAW_FORMS)
        require(self.form in forms, f"form is {self.form!r}; use one of {', '.join(forms)}.")
        require(self.count, f"{self.key!r} has a number for each class, so list the classes.")

    @property
    def is_raw(self) -> bool:
        return self.form in RAW_FORMS

    @property
    def kind(self) -> str:
        return "bytes_list" if self.is_raw else self.form

    @property
    def _byte_count(self) -> int:
        return self.count * np.dtype(self.form).itemsize

    def encode(self, numbers: Any) -> Features:
        if self.is_raw:
            return {self.key: Feature(self.kind, (np.asarray(numbers, self.form).tobytes(),))}
        values = np.asarray(numbers, PARSED_DTYPES[self.kind]).tolist()
        return {self.key: Feature(self.kind, tuple(values))}

    def read(self, features: Features) -> np.ndarray | None:
        """Any record's numbers, or None where it does not have just these."""
        if not self.is_raw:
            values = values_of(features, self.key, self.kind)
            return np.asarray(values) if len(values) == self.count else None
        content = scalar(features, self.key, self.kind) or b""
        return np.frombuffer(content, self.form) if len(content) == self._byte_count else None

    def breach(self, features: Features) -> Breach | None:
        """Why a feature that is there cannot be read."""
        if self.key not in features or self.read(features) is not None:
            return None
        kind, values = features[self.key]
        if kind not in (self.kind, "empty"):
            return wrong_kind(self.key, kind, self.kind)
        if not self.is_raw:
            return wrong_count(self.key, len(values), self.count, self.count)
        return single_value_breach(features, self.key, self.kind) or self._wrong_length(
            f"{len(values[0]):,}"
        )

    def _wrong_length(self, length: str) -> Breach:
        return self.malformed(
            f"has {length} bytes, not the {self._byte_count:,} of {self.count:,} {self.form}",
            "write every label with one type, and give that type as the schema's pixelgate.form.",
        )

    def malformed(self, fault: str, fix: str) -> Breach:
        return breach(Code.MALFORMED_LABEL, f"{self.key!r} {fault}.", fix)

    def parse_spec(self) -> dict[str, Any]:
        if self.is_raw:
            return {self.key: tf.io.FixedLenFeature([], tf.string, "")}
        return {self.key: tf.io.RaggedFeature(PARSED_DTYPES[self.kind])}

    def decode(self, graph: Graph) -> Any:
        """The numbers as float64, with those of each record along the last axis."""
        if self.is_raw:
            content = graph.features[self.key]
            lengths, fault = tf.strings.length(content), self._wrong_length(FOUND)
            content = graph.guard(lengths == self._byte_count, content, fault, found=lengths)
            values = tf.io.decode_raw(content, self.form)
        else:
            lists = graph.lists(self.key)
            counts = lists.row_lengths()
            fault = wrong_count(self.key, FOUND, self.count, self.count)
            values = graph.guard(counts == self.count, lists.values, fault, found=counts)
        shape = [-1, self.count] if graph.is_batch else [self.count]
        return tf.cast(tf.reshape(values, shape), tf.float64)

    def print_decoding(self, listing: Listing) -> str:
        """The expression of a vector, or of a scalar where there is one number."""
        if not self.is_raw:
            return listing.feature(self.key, self.kind, self.count)
        values = f"tf.io.decode_raw({listing.feature(self.key, self.kind)}, tf.{self.form})"
        return f"tf.reshape({values}, [{'' if self.count == 1 else self.count}])"
