"""Finds the image that a table, a list or an annotation means, however its path is written."""

from __future__ import annotations

import collections
import functools
import math
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pixelgate.sources import splits
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.survey import Survey, SurveyImages
from pixelgate.sources.text import tidy

# These say what a folder holds, and so differ between that of the images and that of their boxes.
_ROLE = re.compile(
    r"(jpe?g|png)?(images?|imgs?)|jpe?g|png|photos|pictures|frames|rgb"
    r"|labels?|annotations?|annots?|anns?|gt|b?box(es)?|instances|xmls?|txts?|json|voc|yolo|coco"
)
_MASK = re.compile("mask|segmentation", re.IGNORECASE)
_ABSOLUTE = re.compile(r"[/~]|\w+:(/|$)")
_WHOLE_NUMBER = re.compile(r"0*(\d+)([.,]0+)?")
_CACHED_PAIRS = 10_000
_FEW_NAMESAKES = 32  # So many folders can be tried one by one for each reference.
_Words = tuple[str, ...]


class Matches(NamedTuple):
    images: list[str]  # Several, where nothing tells them apart.
    is_in_place: bool = False  # Whether they lie just where the paths say.


class _FolderHints(NamedTuple):
    """What a reference's folder, and the file that it stands in, say of where its image lies."""

    file: str
    at_home: set[str]  # The folder itself, taken from where the file lies.
    alike: tuple[set[str], set[str]]  # Those with its ending, and those with all its words.
    words: _Words
    split: str | None  # That of the reference's folder.


class ImageLookup:
    def __init__(self, images: Iterable[str]) -> None:
        self._first: dict[str, str] = {}  # These two go by `name_key`.
        self._shared: dict[str, dict[str, list[str]]] = {}  # And then by folder.
        self._words: dict[str, _Words] = {}
        self._by_words: dict[_Words, set[str]] = collections.defaultdict(set)
        self._by_ending: dict[str, set[str]] = collections.defaultdict(set)
        self._by_word: dict[str, set[str]] = collections.defaultdict(set)
        for name in images:
            key, folder = name_key(name), name.rpartition("/")[0]
            if self._first.setdefault(key, name) is not name:
                self._shared[key] = self._namesakes(key)
                self._shared[key].setdefault(folder, []).append(name)
            if folder not in self._words:
                self._add_folder(folder)
        self.folder_names = {part for folder in self._words for part in _plain(folder).split("/")}
        most = max(_FEW_NAMESAKES, 2 * math.isqrt(len(self._words)))
        self._by_rare_word = {word: its for word, its in self._by_word.items() if len(its) <= most}
        self._without_rare_words = set(self._words).difference(*self._by_rare_word.values())
        self._splits = set(map(splits.mentioned_in, self._words))
        self._splits_of = functools.lru_cache(_CACHED_PAIRS)(_splits_of)
        self._hints = functools.cache(self._find_hints)

    def _add_folder(self, folder: str) -> None:
        self._words[folder] = _distinctive_words(folder)
        self._by_words[self._words[folder]].add(folder)
        for word in self._words[folder]:
            self._by_word[word].add(folder)
        for ending in (f"/{_plain(folder)}", *_endings(folder)):
            self._by_ending[ending].add(folder)

    def _namesakes(self, key: str) -> dict[str, list[str]]:
        if shared := self._shared.get(key):
            return shared
        return {only.rpartition("/")[0]: [only]} if (only := self._first.get(key)) else {}

    def has_name(self, reference: str) -> bool:
        return name_key(reference) in self._first

    def folders_with(self, reference: str) -> Collection[str]:
        """The folders that hold an image of that name, whatever folder the reference gives."""
        return self._namesakes(name_key(reference)).keys()

    def likeness(self, reference: str) -> int:
        """1 if an image has that name, and 2 if the folder before it is in the source too."""
        if not (reference and self.has_name(reference)):
            return 0
        if not (folder := reference.replace("\\", "/").rpartition("/")[0]):
            return 1
        folder = _plain(folder).rpartition("/")[2]
        return 2 if folder != "." and folder in self.folder_names else 1

    def beside(self, file: str, stated: str = "") -> Matches:
        """The image of a file that is named after it, as `Annotations/1.xml` is.

        The name that is `stated` inside the file goes stale when images are renamed, so it counts
        only where the file's own finds no image, or several.
        """
        folder, name = posixpath.split(file)
        own = self.named(re.sub(r"(?i)\.(xml|txt|json)$", "", name), f"{folder}/")
        if len(own.images) == 1 or not stated:
            return own
        meant = self.named(stated, f"{folder}/").images
        if not own.images:
            return Matches(meant)
        return own._replace(images=[each for each in own.images if each in meant] or own.images)

    def named(self, reference: str, file: str, within: str = "") -> Matches:
        """The image that `file` calls `reference`, which may be a path on another machine.

        `within` is the only folder that it may lie in or below, with a slash at its end.
        """
        folder, slash, name = reference.replace("\\", "/").rpartition("/")
        folder = folder or slash
        namesakes = self._namesakes(name_key(name))
        if within:
            namesakes = {x: own for x, own in namesakes.items() if f"{x}/".startswith(within)}
            file = within
        if not namesakes:
            return Matches([])
        hints = self._hints(folder, file)
        has_suffix = is_named_as_image(name)
        in_place: list[str] = []
        for likely in (hints.at_home, *hints.alike):
            if not (found := namesakes.keys() & likely):
                continue
            folders = [each for each in found if self._is_of(each, hints)]
            images = [image for each in folders for image in namesakes[each]]
            # A mask beside the file may share the image's stem, but hardly its suffix.
            if images and (not has_suffix or any(_is_called(image, name) for image in images)):
                return self._in_place(images, name, hints)
            in_place = in_place or images
        others = [
            image
            for each in self._worth_trying(namesakes, hints)
            if self._may_be(each, hints)
            for image in namesakes[each]
        ]
        if in_place and not any(_is_called(image, name) for image in others):
            return self._in_place(in_place, name, hints)
        return Matches(
            self._likeliest([each for each in others if each not in in_place], name, hints)
        )

    def _in_place(self, images: list[str], name: str, hints: _FolderHints) -> Matches:
        """The match among some images. 07.xml may mean 7.jpg, but gives way to 7.xml."""
        best = self._likeliest(images, name, hints)
        return Matches(best, best[0].endswith(f"/{name}") or _stem(best[0]) == _stem(name))

    def named_together(
        self, references: Iterable[str], file: str, within: str
    ) -> dict[str, Matches]:
        """As `named`, for the rows of one table, which show where each other's files are missing.

        If some rows show /data/ to be the source, /data/old/1.png is no image of it. Nor is
        old/1.png or 1.jpg the image that another row names exactly.
        """
        found = {each: self.named(each, file, within) for each in references if each}
        outside = functools.cache(self._outside)
        folder_of = {each: each.replace("\\", "/").rpartition("/")[0] for each in found}
        roots = {outside(each)[0] for each in set(folder_of.values()) if outside(each)[1]}

        def is_exact(reference: str) -> bool:
            name, (image, *_) = reference.replace("\\", "/").rpartition("/")[2], found[reference][0]
            is_other_format = is_named_as_image(name) and not _is_called(image, name)
            return not (is_other_format or outside(folder_of[reference])[0])

        uses = collections.Counter(image for each in found.values() for image in each.images[:1])
        candidates = [x for x, each in found.items() if each.images and uses[each.images[0]] > 1]
        exact = {found[each].images[0] for each in candidates if is_exact(each)}
        strays = {
            each for each in candidates if found[each].images[0] in exact and not is_exact(each)
        }
        lacking = {
            folder
            for folder in set(folder_of.values())
            for start in [outside(folder)[0]]
            if any(start[:end] in roots for end in range(start[:1] == ("/",), len(start)))
        }
        return {
            reference: each
            for reference, each in found.items()
            if each.images and reference not in strays and folder_of[reference] not in lacking
        }

    def _outside(self, folder: str) -> tuple[_Words, bool]:
        """The start of a folder that is not in the source, and whether the rest of it is."""
        endings = _endings(folder)
        inside = next((at for at, x in enumerate(endings) if x in self._by_ending), len(endings))
        start = ("/",) * bool(_ABSOLUTE.match(folder))
        return start + tuple(each.split("/")[0] for each in endings[:inside]), inside < len(endings)

    def _worth_trying(self, namesakes: Mapping[str, object], hints: _FolderHints) -> Iterable[str]:
        """The folders to try.

        A thousand videos may each have a 1.jpg, and a rare word tells which.
        """
        rare = [self._by_rare_word[word] for word in hints.words if word in self._by_rare_word]
        if len(namesakes) <= _FEW_NAMESAKES or not rare:
            return namesakes
        return namesakes.keys() & self._without_rare_words.union(*rare)

    def _find_hints(self, folder: str, file: str) -> _FolderHints:
        # Far up an absolute path, "test" is the name of a user or a project.
        near = [each for each in folder.split("/") if _distinctive_words(each)][-1:]
        words = _distinctive_words(f"{file}/{folder}")
        home = f"/{_plain(posixpath.join(posixpath.dirname(file), folder))}"
        ending = next(filter(self._by_ending.__contains__, _endings(folder)), "")
        alike = self._by_ending.get(ending, set()), self._by_words.get(words, set())
        split = splits.mentioned_in("/".join(near))
        return _FolderHints(file, self._by_ending.get(home, set()), alike, words, split)

    def _is_of(self, folder: str, hints: _FolderHints) -> bool:
        """A val.json without a folder of its own lists files of train/."""
        own, of_file = self._splits_of(folder, hints.file)
        meant = {hints.split} if hints.split else of_file
        has_no_folder = own == "train" and meant.isdisjoint(self._splits)
        return not meant or own is None or own in meant or has_no_folder

    def _may_be(self, folder: str, hints: _FolderHints) -> bool:
        """Whether a folder may be meant.

        If video1/ lacks the image, video2/ has only a namesake.
        """
        own, meant = set(self._words[folder]), set(hints.words)
        is_related = own <= meant or meant <= own
        return (is_related or not any(hints.alike)) and self._is_of(folder, hints)

    def _likeliest(self, images: list[str], name: str, hints: _FolderHints) -> list[str]:
        def score(image: str) -> tuple[object, ...]:
            folder, own_name = posixpath.split(image)
            return (
                len(set(self._words[folder]) & set(hints.words)),
                _is_called(image, name),
                posixpath.splitext(own_name)[0] in (name, posixpath.splitext(name)[0]),
                not _MASK.search(folder),
                # Competitions number train/ and test/ alike, and annotate train/.
                self._splits_of(folder, hints.file)[0] != "test",
            )

        if len(images) < 2:
            return images
        best = max(map(score, images))
        return sorted(image for image in images if score(image) == best)


def image_lookup(survey: Survey, masks: Collection[str] = ()) -> ImageLookup:
    """A lookup of the images that are neither excluded so far nor `masks`. It is built once."""
    images = SurveyImages(survey, masks)
    return survey.once((ImageLookup, images.count()), lambda: ImageLookup(images.names()))


def _splits_of(folder: str, file: str) -> tuple[str | None, frozenset[str]]:
    """A folder that holds both, such as my_test_data/, tells them apart in nothing."""
    shared = len(posixpath.commonprefix([f"{folder}/", file]).rpartition("/")[0])
    return splits.mentioned_in(folder[shared:]), splits.all_mentioned_in(file[shared:])


@functools.lru_cache(maxsize=4096)
def name_key(reference: str) -> str:
    """What survives the ways people write a file's name: spreadsheets even drop leading zeros."""
    stem = _stem(reference.replace("\\", "/"))
    number = _WHOLE_NUMBER.fullmatch(stem)
    return number[1] if number else stem


def _is_called(image: str, name: str) -> bool:
    own = image.rpartition("/")[2]
    return own == name or tidy(own).casefold() == tidy(name).casefold()


def _stem(path: str) -> str:
    name = tidy(path.rpartition("/")[2]).casefold()
    return (name.rpartition(".")[0] or name) if is_named_as_image(name) else name


def _plain(folder: str) -> str:
    return posixpath.normpath(tidy(folder).casefold())


def _endings(folder: str) -> list[str]:
    """The longest first."""
    parts = [part for part in _plain(folder).split("/") if part not in ("", ".", "..")]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _distinctive_words(path: str) -> _Words:
    words = (word for word in splits.words_of(tidy(path)) if not _ROLE.fullmatch(word))
    return tuple(splits.named_by(word) or word for word in words)
