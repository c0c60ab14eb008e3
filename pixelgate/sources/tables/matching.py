"""Finds the image that a row of a table means, however its name and folder are written."""

from __future__ import annotations

import functools
import itertools
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from pixelgate.sources import splits
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.tables.image_index import (
    Folder,
    Image,
    ImageIndex,
    as_path,
    folder_parts,
    stem_of,
)
from pixelgate.sources.text import tidy

_T = TypeVar("_T")
_ABSOLUTE = re.compile(r"[/~]|\w+:/")
_SAMPLE_ROWS = 1000


def prefer(choices: list[_T], is_better: Callable[[_T], object]) -> list[_T]:
    """The better choices, or all of them if none is better."""
    if len(choices) < 2:
        return choices
    return list(filter(is_better, choices)) or choices


class Matches(NamedTuple):
    images: dict[str, Image]  # By the cell that names each.
    ambiguous: dict[str, list[Image]]  # The first cell that could mean several, if there is one.


def match(
    index: ImageIndex, table_name: str, table_splits: frozenset[str], cells: Iterable[str]
) -> Matches:
    """`cells` are those of a table's file column, and `table_splits` what it is named for."""
    return _Matcher(index, posixpath.dirname(table_name), table_splits, cells).match()


class _Place(NamedTuple):
    """The folder that a row gives, in two parts."""

    outside: Folder  # The start, which is not in the source: ("/", "c:", "data").
    inside: Folder  # The longest ending that some folder of the source has too.
    is_whole: bool = False  # Whether `inside` is that folder's whole path.


class _Matcher:
    """Matches the rows of one table, which shed light on each other."""

    def __init__(
        self, index: ImageIndex, home: str, table_splits: frozenset[str], cells: Iterable[str]
    ) -> None:
        self._index, self._home, self._splits = index, home, table_splits
        self._paths = {cell: as_path(cell) for cell in cells if cell}
        self._places = {
            name: self._place(name) for name in set(map(posixpath.dirname, self._paths.values()))
        }
        self._roots = {place.outside for place in self._places.values() if place.inside}
        self._folders = {name: self._folders_meant(name) for name in self._places}
        at_home = index.by_start.get(folder_parts(home), set()) if home else set()
        self._folders_at_home = {name: at_home & each for name, each in self._folders.items()}
        self._fallbacks: set[Callable[[Image], bool]] = set()  # Those that settled a choice.

    def match(self) -> Matches:
        images: dict[str, Image] = {}
        for cell in self._paths:
            candidates = self._best(cell)
            if len(candidates) > 1:
                return Matches(images, {cell: candidates})
            if candidates:
                images[cell] = candidates[0]
        return Matches(self._without_strays(images), {})

    def _candidates(self, cell: str) -> list[Image]:
        path = self._paths[cell]
        folder = posixpath.dirname(path)
        at_home = self._index.named(path, self._folders_at_home[folder])
        return at_home or self._index.named(path, self._folders[folder])

    def _place_of(self, cell: str) -> _Place:
        return self._places[posixpath.dirname(self._paths[cell])]

    def _place(self, name: str) -> _Place:
        folder = folder_parts(name)
        if _ABSOLUTE.match(f"{name}/") and name:
            folder = ("/", *folder)
        elif folder:
            for whole in (folder_parts(posixpath.join(self._home, name)), folder):
                if whole in self._index.splits:
                    return _Place((), whole, is_whole=True)
        start = next(at for at in range(len(folder) + 1) if folder[at:] in self._index.by_ending)
        return _Place(folder[:start], folder[start:])

    def _folders_meant(self, name: str) -> set[Folder]:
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
        meant = row_splits or self._splits
        if not meant:
            return self._index.by_ending[place.inside]
        allowed = {None, *meant}
        if not row_splits and not meant & self._index.stated_splits:
            allowed.add("train")  # A val.csv without a folder of its own lists files of train/.
        return self._index.ending_in(place.inside, frozenset(allowed))

    def _best(self, cell: str) -> list[Image]:
        candidates = self._candidates(cell)
        if len(candidates) < 2:
            return candidates
        path = posixpath.normpath(self._paths[cell])
        name = posixpath.basename(path).casefold()
        for fits in (
            self._is_at_home,
            lambda image: tidy(image.name) == posixpath.join(self._home, path),
            lambda image: f"/{tidy(image.name)}".endswith(f"/{path}"),
            lambda image: f"/{path}".endswith(f"/{tidy(image.name)}"),
            lambda image: _base_name(image) == name,
            lambda image: stem_of(_base_name(image)) == stem_of(name),
        ):
            candidates = prefer(candidates, fits)
        # Competitions number train/ and test/ alike. They label train/, unless its folders do.
        for fallback in (
            self._is_in_named_split,
            self._is_on_usual_side,
            _is_in_train,
            _is_in_no_split,
        ):
            if len(fewer := prefer(candidates, fallback)) < len(candidates):
                self._fallbacks.add(fallback)
                candidates = fewer
        return candidates

    def _is_in_named_split(self, image: Image) -> bool:
        return image.split in self._splits

    def _is_on_usual_side(self, image: Image) -> bool:
        return bool(self._index.classes_of(image)) == self._is_about_class_folders

    @functools.cached_property
    def _is_about_class_folders(self) -> bool:
        """Whether many of the first rows can only mean images in class folders."""
        sample = itertools.islice(self._paths, _SAMPLE_ROWS)
        found = list(filter(None, map(self._candidates, sample)))
        return sum(all(map(self._index.classes_of, each)) for each in found) > len(found) / 5

    def _without_strays(self, images: dict[str, Image]) -> dict[str, Image]:
        """Drops the rows whose own file is missing, and which found a namesake instead."""
        covers_home = any(map(self._is_at_home, images.values()))
        named_exactly = {image for cell, image in images.items() if self._is_exact(cell, image)}

        def is_stray(cell: str, image: Image) -> bool:
            if image in named_exactly and not self._is_exact(cell, image):
                return True
            return not self._place_of(cell).inside and (
                (covers_home and not self._is_at_home(image))
                or not all(fallback(image) for fallback in self._fallbacks)
            )

        return {cell: image for cell, image in images.items() if not is_stray(cell, image)}

    def _is_at_home(self, image: Image) -> bool:
        return image.name.startswith(f"{self._home}/")

    def _is_exact(self, cell: str, image: Image) -> bool:
        name = posixpath.basename(self._paths[cell]).casefold()
        is_other_format = is_named_as_image(name) and name != _base_name(image)
        return not is_other_format and not self._place_of(cell).outside


def _is_in_train(image: Image) -> bool:
    return image.split == "train"


def _is_in_no_split(image: Image) -> bool:
    return image.split is None


def _base_name(image: Image) -> str:
    return tidy(posixpath.basename(image.name)).casefold()
