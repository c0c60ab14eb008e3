"""Settles which class each value of a dataset's masks stands for."""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, cast

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.targets import mask_marks
from pixelgate.sources.targets.mask_marks import BLACK, LARGEST_SMALL_ID, Colour, Mark, Sighting
from pixelgate.sources.targets.masks import MaskValue

VOC_IDS = range(21)
_NO_CLASS = re.compile(r"_*(void|ignored?|unlabell?ed|unknown|border|boundary)_*", re.IGNORECASE)
_MOST_STRAY_SHARE = 0.01  # Of the masks. A colour that is in more of them is a class.
_SCHEMA = "the schema"
_HOW_TO_NAME = "put a class list or a colour table beside the masks (docs/masks.md)"


def _voc_colour(number: int) -> Colour:
    """The number's bits are dealt to red, green and blue in turn, from their highest bit down."""
    red, green, blue = (
        sum((number >> (3 * place + channel) & 1) << (7 - place) for place in range(3))
        for channel in range(3)
    )
    return red, green, blue


VOC_COLOURS = {_voc_colour(number): number for number in range(256)}


class Meanings(NamedTuple):
    classes: Sequence[str]  # In the order of their ids.
    class_of: Mapping[MaskValue, str | None]  # For each value found. None is "ignore".
    warnings: Sequence[Finding] = ()


@dataclasses.dataclass(frozen=True)
class Legend:
    """What a source says of its masks' values, which may be nothing."""

    names: Mapping[int, str] = dataclasses.field(default_factory=dict)  # By number.
    colours: Mapping[Colour, int] = dataclasses.field(default_factory=dict)  # To their numbers.
    origin: str = "the class list"  # For messages.
    instances: str = ""  # What --masks takes for them, if their names say that they number objects.

    def or_else(self, classes: Sequence[str]) -> Legend:
        """Where the source names no class, a curated schema's classes say what each value is."""
        if self.names or not classes:
            return self
        names, origin = dict(enumerate(classes)), _SCHEMA
        if all(re.fullmatch(r"-?\d+", name) for name in classes):
            return Legend({int(name): name for name in classes}, origin=origin)
        if all(re.fullmatch("#[0-9a-f]{6}", name) for name in classes):
            return Legend(names, {from_hex(name): at for at, name in names.items()}, origin)
        return Legend(names, origin=origin)

    def settle(self, found: Mapping[MaskValue, Sighting], options: ConvertOptions) -> Meanings:
        """Raises DataError. In a dry run nothing is found, as no mask is decoded."""
        marks: Mapping[MaskValue, Mark] = mask_marks.marks_of(found, self.colours)
        warnings: list[Finding] = []
        is_listed = all(mark in self.names or mark in self.colours for mark in marks.values())
        if not is_listed or any(value.is_lossy for value in found):
            marks, warnings = mask_marks.without_blends(marks, found)
        if self.instances and not self.names and len(set(marks.values()) - {IGNORE}) > 2:
            raise DataError(
                f"The masks in {self.instances} seem to number objects, and not classes. Give each "
                "object its class's value or, if the values are classes, give "
                f"{shell_flag('--masks', self.instances)}."
            )
        legend, numbers = self, cast(Mapping[MaskValue, int], marks)
        if colours := {value: mark for value, mark in marks.items() if isinstance(mark, tuple)}:
            legend = self._for_colours(set(colours.values()), warnings)
            numbers = legend._numbers_of(colours, found, warnings)

        ignored = options.ignore_label
        if found and ignored is not None and ignored not in numbers.values():
            warnings.append(_never_occurs(ignored, set(numbers.values())))
        seen = {number: found[value] for value, number in numbers.items() if number != ignored}
        names = legend._names_for(seen, warnings) if legend.names else _numerals(seen, warnings)
        # An ignored class keeps its place, unless it is the last, so that no other id moves.
        last = max(names, default=None)
        classes = [names[number] for number in sorted(names) if not number == ignored == last]
        class_of = {
            value: None if number == ignored else names.get(number)
            for value, number in numbers.items()
        }
        return Meanings(classes, class_of, warnings)

    def _for_colours(self, colours: set[Colour], warnings: list[Finding]) -> Legend:
        """A legend that has a colour table, made up if need be."""
        if self.colours:
            return self
        ids = {VOC_COLOURS.get(colour) for colour in colours} - {IGNORE}
        if ids.issubset(self.names or VOC_IDS):
            message = "The masks' colours are those of VOC's colour map, and were read as its ids."
            warnings.append(Finding(Code.GUESSED_MASK_VALUES, message, f"if not, {_HOW_TO_NAME}."))
            return dataclasses.replace(self, colours=VOC_COLOURS)
        numbers = {colour: number for number, colour in enumerate(sorted(colours))}
        if BLACK in colours and len(colours) == 2 and set(self.names) == {0, 1}:
            return dataclasses.replace(self, colours=numbers)
        names = {number: as_hex(colour) for colour, number in numbers.items()}
        cause = f"{self.origin} gives no colours" if self.names else "no table names them"
        warnings.append(
            Finding(
                Code.NO_CLASS_NAMES,
                f"The masks are in colour and {cause}, so each colour is a class: "
                f"{listed(names.values())}.",
                "put a table with the columns name,r,g,b beside the masks, as class_dict.csv.",
            )
        )
        return Legend(names, numbers)

    def _numbers_of(
        self,
        colours: Mapping[MaskValue, Colour],
        found: Mapping[MaskValue, Sighting],
        warnings: list[Finding],
    ) -> dict[MaskValue, int]:
        """A stray colour in a few masks of many is ignored."""
        known = {_voc_colour(IGNORE): IGNORE, **self.colours}
        masks: collections.Counter[Colour] = collections.Counter()
        for value, colour in colours.items():
            masks[colour] += found[value].masks
        if strays := sorted(masks.keys() - known.keys()):
            first = next(found[value].first for value in colours if colours[value] == strays[0])
            problem = (
                f"The masks hold colours that {self.origin} lacks: {listed(map(as_hex, strays))}, "
                f"first in that of {first!r}."
            )
            if max(masks[each] for each in strays) > _MOST_STRAY_SHARE * max(masks.values()):
                raise DataError(f"{problem} Add each to {self.origin}.")
            message, fix = f"{problem} They are rare, and were ignored.", "add any that is a class."
            warnings.append(Finding(Code.GUESSED_MASK_VALUES, message, fix, len(strays)))
        return {value: known.get(colour, IGNORE) for value, colour in colours.items()}

    def _names_for(self, seen: Mapping[int, Sighting], warnings: list[Finding]) -> dict[int, str]:
        """By the numbers in the masks. One that is left out means "ignore"."""
        names = dict(sorted(self.names.items()))
        is_two_level = seen.keys() - {0} == {IGNORE} and IGNORE not in names and not self.colours
        if _NO_CLASS.fullmatch(names.get(IGNORE, "")):
            del names[IGNORE]
        lacks_background = min(names, default=0) == 1 or (is_two_level and len(names) == 1)
        if lacks_background and "background" not in names.values():
            names = {0: "background"} | {max(number, 1): name for number, name in names.items()}
        if is_two_level and len(names) == 2:
            return dict(zip((0, IGNORE), names.values(), strict=True))
        lacking = sorted(seen.keys() - names.keys() - {IGNORE})
        if not lacking:
            if IGNORE not in names and not self.colours and self.origin != _SCHEMA:
                _require_plain_255(seen)
            return names
        darkest = min(seen.keys() - {0}, default=0)
        if len(seen) == len(names) and darkest > LARGEST_SMALL_ID + len(names):  # Grey levels.
            warnings.append(_renumbered(seen, f"the classes of {self.origin}"))
            return dict(zip(sorted(seen), names.values(), strict=True))
        raise DataError(
            f"The masks hold {listed(lacking)}, first in that of {seen[lacking[0]].first!r}, but "
            f"{self.origin} names only {min(self.names)} to {max(self.names)}. "
            f"If {lacking[0]} marks pixels of no class, give --ignore-label {lacking[0]}. "
            "Otherwise add the missing class, which comes first if it is the background."
        )


def _numerals(seen: Mapping[int, Sighting], warnings: list[Finding]) -> dict[int, str]:
    """Names for the numbers in masks that have no class list."""
    if set(seen) - {0} == {IGNORE}:
        return {0: "0", IGNORE: "1"}
    ids = set(seen) - {IGNORE}
    count = max(ids, default=-1) + 1
    is_dense = count <= max(LARGEST_SMALL_ID + 1, min(3 * len(ids), IGNORE))
    if (lowest := min(ids, default=0)) < 0:
        raise DataError(
            f"The masks hold {lowest}, first in that of {seen[lowest].first!r}. If it marks pixels "
            f"of no class, give {shell_flag('--ignore-label', str(lowest))}; otherwise number the "
            "classes from 0."
        )
    if is_dense:
        _require_plain_255(seen)
        return {number: str(number) for number in range(count)}
    warnings.append(_renumbered(seen, f"the ids 0 to {len(seen) - 1}"))
    return {number: str(number) for number in seen}


def _require_plain_255(seen: Mapping[int, Sighting]) -> None:
    """255 is "ignore" only if a mask has it beside the classes, and not just in place of one."""
    if IGNORE in seen and set(seen) <= {0, 1, IGNORE} and seen[IGNORE].most_values < 3:
        raise DataError(
            f"The masks hold only {listed(sorted(seen))}, and 255 may mark a class, as in that of "
            f"{seen[IGNORE].first!r}. If so, write that class's id in its place; if it marks "
            "pixels of no class, give --ignore-label 255."
        )


def _renumbered(seen: Collection[int], result: str) -> Finding:
    message = f"The masks' values, {listed(sorted(seen), 8)}, were renumbered in order as {result}."
    if IGNORE in seen:
        message += ' Among such levels 255 was taken as a class, and not as "ignore".'
    fix = f"if one marks pixels of no class, name it, as in --ignore-label {max(seen)}."
    return Finding(Code.GUESSED_MASK_VALUES, message, fix)


def _never_occurs(ignored: int, numbers: set[int]) -> Finding:
    return Finding(
        Code.UNUSED_IGNORE_LABEL,
        f"No mask holds {ignored}, so --ignore-label {ignored} changed nothing.",
        f"leave it out, or give one of {listed(sorted(numbers), 12)}.",
    )


def as_hex(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


def from_hex(text: str) -> Colour:
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return red, green, blue
