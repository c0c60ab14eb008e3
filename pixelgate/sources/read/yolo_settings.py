"""Reads what lies round YOLO's labels: the splits of data.yaml, and the names of the classes."""

from __future__ import annotations

import dataclasses
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError
from pixelgate.sources import splits
from pixelgate.sources.class_names import ClassNames, is_class_list, read_class_names
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import box_files
from pixelgate.sources.read.gathering import Gathering
from pixelgate.sources.survey import Survey
from pixelgate.sources.text import decode, tidy
from pixelgate.sources.yaml_text import load_yaml

_MAX_BYTES = 1 << 20
_KEY = re.compile(r"""^\W*(names|train)["']?\s*:""", re.MULTILINE)
_USUAL_NAMES = ("data.yaml", "dataset.yaml", "obj.names", "classes.txt")


class YoloSettings(NamedTuple):
    file: str
    values: dict[str, Any]


def read_settings(survey: Survey, options: ConvertOptions) -> list[YoloSettings]:
    """Each data.yaml, under any name. One that is named so hides the others of its folder."""
    found = []
    for entries in box_files.by_folder(survey.others(".yaml", ".yml")).values():
        usual = [each for each in entries if posixpath.basename(each.name) in _USUAL_NAMES]
        for entry in usual or entries:
            if not _KEY.search(box_files.head(survey, entry, _MAX_BYTES)):
                continue
            content = files.read(survey.path(entry.name), _MAX_BYTES)
            text = decode(content, entry.name, options.encoding).content
            try:
                values = load_yaml(text)
            except ValueError as error:
                raise DataError(f"{tidy(entry.name)} is not YAML ({error}); correct it.") from None
            if isinstance(values, dict):
                found.append(YoloSettings(entry.name, values))
    return found


def class_lists(
    survey: Survey, settings: Sequence[YoloSettings], options: ConvertOptions
) -> list[ClassNames]:
    names = [each.file for each in settings if "names" in each.values]
    names += [
        name
        for _, name, size in survey.others()
        if size > 0 and (is_class_list(name) or name.endswith("darknet.labels"))
    ]
    read = (read_class_names(survey.root, name, options.encoding) for name in dict.fromkeys(names))
    return list(filter(None, read))


def nearest(folder: str, lists: Sequence[ClassNames]) -> list[ClassNames]:
    """The lists that a folder of labels goes by: a YAML file first, and then the nearest."""

    def score(names: ClassNames) -> tuple[bool, int, bool]:
        is_usual = posixpath.basename(names.file) in _USUAL_NAMES
        return names.file.endswith((".yaml", ".yml")), names.file.count("/"), is_usual

    above = [each for each in lists if _lies_in(folder, posixpath.dirname(each.file))] or lists
    best = max(map(score, above), default=None)
    return [each for each in above if score(each) == best]


def from_zero(names: ClassNames, ids: Collection[int] = ()) -> ClassNames:
    """The names counted from 0, as YOLO's are, where a label map and others count from 1."""
    if names.is_numbered and min(names.by_id) == 1 and (0 in ids or names.file.endswith(".pbtxt")):
        return dataclasses.replace(names, by_id=names.starting_at(0))
    return names


def add_splits(gathering: Gathering, settings: YoloSettings) -> None:
    survey, options = gathering.survey, gathering.options
    folders = survey.image_folders()
    lists = {entry.name: entry for entry in survey.others(".txt") if entry.size >= 0}
    for key, value in settings.values.items():
        split = splits.named_by(key)
        for path in value if isinstance(value, list) else [value]:
            if not (split and isinstance(path, str) and path not in ("", "null", "~")):
                continue
            for place in _places(path, settings):
                if place in lists:
                    text = box_files.read_list(survey, lists[place], options)
                    gathering.add_list(split, text, place, place)
                    break
                if inside := [each for each in folders if _lies_in(each, place)]:
                    images = (entry.name for each in inside for entry in survey.images(each))
                    gathering.splits.add(split, images, f"{place or '.'}/")
                    break
            else:
                message = f"Its {key} images are not in the source: {path!r}."
                fix = "add them, or correct the path."
                gathering.warn(Code.MISSING_FILES, message, fix, file=tidy(settings.file))


def plain_lists(gathering: Gathering) -> dict[str, str]:
    """The split of each image in Darknet's train.txt and the like, which are read as tables."""
    survey, options, lookup = gathering.survey, gathering.options, gathering.lookup
    return {
        image: split
        for entry in survey.others(".txt")
        if entry.size > 0
        and not lookup.has_name(entry.name[:-4])
        and (split := splits.named_by(posixpath.basename(entry.name)[:-4]))
        for line in box_files.read_list(survey, entry, options).splitlines()
        for image in lookup.named(line.strip(), entry.name).images
    }


def _places(path: str, settings: YoloSettings) -> Iterator[str]:
    """What a path may mean here. It was written for another machine, or another working folder."""
    whole = posixpath.join(str(settings.values.get("path", "")), path).replace("\\", "/")
    parts = [part for part in whole.split("/") if part not in ("", ".", "..")]
    # If test/images is not there, neither "images" nor the source itself stands for it.
    informative = [at for at, part in enumerate(parts) if splits.mentioned_in(part)]
    last_start = max((at for at in informative if at >= len(parts) - 2), default=len(parts) - 1)
    for start in range(max(last_start, 0) + 1):
        for home in (posixpath.dirname(settings.file), ""):
            yield "/".join(filter(None, (home, *parts[start:])))


def _lies_in(folder: str, outer: str) -> bool:
    return not outer or files.contains(outer, folder)
