"""Tests one record against a schema."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pixelgate.core.codes import Code
from pixelgate.schemas.fields.base import CheckContext
from pixelgate.schemas.gate.constraints import constraints_of
from pixelgate.schemas.gate.second_opinion import guess_image
from pixelgate.schemas.gate.skeletons import Skeletons
from pixelgate.schemas.records.breach import Breach, breach, missing_keys
from pixelgate.schemas.records.keys import (
    DTYPE_KEY,
    NEWEST_FORMAT_VERSION,
    VERSION_KEY,
    newer_format,
)
from pixelgate.schemas.records.protos import (
    Feature,
    Features,
    NotAnExampleError,
    parse_example,
    scalar,
)
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.task_names import TaskName


class Examined(NamedTuple):
    """Of some records, by their place among them."""

    features: list[Features]  # Free values may be blank, even the image.
    breaches: dict[int, list[Breach]]
    contents: dict[int, Any]  # The image of each sound record.


class RecordChecker:
    """Finds the breaches of a schema. `decode=False` trusts an encoded image past its header."""

    def __init__(self, schema: ImageSchema, decode: bool = True) -> None:
        self._fields, self._image = schema.fields, schema.image
        self._keys = schema.required_keys
        self._context = CheckContext(guess_image, in_full=decode, image_size=schema.image.size)
        self._constraints = constraints_of(schema)
        free = {schema.key, *(key for field in schema.fields for key in field.free_keys)}
        with_domain = {rule.key for rule in self._constraints.rules if rule.domain}
        tested = (schema.feature_kinds.keys() - free) | with_domain | {DTYPE_KEY}
        is_plain = self._image.stored.is_bare and not schema.base64
        # A mask or a box is part of its record's skeleton, which then never comes again.
        targets_recur = schema.task not in (TaskName.SEGMENT, TaskName.DETECT)
        self._sound = Skeletons(schema.key, tested) if is_plain and targets_recur else None

    def examine(self, record: bytes) -> tuple[Features, list[Breach]]:
        """The record's features and breaches. Values that the schema leaves free may be blank."""
        known = self._sound and self._sound.recall(record)
        if known and self._image.stored.has_sound_pixels(known[1]):
            return {**known[0], self._image.key: Feature("bytes_list", known[1:])}, []
        return self._in_full(record)

    def examine_all(self, records: Sequence[bytes]) -> Examined:
        """As `examine` for a batch, in which records with one skeleton share their features."""
        features: list[Features] = []
        breaches, contents, is_sound = {}, {}, self._image.stored.has_sound_pixels
        for row, record in enumerate(records):
            known = self._sound and self._sound.recall(record)
            if known and is_sound(known[1]):
                own, contents[row] = known
            else:
                own, found = self._in_full(record)
                if found:
                    breaches[row] = found
                else:
                    contents[row] = self._image.content(own)
            features.append(own)
        return Examined(features, breaches, contents)

    def _in_full(self, record: bytes) -> tuple[Features, list[Breach]]:
        try:
            features = parse_example(record)
        except NotAnExampleError as error:
            return {}, [breach(*error.args)]
        breaches = self.breaches(features)
        if self._sound and not breaches:
            self._sound.remember(record, features)
        return features, breaches

    def breaches(self, features: Features) -> list[Breach]:
        version = scalar(features, VERSION_KEY, "int64_list") or NEWEST_FORMAT_VERSION
        if version > NEWEST_FORMAT_VERSION:
            message = newer_format("The record", version)
            return [breach(Code.NEWER_FORMAT, message, "upgrade pixelgate.")]
        missing = [key for key in self._keys if key not in features]
        found = [missing_keys(missing, features)] if missing else []
        for field in self._fields:
            found += field.breaches(features, self._context)
        return found + self._constraints.breaches(features)
