"""What an array's name says of it: its split, its role, and the set that it belongs to."""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence
from typing import NamedTuple

from pixelgate.sources import splits
from pixelgate.sources.read.arrays import StoredArray
from pixelgate.sources.tables.header import TARGET_WORDS

_IMAGE_WORDS = frozenset({
    "x", "xs", "image", "images", "img", "imgs", "data", "features", "pixels", "input", "inputs",
})  # fmt: skip
_FILLERS = frozenset({"set", "dataset", "batch", "part", "shard", "chunk", "of", "arr"})
_SUFFIX = re.compile(
    r"([._-]?idx\d.\w+|\.(np[yz]|pkl|pickle|p|idx))?(\.(gz|bz2|xz))?$", re.IGNORECASE
)
_RUN_TOGETHER = re.compile(
    r"(?<![a-z])(?:([xy])(train|test|valid|val)|(train|test|val)([xy]|labels))(?![a-z])",
    re.IGNORECASE,
)
_CLASS_LIST = re.compile(r"(class|label|target|category).?names|classes|categories", re.IGNORECASE)
_MARKS = re.compile(r"(is|in)[_ -]?(train|test|val|valid|eval)(ing|ation)?", re.IGNORECASE)
_PLACE = re.compile(r"(^|/)(arr_)?\d+$")


class ArrayRole(enum.Enum):
    IMAGES = enum.auto()
    TARGET = enum.auto()


class Name(NamedTuple):
    split: str | None
    role: ArrayRole | None
    own_words: Sequence[str]  # Of its key, or else of its file. No split is among them.
    topic: frozenset[str]  # The words that may tell one set from another.
    numbers: tuple[int, ...]  # These may tell a set's shards apart.

    @property
    def marks(self) -> frozenset[str | int]:
        return self.topic.union(self.numbers)


def bare_name(file: str) -> str:
    return _SUFFIX.sub("", file.rpartition("/")[2], count=1)


def is_place(key: str) -> bool:
    """Whether a key only counts, as NumPy's `arr_0` and the places of a tuple do."""
    return bool(_PLACE.search(key))


def holds_class_names(array: StoredArray) -> bool:
    is_text = len(array.shape) == 1 and array.dtype.kind in "SU"
    return is_text and bool(_CLASS_LIST.search(array.key or bare_name(array.file)))


def as_mark(word: str) -> str | int:
    return int(word) if word.isdecimal() else word


def read_name(file: str, key: str, is_alone: bool) -> Name:
    """An array's split and role. Only if it `is_alone` can its file or folder give the role."""
    folders = file.split("/")[:-1]
    key = _PLACE.sub("", _PLACE.sub("", key))
    if _MARKS.fullmatch(own := key or bare_name(file)):  # A column, and no array of that split.
        return Name(None, None, splits.words_of(own), frozenset(), ())
    parts = [_RUN_TOGETHER.sub(r"\1\3_\2\4", part) for part in [*folders, bare_name(file), key]]
    *_, folder_words, file_words, key_words = map(splits.decoration_of, ["", *parts])
    informative = [key_words]
    if is_alone:  # A key such as "data" says less than the name of a file of labels.
        is_target = _role(file_words) is ArrayRole.TARGET
        informative = [file_words] if is_target else [key_words, file_words, folder_words]
    own_words = next(filter(_role, informative), None) or next(filter(None, informative), ())
    words = [word for part in parts for word in splits.decoration_of(part)]
    numbers = [word for word in words if word.isdecimal()]
    return Name(
        split=next(filter(None, map(splits.mentioned_in, reversed(parts))), None),
        role=_role(own_words),
        own_words=own_words,
        topic=frozenset(words).difference(numbers, _IMAGE_WORDS, TARGET_WORDS, _FILLERS),
        numbers=tuple(map(int, numbers)),
    )


def is_named_as_target(path: str) -> bool:
    """Whether a file's own name says that it holds labels or masks, whatever its folder's says."""
    return read_name(path.rpartition("/")[2], "", is_alone=True).role is ArrayRole.TARGET


def _role(words: Sequence[str]) -> ArrayRole | None:
    if TARGET_WORDS.intersection(words):
        return ArrayRole.TARGET
    return ArrayRole.IMAGES if _IMAGE_WORDS.intersection(words) else None
