"""What lies beside record files: lists of class names, TFDS's descriptions, and tables."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.schemas.fields.label import MAX_CLASSES, numbered_classes
from pixelgate.sources import splits
from pixelgate.sources.class_names import ClassNames, is_class_list
from pixelgate.sources.draft.class_lists import class_lists_among
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.rules import as_glob, matcher

_PATTERNS = ("*.*txt", "*.names", "*.json", "*.y*ml", "*.csv")
_TFDS_DESCRIPTIONS = ("features.json", "dataset_info.json")
_TFDS_NAMES = ".labels.txt"  # Follows the feature's key, with hyphens for its slashes.
_MAX_DESCRIPTION_BYTES = 4 << 20


@dataclasses.dataclass(frozen=True)
class SideFiles:
    root: str
    names: Sequence[str]  # Relative to `root`.

    @classmethod
    def in_folder(cls, folder: str, record_files: Collection[str]) -> SideFiles:
        records = set(record_files)
        names = (each.name for each in files.walk(folder) if not files.is_junk(each.name))
        return cls(folder, [name for name in names if files.join(folder, name) not in records])

    @classmethod
    def beside(cls, folder: str) -> SideFiles:
        """The side files of records picked by name, in a folder that may hold anything else."""
        parent, last = posixpath.split(folder)
        root = parent if splits.named_by(last) else folder
        paths: list[str] = []
        for each in dict.fromkeys([folder, root]):
            for pattern in _PATTERNS:
                with contextlib.suppress(DataError):  # Nothing matches.
                    found = files.expand(files.join(each, pattern))
                    paths += [path for path, is_match in found if is_match]
        names = (files.relative(path, root) for path in paths)
        return cls(root, [name for name in names if is_class_list(name) or _is_tfds(name)])

    @property
    def paths(self) -> list[str]:
        return [files.join(self.root, name) for name in self.names]

    def without(self, globs: Iterable[str]) -> SideFiles:
        return SideFiles(self.root, list(itertools.filterfalse(matcher(globs), self.names)))

    def without_lists_of(self, keys: Collection[str]) -> SideFiles:
        """These less the lists of `keys`. TFDS writes one for each feature that has classes."""
        return self.without(as_glob(_tfds_name(key)).lstrip("/") for key in keys)

    def class_lists(self, key: str, options: ConvertOptions) -> list[ClassNames]:
        """The lists of classes. TFDS's own for the feature `key` is known to count from 0."""
        return [
            dataclasses.replace(each, is_numbered=True)
            if posixpath.basename(each.file) == _tfds_name(key)
            else each
            for each in class_lists_among(self.root, self.names, options)
        ]

    def described_classes(self, key: str) -> ClassNames | None:
        """The classes in TFDS's description of a feature, which mostly has only their number."""
        for name in filter(_is_tfds, self.names):
            content = files.read(files.join(self.root, name), _MAX_DESCRIPTION_BYTES)
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                for feature in _values_under(json.loads(content), key.rpartition("/")[2]):
                    if classes := _classes_of(feature):
                        return ClassNames(name, dict(enumerate(classes)), is_numbered=True)
        return None

    def unused(self, used: Collection[str]) -> list[str]:
        return [name for name in self.names if name not in used and not _is_tfds(name)]


def _is_tfds(name: str) -> bool:
    return posixpath.basename(name) in _TFDS_DESCRIPTIONS


def _tfds_name(key: str) -> str:
    return key.replace("/", "-") + _TFDS_NAMES


def _classes_of(feature: Any) -> Sequence[str]:
    for names in _values_under(feature, "names"):
        if isinstance(names, list) and len(set(map(str, names))) == len(names):
            return list(map(str, names))
    counts = (*_values_under(feature, "numClasses"), *_values_under(feature, "num_classes"))
    return numbered_classes(min(int(counts[0]), MAX_CLASSES)) if counts else ()


def _values_under(document: Any, key: str) -> Iterator[Any]:
    """The values of a key at any depth, since each version of TFDS nests features its own way."""
    for name, value in document.items() if isinstance(document, dict) else ():
        if name == key:
            yield value
        yield from _values_under(value, key)
