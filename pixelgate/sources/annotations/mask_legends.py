"""Finds the class list or the colour table that belongs to some masks."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from pixelgate.core import files
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.fields.mask import MAX_MASK_CLASSES
from pixelgate.sources.annotations import mask_search
from pixelgate.sources.annotations.colour_tables import read_colour_table
from pixelgate.sources.annotations.mask_words import folder_of
from pixelgate.sources.class_names import is_class_list, read_class_names
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Entry, Survey
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.text import decode, tidy

_TABLE_NAME = re.compile(
    r".*(class|label|colou?r|palette|legend|meta|config).*\.(csv|tsv|txt|json)|dataset\.json",
    re.IGNORECASE,
)
_MAX_BYTES = 1 << 20
_MOST_IN_A_FOLDER = 8  # More are files about one image each.


class Listing(NamedTuple):
    legend: Legend
    files: Sequence[str] = ()
    warnings: Sequence[Finding] = ()


def find_legend(survey: Survey, folders: Collection[str], options: ConvertOptions) -> Listing:
    """Files in the masks' `folders` or above them win. Raises DataError if they disagree."""
    above = {"", *(parent for folder in folders for parent in _with_parents(folder))}
    entries = _candidates(survey)
    near = [entry for entry in entries if folder_of(entry.name) in above]
    found = _outside(survey, options) or _read_all(survey, near, options)
    if not found:
        found = _read_all(survey, [each for each in entries if is_class_list(each.name)], options)
    if not found:
        return Listing(Legend())
    legend = _agreed([each.legend for each in found])
    if len(legend.names) > MAX_MASK_CLASSES + 1:  # One may be ignored.
        raise DataError(
            f"{legend.origin} names {len(legend.names):,} classes, but a mask holds at most "
            f"{MAX_MASK_CLASSES}; merge or drop some."
        )
    return Listing(legend, [name for each in found for name in each.files], found[0].warnings)


def _with_parents(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = folder_of(folder)


def _outside(survey: Survey, options: ConvertOptions) -> list[Listing]:
    """Masks that lie outside the source may have their list with them."""
    folder = mask_search.folder_in_flag(survey, options.masks) if options.masks else None
    if folder is None or mask_search.place_in(survey, folder) is not None:
        return []
    with contextlib.closing(Survey(folder)) as own:
        return [each._replace(files=()) for each in _read_all(own, _candidates(own), options)]


def _candidates(survey: Survey) -> list[Entry]:
    named = [
        entry
        for entry in survey.others()
        if 0 < entry.size <= _MAX_BYTES
        and (is_class_list(entry.name) or _TABLE_NAME.fullmatch(posixpath.basename(entry.name)))
    ]
    counts = collections.Counter(folder_of(entry.name) for entry in named)
    return [entry for entry in named if counts[folder_of(entry.name)] <= _MOST_IN_A_FOLDER]


def _read_all(survey: Survey, entries: Sequence[Entry], options: ConvertOptions) -> list[Listing]:
    return [found for entry in entries if (found := _read(survey, entry.name, options))]


def _read(survey: Survey, name: str, options: ConvertOptions) -> Listing | None:
    text = decode(files.read(survey.path(name)), name, options.encoding)
    if legend := read_colour_table(text.content, name):
        return Listing(legend, [name], text.warnings)
    names = read_class_names(survey.root, name, options.encoding)
    if names and (is_class_list(name) or names.is_numbered):
        return Listing(Legend(names.by_id, origin=tidy(name)), [name], names.warnings)
    return None


def _agreed(legends: Sequence[Legend]) -> Legend:
    """A class list may give the ids of the classes to which a table gives colours."""
    tables = [legend for legend in legends if legend.colours]
    lists = [legend for legend in legends if not legend.colours] or tables
    numbers = {name: number for number, name in lists[0].names.items()}
    if (
        any(legend.names != lists[0].names for legend in lists)
        or any(table.colours != tables[0].colours for table in tables)
        or any(name not in numbers for table in tables for name in table.names.values())
    ):
        raise DataError(
            f"{listed(legend.origin for legend in legends)} name the masks' classes differently; "
            "keep only the one that describes these masks."
        )
    colours = {
        colour: numbers[table.names[number]]
        for table in tables
        for colour, number in table.colours.items()
    }
    return dataclasses.replace(lists[0], colours=colours)
