"""Looks a source's images up by name and by folder."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import NamedTuple

from pixelgate.sources import splits
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.tables.spelling import class_key
from pixelgate.sources.text import tidy

Folder = tuple[str, ...]  # The parts of its path, in lower case.
_WHOLE_NUMBER = re.compile(r"0*(\d+)([.,]0+)?")
_FEW_NAMESAKES = 8


class Image(NamedTuple):
    key: int
    name: str
    split: str | None  # As its folders state it.


@functools.lru_cache(maxsize=4096)
def name_key(reference: str) -> str:
    """What survives the ways people write a file's name: spreadsheets even drop leading zeros."""
    stem = stem_of(as_path(reference).rpartition("/")[2]).casefold()
    number = _WHOLE_NUMBER.fullmatch(stem)
    return number[1] if number else stem


class ImageIndex:
    """A source's images, by name and folder. Folders named like one of `classes` are classes."""

    def __init__(self, images: Iterable[Image], classes: Collection[str] = ()) -> None:
        self.images = list(images)
        self.classes = {class_key(name) for name in classes}
        self.splits: dict[Folder, str | None] = {}  # The split that each folder stands for.
        self._first: dict[str, Image] = {}  # These three go by `name_key`.
        self._shared: dict[str, list[Image]] = {}
        self._namesakes: dict[str, dict[Folder, list[Image]]] = {}
        self._in_splits: dict[tuple[Folder, frozenset[str | None]], set[Folder]] = {}
        for image in self.images:
            key = name_key(image.name)
            if self._first.setdefault(key, image) is not image:
                self._shared.setdefault(key, [self._first[key]]).append(image)
            self.splits.setdefault(_folder_of(image), image.split)
        self.stated_splits = set(self.splits.values())
        self.folder_names = {part for folder in self.splits for part in folder}
        self.by_start: dict[Folder, set[Folder]] = {}
        self.by_ending: dict[Folder, set[Folder]] = {(): set()}
        for folder in self.splits:
            for at in range(len(folder) + 1):
                self.by_start.setdefault(folder[:at], set()).add(folder)
                self.by_ending.setdefault(folder[at:], set()).add(folder)

    def likeness(self, reference: str) -> int:
        """1 if an image has that name, and 2 if the folder before it is in the source too."""
        if not self.count(reference):
            return 0
        folder = folder_parts(posixpath.dirname(as_path(reference)))
        return 2 if folder and folder[-1] in self.folder_names else 1

    def count(self, reference: str) -> int:
        """How many images have that name, in any folder."""
        return len(self._called(name_key(reference))) if reference else 0

    def named(self, reference: str, folders: set[Folder]) -> list[Image]:
        """Goes through the smaller of the two: the images of that name, or the folders."""
        key = name_key(reference)
        images = self._called(key)
        if len(images) <= _FEW_NAMESAKES or len(images) <= len(folders):
            return [image for image in images if _folder_of(image) in folders]
        if key not in self._namesakes:
            self._namesakes[key] = {}
            for image in images:
                self._namesakes[key].setdefault(_folder_of(image), []).append(image)
        return sorted(image for each in folders for image in self._namesakes[key].get(each, ()))

    def _called(self, key: str) -> list[Image]:
        return self._shared.get(key) or ([self._first[key]] if key in self._first else [])

    def ending_in(self, ending: Folder, allowed: frozenset[str | None]) -> set[Folder]:
        """The folders with that ending which stand for one of the `allowed` splits."""
        if (ending, allowed) not in self._in_splits:
            folders = {each for each in self.by_ending[ending] if self.splits[each] in allowed}
            self._in_splits[ending, allowed] = folders
        return self._in_splits[ending, allowed]

    def classes_of(self, image: Image) -> set[Decimal | str]:
        """The `class_key` of each class folder that the image lies in."""
        return self.classes.intersection(map(class_key, _folder_of(image)) if self.classes else ())

    def splits_named_by(self, table_name: str) -> frozenset[str]:
        """A folder that holds every image says nothing of a table in it, whatever it is called."""
        home = folder_parts(posixpath.dirname(table_name))
        wraps_all = len(self.by_start.get(home, ())) == len(self.splits)
        return splits.all_mentioned_in(posixpath.basename(table_name) if wraps_all else table_name)


def as_path(reference: str) -> str:
    path = tidy(reference).replace("\\", "/")
    return reference if path == reference else path  # A large table has no room for copies.


def _folder_of(image: Image) -> Folder:
    return folder_parts(image.name.rpartition("/")[0])


@functools.lru_cache(maxsize=4096)
def folder_parts(name: str) -> Folder:
    parts = posixpath.normpath(tidy(name).casefold()).split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def stem_of(name: str) -> str:
    return posixpath.splitext(name)[0] if is_named_as_image(name) else name
