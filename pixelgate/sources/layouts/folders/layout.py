"""The layout of a folder of image files."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError
from pixelgate.core.escaping import shell_flag
from pixelgate.sources.job import Job
from pixelgate.sources.layouts.base import Contents, Layout, Reading, in_parts
from pixelgate.sources.layouts.folders.evidence import Verdict, weigh
from pixelgate.sources.layouts.folders.selection import Selection
from pixelgate.sources.survey import Survey
from pixelgate.sources.writing.outline import Outline, Written

_TASK_FILES = 2000
_FEW_MISSING, _MISSING_SHARE = 10, 0.1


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
            selection = Selection(verdict)
            _require_listed_images(verdict, selection.count, job.options.max_rejected or 0)
            outline = self._outline(verdict, selection, _count_files(survey, verdict))
            on_error.pop_all()
        parts = in_parts(selection.examples(), selection.count, _TASK_FILES)
        return _SurveyedReading(parts, outline, survey)

    def _outline(self, verdict: Verdict, selection: Selection, files: int) -> Outline:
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
            return dataclasses.replace(outline, legend=found.legend)
        return outline


def _require_listed_images(verdict: Verdict, found: int, allowed: int) -> None:
    """Many rows without an image mean a broken download, or paths that were misread."""
    of_tables = {*verdict.facts.warnings, *verdict.facts.label_warnings}
    due = [x for x in verdict.warnings if x.code == Code.MISSING_FILES and x in of_tables]
    missing = sum(each.count for each in due)
    if missing > max(_FEW_MISSING, _MISSING_SHARE * (found + missing), allowed):
        raise DataError(
            f"{missing:,} listed images are missing, and {found:,} are there. To go without them, "
            f"give {shell_flag('--max-rejected', missing)}.",
            due,
        )


def _count_files(survey: Survey, verdict: Verdict) -> int:
    """A mask or a file of boxes that was read is written with its images, so it is not skipped."""
    if not verdict.annotations:
        return len(survey)
    read = set(verdict.annotations.used)
    every = itertools.chain(survey.images(), survey.others())
    return len(survey) - sum(file.name in read for file in every)
