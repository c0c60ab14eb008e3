"""Pairs masks with images by their names, and sorts the masks into sets."""

from __future__ import annotations

import collections
import dataclasses
import functools
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pixelgate.sources import splits
from pixelgate.sources.annotations.mask_words import folder_of, place_of, stem_of, with_any_split
from pixelgate.sources.targets.mask_files import MaskFile
from pixelgate.sources.text import tidy

_TOKEN = re.compile(r"[^\W\d_]+|\d+|[\W_]")
_LONGEST_PREFIX, _LONGEST_SUFFIX = 4, 8  # In tokens. "_gtFine_labelTrainIds" has four.
_ENDS = (re.compile(r"[_. -][^_. -]+$"), re.compile(r"^[^\W\d_]+[_. -]?"))

_Index = Mapping[str, Sequence[str]]  # Images, by what a mask's name may hold of theirs.


class SetName(NamedTuple):
    """How a set's masks are named. A star stands for a split, or for what the image's name has."""

    folder: str  # As far as it differs from the image's.
    prefix: str
    suffix: str
    extension: str

    def __str__(self) -> str:
        return posixpath.join(self.folder, f"{self.prefix}*{self.suffix}{self.extension}")

    @property
    def variant(self) -> frozenset[str]:
        """What the files' names say besides that they are masks."""
        return place_of(f"{self.prefix} {self.suffix}")


@dataclasses.dataclass
class Pairing:
    masks: Sequence[MaskFile] = ()  # All of them.
    # In each set, the masks of each image. More than one is a fault.
    sets: dict[SetName, dict[str, list[MaskFile]]] = dataclasses.field(default_factory=dict)
    orphans: list[MaskFile] = dataclasses.field(default_factory=list)
    # By image, a mask whose name fits another image as well.
    contested: dict[str, MaskFile] = dataclasses.field(default_factory=dict)

    def pairs(self) -> Iterator[tuple[str, MaskFile]]:
        for each in self.sets.values():
            yield from ((image, mask) for image, masks in each.items() for mask in masks)
        yield from self.contested.items()


def pair(masks: Sequence[MaskFile], images: Iterable[str]) -> Pairing:
    shelves, pairing = _Shelves(images), Pairing(masks)
    for mask in masks:
        fits, prefix, suffix = _match(mask.name, shelves.index_for(folder_of(mask.name)))
        if not fits:
            pairing.orphans.append(mask)
        elif len(fits) > 1:
            if fits[0] not in pairing.contested:  # Once, or equal names would take square time.
                pairing.contested |= dict.fromkeys(fits, mask)
        else:
            folder = _difference(folder_of(mask.name), folder_of(fits[0]))
            name = SetName(folder, prefix, suffix, posixpath.splitext(mask.name)[1].lower())
            pairing.sets.setdefault(name, {}).setdefault(fits[0], []).append(mask)
    return pairing


class _Shelves:
    """The images, by the place of their folder."""

    def __init__(self, images: Iterable[str]) -> None:
        by_folder = collections.defaultdict(list)
        for image in images:
            by_folder[folder_of(image)].append(image)
        self._folders: dict[frozenset[str], list[list[str]]] = collections.defaultdict(list)
        self._places: dict[str, set[frozenset[str]]] = collections.defaultdict(set)  # By word.
        for folder, names in by_folder.items():
            place = place_of(folder)
            self._folders[place].append(names)
            for word in place:
                self._places[word].add(place)
        self._words = set(self._places)
        if self._words.intersection(splits.IN_ORDER):  # Then no mask may cross to another split.
            self._words.update(splits.IN_ORDER)
        self._index = functools.cache(self._make_index)
        self.index_for = functools.cache(lambda folder: self._index(place_of(folder) & self._words))

    def _make_index(self, wanted: frozenset[str]) -> _Index:
        """Of the places that have all the wanted words. The plainest place wins a name."""
        fewest = min((self._places[word] for word in wanted), key=len, default=self._folders)
        places = [place for place in fewest if wanted <= place]
        if wanted in places:
            places = [each for each in places if (each - wanted).isdisjoint(splits.IN_ORDER)]
        index: dict[str, list[str]] = {}
        best: dict[str, tuple[int, int]] = {}
        for place in places:
            for names in self._folders[place]:
                for key, rank, image in _keys(names):
                    score = rank, len(place)
                    if key not in best or score < best[key]:
                        best[key], index[key] = score, []
                    if score == best[key]:
                        index[key].append(image)
        return index


def _keys(images: Sequence[str]) -> Iterator[tuple[str, int, str]]:
    """An image goes by its stem, or without an end that most of its folder has, as "_sat"."""
    stems = [_folded(stem_of(image)) for image in images]
    for image, stem in zip(images, stems, strict=True):
        yield stem, 0, image
        yield _folded(posixpath.basename(image)), 1, image
    for end in _ENDS:
        found = [end.search(stem) for stem in stems]
        counts = collections.Counter(match[0] for match in found if match)
        for image, stem, match in zip(images, stems, found, strict=True):
            if match and 2 * counts[match[0]] > len(images) and match[0] != stem:
                yield end.sub("", stem), 1, image


def _match(mask: str, index: _Index) -> tuple[Sequence[str], str, str]:
    """The images that have the longest part of a mask's stem, and what is before and after it."""
    stem = _folded(stem_of(mask))
    if stem in index:
        return _alike_in_case(index[stem], mask), "", ""
    cuts = [0, *(token.end() for token in _TOKEN.finditer(stem))]
    # A number before the name is part of another name, and never a prefix.
    starts = cuts[: _LONGEST_PREFIX + 1] if stem[:1].isalpha() else [0]
    spans = [(a, b) for a in starts for b in cuts[-_LONGEST_SUFFIX - 1 :] if stem[a:b] in index]
    if not spans:
        return (), "", ""
    start, end = max(spans, key=lambda span: span[1] - span[0])
    spelt = stem_of(mask) if mask.isascii() else stem  # Capitals part the words of "labelIds".
    return _alike_in_case(index[stem[start:end]], mask), spelt[:start], spelt[end:]


def _alike_in_case(images: Sequence[str], mask: str) -> Sequence[str]:
    """Letter case counts only where two images differ in nothing else."""
    if len(images) != 2:
        return images
    return [image for image in images if stem_of(image) in stem_of(mask)] or images


def _folded(name: str) -> str:
    return (name if name.isascii() else tidy(name)).lower()


@functools.lru_cache(maxsize=1024)
def _difference(masks: str, images: str) -> str:
    shared, parts = set(images.split("/")), masks.split("/")
    own = [at for at, part in enumerate(parts) if part not in shared]
    span = parts[own[0] : own[-1] + 1] if own else []
    return "/".join("*" if part in shared else with_any_split(part) for part in span)
