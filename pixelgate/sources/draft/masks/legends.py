"""Drafts what the masks' values mean: their class list or colour table, or that they are none."""

from __future__ import annotations

import collections
import contextlib
import functools
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from pixelgate.core import files
from pixelgate.core.errors import listed
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.sources.class_names import ClassNames, is_class_list, read_class_names
from pixelgate.sources.draft.class_lists import class_lists_among, fit_class_list
from pixelgate.sources.draft.masks.search import spread
from pixelgate.sources.draft.masks.words import names_instances
from pixelgate.sources.guesses import Draft, prefer, undecided
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.colour_tables import read_colour_table
from pixelgate.sources.read.masks import (
    folder_of,
    outside_folder,
    root_of_class_list,
    stem_of,
    with_parents,
)
from pixelgate.sources.rules import NONE
from pixelgate.sources.survey import Survey
from pixelgate.sources.targets.legend import Legend, as_hex, objects_or_classes
from pixelgate.sources.targets.mask_files import MaskFile
from pixelgate.sources.targets.mask_marks import Mark, marks_of
from pixelgate.sources.targets.masks import CLASSES, OBJECTS
from pixelgate.sources.text import tidy

_TABLE_NAME = re.compile(
    r".*(class|label|colou?r|palette|legend|meta|config).*\.(csv|tsv|txt|json)|dataset\.json",
    re.IGNORECASE,
)
_MAX_BYTES = 1 << 20
_MOST_IN_A_FOLDER = 8  # More are files about one image each.
_SAMPLES, _MOST_SAMPLES, _FEWEST_MARKED = 16, 300, 8
_TRIMAP = {1, 2, 3}
_VOC_NAMES = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip
_VOC_MASK = re.compile(r"(.*/)?SegmentationClass\w*/20(0[7-9]|1[0-2])_\d{6}\.png")
_OBJECT_NAME = re.compile(r"<name>\s*(.*?)\s*</name>")


class _MaskSample:
    """What a few of the masks hold, and what the XML files of their images' boxes name."""

    def __init__(self, survey: Survey, masks: Mapping[str, MaskFile], options: ConvertOptions):
        self._survey, self._options = survey, options
        self.masks = masks  # By image.
        self.marks_in = functools.cache(self._find_marks)

    def _find_marks(self, image: str) -> set[Mark]:
        with contextlib.suppress(DamagedImageError):
            marks = marks_of(self.masks[image].pixels(self._options).values.values(), ())
            return set(marks.values()) - {IGNORE, self._options.ignore_label}
        return set()

    def ids_in(self, image: str) -> set[int]:
        return {mark for mark in self.marks_in(image) if isinstance(mark, int)}

    def ids(self, count: int = _SAMPLES) -> Iterator[set[int]]:
        return map(self.ids_in, spread(list(self.masks), count))

    @functools.cached_property
    def with_objects(self) -> list[tuple[set[int], set[str]]]:
        """For masks that mark something, their ids and the names of their images' boxes."""
        documents = {stem_of(x.name): x.name for x in self._survey.others(".xml") if x.size > 0}
        found = []
        for image in spread([x for x in self.masks if stem_of(x) in documents], _SAMPLES):
            xml = files.read(self._survey.path(documents[stem_of(image)]), _MAX_BYTES)
            if ids := self.ids_in(image) - {0}:
                found.append((ids, set(_OBJECT_NAME.findall(xml.decode(errors="replace")))))
        return found


def draft_legend(survey: Survey, masks: Mapping[str, MaskFile], draft: Draft, origin: str) -> None:
    """Drafts the classes of `masks`, by image, of the set called `origin`. Raises DataError."""
    sample, stated = _MaskSample(survey, masks, draft.options), draft.options.class_list
    if stated == NONE:
        return
    tables, lists = _files_near(survey, {folder_of(x.name) for x in masks.values()}, draft.options)
    if stated:
        root = root_of_class_list(survey, draft.options)
        if read_colour_table(root, stated, draft.options.encoding):
            return
        lists = class_lists_among(root, (), draft.options)
    elif own := [each for each in lists if not _names_other_things(each, sample, draft.options)]:
        lists = own
    elif lists and not tables:
        reason = f"{tidy(lists[0].file)} names the images' objects, but not by the masks' values."
        draft.guess("class_list", NONE, reason)
        return
    if tables:
        _draft_colours(draft, tables, lists)
    elif lists:
        _draft_list(draft, lists, sample)
    elif _has_vocs_ids(sample):
        names = {str(id_): name for id_, name in enumerate(_VOC_NAMES)} | {str(IGNORE): NONE}
        draft.guess("class_names", names, "The masks have the ids of Pascal VOC's classes.")
    elif names_instances(origin) and not (draft.options.mask_values or draft.options.class_names):
        _require_few_values(draft, sample, origin)


def _files_near(
    survey: Survey, folders: Collection[str], options: ConvertOptions
) -> tuple[dict[str, Legend], list[ClassNames]]:
    """Colour tables and class lists. Those in the masks' folders or above them win."""
    if outside := outside_folder(survey, options):
        with contextlib.closing(Survey(outside)) as own:
            if any(found := _read_all(own.root, _candidates(own), options)):
                return found
    above = {parent for folder in folders for parent in with_parents(folder)}
    names = _candidates(survey)
    found = _read_all(survey.root, [x for x in names if folder_of(x) in above], options)
    return found if any(found) else _read_all(survey.root, [*filter(is_class_list, names)], options)


def _candidates(survey: Survey) -> list[str]:
    named = [
        name
        for _, name, size in survey.others()
        if 0 < size <= _MAX_BYTES
        and (is_class_list(name) or _TABLE_NAME.fullmatch(posixpath.basename(name)))
    ]
    counts = collections.Counter(map(folder_of, named))
    return [name for name in named if counts[folder_of(name)] <= _MOST_IN_A_FOLDER]


def _read_all(
    root: str, names: Sequence[str], options: ConvertOptions
) -> tuple[dict[str, Legend], list[ClassNames]]:
    tables = {x: table for x in names if (table := read_colour_table(root, x, options.encoding))}
    lists = (read_class_names(root, x, options.encoding) for x in names if x not in tables)
    return tables, [x for x in lists if x and (is_class_list(x.file) or x.is_numbered)]


def _names_other_things(names: ClassNames, sample: _MaskSample, options: ConvertOptions) -> bool:
    """Whether masks of foreground and background lie beside a list of their boxes' classes."""
    if options.mask_values == OBJECTS:
        return len(names.by_id.keys() - {0}) > 1
    agree = [
        not named.isdisjoint(map(names.by_id.get, ids))
        for ids, named in sample.with_objects
        if not named.isdisjoint(names.by_id.values())
    ]
    are_alike = all(ids <= _TRIMAP for ids, _ in sample.with_objects)
    return are_alike and 4 * agree.count(False) > len(agree)


def _draft_list(draft: Draft, lists: Sequence[ClassNames], sample: _MaskSample) -> None:
    ids = set().union(*sample.ids())
    lists = prefer(list(lists), lambda each: ids - {0} <= each.by_id.keys())
    listed_ids = set.intersection(*(set(each.by_id) for each in lists))
    # The sample may lack some ids, so lists must agree on all, unless they are not counted from 0.
    is_shifted = 0 not in ids and max(ids, default=0) == max(listed_ids, default=0) + 1
    is_shifted |= draft.options.first_id is not None
    fit_class_list(draft, lists, ids if is_shifted else listed_ids, usual_first=0)
    if len(lists) > 1 and not draft.options.class_list:
        raise _disagreement([each.file for each in lists])
    if not draft.options.class_list:  # Then the whole of the masks will show what does not fit.
        draft.guess("class_list", lists[0].file, "It lies with the masks.")
    if not (draft.stated.class_list or draft.options.class_names):
        _require_its_ids(next(x for x in lists if x.file == draft.options.class_list), sample)


def _require_its_ids(names: ClassNames, sample: _MaskSample) -> None:
    """Refuses a list for masks of mere foreground, where every object would get its first class."""
    found = set[int]()
    for count in (_SAMPLES, _MOST_SAMPLES):
        marked = 0
        for ids in sample.ids(count):
            found |= ids - {0}
            marked += bool(ids - {0})
            if not found <= _TRIMAP or 2 * len(found) > len(names.by_id.keys() - {0}):
                return
    if marked >= _FEWEST_MARKED and found == set(range(1, len(found) + 1)):
        raise undecided(
            f"{tidy(names.file)} names {len(names.by_id):,} classes, but {marked:,} masks from all "
            f"over the source mark objects only as {listed(sorted(found))}.",
            {
                "If those are ids of its classes": ("class_list", names.file),
                "If the masks only tell objects from the background": "class_list: none",
            },
        )


def _draft_colours(draft: Draft, tables: Mapping[str, Legend], lists: Sequence[ClassNames]) -> None:
    """Drafts a colour table, and any class list that gives the ids of its classes."""
    file, table = next(iter(tables.items()))
    names = lists[0].by_id if lists else table.names
    if (
        any(each.by_id != names for each in lists)
        or any(each.colours != table.colours for each in tables.values())
        or any(set(each.names.values()) - set(names.values()) for each in tables.values())
    ):
        if draft.options.class_list:
            return
        raise _disagreement([*tables, *(each.file for each in lists)])
    if names == table.names and not draft.options.class_list:
        draft.guess("class_list", file, "It gives each class a colour.")
    else:
        colours = {as_hex(colour): table.names[id_] for colour, id_ in table.colours.items()}
        draft.guess("class_list", lists[0].file, f"It gives the ids of {tidy(file)}'s classes.")
        draft.guess("class_names", colours, f"{tidy(file)} gives these colours.")


def _disagreement(names: Sequence[str]) -> Exception:
    return undecided(
        f"{listed(map(tidy, names))} name the masks' classes differently.",
        {f"If {tidy(name)} describes the masks": ("class_list", name) for name in names},
    )


def _has_vocs_ids(sample: _MaskSample) -> bool:
    """Whether masks use VOC's ids: they must be its own files, or agree with their XML."""
    if all(_VOC_MASK.fullmatch(mask.name) for mask in sample.masks.values()):
        return True
    return bool(sample.with_objects) and all(
        ids <= {id_ for id_, name in enumerate(_VOC_NAMES) if name in named}
        for ids, named in sample.with_objects
    )


def _require_few_values(draft: Draft, sample: _MaskSample, origin: str) -> None:
    if draft.options.masks:
        draft.guess("mask_values", CLASSES, "--masks names them as masks of classes.")
    elif len(set().union(*map(sample.marks_in, spread(list(sample.masks), _SAMPLES)))) > 2:
        raise objects_or_classes(f"The masks in {tidy(origin)} seem to number objects.")
