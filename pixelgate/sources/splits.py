"""What splits are called, and the stable order of records within one."""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Collection

from pixelgate.sources.text import as_bytes

IN_ORDER = ("train", "eval", "test")
TRAIN_OR_EVAL = "trainval"
SKIP = "skip"  # As an example's split: it is left out.
TRAIN_ONLY = "train only"  # As an example's split: it is in train, and is never held out.
_NAMES = {
    "train": "train", "training": "train", "trainval": "train",
    "val": "eval", "valid": "eval", "validation": "eval", "validate": "eval", "eval": "eval",
    "dev": "eval", "devel": "eval",
    "test": "test", "testing": "test", "t10k": "test", "holdout": "test", "evaluation": "test",
}  # fmt: skip
_NOUNS = "images?|imgs?|photos|pics|pictures|files|samples|(?:data|sub)?sets?|data|split|list"
# The words that may stand beside a split's name. Any other may make it a class, as "test tubes".
_DECORATION = re.compile(
    rf"{_NOUNS}|folder|dir|part|of|final|public|private|new|full|all|seg|\d+|[a-z]"
)
_JOINED = re.compile(rf"({'|'.join(_NAMES)})({_NOUNS})")
_PLAIN_SPLIT = re.compile(
    r"(split-)?(train(ing)?|val(id(ation)?)?|eval|test(ing)?)([_ -]?(images|imgs|set|data))?"
)
_WORD = re.compile(r"t10k|[Hh]old[-_ ]out|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_A-Za-z]+")
# As in train_val and test-dev.
_PAIRS: dict[tuple[str, ...], str] = {("train", "eval"): "train", ("test", "eval"): "test"}


@functools.lru_cache(maxsize=4096)
def named_by(text: str) -> str | None:
    """The split that a whole folder name or cell stands for, such as "eval" for "val2017"."""
    if not all(word in _NAMES or _DECORATION.fullmatch(word) for word in words_of(text)):
        return None
    named = tuple(dict.fromkeys(_mentions(text)))
    return named[0] if len(named) == 1 else _PAIRS.get(named)


def is_plain_split(name: str) -> bool:
    """Whether a name is a split on its own evidence. "dev" and "test1" need a train beside them."""
    return bool(_PLAIN_SPLIT.fullmatch(name.strip().lower()))


def is_split_word(word: str) -> bool:
    return word in _NAMES


def mentioned_in(path: str) -> str | None:
    """The split that the last word for one in a path names, as in "mnist-test.tfrecord"."""
    part = _part_with_split(path)
    return named_by(part) or next(reversed(_mentions(part)), None)


def all_mentioned_in(path: str) -> frozenset[str]:
    """The splits of the last part of a path that names any. "trainval.txt" names two."""
    part = _part_with_split(path)
    return frozenset(_mentions(part)).union(["eval"] if "trainval" in words_of(part) else ())


def decoration_of(name: str) -> tuple[str, ...]:
    """The words of a name that are no split. Those of "cars_train" and "cars_test" are equal."""
    return tuple(word for word in words_of(name) if word not in _NAMES)


def words_of(text: str) -> list[str]:
    """A text's words in lower case. "Final_TestSet2" has four, and so has "final testset 2"."""
    words: list[str] = []
    for found in _WORD.findall(text):
        word = re.sub("[-_ ]", "", found.lower())
        words += joined.groups() if (joined := _JOINED.fullmatch(word)) else [word]
    return words


def _part_with_split(path: str) -> str:
    """The last part that mentions a split, but "test" rather than its class "freight_train"."""
    parts = [part for part in reversed(path.split("/")) if _mentions(part)]
    is_file = bool(parts) and "." in parts[0] and path.endswith(parts[0])
    return parts[0] if is_file else next(filter(named_by, parts), parts[0] if parts else "")


def _mentions(text: str) -> list[str]:
    return [_NAMES[word] for word in words_of(text) if word in _NAMES]


def final_names(present: Collection[str]) -> dict[str, str]:
    """A test split serves as eval where there is no other."""
    return {
        split: "eval" if split == "test" and "eval" not in present else split for split in present
    }


def rank(name: str) -> bytes:
    """Orders training records as if shuffled, whatever else the dataset holds."""
    return hashlib.blake2s(as_bytes(name), digest_size=8).digest()
