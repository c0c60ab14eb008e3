"""Finds the image that a file of boxes means, where several folders may hold one of that name."""

from __future__ import annotations

import collections
import functools
import posixpath
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pixelgate.sources import splits
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.text import tidy

# These say what a folder holds, and so differ between that of the images and that of their boxes.
_ROLE = re.compile(
    r"(jpe?g|png)?(images?|imgs?)|jpe?g|png|photos|pictures|frames"
    r"|labels?|annotations?|annots?|anns?|xmls?|txts?|voc|yolo|coco|instances|json"
)
_MASK = re.compile("mask|segmentation", re.IGNORECASE)
_Words = tuple[str, ...]


class Found(NamedTuple):
    images: list[str]  # Several, where nothing tells them apart.
    is_in_place: bool = False  # Whether they lie just where the paths say.


class _Place(NamedTuple):
    """What a reference's folder, and the file that it stands in, say of where its image lies."""

    folders: list[set[str]]  # The likeliest first.
    words: _Words
    split: str | None


class ImageLookup:
    def __init__(self, images: Iterable[str]) -> None:
        self._by_stem: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
        self._words: dict[str, _Words] = {}
        self._by_words: dict[_Words, set[str]] = collections.defaultdict(set)
        self._by_ending: dict[str, set[str]] = collections.defaultdict(set)
        for name in images:
            folder = posixpath.dirname(name)
            self._by_stem[_stem(name)].setdefault(folder, []).append(name)
            if folder not in self._words:
                self._add_folder(folder)
        self._split = {folder: splits.mentioned_in(folder) for folder in self._words}
        self._splits = set(self._split.values())
        self._place = functools.cache(self._find_place)

    def _add_folder(self, folder: str) -> None:
        self._words[folder] = _telling_words(folder)
        self._by_words[self._words[folder]].add(folder)
        for ending in (f"/{_plain(folder)}", *_endings(folder)):
            self._by_ending[ending].add(folder)

    def has_name(self, reference: str) -> bool:
        return _stem(reference.replace("\\", "/")) in self._by_stem

    def beside(self, file: str) -> Found:
        """The image of a file that is named after it, as `Annotations/1.xml` is."""
        folder, name = posixpath.split(file)
        return self.named(re.sub(r"(?i)\.(xml|txt)$", "", name), f"{folder}/")

    def named(self, reference: str, file: str) -> Found:
        """The image that `file` calls `reference`, which may be a path on another machine."""
        folder, name = posixpath.split(reference.replace("\\", "/"))
        namesakes = self._by_stem.get(_stem(name))
        if not namesakes:
            return Found([])
        place = self._place(folder, file)
        in_place = next(filter(None, (namesakes.keys() & each for each in place.folders)), None)
        folders = in_place or [each for each in namesakes if self._may_be(each, place)]
        images = [image for each in folders for image in namesakes[each]]
        return Found(self._likeliest(images, name, place), bool(in_place))

    def _find_place(self, folder: str, file: str) -> _Place:
        # Far up an absolute path, "test" is the name of a user or a project.
        near = [each for each in folder.split("/") if _telling_words(each)][-1:]
        split = splits.mentioned_in("/".join(near)) or splits.mentioned_in(file)
        words = _telling_words(f"{file}/{folder}")
        at_home = f"/{_plain(posixpath.join(posixpath.dirname(file), folder))}"
        ending = next(filter(self._by_ending.__contains__, _endings(folder)), "")
        alike = self._by_ending.get(ending, ()), self._by_words.get(words, ())
        folders = [{each for each in some if self._is_of(each, split)} for some in alike]
        return _Place([self._by_ending.get(at_home, set()), *folders], words, split)

    def _is_of(self, folder: str, split: str | None) -> bool:
        """A val.json without a folder of its own lists files of train/."""
        own = self._split[folder]
        return not split or own in (None, split) or (own == "train" and split not in self._splits)

    def _may_be(self, folder: str, place: _Place) -> bool:
        """If video1/ is there and lacks the image, that of video2/ is only a namesake."""
        own, meant = set(self._words[folder]), set(place.words)
        is_related = own <= meant or meant <= own
        return self._is_of(folder, place.split) and (is_related or not any(place.folders[1:]))

    def _likeliest(self, images: Collection[str], name: str, place: _Place) -> list[str]:
        def merit(image: str) -> tuple[object, ...]:
            folder, own_name = posixpath.split(image)
            own_stem, stem = posixpath.splitext(own_name)[0], posixpath.splitext(name)[0]
            return (
                bool(place.split) and self._split[folder] == place.split,
                len(set(self._words[folder]) & set(place.words)),
                own_name.casefold() == name.casefold(),
                own_stem in (stem, name),
                not _MASK.search(folder),
                self._split[folder] != "test",  # Competitions number train/ and test/ alike.
            )

        if len(images) < 2:
            return list(images)
        best = max(map(merit, images))
        return sorted(image for image in images if merit(image) == best)


def _stem(path: str) -> str:
    name = tidy(posixpath.basename(path)).casefold()
    return posixpath.splitext(name)[0] if is_named_as_image(name) else name


def _plain(folder: str) -> str:
    return posixpath.normpath(tidy(folder).casefold())


def _endings(folder: str) -> list[str]:
    """The longest first."""
    parts = [part for part in _plain(folder).split("/") if part not in ("", ".", "..")]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _telling_words(path: str) -> _Words:
    words = (word for word in splits.words_of(tidy(path)) if not _ROLE.fullmatch(word))
    return tuple(splits.named_by(word) or word for word in words)
