"""The targets that were chosen for a folder's images."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence

from pixelgate.core.errors import Finding
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.example import Target
from pixelgate.sources.survey import Entry


@dataclasses.dataclass(frozen=True, kw_only=True)
class Targets:
    layout: str
    of: Callable[[Entry], Target | None]
    # Why an image is rejected that lacks a target among others that have one. Completes "The
    # file ...". Where it is None, such an image is skipped.
    lack: str | None = None
    problems: Mapping[str, str] = dataclasses.field(default_factory=dict)  # By image, likewise.
    task: TaskName | None = None
    classes: Sequence[str] = ()
    used: Collection[str] = ()  # Files, besides those that tables and annotations report.
    warnings: Sequence[Finding] = ()
