"""Makes examples of an image folder's files, and accounts for those that are left out."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Iterator

from pixelgate.core import progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.core.threads import in_groups
from pixelgate.sources.example import Example, Part
from pixelgate.sources.job import Job
from pixelgate.sources.layouts.base import Contents, Layout, Reading
from pixelgate.sources.layouts.folders import names
from pixelgate.sources.layouts.folders.evidence import Verdict, weigh
from pixelgate.sources.pictures.kinds import ImageFile, Picture, Unusable
from pixelgate.sources.survey import Entry, Survey
from pixelgate.sources.writing.outline import Outline, Written

_TASK_FILES, _TASK_BYTES = 2000, 1 << 26


@dataclasses.dataclass(frozen=True)
class _SurveyedReading(Reading):
    survey: Survey  # The parts are read from it as they are needed.

    def write(self, job: Job) -> Written:
        with contextlib.closing(self.survey):
            return super().write(job)


class ImageFolder(Layout):
    kind = "images"

    @classmethod
    def recognise(cls, contents: Contents) -> ImageFolder | None:
        return cls(contents.folder) if contents.images else None

    def read(self, job: Job) -> Reading:
        with contextlib.ExitStack() as on_error:
            survey = on_error.enter_context(contextlib.closing(Survey(self.path)))
            verdict = weigh(survey, job)
            selection = _Selection(verdict)
            outline = self._outline(verdict, selection, len(survey))
            on_error.pop_all()
        return _SurveyedReading(selection.parts(), outline, survey)

    def _outline(self, verdict: Verdict, selection: _Selection, files: int) -> Outline:
        warnings = [*selection.warnings(), *verdict.warnings, *verdict.splitting.warnings()]
        if not selection.count:
            raise DataError("No image has both a target and a split.", warnings)
        outline = Outline(
            source_kind=self.kind,
            layout=verdict.targets.layout,
            origins=verdict.splitting.origins,
            warnings=warnings,
            task=verdict.targets.task,
            classes=verdict.targets.classes,
            skipped=files - selection.count,
            unused_files=verdict.unused_files,
        )
        if found := verdict.annotations:
            return dataclasses.replace(outline, legend=found.legend, usual_view=found.usual_view)
        return outline


class _Selection:
    """The images that become examples. It keeps counts by folder, and nothing by image."""

    def __init__(self, verdict: Verdict) -> None:
        self._verdict, self._targets = verdict, verdict.targets
        # Among images with a target, one without is a fault. A folder or split without is not.
        self._with_targets = {
            (image.folder, verdict.splitting.of(image))
            for image in verdict.images
            if self._has_target(image)
        }
        self.count = 0
        self._unlabelled: collections.Counter[str] = collections.Counter()
        self._unlisted: collections.Counter[str] = collections.Counter()
        for image in verdict.images:
            split = verdict.splitting.of(image)
            if split and self._is_example(image, split):
                self.count += 1
                verdict.splitting.note_origin(image, split)
            elif verdict.splitting.is_unlisted(image) and self._is_example(image, split):
                self._unlisted[image.folder] += 1
            else:
                self._unlabelled[image.folder] += 1

    def _has_target(self, image: Entry) -> bool:
        return self._targets.of(image) is not None or image.name in self._targets.problems

    def _is_example(self, image: Entry, split: str | None) -> bool:
        if not self._with_targets:
            return True
        if self._targets.lack:
            return (image.folder, split) in self._with_targets
        return self._has_target(image)

    def parts(self) -> Iterator[Part[Picture]]:
        progress.expect(self.count)
        examples = self._examples()
        for group in in_groups(examples, lambda each: each.picture.size, _TASK_FILES, _TASK_BYTES):
            yield functools.partial(iter, group)

    def _examples(self) -> Iterator[Example[Picture]]:
        images, facts = self._verdict.images, self._verdict.facts
        for image in images:
            split = self._verdict.splitting.of(image)
            if not (split and self._is_example(image, split)):
                continue
            key, name, size = image
            target = self._targets.of(image)
            problem = self._targets.problems.get(
                name, self._targets.lack if target is None else None
            )
            picture = Unusable(problem) if problem else ImageFile(images.survey.path(name), size)
            yield Example(name, picture, split, target, facts.groups.get(key), facts.kept.get(key))

    def warnings(self) -> Iterator[Finding]:
        is_annotated = self._verdict.annotations is not None
        if count := self._unlabelled.total():
            yield Finding(
                Code.UNLABELLED_IMAGES,
                f"{count:,} images have no {'annotation' if is_annotated else 'label'} or lie in "
                f"no split, and were skipped: in {names.shown(self._unlabelled)}.",
                "to use them, annotate them, and put them in a split."
                if is_annotated
                else "move them into class folders, or label them with `pixelgate predict`.",
                count,
            )
        if count := self._unlisted.total():
            yield Finding(
                Code.UNLISTED_IMAGES,
                f"{count:,} images are in no split's list, unlike the others, and were skipped: "
                f"in {names.shown(self._unlisted)}.",
                "to use them, give each a split in the list or table.",
                count,
            )
