"""Reads YOLO's labels: a text file for each image, in labels/ or beside it."""

from __future__ import annotations

import collections
import functools
import itertools
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.threads import map_by_size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.annotations import box_files, drawn_masks, yolo_lines, yolo_settings
from pixelgate.sources.annotations.base import Annotations, Offer
from pixelgate.sources.annotations.box_files import BadFileError
from pixelgate.sources.annotations.drawn_masks import DrawnMask, Polygons, Region
from pixelgate.sources.annotations.gathering import Gathering, Said
from pixelgate.sources.annotations.image_lookup import Found, ImageLookup
from pixelgate.sources.annotations.yolo_lines import Form, Line
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Entry, Survey
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import decode, tidy

_HEAD_BYTES = 1 << 15  # A polygon may have a thousand points.
# Where Ultralytics saves its plots, and copies of images with its predictions drawn on them.
_RUNS = re.compile(r"(.*/)?runs/(?=(detect|segment|pose|obb|classify|train|val|predict)(-seg)?/)")


class _Labels(NamedTuple):
    """One file."""

    name: str
    found: Found
    lines: Sequence[Line] = ()
    problem: str | None = None  # Completes "The file ...", of the image.

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.name)


def find_yolo(survey: Survey, options: ConvertOptions) -> Iterator[Offer]:
    lookup = functools.cache(lambda: ImageLookup(entry.name for entry in survey.images()))
    sampled: list[Line] = []

    def is_labels(entry: Entry) -> bool:
        head = box_files.head(survey, entry, _HEAD_BYTES)
        if not (yolo_lines.looks_like_labels(head) and lookup().beside(entry.name).images):
            return False
        sampled.extend(yolo_lines.parse(head))
        return True

    texts = box_files.by_folder(survey.others(".txt"))
    folders = [folder for folder, entries in texts.items() if box_files.has_any(entries, is_labels)]
    if not folders:
        return
    # Predictions are labels only in a source that has no others.
    has_others = not all(_RUNS.match(f"{folder}/") for folder in folders)
    everything = itertools.chain(survey.images(), survey.others()) if has_others else ()
    of_runs = [entry for entry in everything if _RUNS.match(entry.name)]
    run_folders = {entry.folder for entry in of_runs}
    with_labels = set(folders) - run_folders
    entries = [
        entry
        for folder, some in texts.items()
        for entry in some
        if folder not in run_folders
        and (folder in with_labels or "labels" in folder.lower().split("/") or entry.size == 0)
    ]

    def read(task: TaskName) -> Annotations:
        return _Reader(survey, entries, of_runs, task == TaskName.SEGMENT, options).read()

    layouts = {TaskName.DETECT: "YOLO boxes"}
    has_polygons = any(line.form(yolo_lines.are_poses([line])) == Form.POLYGON for line in sampled)
    if has_polygons:
        layouts[TaskName.SEGMENT] = "YOLO polygons"
    for task, layout in layouts.items():
        yield Offer(
            task=task,
            layout=layout,
            origin=box_files.origin_of(f"{folder or '.'}/*.txt" for folder in sorted(with_labels)),
            read=functools.partial(read, task),
            mask_folders=run_folders,
            outranks_folders=any(
                posixpath.basename(each.name) == "data.yaml" for each in survey.others(".yaml")
            ),
            warnings=[_skipped_runs(of_runs)] if of_runs else (),
        )


def _skipped_runs(entries: Collection[Entry]) -> Finding:
    folders = {tidy(match[0]) for entry in entries if (match := _RUNS.match(entry.name))}
    return Finding(
        Code.UNUSED_FILES,
        f"{len(entries):,} files in {listed(sorted(folders))} were taken for a detector's plots "
        "and predictions, and were not used.",
        "if they are examples, rename that folder.",
        len(entries),
    )


class _Reader:
    def __init__(
        self,
        survey: Survey,
        entries: Sequence[Entry],
        of_runs: Sequence[Entry],
        with_masks: bool,
        options: ConvertOptions,
    ) -> None:
        self._survey, self._entries = survey, entries
        self._with_masks, self._options = with_masks, options
        self._gathering = Gathering(survey, {entry.folder for entry in of_runs})
        self._gathering.used.update(entry.name for entry in of_runs)

    def read(self) -> Annotations:
        survey, options, gathering = self._survey, self._options, self._gathering
        settings = yolo_settings.read_settings(survey, options)
        for each in settings:
            gathering.used.add(each.file)
            yolo_settings.add_splits(gathering, survey, each, options)
        gathering.used.update(entry.name for entry in survey.others(".cache"))
        read = map_by_size(self._read_file, self._entries, lambda entry: entry.size)
        # A file of no image is a lost label only if it holds one. Otherwise it is a note or a list.
        labels = [
            each
            for each in read
            if each.found.images or any(line.class_id is not None for line in each.lines)
        ]
        gathering.used.update(each.name for each in labels)
        names = self._class_names(labels, yolo_settings.class_lists(survey, settings, options))
        classes = list(dict.fromkeys(name for each in names.values() for name in each.values()))
        legend = drawn_masks.legend_of(classes if self._with_masks else ())
        numbers = {name: number for number, name in legend.names.items()}
        are_poses = any("kpt_shape" in each.values for each in settings) or yolo_lines.are_poses(
            line for each in labels for line in each.lines
        )

        def target(file: _Labels, by_id: Mapping[int, str]) -> Said:
            if self._with_masks:
                return file.problem or _mask(file, by_id, are_poses, numbers)
            return file.problem or _boxes(file, by_id, are_poses)

        for file in labels:
            gathering.add(file.found, target(file, names[file.folder]), tidy(file.name))
        for image, problem in self._without_labels(labels).items():
            empty = _Labels(image, Found([image]), problem=problem)
            gathering.add(empty.found, target(empty, {}), tidy(image))
        gathering.warnings += _unusual_lines(labels, are_poses, self._with_masks)
        if self._with_masks:
            return gathering.annotations(legend=legend)
        return gathering.annotations(classes=classes)

    def _read_file(self, entry: Entry) -> _Labels:
        found, origin = self._gathering.lookup.beside(entry.name), tidy(entry.name)
        try:
            text = decode(box_files.read_small(self._survey, entry), entry.name).content
        except BadFileError as error:
            return _Labels(entry.name, found, problem=f"has its boxes in {origin}, which {error}")
        except DataError:
            return _Labels(
                entry.name, found, problem=f"has its boxes in {origin}, which is no text"
            )
        lines = list(yolo_lines.parse(text))
        if lines and all(line.class_id is None for line in lines):
            # Kept with no box, the image would teach that its objects are background.
            problem = f"has its boxes in {origin}, where no line is a class id and four numbers"
            return _Labels(entry.name, found, problem=problem)
        return _Labels(entry.name, found, lines)

    def _class_names(
        self, labels: Sequence[_Labels], lists: Sequence[ClassNames]
    ) -> dict[str, dict[int, str]]:
        """By folder, since datasets that were put side by side may number their classes apart."""
        gathering = self._gathering
        folders = dict.fromkeys(each.folder for each in labels)
        ids = {line.class_id for each in labels for line in each.lines if line.class_id is not None}
        if not lists:
            message = "No data.yaml, classes.txt or obj.names lists the classes, so ids name them."
            fix = "add a classes.txt with a different name on each line."
            gathering.warnings.append(Finding(Code.NO_CLASS_NAMES, message, fix))
            numerals = {id_: str(id_) for id_ in range(max(ids, default=0) + 1)}
            return dict.fromkeys(folders, numerals)
        names = {}
        warnings: list[Finding] = []
        for folder in folders:
            best, *others = yolo_settings.lists_for(folder, lists, ids)
            names[folder] = yolo_settings.ids_from_zero(best, ids)
            gathering.used.update(each.file for each in (best, *others))
            warnings += best.warnings
            if ids - names[folder].keys() and ids <= {id_ + 1 for id_ in names[folder]}:
                raise _counted_from_one(best)
            warnings += [
                _other_names(best, each)
                for each in others
                if list(each.by_id.values()) != list(best.by_id.values())
            ]
        gathering.warnings += dict.fromkeys(warnings)
        return names

    def _without_labels(self, labels: Sequence[_Labels]) -> dict[str, str | None]:
        """The images with no file among images that have files, each with any problem.

        In Ultralytics' format they show no object, which holds unless there is cause for doubt.
        """
        gathering = self._gathering
        in_lists = yolo_settings.plain_lists(gathering.lookup, self._survey, self._options)

        def company(image: str) -> tuple[str | None, str]:
            folder = posixpath.dirname(image)
            above, images, _ = f"/{folder.lower()}/".rpartition("/images/")
            if stated := gathering.splits.of(image) or in_lists.get(image):
                return stated, ""
            return splits.mentioned_in(folder), above if images else folder

        labelled = collections.Counter(map(company, gathering.images))
        unread = {entry.name[:-4] for entry in self._survey.others(".txt")}
        absent = [
            name
            for _, name, _ in self._survey.images()
            if name not in gathering.images
            and name not in gathering.used
            and posixpath.splitext(name)[0] not in unread
            and company(name) in labelled
        ]
        unlabelled = collections.Counter(map(company, absent))
        orphans = {each.folder: tidy(each.name) for each in labels if not each.found.images}
        orphan_near = {
            company(image): orphans[each.folder]
            for each in labels
            if each.folder in orphans
            for image in each.found.images
        }

        def problem(image: str) -> str | None:
            if orphan := orphan_near.get(own := company(image)):
                doubt = f"while {orphan} has no image"
            elif unlabelled[own] >= labelled[own]:
                doubt = "like half or more of the images round it"
            else:
                return None
            return f"has no file of labels, {doubt}; if it shows no object, give it an empty .txt"

        problems = {image: problem(image) for image in absent}
        if empty := [image for image in absent if not problems[image]]:
            message = (
                f"{len(empty):,} images have no file of labels, and were taken to show no object: "
                f"{listed(map(tidy, empty), 3)}."
            )
            fix = "if they were never annotated, remove them; otherwise give each an empty .txt."
            gathering.warnings.append(Finding(Code.ASSUMED_BACKGROUND, message, fix, len(empty)))
        return problems


def _meaning(line: Line, names: Mapping[int, str], are_poses: bool) -> tuple[str, Form]:
    """Its class and form. Raises ValueError, whose message completes "The line ..."."""
    form = line.form(are_poses)
    if form is None or line.class_id is None:
        raise ValueError("is not a class id and then a box or a polygon")
    if not line.is_relative:
        raise ValueError("has coordinates that are not fractions of the image's sides")
    if line.class_id not in names:
        raise ValueError(f"has the class {line.class_id}, which has no name")
    return names[line.class_id], form


def _boxes(file: _Labels, names: Mapping[int, str], are_poses: bool) -> Boxes:
    origin, boxes, unreadable = tidy(file.name), [], []
    for line in file.lines:
        try:
            name, form = _meaning(line, names, are_poses)
            boxes.append(Box(name, *line.corners(form)))
        except ValueError as error:
            unreadable.append(f"Line {line.number} of {origin} {error}.")
    return Boxes(boxes, origin, in_pixels=False, unreadable=unreadable)


def _mask(
    file: _Labels, names: Mapping[int, str], are_poses: bool, numbers: Mapping[str, int]
) -> Said:
    origin, regions = tidy(file.name), []
    for line in file.lines:
        try:
            name, form = _meaning(line, names, are_poses)
        except ValueError as error:
            return f"has a mask in {origin}, whose line {line.number} {error}"
        if form == Form.POLYGON:
            regions.append(Region(name, Polygons([line.values])))
        else:
            regions.append(Region(None, drawn_masks.rectangle(*line.corners(form))))
    return DrawnMask(regions, numbers, origin, in_pixels=False)


def _unusual_lines(
    labels: Sequence[_Labels], are_poses: bool, with_masks: bool
) -> Iterator[Finding]:
    files_of = collections.defaultdict(list)
    for file in labels:
        for line in file.lines:
            files_of[line.form(are_poses)].append(tidy(file.name))
    for form, names in files_of.items():
        if form in (None, Form.POLYGON if with_masks else Form.BOX):
            continue
        start = f"{len(names):,} lines, such as one of {names[0]},"
        if with_masks:
            message = f"{start} have a box but no polygon, so its pixels are marked to be ignored."
            fix = "give them polygons, or read the boxes with --task detect."
            yield Finding(Code.IGNORED_REGIONS, message, fix, len(names))
        else:
            fix = _FIXES[form]
            yield Finding(Code.REDUCED_TO_BOXES, f"{start} {form.value}.", fix, len(names))


_FIXES = {
    Form.SCORED: "if they are predictions, remove those that you do not trust.",
    Form.POSE: "none is needed if you want only the boxes.",
    Form.POLYGON: "for masks, give --task segment; for keypoints, add kpt_shape to data.yaml.",
}


def _other_names(taken: ClassNames, other: ClassNames) -> Finding:
    return Finding(
        Code.UNUSED_TABLE,
        f"It lists other classes than {tidy(taken.file)}, whose names were used.",
        f"if its names are the right ones, move {tidy(taken.file)} away.",
        file=tidy(other.file),
    )


def _counted_from_one(names: ClassNames) -> DataError:
    return DataError(
        f"The labels' ids fit the names in {tidy(names.file)} only if they count from 1, but "
        "YOLO's count from 0. If they count from 1, put `background` before the first name; "
        "otherwise add the missing name."
    )
