"""Decides, from the folders that hold images, which are splits and which are classes."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.tables.spelling import meaning
from pixelgate.sources.text import tidy


@dataclasses.dataclass
class Part:
    """The images of one split folder, or of a source that has none."""

    split: str
    origin: str
    classes: dict[str, str | None]  # Each image folder's class; None where it lies loose.

    @property
    def class_names(self) -> set[str]:
        return {name for name in self.classes.values() if name is not None}


@dataclasses.dataclass
class Layout:
    parts: list[Part]
    left_out: list[str]  # Image folders that are no part of any split.
    warnings: list[Finding]


def find_layout(folders: Sequence[str]) -> Layout:
    """`folders` are relative to the source, and "" is the source itself."""
    paths = _unwrapped({folder: folder.split("/") if folder else [] for folder in folders})
    tops = _grouped(paths)
    named = {top: split for top in tops if top and (split := splits.named_by(top))}
    others = [top for top in tops if top and top not in named]
    with_classes = [top for top in named if len(_grouped(tops[top]).keys() - {None}) > 1]
    # A folder called "train" among buses and cars is a class.
    if named and (not others or (len(named) > 1 and with_classes)):
        known = {name for top in with_classes for name in _grouped(tops[top])}
        parts = []
        for top, split in named.items():
            # A split with one class is not a wrapper round that class's own folders.
            has_class = _grouped(tops[top]).keys() & known
            inner = tops[top] if has_class else _unwrapped(tops[top], in_split=True)
            parts.append(Part(split, f"{tidy(top)}/", _classes(inner)))
        _align_spelling(parts)
        return Layout(
            parts, [folder for top in tops if top not in named for folder in tops[top]], []
        )

    tests = [top for top in named if named[top] == "test" and top not in with_classes]
    left_out = [folder for top in tests for folder in tops[top]]
    classes = _classes({folder: path for folder, path in paths.items() if folder not in left_out})
    warnings = []
    if doubtful := [
        top for top in named if top not in tests and (top in with_classes or named[top] != "train")
    ]:
        message = (
            f"{listed(doubtful)} is taken as a class, because {listed(others)} beside "
            "it is no split."
        )
        fix = "if it is a split, put only split folders in the source, each with class folders."
        warnings.append(Finding(Code.SPLIT_TAKEN_AS_CLASS, message, fix))
    return Layout([Part("train", "the images", classes)], left_out, warnings)


_Paths = dict[str, list[str]]  # For each folder, the part of its path that is yet to be explained.


def _grouped(paths: _Paths) -> dict[str | None, _Paths]:
    groups: dict[str | None, _Paths] = collections.defaultdict(dict)
    for folder, path in paths.items():
        groups[path[0] if path else None][folder] = path[1:]
    return dict(groups)


def _unwrapped(paths: _Paths, in_split: bool = False) -> _Paths:
    """Steps into a lone folder that only wraps others, as the top folder of an archive does."""
    groups = _grouped(paths)
    if len(groups) != 1:
        return paths
    ((top, inner),) = groups.items()
    if top is None or (splits.named_by(top) and not in_split):
        return paths
    deeper = _unwrapped(inner, in_split)
    below = _grouped(deeper).keys() - {None}
    return deeper if len(below) > 1 or any(splits.named_by(name or "") for name in below) else paths


def _classes(paths: _Paths) -> dict[str, str | None]:
    return {folder: tidy(path[0]) if path else None for folder, path in paths.items()}


def _align_spelling(parts: Sequence[Part]) -> None:
    """Makes `val/Cat` and `val/1` the classes `cat` and `01` of train, unless a split has both."""
    spellings: dict[object, str] = {}
    distinct = set()
    for part in sorted(parts, key=lambda part: part.split != "train"):
        counts = collections.Counter(map(_class_key, part.class_names))
        distinct |= {key for key, count in counts.items() if count > 1}
        for name in part.class_names:
            spellings.setdefault(_class_key(name), name)
    for part in parts:
        for folder, label in part.classes.items():
            if label is not None and _class_key(label) not in distinct:
                part.classes[folder] = spellings[_class_key(label)]


def _class_key(name: str) -> object:
    return meaning(name.casefold())
