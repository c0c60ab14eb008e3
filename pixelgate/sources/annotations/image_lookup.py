"""Finds the image that a file of boxes means, where several folders may hold one of that name."""

from __future__ import annotations

import collections
import functools
import math
import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pixelgate.sources import splits
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.text import tidy

# These say what a folder holds, and so differ between that of the images and that of their boxes.
_ROLE = re.compile(
    r"(jpe?g|png)?(images?|imgs?)|jpe?g|png|photos|pictures|frames|rgb"
    r"|labels?|annotations?|annots?|anns?|gt|b?box(es)?|instances|xmls?|txts?|json|voc|yolo|coco"
)
_MASK = re.compile("mask|segmentation", re.IGNORECASE)
_CACHED_PAIRS = 10_000
_FEW_NAMESAKES = 32  # So many folders can be tried one by one for each reference.
_Words = tuple[str, ...]


class Found(NamedTuple):
    images: list[str]  # Several, where nothing tells them apart.
    is_in_place: bool = False  # Whether they lie just where the paths say.


class _Place(NamedTuple):
    """What a reference's folder, and the file that it stands in, say of where its image lies."""

    file: str
    at_home: set[str]  # The folder itself, taken from where the file lies.
    alike: tuple[set[str], set[str]]  # Those with its ending, and those with all its words.
    words: _Words
    split: str | None  # That of the reference's folder.


class ImageLookup:
    def __init__(self, images: Iterable[str]) -> None:
        self._by_stem: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
        self._words: dict[str, _Words] = {}
        self._by_words: dict[_Words, set[str]] = collections.defaultdict(set)
        self._by_ending: dict[str, set[str]] = collections.defaultdict(set)
        self._by_word: dict[str, set[str]] = collections.defaultdict(set)
        for name in images:
            folder = posixpath.dirname(name)
            self._by_stem[_stem(name)].setdefault(folder, []).append(name)
            if folder not in self._words:
                self._add_folder(folder)
        most = max(_FEW_NAMESAKES, 2 * math.isqrt(len(self._words)))
        self._by_rare_word = {word: its for word, its in self._by_word.items() if len(its) <= most}
        self._without_rare_words = set(self._words).difference(*self._by_rare_word.values())
        self._splits = set(map(splits.mentioned_in, self._words))
        self._splits_of = functools.lru_cache(_CACHED_PAIRS)(_splits_of)
        self._place = functools.cache(self._find_place)

    def _add_folder(self, folder: str) -> None:
        self._words[folder] = _telling_words(folder)
        self._by_words[self._words[folder]].add(folder)
        for word in self._words[folder]:
            self._by_word[word].add(folder)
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
        has_suffix = is_named_as_image(name)
        in_place: list[str] = []
        for likely in (place.at_home, *place.alike):
            folders = [each for each in namesakes.keys() & likely if self._is_of(each, place)]
            images = [image for each in folders for image in namesakes[each]]
            # A mask beside the file may share the image's stem, but hardly its suffix.
            if any(_is_called(image, name) or not has_suffix for image in images):
                return Found(self._likeliest(images, name, place), is_in_place=True)
            in_place = in_place or images
        others = [
            image
            for each in self._worth_trying(namesakes, place)
            if self._may_be(each, place)
            for image in namesakes[each]
        ]
        if in_place and not any(_is_called(image, name) for image in others):
            return Found(self._likeliest(in_place, name, place), is_in_place=True)
        return Found(
            self._likeliest([each for each in others if each not in in_place], name, place)
        )

    def _worth_trying(self, namesakes: Mapping[str, object], place: _Place) -> Iterable[str]:
        """A thousand videos may each have a 1.jpg, and a rare word such as a number tells which."""
        rare = [self._by_rare_word[word] for word in place.words if word in self._by_rare_word]
        if len(namesakes) <= _FEW_NAMESAKES or not rare:
            return namesakes
        return namesakes.keys() & self._without_rare_words.union(*rare)

    def _find_place(self, folder: str, file: str) -> _Place:
        # Far up an absolute path, "test" is the name of a user or a project.
        near = [each for each in folder.split("/") if _telling_words(each)][-1:]
        words = _telling_words(f"{file}/{folder}")
        home = f"/{_plain(posixpath.join(posixpath.dirname(file), folder))}"
        ending = next(filter(self._by_ending.__contains__, _endings(folder)), "")
        alike = self._by_ending.get(ending, set()), self._by_words.get(words, set())
        split = splits.mentioned_in("/".join(near))
        return _Place(file, self._by_ending.get(home, set()), alike, words, split)

    def _is_of(self, folder: str, place: _Place) -> bool:
        """A val.json without a folder of its own lists files of train/."""
        own, of_file = self._splits_of(folder, place.file)
        meant = place.split or of_file
        return not meant or own in (None, meant) or (own == "train" and meant not in self._splits)

    def _may_be(self, folder: str, place: _Place) -> bool:
        """If video1/ is there and lacks the image, that of video2/ is only a namesake."""
        own, meant = set(self._words[folder]), set(place.words)
        is_related = own <= meant or meant <= own
        return (is_related or not any(place.alike)) and self._is_of(folder, place)

    def _likeliest(self, images: list[str], name: str, place: _Place) -> list[str]:
        def merit(image: str) -> tuple[object, ...]:
            folder, own_name = posixpath.split(image)
            return (
                len(set(self._words[folder]) & set(place.words)),
                _is_called(image, name),
                posixpath.splitext(own_name)[0] in (name, posixpath.splitext(name)[0]),
                not _MASK.search(folder),
                # Competitions number train/ and test/ alike, and annotate train/.
                self._splits_of(folder, place.file)[0] != "test",
            )

        if len(images) < 2:
            return images
        best = max(map(merit, images))
        return sorted(image for image in images if merit(image) == best)


def _splits_of(folder: str, file: str) -> tuple[str | None, str | None]:
    """A folder that holds both, such as my_test_data/, tells them apart in nothing."""
    shared = len(posixpath.commonprefix([f"{folder}/", file]).rpartition("/")[0])
    return splits.mentioned_in(folder[shared:]), splits.mentioned_in(file[shared:])


def _is_called(image: str, name: str) -> bool:
    return tidy(posixpath.basename(image)).casefold() == tidy(name).casefold()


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
