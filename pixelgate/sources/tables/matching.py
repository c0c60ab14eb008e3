"""Finds the image that a row of a table means, however its name and folder are written."""

from __future__ import annotations

import collections
import functools
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from pixelgate.core.errors import DataError, listed
from pixelgate.sources import splits
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.text import tidy

_T = TypeVar("_T")
_Folder = tuple[str, ...]  # The parts of its path, in lower case.
_ABSOLUTE = re.compile(r"[/~]|\w+:/")
_WHOLE_NUMBER = re.compile(r"0*(\d+)([.,]0+)?")


class Image(NamedTuple):
    key: int
    name: str
    split: str | None  # As its folders state it.


def prefer(choices: list[_T], is_better: Callable[[_T], object]) -> list[_T]:
    """The better choices, or all of them if none is better."""
    if len(choices) < 2:
        return choices
    return list(filter(is_better, choices)) or choices


def name_key(reference: str) -> str:
    """What survives the ways people write a file's name: spreadsheets even drop leading zeros."""
    stem = _stem(_as_path(reference).rpartition("/")[2]).casefold()
    number = _WHOLE_NUMBER.fullmatch(stem)
    return number[1] if number else stem


class ImageIndex:
    """The images that need a label. `other_folders` hold the rest, which rows may name too."""

    def __init__(self, images: Iterable[Image], other_folders: Iterable[str] = ()) -> None:
        self._by_name: dict[str, dict[_Folder, list[Image]]] = {}
        # The split that each folder stands for, where its path says so.
        self.splits = {_folder(name): splits.mentioned_in(name) for name in other_folders}
        self.other_folders = set(self.splits)
        folder_of = functools.cache(_folder)
        for image in images:
            name = posixpath.dirname(image.name)
            folder = folder_of(name)
            self._by_name.setdefault(name_key(image.name), {}).setdefault(folder, []).append(image)
            if folder not in self.splits:
                is_stated = image.split != "train" or splits.mentioned_in(name) == "train"
                self.splits[folder] = image.split if is_stated else None
        self.by_ending: dict[_Folder, set[_Folder]] = collections.defaultdict(set)
        for folder in self.splits:
            for start in range(len(folder) + 1):
                self.by_ending[folder[start:]].add(folder)

    def has_name(self, reference: str) -> bool:
        return bool(reference) and name_key(reference) in self._by_name

    def named(self, reference: str, folders: set[_Folder]) -> list[Image]:
        """Goes through the smaller of the two: the images of that name, or the folders."""
        by_folder = self._by_name.get(name_key(reference), {})
        fewer, more = sorted((by_folder.keys(), folders), key=len)
        return sorted(image for folder in fewer if folder in more for image in by_folder[folder])


class Matches(NamedTuple):
    images: dict[str, Image]  # By the cell that names each.
    missing: set[str]  # The cells that name no image of the source.


def match(index: ImageIndex, table_name: str, lines: dict[str, int]) -> Matches:
    """`lines` holds each distinct cell of a table's file column, with its line number."""
    return _Matcher(index, table_name, lines).match()


class _Place(NamedTuple):
    """The folder that a row gives, in two parts."""

    outside: _Folder  # The start, which is not in the source: ("/", "c:", "data").
    inside: _Folder  # The longest ending that some folder of the source has too.
    is_whole: bool = False  # Whether `inside` is that folder's whole path.


class _Matcher:
    """Matches the rows of one table, which shed light on each other."""

    def __init__(self, index: ImageIndex, table_name: str, lines: dict[str, int]) -> None:
        self._index, self._table_name, self._lines = index, table_name, lines
        self._home = posixpath.dirname(table_name)
        home = _folder(self._home)
        wraps_all = all(folder[: len(home)] == home for folder in index.splits)
        self._splits = splits.all_mentioned_in(
            posixpath.basename(table_name) if wraps_all else table_name
        )
        self._source_splits = set(index.splits.values())
        self._paths = {cell: _as_path(cell) for cell in lines}
        self._places = {
            name: self._place(name) for name in set(map(posixpath.dirname, self._paths.values()))
        }
        self._roots = {place.outside for place in self._places.values() if place.inside}
        self._folders_ending_in = functools.cache(self._find_folders)
        self._fell_back_on_train = False

    def match(self) -> Matches:
        folders = {name: self._folders_meant(name) for name in self._places}
        images, unmatched = {}, set()
        for cell, path in self._paths.items():
            meant = folders[posixpath.dirname(path)]
            if candidates := self._index.named(path, meant):
                images[cell] = self._best(cell, candidates)
            elif not (self._place_of(cell).inside and meant and meant <= self._index.other_folders):
                unmatched.add(cell)
        kept = self._without_strays(images)
        return Matches(kept, unmatched | (images.keys() - kept.keys()))

    def _place_of(self, cell: str) -> _Place:
        return self._places[posixpath.dirname(self._paths[cell])]

    def _place(self, name: str) -> _Place:
        folder = _folder(name)
        if _ABSOLUTE.match(f"{name}/") and name:
            folder = ("/", *folder)
        elif folder:
            for whole in (_folder(posixpath.join(self._home, name)), folder):
                if whole in self._index.splits:
                    return _Place((), whole, is_whole=True)
        start = next(at for at in range(len(folder) + 1) if folder[at:] in self._index.by_ending)
        return _Place(folder[:start], folder[start:])

    def _folders_meant(self, name: str) -> set[_Folder]:
        place = self._places[name]
        if place.is_whole:
            return {place.inside}
        is_absolute = place.outside[:1] == ("/",)
        # Where other rows show /data/ to be the source, /data/old/ is a folder that it lacks.
        if any(
            place.outside[:end] in self._roots for end in range(is_absolute, len(place.outside))
        ):
            return set()
        # Far up an absolute path, "test" is the name of a user or a project.
        near = place.outside[-1:] if is_absolute else place.outside
        row_splits = splits.all_mentioned_in("/".join(near + place.inside))
        return self._folders_ending_in(place.inside, row_splits)

    def _find_folders(self, ending: _Folder, row_splits: frozenset[str]) -> set[_Folder]:
        meant = row_splits or self._splits
        allowed = {None, *meant}
        if not row_splits and not meant & self._source_splits:
            allowed.add("train")  # A val.csv without a folder of its own lists files of train/.
        folders = self._index.by_ending[ending]
        return {each for each in folders if not meant or self._index.splits[each] in allowed}

    def _best(self, cell: str, candidates: list[Image]) -> Image:
        path = posixpath.normpath(self._paths[cell])
        name = posixpath.basename(path).casefold()
        for fits in (
            self._is_at_home,
            lambda image: tidy(image.name) == posixpath.join(self._home, path),
            lambda image: f"/{tidy(image.name)}".endswith(f"/{path}"),
            lambda image: f"/{path}".endswith(f"/{tidy(image.name)}"),
            lambda image: _base_name(image) == name,
            lambda image: _stem(_base_name(image)) == _stem(name),
        ):
            candidates = prefer(candidates, fits)
        if len(candidates) > 1:  # Competitions number train/ and test/ alike, and label train/.
            self._fell_back_on_train = True
            candidates = prefer(candidates, lambda image: image.split == "train")
        if len(candidates) > 1:
            raise DataError(
                f"{tidy(self._table_name)} line {self._lines[cell]} names {cell!r}, which could be "
                f"{listed(image.name for image in candidates)}; give the whole path."
            )
        return candidates[0]

    def _without_strays(self, images: dict[str, Image]) -> dict[str, Image]:
        """Drops the rows whose own file is missing, and which found a namesake instead."""
        covers_home = any(map(self._is_at_home, images.values()))
        named_exactly = {image for cell, image in images.items() if self._is_exact(cell, image)}

        def is_stray(cell: str, image: Image) -> bool:
            if image in named_exactly and not self._is_exact(cell, image):
                return True
            return not self._place_of(cell).inside and (
                (covers_home and not self._is_at_home(image))
                or (self._fell_back_on_train and image.split != "train")
            )

        return {cell: image for cell, image in images.items() if not is_stray(cell, image)}

    def _is_at_home(self, image: Image) -> bool:
        return image.name.startswith(f"{self._home}/")

    def _is_exact(self, cell: str, image: Image) -> bool:
        name = posixpath.basename(self._paths[cell]).casefold()
        is_other_format = is_named_as_image(name) and name != _base_name(image)
        return not is_other_format and not self._place_of(cell).outside


def _as_path(reference: str) -> str:
    return tidy(reference).replace("\\", "/")


def _folder(name: str) -> _Folder:
    parts = posixpath.normpath(tidy(name).casefold()).split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _base_name(image: Image) -> str:
    return tidy(posixpath.basename(image.name)).casefold()


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0] if is_named_as_image(name) else name
