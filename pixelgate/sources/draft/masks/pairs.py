"""Finds how masks are named after their images, sorts them into sets, and gives the sets' globs."""

from __future__ import annotations

import collections
import dataclasses
import functools
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from pixelgate.sources.draft.masks.words import place_of, with_any_split
from pixelgate.sources.read.masks import ImagesOfMasks, folder_of, stem_of
from pixelgate.sources.rules import as_glob, matcher
from pixelgate.sources.targets.mask_files import MaskFile

ALL = "**"  # The pattern of masks that go by their folder, whatever their names.
_TOKEN = re.compile(r"[^\W\d_]+|\d+|[\W_]")
_LONGEST_PREFIX, _LONGEST_SUFFIX = 4, 8  # In tokens. "_gtFine_labelTrainIds" has four.
_MOST_PATTERNS = 20
_ID_IN_SUFFIX = re.compile(r"(?<=[_ -])[^\W_]*\d[^\W_]*(?=[^*]*$)")
_AFFIXES = (re.compile(r"[_. -][^_. -]+$"), re.compile(r"^[^\W\d_]+[_. -]?"))


class SetName(NamedTuple):
    """How a set's masks are named. A star stands for a split, or for what the image's name has."""

    folder: str  # As far as it differs from the image's.
    pattern: str  # Such as "*_mask.png".

    def __str__(self) -> str:
        return posixpath.join(self.folder, self.pattern)

    @property
    def variant(self) -> frozenset[str]:
        """What the files' names say besides that they are masks."""
        return place_of(self.pattern.rpartition(".")[0])


@dataclasses.dataclass
class MaskPairing:
    masks: Sequence[MaskFile] = ()  # All of them.
    sets: dict[SetName, list[tuple[str, MaskFile]]] = dataclasses.field(default_factory=dict)
    # By pattern, the images whose names have an affix that their masks' lack.
    affixed: dict[str, set[str]] = dataclasses.field(default_factory=dict)
    is_by_folder: bool = False

    def pairs(self) -> Iterator[tuple[str, MaskFile]]:
        return (pair for each in self.sets.values() for pair in each)

    def add(self, image: str, mask: MaskFile, pattern: str) -> None:
        name = SetName(_difference(folder_of(mask.name), folder_of(image)), pattern)
        self.sets.setdefault(name, []).append((image, mask))


def pair_masks(masks: Sequence[MaskFile], images: Sequence[str]) -> MaskPairing:
    """A mask goes to the image that has the longest part of its name."""
    lookup, pairing, orphans = ImagesOfMasks(images, _short_stems(images)), MaskPairing(masks), []
    pairs = []
    for mask in masks:
        for stem, pattern in _possible_stems(posixpath.basename(mask.name)):
            if found := lookup.named(stem, mask.name):
                pairs.append((found[0], mask, pattern))
                if affixed := _pattern_round(stem, found[0]):
                    pairing.affixed.setdefault(affixed, set()).add(found[0])
                break
        else:
            orphans.append(mask)
    uses = collections.Counter(pattern for *_, pattern in pairs)
    for image, mask, pattern in pairs:
        has_own_id = uses[pattern] == 1 and len(uses) > _MOST_PATTERNS  # As in "7_5f3a.png".
        pairing.add(image, mask, _ID_IN_SUFFIX.sub("*", pattern) if has_own_id else pattern)
    return (orphans and _pair_by_folder(masks, orphans, lookup)) or pairing


def _pair_by_folder(
    masks: Sequence[MaskFile], orphans: Sequence[MaskFile], lookup: ImagesOfMasks
) -> MaskPairing | None:
    """Where each image has a folder of its own, its masks may be called anything."""
    pairs = [(image, mask) for mask in masks for image in lookup.alone_with(mask.name)]
    counts = collections.Counter(image for image, _ in pairs)
    unexplained = {image for mask in orphans for image in lookup.alone_with(mask.name)}
    if 2 * len(pairs) <= len(masks) or 2 * len(unexplained) < len(counts):
        return None
    uses = collections.Counter(posixpath.basename(mask.name) for _, mask in pairs)
    are_as_many = len(set(counts.values())) == 1
    pairing = MaskPairing(masks, is_by_folder=True)
    for image, mask in pairs:
        name = posixpath.basename(mask.name)
        # A name that recurs may be a class's or an annotator's, unless it only counts objects.
        is_kind = uses[name] > 1 and (are_as_many or not re.search(r"\d", stem_of(name)))
        is_kind |= folder_of(mask.name) == folder_of(image)
        pairing.add(image, mask, name if is_kind else ALL)
    return pairing


def _short_stems(images: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each image with its stem less an affix that most of its folder has, such as "_sat"."""
    by_folder = collections.defaultdict(list)
    for image in images:
        by_folder[folder_of(image)].append(image)
    for some in by_folder.values():
        for affix in _AFFIXES:
            found = [affix.search(stem_of(image)) for image in some]
            counts = collections.Counter(match[0] for match in found if match)
            for image, match in zip(some, found, strict=True):
                if match and 2 * counts[match[0]] > len(some) and match[0] != match.string:
                    yield image, affix.sub("", match.string)


def _possible_stems(name: str) -> Iterator[tuple[str, str]]:
    """Each part of a mask's name that may be its image's, the longest first, and its pattern."""
    stem = stem_of(name)
    yield stem, f"*{name[len(stem) :]}"
    cuts = [0, *(token.end() for token in _TOKEN.finditer(stem))]
    # A number before the name is part of another name, and never a prefix.
    starts = cuts[: _LONGEST_PREFIX + 1] if stem[:1].isalpha() else [0]
    spans = [(a, b) for a in starts for b in cuts[-_LONGEST_SUFFIX - 1 :] if 0 < b - a < len(stem)]
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        yield stem[start:end], f"{name[:start]}*{name[end:]}"


def _pattern_round(stem: str, image: str) -> str | None:
    """A glob such as "*_sat.jpg", if the image's own stem is longer."""
    name = posixpath.basename(image)
    own, stem = stem_of(name).lower(), stem.lower()
    if own == stem or not (own.startswith(stem) or own.endswith(stem)):
        return None
    start = 0 if own.startswith(stem) else len(own) - len(stem)
    return f"{name[:start]}*{name[start + len(stem) :]}"


@functools.lru_cache(maxsize=1024)
def _difference(masks: str, images: str) -> str:
    shared, parts = set(images.split("/")), masks.split("/")
    own = [at for at, part in enumerate(parts) if part not in shared]
    span = parts[own[0] : own[-1] + 1] if own else []
    return "/".join("*" if part in shared else with_any_split(part) for part in span)


def globs_for(names: Iterable[str], pattern: str, others: Collection[str] = ()) -> list[str]:
    """Few globs that fit the files, whose own names have a pattern, and fit none of `others`."""
    folders = sorted(set(map(folder_of, names)))
    by_depth = collections.defaultdict(list)
    for folder in folders:
        by_depth[folder.count("/") + bool(folder)].append(folder.split("/"))
    general = ["/".join(map(_part_glob, zip(*paths, strict=True))) for paths in by_depth.values()]
    for choice in (general, folders):
        # The stars are hidden from the escaping.
        paths = (posixpath.join(folder, pattern).replace("*", "\0") for folder in choice)
        globs = [as_glob(path).replace("\0", "*") for path in paths]
        if not (wrong := list(filter(matcher(globs), others))):
            break
    return [*globs, *(f"!{as_glob(name)}" for name in wrong)]


def _part_glob(parts: Sequence[str]) -> str:
    distinct = set(parts)
    if len(distinct) > 1:
        distinct = set(map(with_any_split, distinct))
    return distinct.pop() if len(distinct) == 1 else "*"
