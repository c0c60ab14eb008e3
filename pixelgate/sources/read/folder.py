"""Reads a folder of image files, whose paths, tables and annotations the plan describes."""

from __future__ import annotations

import collections
import itertools
import posixpath
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.corrections import unlabelled
from pixelgate.sources.corrections.cells import readings
from pixelgate.sources.corrections.sheet import read_corrections
from pixelgate.sources.example import Example, Target
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.kinds import ImageFile, Picture, Unusable
from pixelgate.sources.read.annotation_formats import NO_ANNOTATIONS, read_annotations
from pixelgate.sources.read.annotations import Annotations
from pixelgate.sources.read.labels import read_labels
from pixelgate.sources.read.parquet import stated_class_list
from pixelgate.sources.read.paths import PathRules
from pixelgate.sources.read.reading import Reading, in_parts
from pixelgate.sources.read.tables import Tables, are_alike, read_facts
from pixelgate.sources.survey import Survey, SurveyImages, shown
from pixelgate.sources.tables.corrections import RELABEL
from pixelgate.sources.tables.spelling import class_key
from pixelgate.sources.text import in_brief, tidy
from pixelgate.sources.writing.outline import Outline

_FILES_IN_PART = 2000
_FEW_MISSING, _MISSING_SHARE = 10, 0.1


class _ImageStatus(NamedTuple):
    """All that decides an image's outcome. Images are counted by it, and none is remembered."""

    folder: str
    path_label: str | None
    path_split: str | None
    split_folder: str
    annotated_split: str | None
    table_split: str | None
    has_target: bool  # Or a problem, by an annotation or a table.
    is_train_only: bool  # Its label is a model's, or it has none but a correction's.
    lacks_label: bool  # Even a correction's.

    @property
    def is_labelled(self) -> bool:
        return bool(self.path_label) or self.has_target


class _Skip(NamedTuple):
    code: Code
    why: str  # Completes "The images were skipped for ...".
    fix: str


_UNLABELLED = _Skip(
    Code.UNLABELLED_IMAGES,
    "having no label",
    "to use them, label them in a table, in `pixelgate view`, or with `pixelgate predict`.",
)
_UNANNOTATED = _Skip(Code.UNLABELLED_IMAGES, "having no annotation", "to use them, annotate them.")
_BESIDE_SPLITS = _Skip(
    Code.UNLABELLED_IMAGES, "lying in no split's folder", "to use them, give --split-pattern."
)
_UNLISTED = _Skip(
    Code.UNLISTED_IMAGES,
    "being in no split's list, unlike the others",
    "to use them, give each a split in the list or table.",
)


class FolderReader:
    """A path's label outranks a table's. Splits go by tables, then annotations, then paths."""

    def __init__(self, survey: Survey, options: ConvertOptions, known: Collection[str]) -> None:
        """The `known` classes keep their spelling. Raises DataError."""
        self._survey, self._options, self._rules = survey, options, PathRules.of(options)
        self._is_annotated = options.annotations not in (None, NO_ANNOTATIONS)
        self._annotations = (
            read_annotations(survey, options)
            if self._is_annotated
            else Annotations(targets={}, used=())
        )
        self._images = SurveyImages(survey, self._annotations.used)
        tables = Tables(self._images, options)
        self._facts = read_facts(tables, options, wants_labels=not self._is_annotated)
        self._missing = options.missing or ()
        self._takes_empty_cells = options.task == TaskName.MULTILABEL or "" in self._missing
        # Corrections may label the images that the source does not.
        self._has_own_labels = self._is_annotated or any(map(self._has_label, self._images.names()))
        path = None if self._is_annotated else options.corrections
        sheet = read_corrections(path, options) if path else None
        gives_labels = sheet and any(each.action == RELABEL for each in sheet.requests)
        self._corrections = sheet if self._has_own_labels or gives_labels else None
        self._counts = collections.Counter(map(self._status, self._images.names()))
        self._read_labels(known)
        self._settle_splits()
        labelled = [each for each in self._counts if each.is_labelled]
        # Among images with a target, one without is a fault. A folder or split without is not.
        self._with_targets = {
            (each.folder, self._split(each)) for each in labelled if not each.is_train_only
        }
        self.has_targets = bool(labelled)
        self._outcomes = {status: self._outcome(status) for status in self._counts}

    @property
    def used(self) -> set[str]:
        """The files, other than the examples, that the plan puts to use."""
        tables = (name for rule in self._options.tables for name in (rule.path, rule.ids_from))
        return {*self._annotations.used, *filter(None, [*tables, self._options.class_list])}

    def _has_label(self, name: str) -> bool:
        return bool(self._rules.label(name)) or self._has_cell(name)

    def _has_cell(self, name: str) -> bool:
        cell = self._facts.labels.by_image.get(name)
        return bool(cell) or cell == () or (cell == "" and self._takes_empty_cells)

    def _status(self, name: str) -> _ImageStatus:
        facts, annotations = self._facts, self._annotations
        label, is_train_only, lacks_label = self._rules.label(name), False, False
        if self._is_annotated:
            has_target = name in annotations.targets or name in annotations.problems
        else:
            has_target = self._has_cell(name)
            is_train_only = not label and name in facts.labels.predicted
            is_missing = facts.labels.by_image.get(name) in self._missing
            lacks_label = not label and (is_missing or not has_target)
        if lacks_label and (request := self._corrections and self._corrections.about(name)):
            # A few images that were picked for labelling must not become an eval or test split.
            is_train_only = self._has_own_labels or request.action != RELABEL
            has_target, lacks_label = True, False
        return _ImageStatus(
            name.rpartition("/")[0],
            label,
            *self._rules.split(name),
            annotations.splits.get(name),
            facts.splits.get(name),
            has_target,
            is_train_only,
            lacks_label,
        )

    def save_unlabelled(self, dataset: str) -> None:
        """Lists the images that were skipped or rejected for want of a label."""
        has_some = self.has_targets and any(each.lacks_label for each in self._counts)
        names = (x for x in self._images.names() if has_some and self._status(x).lacks_label)
        unlabelled.save(dataset, names, self.has_targets and not self._has_own_labels)

    def _read_labels(self, known: Collection[str]) -> None:
        options, cells = self._options, self._facts.labels
        self._path_labels = _one_spelling(self._counts)
        of_paths = set(self._path_labels.values())
        class_list = None if self._is_annotated else stated_class_list(self._survey, options)
        distinct = set(cells.by_image.values())
        self._labels = read_labels(lambda: distinct, options, cells.classes, {*known, *of_paths})
        if of_paths and all(map(str.isdecimal, of_paths)) and class_list:
            named = read_labels(lambda: of_paths, options).named_by(class_list)
            self._path_labels = {x: str(named.read(y)) for x, y in self._path_labels.items()}
            of_paths = set()
        self._labels = self._labels.named_by(class_list)
        self._classes = () if of_paths else self._labels.classes
        self._warnings = [*self._labels.warnings, *(class_list.warnings if class_list else ())]
        if options.label_column and not self._is_annotated:
            self._require_label_column_used()

    def _require_label_column_used(self) -> None:
        column, cells = self._options.label_column, self._facts.labels.by_image
        if not any(cells.values()):
            raise DataError(f"--label-column {column!r} is empty for every image; name another.")
        by_path = ((self._rules.label(image), cell) for image, cell in cells.items())
        if any(own and not are_alike(self._labels.read(cell), own) for own, cell in by_path):
            raise DataError(
                f"The label pattern labels images that the column {column!r} labels otherwise. To "
                f"follow the column, give {shell_flag('--label-pattern', '')}."
            )

    def _settle_splits(self) -> None:
        counts = self._counts
        self._in_paths = {each.path_split for each in counts} - {None}
        self._stated = {x for each in counts for x in (each.table_split, each.annotated_split) if x}
        present = self._in_paths | {each.annotated_split for each in counts} - {None}
        conflicts = {
            status: own
            for status in (() if self._options.split_column else counts)
            if status.table_split
            and (own := status.annotated_split or status.path_split)
            and not _agree(own, status.table_split, present)
        }
        for image in self._images.names() if conflicts else ():
            if (status := self._status(image)) in conflicts:
                raise DataError(
                    f"The source gives {counted(sum(map(counts.__getitem__, conflicts)), 'image')} "
                    f"two splits: {tidy(image)!r} is in {conflicts[status]} by its path or "
                    f"annotation, but in {status.table_split} by "
                    f"{self._facts.split_origins[str(status.table_split)]}. To follow a table, "
                    "name its column with --split-column, or give "
                    f"{shell_flag('--split-pattern', '')}; to follow the paths, leave the table "
                    "out with --exclude."
                )

    def _split(self, status: _ImageStatus) -> str | None:
        """An image's split. None beside the split folders, or outside a list of training images."""
        if status.is_train_only:
            return splits.TRAIN_ONLY
        if split := status.table_split or status.annotated_split or status.path_split:
            return split
        return None if "train" in self._in_paths | self._stated else "train"

    def _outcome(self, status: _ImageStatus) -> tuple[str, str | None] | _Skip:
        """The split, with any problem that completes "The file ...", or why it is skipped."""
        split, problem = self._split(status), None
        if not split and "train" in self._in_paths:
            return _BESIDE_SPLITS
        if self.has_targets and not status.is_labelled:
            if self._is_annotated:
                return _UNANNOTATED
            if not self._has_own_labels or (status.folder, split) not in self._with_targets:
                return _UNLABELLED
            tables = ", ".join(self._facts.labels.files)
            problem = "has a path in which --label-pattern finds no label"
            problem = f"has no label in {tables}" if tables else problem
        return (split, problem) if split else _UNLISTED

    def _target(self, image: str, status: _ImageStatus) -> Target | None:
        if self._is_annotated:
            return self._annotations.targets.get(image)
        if status.path_label:
            return self._path_labels[status.path_label]
        request = self._corrections and self._corrections.about(image)
        cell = self._facts.labels.by_image.get(image)
        if request and status.is_train_only and (not cell or cell in self._missing):
            return None  # The correction is applied once the classes are settled, and adds none.
        if request and not self._has_own_labels:
            return readings(request.label)[0]
        return self._labels.read(cell)

    def examples(self) -> Iterator[Example[Picture]]:
        facts = self._facts
        for image in self._images:
            name, status = image.name, self._status(image.name)
            if isinstance(outcome := self._outcomes[status], _Skip):
                continue
            split, problem = outcome[0], outcome[1] or self._annotations.problems.get(name)
            picture = (
                Unusable(problem) if problem else ImageFile(self._survey.path(name), image.size)
            )
            group = facts.groups.get(name) or self._rules.group(name)
            kept = facts.kept_of(name) if facts.kept else None
            yield Example(name, picture, split, self._target(name, status), group, kept)

    def reading(self, layout: str) -> Reading:
        kept = {x: each[0] for x, each in self._outcomes.items() if not isinstance(each, _Skip)}
        count = sum(map(self._counts.__getitem__, kept))
        origins = self._origins(kept)
        warnings = [
            *self._skipped(),
            *self._annotations.warnings,
            *self._warnings,
            *self._facts.warnings,
            *self._ungrouped(),
            *self._trained_unlisted(kept),
        ]
        if not count:
            raise DataError("No image has both a target and a split.", warnings)
        self._require_listed_images(count)
        # A table, class list, mask or file of boxes that was read is no example, and not skipped.
        every = itertools.chain(self._survey.image_names(), (x.name for x in self._survey.others()))
        read = sum(map(used.__contains__, every)) if (used := self.used) else 0
        labels = self._rules.labels
        outline = Outline(
            source_kind="images",
            layout=layout,
            origins=origins,
            warnings=warnings,
            task=TaskName.CLASSIFY if labels and labels.pattern.endswith("/") else None,
            classes=self._annotations.classes or self._classes,
            legend=self._annotations.legend,
            skipped=len(self._survey) - read - count,
        )
        return Reading(in_parts(self.examples(), count, _FILES_IN_PART), outline, self._survey.db)

    def _origins(self, kept: Mapping[_ImageStatus, str]) -> dict[str, str]:
        wrapper = posixpath.commonpath([tidy(each.folder) for each in self._counts]) + "/"
        origins = collections.defaultdict[str, dict[str, None]](dict)
        for status, split in kept.items():
            if status.is_train_only:
                continue
            if status.table_split not in (None, status.annotated_split or status.path_split):
                origin = self._facts.split_origins[str(status.table_split)]
            elif status.annotated_split:
                origin = self._annotations.split_origins.get(
                    status.annotated_split, "the annotations"
                )
            elif status.split_folder:
                origin = status.split_folder.removeprefix(wrapper) or status.split_folder
            elif status.path_split:
                origin = f"the files that are named for {split}"
            else:
                is_rest = self._stated and not self._in_paths
                origin = "the images that no list names" if is_rest else "the images"
            origins[split][origin] = None
        own = {split: in_brief(each) for split, each in origins.items()}
        return {"train": "", **own} if splits.TRAIN_ONLY in kept.values() else own

    def _skipped(self) -> Iterator[Finding]:
        by_reason = collections.defaultdict[_Skip, collections.Counter[str]](collections.Counter)
        for status, outcome in self._outcomes.items():
            if isinstance(outcome, _Skip):
                by_reason[outcome][status.folder] += self._counts[status]
        for (code, why, fix), by_folder in by_reason.items():
            count = by_folder.total()
            skipped = counted(count, "image was", "images were")
            message = f"{skipped} skipped for {why}: in {shown(by_folder)}."
            yield Finding(code, message, fix, count)

    def _ungrouped(self) -> Iterator[Finding]:
        """Warns of images with no group. A test folder is not divided, and needs none."""
        groups = self._facts.groups
        lacking = (name for name in (self._images.names() if groups else ()) if name not in groups)
        if names := [x for x in lacking if self._rules.split(x)[0] != "test"]:
            yield Finding(
                Code.UNGROUPED_IMAGES,
                f"{counted(len(names), 'image has', 'images have')} no group, and each stands "
                f"alone: {listed(names, 3)}.",
                "fill in their cells in the column of groups.",
                len(names),
            )

    def _trained_unlisted(self, kept: Mapping[_ImageStatus, str]) -> Iterator[Finding]:
        in_tables = set(self._facts.splits.values())
        in_lists = in_tables if "train" in self._in_paths else self._stated
        unlisted = sum(
            self._counts[status]
            for status, split in kept.items()
            if split == "train" and not (status.table_split or status.annotated_split)
        )
        if unlisted and ("train" in in_lists or (in_lists and not self._in_paths)):
            yield Finding(
                Code.UNLISTED_IMAGES,
                f"{counted(unlisted, 'image is', 'images are')} in no split's list, unlike the "
                "others, and went to train.",
                "if some are not for training, list them under another split, or give --exclude.",
                unlisted,
            )

    def _require_listed_images(self, found: int) -> None:
        """Refuses many rows without an image, which mean a broken download or misread paths."""
        due = [each for each in self._facts.warnings if each.code == Code.MISSING_FILES]
        missing, allowed = sum(each.count for each in due), self._options.max_rejected or 0
        if missing > max(_FEW_MISSING, _MISSING_SHARE * (found + missing), allowed):
            raise DataError(
                f"{missing:,} listed images are missing, and {found:,} are there. To go without "
                f"them, give {shell_flag('--max-rejected', missing)}.",
                due,
            )


def _agree(own: str, in_table: str, present: Collection[str | None]) -> bool:
    """Whether two splits agree. A table may add one, as val.csv takes images from train/."""
    is_held_out = own != "train" or in_table == "eval" or set(present) == {"train"}
    return own == in_table or (in_table != "train" and in_table not in present and is_held_out)


def _one_spelling(statuses: Collection[_ImageStatus]) -> dict[str, str]:
    """Makes `val/Cat` and `val/1` the classes `cat` and `01` of train, unless a split has both."""
    found = {(each.split_folder, each.path_label): each.path_split for each in statuses}
    labels = [(folder, label) for folder, label in found if label]
    uses = collections.Counter((folder, class_key(label)) for folder, label in labels)
    told_apart = {key for (_, key), count in uses.items() if count > 1}
    first: dict[object, str] = {}
    for _, label in sorted(labels, key=lambda each: found[each] != "train"):
        first.setdefault(class_key(label), label)
    return {x: x if class_key(x) in told_apart else first[class_key(x)] for _, x in labels}
