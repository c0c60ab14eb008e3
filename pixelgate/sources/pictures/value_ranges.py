"""Chooses the one range that maps a dataset's float, signed and 32-bit images to black and white.

The first pass leaves such an image unscaled: its payload is its array, and its type has the
array's extremes in place of a range. The second pass scales it.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.schemas.pixels.ranges import (
    ValueRange,
    fits,
    narrowest_range,
    nominal_range,
    range_text,
)
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.text import tidy

UNSCALED, UNSCALED_WHITE_IS_ZERO = "unscaled", "unscaled, white is zero"  # Formats of a payload.

_FIX = "state the values that mean black and white with --value-range=LOW,HIGH"
_EXAMPLES = 3


def extremes_if_unscaled(payload_type: PayloadType | None) -> ValueRange | None:
    if payload_type and payload_type.format in (UNSCALED, UNSCALED_WHITE_IS_ZERO):
        return payload_type.value_range
    return None


def usual_for(dtype: str) -> ValueRange:
    return nominal_range(dtype if dtype.startswith("float") else "uint16")


def require_within(extremes: ValueRange, value_range: ValueRange | None) -> None:
    """Raises DamagedImageError unless `value_range`, or else some usual range, holds an image."""
    if not all(map(math.isfinite, extremes)):
        raise DamagedImageError("has NaN or infinite values; replace them with numbers")
    if not (fits(*extremes, value_range) if value_range else narrowest_range(*extremes)):
        where = f"the range {_span(value_range)}" if value_range else "every usual range"
        raise DamagedImageError(f"has values from {_span(extremes)}, outside {where}; {_FIX}")


def choose(
    images: Iterable[tuple[str, ValueRange]], stated: ValueRange | None
) -> tuple[ValueRange | None, list[Finding]]:
    """The range for the unscaled images, if there are any, and what to say of it.

    Each image is given by its name and its extremes.
    """
    if stated:
        return (stated, []) if any(images) else (None, [_unused(stated)])
    count, lowest, highest = 0, math.inf, -math.inf
    groups = _Groups()
    for name, (low, high) in images:
        count, lowest, highest = count + 1, min(lowest, low), max(highest, high)
        groups.add(name, (low, high))
    if not count:
        return None, []
    chosen = narrowest_range(lowest, highest)
    if chosen is None:
        message = f"No usual range holds the images' values, from {_span((lowest, highest))}."
        raise DataError(message, [groups.finding(count)])
    mixed = [groups.finding(count)] if groups.differ_from(chosen) else []
    return chosen, [assumption(chosen, count), *mixed]


def assumption(value_range: ValueRange, count: int) -> Finding:
    return Finding(
        Code.ASSUMED_VALUE_RANGE,
        f"{count:,} float, signed or 32-bit images do not say which values mean black and white. "
        f"All were scaled from the range {_span(value_range)}.",
        f"{_FIX}.",
        count,
    )


def unrecorded(used: ValueRange, in_schema: ValueRange | None) -> Finding:
    stated = f"states {_span(in_schema)}" if in_schema else "states no such range"
    return Finding(
        Code.UNRECORDED_VALUE_RANGE,
        f"Deep images were scaled from the range {_span(used)}, but the schema {stated}. A model "
        "takes the range from the schema, so it would scale new images differently.",
        f'put the tag "pixelgate.source_range={range_text(used)}" in the annotation at the top '
        "level of the schema.",
    )


def _unused(stated: ValueRange) -> Finding:
    return Finding(
        Code.UNUSED_VALUE_RANGE,
        f"The range {_span(stated)} was not used, as it applies only to image files of signed "
        "values or of more than 8 bits.",
        "leave --value-range out; for raw records, state the range in their schema.",
    )


class _Groups:
    """Counts images by the narrowest usual range that holds each, and keeps a few names."""

    def __init__(self) -> None:
        self._counts: collections.Counter[ValueRange] = collections.Counter()
        self._examples: dict[ValueRange, list[str]] = collections.defaultdict(list)

    def add(self, name: str, extremes: ValueRange) -> None:
        own_range = narrowest_range(*extremes)
        if own_range and any(extremes):  # An image of zeros is at home in every range.
            self._counts[own_range] += 1
            if self._counts[own_range] <= _EXAMPLES:
                self._examples[own_range].append(f"{tidy(name)!r} ({_span(extremes)})")

    def differ_from(self, value_range: ValueRange) -> bool:
        return any(own_range != value_range for own_range in self._counts)

    def finding(self, count: int) -> Finding:
        lines = [
            f"{self._counts[each]:,} need {_span(each)}, such as {', '.join(self._examples[each])}."
            for each in sorted(self._counts, key=lambda bounds: (bounds[0] - bounds[1], bounds))
        ]
        heading = (
            "The images differ in range. Under the widest, the others lose contrast or all detail."
        )
        return Finding(
            Code.MIXED_VALUE_RANGES,
            "\n".join([heading, *lines]),
            f"mend or remove the odd ones, or {_FIX}, which rejects the images outside it.",
            count,
        )


def _span(bounds: ValueRange) -> str:
    """Whole numbers in full, and others to the precision of float32."""
    return " to ".join(f"{each:.10g}" if each == int(each) else f"{each:.6g}" for each in bounds)
