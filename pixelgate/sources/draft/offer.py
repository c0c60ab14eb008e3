"""One way to read a folder as annotated images."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence

from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.guesses import Draft

MASKS_ARE_NO_EXAMPLES = "Masks that are not read are no examples."
TARGETS_IN_WORDS = {  # Of several tasks that a format offers, the earlier is preferred.
    TaskName.DETECT: "boxes",
    TaskName.SEGMENT: "masks",
    TaskName.MULTILABEL: "lists of classes",
    TaskName.CLASSIFY: "classes",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Offer:
    """Finding one is cheap. What takes time, or may fail, belongs in `state`."""

    format: str  # As --annotations takes it.
    task: TaskName
    layout: str  # Such as "COCO boxes".
    origin: str  # The files or folders that hold the annotations, for messages.
    files: Sequence[str] = ()  # The globs for `annotation_files`.
    # Drafts whatever else its reader needs. It is called once, on a draft of its own that has the
    # format, the task and the files. A DataError is due only if the offer is taken.
    state: Callable[[Draft], None]
    images: Sequence[str] = ()  # Globs of its image files, which are excluded unless it is taken.
    mask_folders: Collection[str] = ()  # The folders that hold nothing but those.
    is_in_flag: bool = False  # Whether --masks names it.
    outranks_folders: bool = False  # Whether it wins over folders that could be classes.
    tables: Collection[str] = ()  # Its files that have columns, which flags may name.
    are_labels: bool = False  # Whether its table may as well be one of the images' classes.
    others: Collection[str] = ()  # Files of its format that are not read, and are no tables either.
