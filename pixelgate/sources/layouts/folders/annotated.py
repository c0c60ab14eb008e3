"""Chooses among the ways to read a folder as annotated images."""

from __future__ import annotations

from collections.abc import Iterator

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.annotations.base import Annotations, Offer
from pixelgate.sources.annotations.offers import find_offers
from pixelgate.sources.layouts.folders.class_folders import ClassFolders
from pixelgate.sources.layouts.folders.targets import Targets
from pixelgate.sources.options import COLUMN_OPTIONS, ConvertOptions
from pixelgate.sources.survey import Survey
from pixelgate.sources.targets.boxes import Boxes
from pixelgate.sources.text import tidy

_WHAT = {TaskName.DETECT: "boxes", TaskName.SEGMENT: "masks"}
_NEEDED = {
    TaskName.DETECT: "VOC, COCO or YOLO files, or a table with xmin, ymin, xmax and ymax",
    TaskName.SEGMENT: "--masks with their folder",
}


class Offers:
    """All of a folder's offers. The best is the one to take, unless labels outrank it."""

    def __init__(self, survey: Survey, options: ConvertOptions) -> None:
        asked = _asked_task(options)
        self.is_asked = asked in _WHAT or bool(options.annotated_on)
        gives_labels = bool(options.label_column or options.label_pattern)

        def fits(offer: Offer) -> bool:
            is_named = offer.is_in_flag or not options.masks
            names_classes = bool(self.is_asked and options.label_column and offer.tables)
            return asked in (None, offer.task) and is_named and (names_classes or not gives_labels)

        offers = find_offers(survey, options)
        self._all = sorted(offers, key=lambda each: (not fits(each), each.task != TaskName.DETECT))
        self._best = next(filter(fits, self._all), None)
        if self.is_asked and gives_labels and not self._best:
            raise DataError(
                "--label-column and --label-pattern give labels, which do not fit masks or "
                "boxes; leave them out, or keep a column with --keep-column."
            )
        if asked in _WHAT and not self._best:
            raise self._none_fits(asked, options)
        self.outrank_folders = self.is_asked or bool(self._best and self._best.outranks_folders)
        names_columns = any(getattr(options, name) for name in COLUMN_OPTIONS)
        # The best offer's tables, where they must be read for the columns that flags name too.
        self.flagged_tables = set(self._best.tables if self._best and names_columns else ())
        self.mask_folders = {folder for each in offers for folder in each.mask_folders}
        self.used: set[str] = set()  # By any offer, so that no mask becomes an example.
        self._found: Annotations | DataError | None = None  # The best offer's.
        self._others: list[tuple[Offer, Annotations]] = []
        # The boxes and masks of one origin use the same files, so one of them is read.
        for offer in {each.origin: each for each in reversed(self._all)}.values():
            found = _read(offer)
            if offer is self._best:
                self._found = found
            if isinstance(found, Annotations):
                self.used.update(found.used)
                if offer is not self._best and fits(offer):
                    self._others.append((offer, found))

    def _none_fits(self, task: TaskName, options: ConvertOptions) -> DataError:
        flag = f"--masks {options.masks}" if options.masks else f"--task {task}"
        if not (options.masks or options.task):
            flag = "--ignore-label"
        others = "".join(f" It has {each.layout}, for --task {each.task}." for each in self._all)
        return DataError(
            f"{flag} does not fit the source, since no {_WHAT[task]} were found for its images; "
            f"leave it out, or give {_NEEDED[task]}.{others}"
        )

    @property
    def has_choice(self) -> bool:
        return self._best is not None

    @property
    def tables_of_labels(self) -> set[str]:
        """A lone table with one box for each image is as much a table of the images' classes."""
        offer, found = self._best, self._found
        if not (offer and len(offer.tables) == 1 and isinstance(found, Annotations)):
            return set()
        names = {
            tuple(box.name for box in each.boxes)
            for each in found.targets.values()
            if isinstance(each, Boxes)
        }
        has_one_each = len(names) > 1 and all(len(each) == 1 for each in names)
        return set(offer.tables) if has_one_each and not self.is_asked else set()

    def take(self, folders: ClassFolders) -> tuple[Annotations, Targets]:
        offer, found = self._best, self._found
        if isinstance(found, DataError):
            raise found
        assert offer and found
        for other, more in self._others:
            if other.task == offer.task and (lost := _images_beyond(found, more)):
                raise DataError(
                    f"The {other.layout} ({other.origin}) cover {len(lost):,} images that the "
                    f"{offer.layout} ({offer.origin}) do not, such as {listed(lost, 2)}. Only one "
                    "format is read, so take one of them out of the source."
                )
        return found, Targets(
            layout=offer.layout,
            of=lambda image: found.targets.get(image.name),
            problems=found.problems,
            classes=found.classes,
            warnings=[*found.warnings, *self.declined(offer), *_unused_folders(folders)],
        )

    def declined(self, taken: Offer | None = None) -> Iterator[Finding]:
        yield from dict.fromkeys(each for offer in self._all for each in offer.warnings)
        first_of_task: dict[TaskName, Offer] = {}
        for offer in self._all:
            first = first_of_task.setdefault(offer.task, offer)
            if offer is not taken:
                fix = f"give --task {offer.task}"
                if first is not offer:
                    fix += f", and take the {first.layout} ({first.origin}) out of the source"
                yield Finding(
                    Code.UNUSED_ANNOTATIONS,
                    f"The {offer.layout} ({offer.origin}) were not used.",
                    f"to use them, {fix}.",
                )


def _read(offer: Offer) -> Annotations | DataError:
    """An error is due only if the offer is taken."""
    try:
        return offer.read()
    except DataError as error:
        return error


def _images_beyond(taken: Annotations, other: Annotations) -> list[str]:
    """Those that only `other` annotates."""
    return [
        tidy(image)
        for image, target in other.targets.items()
        if image not in taken.targets
        and image not in taken.problems
        and not (isinstance(target, Boxes) and target.is_blank)
    ]


def _asked_task(options: ConvertOptions) -> TaskName | None:
    if options.masks or options.ignore_label is not None:
        return TaskName.SEGMENT
    return TaskName(options.task) if options.task else None


def _unused_folders(folders: ClassFolders) -> Iterator[Finding]:
    if folders.names and not folders.are_containers:
        yield Finding(
            Code.FOLDERS_NOT_CLASSES,
            f"The folders {listed(sorted(folders.names))} are not taken as classes, since the "
            "images have annotations.",
            "if they are classes, give --task classify.",
            len(folders.names),
        )
