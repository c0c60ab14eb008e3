"""What a layout must do: recognise a source, and say where its examples come from."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Sequence
from typing import ClassVar

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.sources.job import Job
from pixelgate.sources.read.reading import Reading, ShardedReading
from pixelgate.sources.writing.outline import Written

CHOICES_LISTED = 12  # Of the datasets in a source that holds several.
_MOST_PREVIEWS = 100


class NoSourceError(DataError):
    """The source is missing, empty or of no known kind."""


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
        """Whether the images only preview the rows. In several folders they may be classes."""
        return rows > self.images * (100 if self.image_folders > 1 else 1)

    def name_of(self, path: str) -> str:
        return files.relative(path, self.folder)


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
        """This layout, or None. Raises NoSourceError if the contents are not one source."""

    @abc.abstractmethod
    def read(self, job: Job) -> Reading | ShardedReading: ...

    def write(self, job: Job) -> Written:
        return self.read(job).write(job)
