"""Makes examples of the images that have a split and a target, and accounts for the others."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.sources.example import Example, Target
from pixelgate.sources.layouts.folders import names
from pixelgate.sources.layouts.folders.evidence import Verdict
from pixelgate.sources.pictures.kinds import ImageFile, Picture, Unusable
from pixelgate.sources.survey import Entry


class _Kept(NamedTuple):
    split: str
    target: Target | None
    problem: str | None


class _Skipped(NamedTuple):
    code: Code
    why: str  # Completes "The images ...".
    fix: str


_UNLABELLED = _Skipped(
    Code.UNLABELLED_IMAGES,
    "have no label",
    "move them into class folders, or label them with `pixelgate predict`.",
)
_UNANNOTATED = _Skipped(Code.UNLABELLED_IMAGES, "have no annotation", "to use them, annotate them.")
_BESIDE_SPLITS = _Skipped(
    Code.UNLABELLED_IMAGES,
    "lie in no split's folder",
    "to use them, move them into one, or name their own folder as the source.",
)
_UNLISTED = _Skipped(
    Code.UNLISTED_IMAGES,
    "are in no split's list, unlike the others",
    "to use them, give each a split in the list or table.",
)


class Selection:
    """It keeps counts by folder, and nothing by image."""

    def __init__(self, verdict: Verdict) -> None:
        self._verdict, self._targets, self._splitting = verdict, verdict.targets, verdict.splitting
        # Among images with a target, one without is a fault. A folder or split without is not.
        self._with_targets = {
            (image.folder, self._splitting.of(image))
            for image, _ in self._samples()
            if self._targets.of(image) is not None or image.name in self._targets.problems
        }
        self.count = 0
        self._skipped: dict[_Skipped, collections.Counter[str]] = {}
        self._fate_of_folder: dict[str, _Kept | _Skipped] = {}
        for image, count in self._samples():
            fate = self._fate(image)
            if verdict.goes_by_folder:
                self._fate_of_folder[image.folder] = fate
            if isinstance(fate, _Kept):
                self.count += count
                self._splitting.note_origin(image, fate.split)
            else:
                self._skipped.setdefault(fate, collections.Counter())[image.folder] += count

    def _samples(self) -> Iterable[tuple[Entry, int]]:
        """Images, each with the number that it stands for."""
        images = self._verdict.images
        if self._verdict.goes_by_folder:
            return images.survey.first_in_each_folder()
        return ((image, 1) for image in images)

    def _fate(self, image: Entry) -> _Kept | _Skipped:
        split, target = self._splitting.of(image), self._targets.of(image)
        problem = self._targets.problems.get(image.name)
        if not (split or self._splitting.is_unlisted(image)):
            return _BESIDE_SPLITS
        if target is None and not problem and self._with_targets:
            problem = self._targets.lack
            if not problem or (image.folder, split) not in self._with_targets:
                return _UNANNOTATED if self._verdict.annotations else _UNLABELLED
        return _Kept(split, target, problem) if split else _UNLISTED

    def examples(self) -> Iterator[Example[Picture]]:
        images, facts = self._verdict.images, self._verdict.facts
        for image in images:
            fate = self._fate_of_folder.get(image.folder) or self._fate(image)
            if isinstance(fate, _Kept):
                (key, name, size), (split, target, problem) = image, fate
                picture = (
                    Unusable(problem) if problem else ImageFile(images.survey.path(name), size)
                )
                group, kept = facts.groups.get(key), facts.kept.get(key)
                yield Example(name, picture, split, target, group, kept)

    def warnings(self) -> Iterator[Finding]:
        for (code, why, fix), by_folder in self._skipped.items():
            count = by_folder.total()
            message = f"{count:,} images {why}, and were skipped: in {names.shown(by_folder)}."
            yield Finding(code, message, fix, count)
