"""Settles which class each value of a dataset's masks stands for."""

from __future__ import annotations

import collections
import dataclasses
import json
import re
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, cast

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.sources.class_names import is_background
from pixelgate.sources.guesses import Guess, Guesses, undecided
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.rules import NONE
from pixelgate.sources.targets import mask_marks
from pixelgate.sources.targets.mask_marks import LARGEST_SMALL_ID, Mark, ValueOccurrence
from pixelgate.sources.targets.masks import BLACK, CLASSES, OBJECTS, Colour, MaskValue, colour_of

VOC_IDS = range(21)
_NO_CLASS = re.compile(r"_*(void|ignored?|unlabell?ed|unknown|border|boundary)_*", re.IGNORECASE)
_NUMERAL, _HEX = re.compile(r"0|-?[1-9][0-9]{0,18}"), re.compile("#[0-9a-fA-F]{6}")
_MOST_STRAY_SHARE = 0.01  # Of the masks. A colour that is in more of them is a class.
_SCHEMA = "the schema"
_Found = Mapping[MaskValue, ValueOccurrence]


def _voc_colour(number: int) -> Colour:
    """VOC's colour for a number, whose bits are dealt to red, green and blue from the top."""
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
    guesses: Guesses = MappingProxyType({})  # They keep these meanings when masks are added.


@dataclasses.dataclass(frozen=True)
class Legend:
    """What a source says of its masks' values, which may be nothing."""

    names: Mapping[int, str] = dataclasses.field(default_factory=dict)  # By number.
    colours: Mapping[Colour, int] = dataclasses.field(default_factory=dict)  # To their numbers.
    origin: str = "the class list"  # For messages.
    is_exact: bool = False  # Whether each value is known to be an id of `names`, or 255.

    def or_else(self, classes: Sequence[str]) -> Legend:
        """Where the source names no class, a curated schema's classes say what each value is."""
        if self.names or not classes:
            return self
        names, origin = dict(enumerate(classes)), _SCHEMA
        if all(map(_NUMERAL.fullmatch, classes)):
            return Legend({int(name): name for name in classes}, origin=origin)
        if all(map(_HEX.fullmatch, classes)):
            return Legend(names, {from_hex(name): at for at, name in names.items()}, origin)
        return Legend(names, origin=origin)

    def settle(self, found: _Found, options: ConvertOptions) -> Meanings:
        """Obeys `class_names`, and raises DataError where a guess is not sure.

        In a dry run nothing is found, as no mask is decoded.
        """
        return _LegendResolver(self, found, options).meanings()


class _LegendResolver:
    """Turns each value into a number or a colour, each colour into a number, and that into a name.

    `class_names` may speak at each step. Its keys are the list's names, colours or numbers. Its
    values are names, numerals, which stand for the class of that id, or NONE for "ignore".
    """

    def __init__(self, legend: Legend, found: _Found, options: ConvertOptions) -> None:
        self._legend, self._found, self._options = legend, found, options
        self._warnings = list(mask_marks.rescaled(found))
        self._guessed: dict[str, str] = {}
        self._ids = {name: id_ for id_, name in legend.names.items()}
        self._by_colour: dict[Colour, str] = {}
        self._by_number: dict[int, str] = {}
        self._renames: dict[str, str] = {}
        for key, name in options.class_names.items():
            if key not in self._ids and _HEX.fullmatch(key):
                is_drafted = name == key or (_NUMERAL.fullmatch(name) and name not in self._ids)
                if not (is_drafted and from_hex(key) in legend.colours):  # A later table wins.
                    self._by_colour[from_hex(key)] = name
            elif key not in self._ids and _NUMERAL.fullmatch(key):
                self._by_number[int(key)] = name
            else:
                self._renames[key] = name

    def meanings(self) -> Meanings:
        ignored, keys = self._options.ignore_label, self._keys()
        numbers = {key for key in keys.values() if isinstance(key, int)}
        if self._found and ignored is not None and ignored not in numbers:
            self._warnings.append(_never_occurs(ignored, numbers))
        plainest_first = sorted(keys, key=lambda value: self._found[value].most_values)
        seen = {
            key: self._found[value]
            for value in plainest_first
            if isinstance(key := keys[value], int) and key != ignored
        }
        names = self._names(seen)
        # An ignored class keeps its place, unless it is the last, so that no other id moves.
        last = max((number for number, name in names.items() if name), default=None)
        classes = [names[number] for number in sorted(names) if not number == ignored == last]
        if not self._legend.is_exact:
            classes += [x for x in self._by_colour.values() if isinstance(self._key(x), str)]

        def name_of(key: int | str) -> str | None:
            name = key if isinstance(key, str) else NONE if key == ignored else names.get(key, NONE)
            return self._renames.get(name, name) or None

        return Meanings(
            list(dict.fromkeys(filter(None, map(name_of, classes)))),
            {value: name_of(key) for value, key in keys.items()},
            self._warnings,
            self._guesses(),
        )

    def _guesses(self) -> Guesses:
        stated = self._options.class_names
        if not (new := {key: name for key, name in self._guessed.items() if key not in stated}):
            return {}
        reason = 'The class of each value in the masks. A number is an id, and "" is no class.'
        return {"class_names": Guess({**stated, **new}, reason)}

    def _keys(self) -> Mapping[MaskValue, int | str]:
        """Each value's number, or the name that its colour is stated to have."""
        legend, found = self._legend, self._found
        if legend.is_exact:
            return {value: value.number or 0 for value in found}
        marks: Mapping[MaskValue, Mark] = mask_marks.marks_of(found, legend.colours)
        known = {*legend.names, *legend.colours, *self._by_number, *self._by_colour}
        is_objects = self._options.mask_values == OBJECTS
        is_sharp = not any(value.is_lossy for value in found)
        if not (is_sharp and (is_objects or known.issuperset(marks.values()))):
            marks, warnings = mask_marks.without_blends(marks, found)
            self._warnings += warnings
            is_sharp = not warnings
        if is_objects:
            return self._as_objects(marks)
        if colours := {value: mark for value, mark in marks.items() if isinstance(mark, tuple)}:
            keys = self._keys_of_colours(colours)
            return {value: keys[colour] for value, colour in colours.items()}
        numbers = cast(Mapping[MaskValue, int], marks)
        return self._keys_of_palettes(numbers) if is_sharp else numbers

    def _key(self, name: str) -> int | str:
        return self._ids.get(name, int(name) if _NUMERAL.fullmatch(name) else name)

    def _as_objects(self, marks: Mapping[MaskValue, Mark]) -> dict[MaskValue, int]:
        if not self._legend.names:
            self._legend = Legend({0: "background", 1: "object"})
        if marks and {0, BLACK}.isdisjoint(marks.values()):
            raise DataError("--mask-values objects needs a background of 0 or black; leave it out.")
        kept: dict[Mark, int] = {0: 0, BLACK: 0}
        beside = (self._found[x].most_values for x, mark in marks.items() if mark == IGNORE)
        if max(beside, default=0) > 2 and IGNORE - 1 not in marks.values():  # It counts no object.
            kept[IGNORE] = IGNORE
        if (ignored := self._options.ignore_label) is not None:
            kept[ignored] = ignored
        return {value: kept.get(mark, 1) for value, mark in marks.items()}

    def _keys_of_palettes(self, numbers: Mapping[MaskValue, int]) -> dict[MaskValue, int | str]:
        """Notes the colours, which alone tell if a later mask's palette has another order."""
        keys: dict[MaskValue, int | str] = dict(numbers)
        stated = self._by_colour if mask_marks.are_listed(numbers, self._by_colour) else {}
        new = set()
        for value, number in numbers.items():
            if value.colour and value.colour not in stated:
                new.add((number, value.colour))
            elif value.colour:
                keys[value] = self._key(name := stated[value.colour])
                if keys[value] == name and not self._legend.names:  # It keeps its index as its id.
                    keys[value], self._by_number[number] = number, name
        colours = {colour for _, colour in new}
        are_telling = len(colours) == len(new) and not all(map(mask_marks.is_grey, colours))
        if are_telling and not self._legend.names:
            self._guessed |= {as_hex(colour): str(number) for number, colour in sorted(new)}
        return keys

    def _keys_of_colours(self, colours: Mapping[MaskValue, Colour]) -> dict[Colour, int | str]:
        legend, distinct = self._legend, set(colours.values())
        new = sorted(distinct - self._by_colour.keys())
        keys = {colour: self._key(name) for colour, name in self._by_colour.items()}
        are_ids = all(VOC_COLOURS.get(colour) == key for colour, key in keys.items())
        if legend.colours or (legend.names and keys and not are_ids):
            known = {_voc_colour(IGNORE): IGNORE, **legend.colours, **keys}
            return known | self._strays({x: c for x, c in colours.items() if c not in known})
        if are_ids and set(map(VOC_COLOURS.get, new)) <= {*(legend.names or VOC_IDS), IGNORE}:
            guessed = {colour: VOC_COLOURS[colour] for colour in new}
        elif BLACK in distinct and len(distinct) == 2 and set(legend.names) == {0, 1}:
            guessed = {colour: int(colour != BLACK) for colour in new}
        elif legend.names:
            line = self._line(dict.fromkeys(map(as_hex, new), "CLASS"))
            raise undecided(
                f"The masks are in colour, and {legend.origin} gives no colours.",
                {
                    "To say which class has which": line,
                    "To name each class by its colour": "class_list: none",
                },
            )
        else:
            return self._named_by_colour(new)
        self._guessed |= {as_hex(colour): str(id_) for colour, id_ in guessed.items()}
        return keys | guessed

    def _named_by_colour(self, new: Sequence[Colour]) -> dict[Colour, int | str]:
        """Each colour's number. New ones follow the stated, and --ignore-label counts from 0."""
        self._guessed |= {as_hex(colour): as_hex(colour) for colour in new}
        stated = self._by_colour | {colour: as_hex(colour) for colour in new}
        if unnamed := list(filter(_HEX.fullmatch, stated.values())):
            message = f"No table names the masks' colours, so each is a class: {listed(unnamed)}."
            fix = "name them under `class_names` in the plan."
            self._warnings.append(Finding(Code.NO_CLASS_NAMES, message, fix))
        if any(map(_NUMERAL.fullmatch, stated.values())):
            self._by_colour = stated
            return {colour: self._key(name) for colour, name in stated.items()}
        self._by_colour, self._by_number = {}, dict(enumerate(stated.values()))
        return {colour: number for number, colour in enumerate(stated)}

    def _strays(self, colours: Mapping[MaskValue, Colour]) -> dict[Colour, int | str]:
        """Ignores the colours that no table has, if they are specks in a few masks of many."""
        if not colours:
            return {}
        masks: collections.Counter[Colour] = collections.Counter()
        for value, occurrence in self._found.items():
            masks[colour_of(value)] += occurrence.masks
        strays, first = sorted(set(colours.values())), self._found[next(iter(colours))].first
        problem = (
            f"The masks hold colours that {self._legend.origin} lacks: "
            f"{listed(map(as_hex, strays))}, first in that of {first!r}."
        )
        is_rare = max(masks[each] for each in strays) <= _MOST_STRAY_SHARE * max(masks.values())
        if not (is_rare and all(value.is_thin for value in colours)):
            lines = [self._line(dict.fromkeys(map(as_hex, strays), x)) for x in ("CLASS", NONE)]
            raise undecided(problem, {"If they are classes": lines[0], "To ignore them": lines[1]})
        message = f"{problem} They are specks, and were ignored."
        fix = "name any that is a class under `class_names` in the plan."
        self._warnings.append(Finding(Code.GUESSED_MASK_VALUES, message, fix, len(strays)))
        return dict.fromkeys(strays, NONE)

    def _names(self, seen: Mapping[int, ValueOccurrence]) -> dict[int, str]:
        """The names, by the numbers in the masks. One that is left out, or NONE, means "ignore"."""
        if self._legend.is_exact:
            return dict(self._legend.names)
        names = self._listed_names(seen) if self._legend.names else self._numerals(seen)

        def resolved(name: str) -> str:
            if name in self._ids or not _NUMERAL.fullmatch(name):
                return name
            stated = self._by_number.get(int(name), name)
            return names.get(int(name), name) if _NUMERAL.fullmatch(stated) else stated

        return names | {number: resolved(name) for number, name in self._by_number.items()}

    def _guess(self, names: Mapping[int, object]) -> None:
        new = {number: str(name) for number, name in names.items() if number not in self._by_number}
        self._by_number |= new
        self._guessed |= {str(number): name for number, name in new.items()}

    def _listed_names(self, seen: Mapping[int, ValueOccurrence]) -> dict[int, str]:
        legend = self._legend
        names = dict(sorted(legend.names.items()))
        if _NO_CLASS.fullmatch(names.get(IGNORE, "")):
            del names[IGNORE]
        lacks_background = min(names, default=0) == 1 or (len(names) == 1 and not legend.colours)
        if lacks_background and not any(map(is_background, names.values())):
            names = {0: "background"} | {max(number, 1): name for number, name in names.items()}
        self._by_number = {  # An id that the list lacks was drafted before there was a list.
            number: name
            for number, name in self._by_number.items()
            if not isinstance(id_ := self._key(name), int) or id_ in names
        }
        if lacking := sorted(seen.keys() - names.keys() - self._by_number.keys() - {IGNORE}):
            raise self._not_listed(lacking, seen, names)
        if IGNORE not in seen or IGNORE in {*legend.names, *self._by_number} or legend.colours:
            return names
        if set(seen) <= {0, IGNORE} and len(names) == 2:
            ids = sorted(names, key=lambda id_: not is_background(names[id_]))
            self._guess(dict(zip((0, IGNORE), ids, strict=True)))
        elif legend.origin != _SCHEMA:
            self._ignore_255(seen)
        return names

    def _not_listed(
        self, lacking: Sequence[int], seen: Mapping[int, ValueOccurrence], names: Mapping[int, str]
    ) -> DataError:
        first, origin = lacking[0], self._legend.origin
        choices: dict[str, str | tuple[str, object]] = {}
        if len(seen) == len(names) and min(seen.keys() - {0}) > LARGEST_SMALL_ID + len(names):
            in_order = zip(map(str, sorted(seen)), names.values(), strict=True)
            choices["If these grey levels are its classes in order"] = self._line(dict(in_order))
        else:
            choices[f"If {first} marks pixels of no class"] = ("ignore_label", first)
            if lacking == [len(names)] and min(names) == 0 and origin != _SCHEMA:
                choices["If the list lacks the background"] = ("first_id", 1)
            choices["If it is another class"] = self._line({str(first): "CLASS"})
        return undecided(
            f"The masks hold {listed(lacking)}, first in that of {seen[first].first!r}, but "
            f"{origin} names only {min(names)} to {max(names)}.",
            choices,
        )

    def _numerals(self, seen: Mapping[int, ValueOccurrence]) -> dict[int, str]:
        """Names for the numbers in masks that have no class list."""
        if not (new := sorted(seen.keys() - self._by_number.keys())):
            return {}
        if new[0] < 0:
            raise undecided(
                f"The masks hold {new[0]}, first in that of {seen[new[0]].first!r}.",
                {
                    "If it marks pixels of no class": ("ignore_label", new[0]),
                    "If it is a class": self._line({str(new[0]): "CLASS"}),
                },
            )
        if not self._options.mask_values and mask_marks.number_objects(self._found):
            raise objects_or_classes("Each mask counts 1, 2, 3 and so on, to an end of its own.")
        ids = set(seen) - {IGNORE}
        count = max(ids, default=0) + 1
        if count > max(LARGEST_SMALL_ID + 1, min(3 * len(ids), IGNORE)):
            self._guess({number: number for number in new})  # Among grey levels, 255 is a class.
            return {}
        if IGNORE in new and count == 1:
            self._guess({0: 0, IGNORE: 1})
        elif IGNORE in new:
            self._ignore_255(seen)
        return {number: str(number) for number in range(count)}

    def _ignore_255(self, seen: Mapping[int, ValueOccurrence]) -> None:
        """Takes 255 for "ignore" if a mask has it beside the classes, and not in place of one."""
        if set(seen) <= {0, 1, IGNORE} and seen[IGNORE].most_values < 3:
            raise undecided(
                f"The masks hold only {listed(sorted(seen))}, and 255 may mark a class, as in that "
                f"of {seen[IGNORE].first!r}.",
                {
                    "If it is the class 1": self._line({str(IGNORE): "1"}),
                    "If it marks pixels of no class": ("ignore_label", IGNORE),
                },
            )
        self._guess({IGNORE: NONE})

    def _line(self, names: Mapping[str, str]) -> str:
        """A line for the plan, with what it states already."""
        every = {**self._options.class_names, **names}
        return f"class_names: {json.dumps(every, ensure_ascii=False)}"


def objects_or_classes(problem: str) -> DataError:
    return undecided(
        problem,
        {
            "If the values number objects of one class": ("mask_values", OBJECTS),
            "If they are classes": ("mask_values", CLASSES),
        },
    )


def _never_occurs(ignored: int, numbers: Collection[int]) -> Finding:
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
