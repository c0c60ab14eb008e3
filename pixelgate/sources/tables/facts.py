"""All that the tables and lists of a source say of its images."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping

from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables.label_files import LabelFinder
from pixelgate.sources.tables.label_files import may_hold_labels as may_be_table
from pixelgate.sources.tables.matching import Image
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.targets.labels import Label

__all__ = ["Facts", "Image", "may_be_table", "read_facts"]


@dataclasses.dataclass
class Facts:
    """The dictionaries go by the images' keys, but for `split_origins`."""

    labels: dict[int, Label] = dataclasses.field(default_factory=dict)
    label_files: list[str] = dataclasses.field(default_factory=list)
    label_column: str | None = None  # Its heading, for messages.
    task: TaskName | None = None  # Only where the form of a table says so.
    classes: tuple[str, ...] = ()  # In their order, from one-hot headings.
    # Why no labels could be taken. The caller raises it only if it needs labels from tables.
    refusal: DataError | None = None
    choices: list[str] = dataclasses.field(default_factory=list)  # For --label-column.
    label_warnings: list[Finding] = dataclasses.field(default_factory=list)  # If labels are used.
    splits: dict[int, str] = dataclasses.field(default_factory=dict)
    split_origins: dict[str, str] = dataclasses.field(default_factory=dict)
    groups: dict[int, str] = dataclasses.field(default_factory=dict)
    kept: dict[int, Mapping[str, KeptValue]] = dataclasses.field(default_factory=dict)
    used: set[str] = dataclasses.field(default_factory=set)  # Read, or spoken of in a warning.
    warnings: list[Finding] = dataclasses.field(default_factory=list)


def read_facts(
    root: str,
    names: Iterable[str],
    images: Iterable[Image],
    options: ConvertOptions,
    classes: Collection[str] = (),
    wants_labels: bool = True,
) -> Facts:
    """Reads the files `names` under `root`. The spelling of the `classes` in use wins.

    Raises DataError where a flag that names a column cannot be honoured.
    """
    if not wants_labels:
        return Facts()
    stated = (image._replace(split=image.split or "train") for image in images)
    finder = LabelFinder(stated, options.label_column, options.encoding, classes=classes)
    try:
        finder.read(root, *names)
        finder.require_labels(root)
    except DataError as error:
        if options.label_column:
            raise
        return Facts(refusal=error)
    return Facts(
        dict(finder.labels), finder.used, label_warnings=finder.warnings, used=set(finder.used)
    )
