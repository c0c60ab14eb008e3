"""What splits are called, and the stable order of records within one."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection

from pixelgate.sources.text import as_bytes

IN_ORDER = ("train", "eval", "test")
_NAMES = {
    "train": "train", "training": "train",
    "val": "eval", "valid": "eval", "validation": "eval", "eval": "eval",
    "test": "test", "testing": "test",
}  # fmt: skip
_DECORATION = re.compile(r"^split-|[_ -]?(images|imgs|set|data)$")


def named_by(folder: str) -> str | None:
    """The split that a folder's name stands for, such as "eval" for "Validation_set"."""
    return _NAMES.get(_DECORATION.sub("", folder.strip().lower()))


def mentioned_in(path: str) -> str | None:
    """The split that the last word for one in a path names, as in "mnist-test.tfrecord"."""
    return next(reversed(_mentions(path)), None)


def all_mentioned_in(path: str) -> frozenset[str]:
    """The splits of the last part of a path that names any. "train_val.csv" names two."""
    by_part = filter(None, map(_mentions, reversed(path.split("/"))))
    return frozenset(next(by_part, ()))


def _mentions(text: str) -> list[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", text)
    return [_NAMES[word.lower()] for word in words if word.lower() in _NAMES]


def final_names(present: Collection[str]) -> dict[str, str]:
    """A test split serves as eval where there is no other."""
    return {
        split: "eval" if split == "test" and "eval" not in present else split for split in present
    }


def rank(name: str) -> bytes:
    """Orders training records as if shuffled, whatever else the dataset holds."""
    return hashlib.blake2s(as_bytes(name), digest_size=8).digest()
