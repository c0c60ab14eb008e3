"""Finds the image that a row of a table means, however its name and folder are written."""

from __future__ import annotations

import functools
import itertools
import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from typing import NamedTuple, TypeVar

from pixelgate.sources import splits
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.tables.spelling import class_key
from pixelgate.sources.text import tidy

_T = TypeVar("_T")
_Folder = tuple[str, ...]  # The parts of its path, in lower case.
_ABSOLUTE = re.compile(r"[/~]|\w+:/")
_WHOLE_NUMBER = re.compile(r"0*(\d+)([.,]0+)?")
_FEW_NAMESAKES = 8
_SAMPLE_ROWS = 1000


class Image(NamedTuple):
    key: int
    name: str
    split: str | None  # As its folders state it.


def prefer(choices: list[_T], is_better: Callable[[_T], object]) -> list[_T]:
    """The better choices, or all of them if none is better."""
    if len(choices) < 2:
        return choices
    return list(filter(is_better, choices)) or choices


@functools.lru_cache(maxsize=4096)
def name_key(reference: str) -> str:
    """What survives the ways people write a file's name: spreadsheets even drop leading zeros."""
    stem = _stem(_as_path(reference).rpartition("/")[2]).casefold()
    number = _WHOLE_NUMBER.fullmatch(stem)
    return number[1] if number else stem


class ImageIndex:
    """A source's images, by name and folder. Folders named like one of `classes` are classes."""

    def __init__(self, images: Iterable[Image], classes: Collection[str] = ()) -> None:
        self.images = list(images)
        self.classes = {class_key(name) for name in classes}
        self.splits: dict[_Folder, str | None] = {}  # The split that each folder stands for.
        self._first: dict[str, Image] = {}  # These three go by `name_key`.
        self._shared: dict[str, list[Image]] = {}
        self._namesakes: dict[str, dict[_Folder, list[Image]]] = {}
        self._in_splits: dict[tuple[_Folder, frozenset[str | None]], set[_Folder]] = {}
        for image in self.images:
            key = name_key(image.name)
            if self._first.setdefault(key, image) is not image:
                self._shared.setdefault(key, [self._first[key]]).append(image)
            self.splits.setdefault(_folder_of(image), image.split)
        self.stated_splits = set(self.splits.values())
        self.folder_names = {part for folder in self.splits for part in folder}
        self.by_start: dict[_Folder, set[_Folder]] = {}
        self.by_ending: dict[_Folder, set[_Folder]] = {(): set()}
        for folder in self.splits:
            for at in range(len(folder) + 1):
                self.by_start.setdefault(folder[:at], set()).add(folder)
                self.by_ending.setdefault(folder[at:], set()).add(folder)

    def likeness(self, reference: str) -> int:
        """1 if an image has that name, and 2 if the folder before it is in the source too."""
        if not self.count(reference):
            return 0
        folder = _folder(posixpath.dirname(_as_path(reference)))
        return 2 if folder and folder[-1] in self.folder_names else 1

    def count(self, reference: str) -> int:
        """How many images have that name, in any folder."""
        return len(self._called(name_key(reference))) if reference else 0

    def named(self, reference: str, folders: set[_Folder]) -> list[Image]:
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

    def ending_in(self, ending: _Folder, allowed: frozenset[str | None]) -> set[_Folder]:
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
        home = _folder(posixpath.dirname(table_name))
        wraps_all = len(self.by_start.get(home, ())) == len(self.splits)
        return splits.all_mentioned_in(posixpath.basename(table_name) if wraps_all else table_name)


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

    outside: _Folder  # The start, which is not in the source: ("/", "c:", "data").
    inside: _Folder  # The longest ending that some folder of the source has too.
    is_whole: bool = False  # Whether `inside` is that folder's whole path.


class _Matcher:
    """Matches the rows of one table, which shed light on each other."""

    def __init__(
        self, index: ImageIndex, home: str, table_splits: frozenset[str], cells: Iterable[str]
    ) -> None:
        self._index, self._home, self._splits = index, home, table_splits
        self._paths = {cell: _as_path(cell) for cell in cells if cell}
        self._places = {
            name: self._place(name) for name in set(map(posixpath.dirname, self._paths.values()))
        }
        self._roots = {place.outside for place in self._places.values() if place.inside}
        self._folders = {name: self._folders_meant(name) for name in self._places}
        at_home = index.by_start.get(_folder(home), set()) if home else set()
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
            lambda image: _stem(_base_name(image)) == _stem(name),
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


def _as_path(reference: str) -> str:
    path = tidy(reference).replace("\\", "/")
    return reference if path == reference else path  # A large table has no room for copies.


def _is_in_train(image: Image) -> bool:
    return image.split == "train"


def _is_in_no_split(image: Image) -> bool:
    return image.split is None


def _folder_of(image: Image) -> _Folder:
    return _folder(image.name.rpartition("/")[0])


@functools.lru_cache(maxsize=4096)
def _folder(name: str) -> _Folder:
    parts = posixpath.normpath(tidy(name).casefold()).split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _base_name(image: Image) -> str:
    return tidy(posixpath.basename(image.name)).casefold()


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0] if is_named_as_image(name) else name
