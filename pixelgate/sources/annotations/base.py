"""What a reader of annotations must do: make an offer cheaply, and keep it when it is chosen."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from pixelgate.core.errors import Finding
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Survey
from pixelgate.sources.targets.annotation import Annotation
from pixelgate.sources.targets.legend import Legend


@dataclasses.dataclass(frozen=True, kw_only=True)
class Annotations:
    """Images and files go by their names in the survey."""

    targets: Mapping[str, Annotation]  # By image. One that is known to be empty has no boxes.
    used: Collection[str]  # Every file that was read, or that needs no word. None is an example.
    classes: Sequence[str] = ()  # Of boxes, in the source's order, where it has one.
    legend: Legend = dataclasses.field(default_factory=Legend)  # Of masks.
    splits: Mapping[str, str] = dataclasses.field(default_factory=dict)  # As the files state them.
    split_origins: Mapping[str, str] = dataclasses.field(default_factory=dict)  # By split.
    # By image, why it cannot be used, such as a damaged annotation. Completes "The file ...".
    problems: Mapping[str, str] = dataclasses.field(default_factory=dict)
    warnings: Sequence[Finding] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Offer:
    """One way to read a folder as annotated images."""

    task: TaskName
    layout: str  # Such as "COCO boxes".
    origin: str  # The files or folders that hold the annotations, for messages.
    read: Callable[[], Annotations]  # Decodes no image. Raises DataError.
    # Folders of images that are masks or plots, and so no examples, whichever offer is taken.
    mask_folders: Collection[str] = ()
    warnings: Sequence[Finding] = ()  # These too hold whichever is taken.
    is_in_flag: bool = False  # Whether --masks names it.
    outranks_folders: bool = False  # Whether it wins over folders that could be classes.
    tables: Collection[str] = ()  # Its files that have columns, which flags may name.


Finder = Callable[[Survey, ConvertOptions], Iterable[Offer]]
