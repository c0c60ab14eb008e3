"""What a layout must do: recognise a source, and say where its examples come from."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from pixelgate.core import files, progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.processor import CORES
from pixelgate.core.threads import in_groups
from pixelgate.sources import unread_formats
from pixelgate.sources.class_names import is_class_list
from pixelgate.sources.example import Example, Part
from pixelgate.sources.job import Job
from pixelgate.sources.pictures.kinds import Picture
from pixelgate.sources.pictures.payloads import Payload
from pixelgate.sources.tables.facts import may_be_table
from pixelgate.sources.writing import correcting, shards, verifying
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.outline import Outline, Written

PART_BYTES = 1 << 26
_FEWEST_IN_PART, _PARTS_PER_CORE = 250, 6  # So that the cores finish at about the same time.
_MOST_PREVIEWS = 100
_ARRAY_SUFFIXES = (".npy", ".npz", ".pkl", ".pickle")


class NoSourceError(DataError):
    """The source is missing, empty or of no known kind."""


def unreadable(path: str, expected: str) -> DataError:
    """For a file that is named as `expected`, such as "Parquet", but holds something else."""
    if found := unread_formats.identify(path):
        return DataError(f"{path} is {found.name}; {found.fix}.")
    return DataError(f"{path} is named as {expected}, but does not start so; fetch it again.")


def may_bear_on_labels(name: str) -> bool:
    """Whether a file may hold labels, splits or more images, unlike a script or a licence."""
    is_data = name.lower().endswith(_ARRAY_SUFFIXES) or bool(unread_formats.by_name(name))
    return is_data or is_class_list(name) or may_be_table(name)


def unused_beside(layout: str, names: Sequence[str]) -> Iterator[Finding]:
    """For a source whose data files carry their own labels."""
    if names:
        yield Finding(
            Code.UNUSED_FILES,
            f"The source was read as {layout}, without {listed(names)}.",
            "store labels and splits with the images, in the same form. A list of classes is used "
            "if it names every id, as in '0:cat', and no --schema or other list names them.",
            len(names),
        )


@dataclasses.dataclass(frozen=True)
class Contents:
    """A first look at a source, which all layouts share."""

    folder: str
    shown: str  # What messages call the source.
    images: int  # Counted only as far as is needed to settle the matter.
    others: Sequence[str]  # The paths of the files that are not images, tables or junk.
    tables: Sequence[str] = ()
    image_folders: int = 0
    is_picked: bool = False  # The user named the files in `others`, and not their folder.

    @property
    def is_one_file(self) -> bool:
        return self.is_picked and len(self.others) == 1

    @property
    def all_files(self) -> list[str]:
        """Those that are not images."""
        return [*self.others, *self.tables]

    @property
    def may_have_previews(self) -> bool:
        """Whether the images are few enough to be only samples of a dataset in other files."""
        return self.images <= _MOST_PREVIEWS

    def are_previews_of(self, rows: int) -> bool:
        """Images in several folders may be classes, and so give way only to far more rows."""
        return rows > self.images * (100 if self.image_folders > 1 else 1)

    def name_of(self, path: str) -> str:
        return path.removeprefix(files.join(self.folder, ""))


def in_parts(
    examples: Iterable[Example[Picture]], count: int, most_in_part: int
) -> Iterator[Part[Picture]]:
    """Parts that carry their examples with them. `count` is that of all the examples."""
    progress.expect(count)
    most_in_part = min(most_in_part, max(_FEWEST_IN_PART, count // (_PARTS_PER_CORE * CORES)))
    for group in in_groups(examples, lambda each: each.picture.size, most_in_part, PART_BYTES):
        yield functools.partial(iter, group)


@dataclasses.dataclass(frozen=True)
class Reading:
    """A source's examples, each with its split and what it has of a target, a group and columns.

    They are then verified, and their task, classes and held-out images are settled. A split with no
    targets at all is skipped with a warning, and a lone image without one is rejected.
    """

    parts: Iterable[Part[Picture]]
    outline: Outline

    def write(self, job: Job) -> Written:
        with contextlib.closing(Catalog()) as catalog:
            reused = verifying.fill(catalog, self.parts, job)
            outline = dataclasses.replace(self.outline, reused=reused)
            return shards.write_catalog(catalog, job, outline)


@dataclasses.dataclass(frozen=True)
class ShardedReading:
    """Examples that cannot be damaged and need no planning, so that one pass is enough."""

    parts: Mapping[str, Sequence[Part[Payload]]]  # By split. Each becomes a shard, in its order.
    outline: Outline

    def write(self, job: Job) -> Written:
        parts, outline = correcting.correct_parts(self.parts, self.outline, job)
        return shards.write_parts(parts, job, outline)


@dataclasses.dataclass(frozen=True)
class Source(abc.ABC):
    kind: ClassVar[str]

    path: str

    @property
    def inputs(self) -> Sequence[str]:
        """The files and folders that are read."""
        return [self.path]

    @abc.abstractmethod
    def write(self, job: Job) -> Written:
        """Writes the shards."""


class Layout(Source):
    """A source whose files lie in the folder `path`, arranged in a way that it knows."""

    @classmethod
    @abc.abstractmethod
    def recognise(cls, contents: Contents) -> Layout | None:
        """Raises NoSourceError for contents that are of this layout, but are not one source."""

    @abc.abstractmethod
    def read(self, job: Job) -> Reading | ShardedReading: ...

    def write(self, job: Job) -> Written:
        return self.read(job).write(job)
