"""Finds the image that each correction means, and accounts for those that change nothing."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.core.options import as_json_value
from pixelgate.sources.corrections import cells
from pixelgate.sources.corrections.new_labels import NewLabels
from pixelgate.sources.corrections.sheet import Corrections, Request, loose
from pixelgate.sources.tables.corrections import ACTION, DROP, FILE, LABEL, RELABEL, SPLIT
from pixelgate.sources.targets.labels import Label, names_in


class CorrectableImage(NamedTuple):
    key: Any  # By which the caller knows it.
    name: str
    split: str
    label: Label | None
    is_sound: bool = True


@dataclasses.dataclass(frozen=True)
class LabelChanges:
    labels: Mapping[Any, Label | None]  # By an image's key. None drops it.
    record: Sequence[dict[str, Any]]  # For the manifest.
    warnings: Sequence[Finding]

    @property
    def dropped(self) -> int:
        return sum(label is None for label in self.labels.values())


class _Unused(NamedTuple):
    why: str  # Completes "The rows went unused, for ...".
    fix: str


_NO_ACTION = _Unused("having no action", "write relabel or drop, or delete the rows.")
_NO_IMAGE = _Unused(
    "naming no image of the source, or none in the stated split",
    "spell each name as `pixelgate audit` does, with its folders and letter case, or delete the "
    "rows of images that are gone.",
)
_SEVERAL_IMAGES = _Unused(
    "naming several images",
    f"add a column {SPLIT} that tells them apart, or name each with its folders.",
)
_REJECTED = _Unused("relabelling a rejected image", "fix those images in the source.")
_REPEATED = _Unused("repeating an earlier row", "delete them.")


def match(
    sheet: Corrections, images: Iterable[CorrectableImage], new_labels: NewLabels
) -> LabelChanges:
    """Matches rows to images. Raises DataError for impossible labels and contradictions."""
    wanted = _wanted_labels(sheet, new_labels)
    index = _ImagesByName(sheet.requests, images)
    chosen: dict[CorrectableImage, Request] = {}
    unused: dict[_Unused, list[Request]] = collections.defaultdict(list)
    contradictions = []
    for request in sheet.requests:
        found = index.meant_by(request)
        if reason := _why_unused(request, found):
            unused[reason].append(request)
        elif (first := chosen.setdefault(found[0], request)) is request:
            continue
        elif wanted[first] == wanted[request]:
            unused[_REPEATED].append(request)
        else:
            fault = f"contradicts line {first.line:,} about {request.file!r}"
            contradictions.append((request.line, fault))
    sheet.refuse(contradictions, "keep one row for each image.")

    labels = {image: wanted[request] for image, request in chosen.items()}
    if index.count == sum(label is None for label in labels.values()):
        raise DataError(f"The corrections in {sheet.path} drop every image; keep some.")
    warnings = [*sheet.table.warnings, *_unused_rows(unused), *_emptied(index.class_sizes, labels)]
    by_name = sorted(labels, key=lambda image: (image.name, image.split))
    record = tuple(_entry(image, labels[image], index.is_shared(image)) for image in by_name)
    return LabelChanges({image.key: label for image, label in labels.items()}, record, warnings)


def _wanted_labels(sheet: Corrections, new_labels: NewLabels) -> dict[Request, Label | None]:
    wanted: dict[Request, Label | None] = {}
    faults = []
    for each in sheet.requests:
        try:
            wanted[each] = new_labels.of(each.label) if each.action == RELABEL else None
        except ValueError as error:
            faults.append((each.line, str(error)))
    sheet.refuse(faults, new_labels.advice)
    return wanted


class _ImagesByName:
    """It keeps only the images that a row may mean, so that memory follows the corrections."""

    def __init__(self, requests: Sequence[Request], images: Iterable[CorrectableImage]) -> None:
        names = (name for each in requests for name in cells.readings(each.file))
        self._images: dict[str, list[CorrectableImage]] = {loose(name): [] for name in names}
        self._splits: set[str] = set()
        self.count = 0
        self.class_sizes: collections.Counter[str] = collections.Counter()
        for image in images:
            self.count += 1
            self._splits.add(image.split)
            self.class_sizes.update(names_in(image.label))
            self._images.get(loose(image.name), []).append(image)

    def meant_by(self, request: Request) -> list[CorrectableImage]:
        # In a source of one split, eval is yet to be held out.
        split = request.split if len(self._splits) > 1 else None
        for name in cells.readings(request.file):
            alike = [each for each in self._images[loose(name)] if split in (None, each.split)]
            if alike:
                return [each for each in alike if each.name == name] or alike
        return []

    def is_shared(self, image: CorrectableImage) -> bool:
        return sum(each.name == image.name for each in self._images[loose(image.name)]) > 1


def _why_unused(request: Request, found: Sequence[CorrectableImage]) -> _Unused | None:
    if not request.action:
        return _NO_ACTION
    if len(found) != 1:
        return _SEVERAL_IMAGES if found else _NO_IMAGE
    return _REJECTED if request.action == RELABEL and not found[0].is_sound else None


def _unused_rows(unused: Mapping[_Unused, Sequence[Request]]) -> Iterator[Finding]:
    """Warnings of unused rows. They name no path, so a dataset's bytes do not depend on one."""
    for (why, fix), requests in unused.items():
        message = (
            f"{counted(len(requests), 'row')} of the corrections went unused, for {why}: "
            f"{listed(each.file for each in requests)}. The first is line {requests[0].line:,}."
        )
        yield Finding(Code.UNUSED_CORRECTIONS, message, fix, len(requests))


def _emptied(
    class_sizes: collections.Counter[str], labels: Mapping[CorrectableImage, Label | None]
) -> Iterator[Finding]:
    left = class_sizes.copy()
    for image, label in labels.items():
        left.subtract(names_in(image.label))
        left.update(names_in(label))
    if gone := sorted(name for name in class_sizes if not left[name]):
        yield Finding(
            Code.CLASS_WITHOUT_IMAGES,
            f"The corrections leave no image of {listed(gone)}. Each keeps its id.",
            "to do without a class, merge it under `class_names` in the plan, or --exclude it.",
            len(gone),
        )


def _entry(image: CorrectableImage, label: Label | None, needs_split: bool) -> dict[str, Any]:
    return {
        FILE: image.name,
        ACTION: DROP if label is None else RELABEL,
        LABEL: as_json_value(label),
        "was": as_json_value(image.label),
        **({SPLIT: image.split} if needs_split else {}),
    }
