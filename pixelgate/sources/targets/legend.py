"""Settles which class each value of a dataset's masks stands for."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pixelgate.core.errors import Finding
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.targets.masks import MaskValue


class Sighting(NamedTuple):
    masks: int  # How many hold the value.
    first: str  # The name of the first such mask's image.


class Meanings(NamedTuple):
    classes: Sequence[str]  # In the order of their ids.
    class_of: Mapping[MaskValue, str | None]  # For each value found. None is "ignore".
    warnings: Sequence[Finding] = ()


@dataclasses.dataclass(frozen=True)
class Legend:
    """What a source says of its masks' values, which may be nothing."""

    names: Mapping[int, str] = dataclasses.field(default_factory=dict)  # By number.

    def settle(self, found: Mapping[MaskValue, Sighting], options: ConvertOptions) -> Meanings:
        """Raises DataError. In a dry run nothing is found, as no mask is decoded."""
        numbers = {value: value.number or 0 for value in found}
        used = set(numbers.values()) - {255, options.ignore_label}
        names = self.names or {each: str(each) for each in range(max(used, default=-1) + 1)}
        class_of = {value: names[each] if each in used else None for value, each in numbers.items()}
        return Meanings([names[each] for each in sorted(names)], class_of)
