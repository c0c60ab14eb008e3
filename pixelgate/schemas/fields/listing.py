"""The source code of a parse function in plain TensorFlow, as the fields put it together."""

from __future__ import annotations

from pixelgate.schemas.records.graph import PARSED_DTYPES


class Listing:
    """Keys come from other people's files, so they appear only as `ascii()` literals."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._parsers: dict[str, str] = {}

    def feature(self, key: str, kind: str, length: int | None = 1) -> str:
        """Has a feature parsed, and gives its expression. A `length` of None may vary."""
        dtype = f"tf.{PARSED_DTYPES[kind]}"
        if length is None:
            self._parsers[key] = f"tf.io.FixedLenSequenceFeature([], {dtype}, allow_missing=True)"
        else:
            self._parsers[key] = (
                f"tf.io.FixedLenFeature([{'' if length == 1 else length}], {dtype})"
            )
        return f"features[{key!a}]"

    def function(self, result: str) -> str:
        """Defines `parse(record)`."""
        body = [
            "features = tf.io.parse_single_example(record, {",
            *(f"    {key!a}: {parser}," for key, parser in self._parsers.items()),
            "})",
            *self.lines,
            f"return {result}",
        ]
        return "def parse(record):\n" + "".join(f"    {line}\n" for line in body)
