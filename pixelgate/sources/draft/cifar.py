"""Recognises a CIFAR folder, and tells the split of each of its batches."""

from __future__ import annotations

import collections
import dataclasses
import os
import posixpath
import re
from collections.abc import Iterable, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.fields.label import MAX_CLASSES
from pixelgate.sources import splits
from pixelgate.sources.draft import unused
from pixelgate.sources.draft.layout import Contents, Layout, NoSourceError
from pixelgate.sources.job import Job
from pixelgate.sources.options import CIFAR_LABELS, ConvertOptions
from pixelgate.sources.read import cifar_files
from pixelgate.sources.read.cifar_files import BatchFile
from pixelgate.sources.read.reading import ShardedReading
from pixelgate.sources.rules import matcher
from pixelgate.sources.writing.outline import Outline

_LAYOUT = "CIFAR batches"
_BATCH_NAME = re.compile(
    r"(?P<stem>data_batch|train|test|val|valid|validation|eval)(_batch)?[_-]?(?P<number>\d*)"
    r"(\.(bin|pkl|pickle|p|dat))?",
    re.IGNORECASE,
)
_META_NAMES = ("batches.meta", "batches.meta.txt", "meta", "{labels}_label_names.txt")
_OFFICIAL_BATCHES, _OFFICIAL_BATCH_IMAGES = 5, 10_000
_ROW_BYTES = 1 + cifar_files.IMAGE_BYTES  # Of a binary CIFAR-10 batch: a label, then the image.
# An official pickle also has a file name for each image, and a title: "training batch 1 of 5".
_OFFICIAL_BYTES_PER_IMAGE, _OFFICIAL_TITLE_END = range(_ROW_BYTES, _ROW_BYTES + 37), b" of 5"
_HIGHEST_BATCH_NUMBER = 9999  # A higher one, such as a date, is not counted up to.


def is_batch(path: str) -> bool:
    name = os.path.basename(path).lower()
    return bool(_BATCH_NAME.fullmatch(name)) and (
        "batch" in name or name.endswith(".bin") or cifar_files.is_pickle(path)
    )


@dataclasses.dataclass(frozen=True)
class Cifar(Layout):
    kind = "cifar"

    other_files: Sequence[str] = ()  # By name. They are neither batches nor CIFAR's class names.

    @classmethod
    def recognise(cls, contents: Contents) -> Cifar | None:
        batches = list(filter(is_batch, contents.others))
        if contents.is_picked:
            if any(map(_is_named_as_official, batches)):
                raise NoSourceError(
                    f"The source {contents.shown} is a single batch; name its folder instead."
                )
            return None
        # One stray test.bin does not make CIFAR of an image folder.
        if not batches or (len(batches) == 1 and contents.images):
            return None
        if not _are_cifar_batches(batches, contents.others):
            return None
        folders = set(map(posixpath.dirname, batches))
        if len(folders) > 1:
            names = listed(sorted(map(posixpath.basename, folders)))
            raise NoSourceError(
                f"The source {contents.shown} holds several CIFAR sets ({names}); name one of them."
            )
        others = (x for x in contents.all_files if x not in batches and not _is_meta(x))
        return cls(folders.pop(), list(map(contents.name_of, others)))

    def read(self, job: Job) -> ShardedReading:
        folder, options = self.path, job.options
        options.refuse_other_than((), _LAYOUT)
        is_excluded = matcher(options.exclude)
        names = [
            x.name for x in files.walk(folder) if "/" not in x.name and not is_excluded(x.name)
        ]
        batches = _batches_by_split(folder, names)
        has_coarse = _has_coarse_labels(folder, names, batches["train"])
        classes, warnings = _own_classes(folder, names, batches, has_coarse, options)
        parts = {
            split: [
                BatchFile(files.join(folder, name), split, has_coarse, classes, options).batches
                for name in members
            ]
            for split, members in batches.items()
        }
        origins = {split: ", ".join(members) for split, members in batches.items()}
        outline = Outline(
            source_kind=self.kind,
            layout=_LAYOUT,
            classes=classes,
            origins=origins,
            warnings=[*warnings, *unused.files(folder, self.other_files).warnings],
            unused_files=self.other_files,
        )
        return ShardedReading(parts, outline)


def _is_meta(path: str) -> bool:
    names = {each.format(labels=labels) for each in _META_NAMES for labels in CIFAR_LABELS}
    return posixpath.basename(path).lower() in names


def _is_named_as_official(path: str) -> bool:
    return posixpath.basename(path).lower().startswith(("data_batch", "test_batch"))


def _are_cifar_batches(batches: Sequence[str], others: Sequence[str]) -> bool:
    """Pickles such as train.p may hold arrays under any keys, which are another layout's."""
    has_meta = any(map(_is_meta, others))
    if has_meta or any(_is_named_as_official(b) or not cifar_files.is_pickle(b) for b in batches):
        return True
    found = {splits.mentioned_in(posixpath.basename(path)) for path in batches}
    if "train" not in found or len(found) == 1:
        return False
    try:
        smallest = min(batches, key=lambda path: files.info(path).size)
        cifar_files.read_batch(smallest, "fine", has_coarse=False)
    except DataError:
        return False
    return True


def _batches_by_split(folder: str, names: Iterable[str]) -> dict[str, list[str]]:
    numbered: dict[str, list[tuple[int, str]]] = collections.defaultdict(list)
    for name in names:
        if (match := _BATCH_NAME.fullmatch(name)) and is_batch(files.join(folder, name)):
            split = splits.named_by(match["stem"]) or "train"
            numbered[split].append((int(match["number"] or 1), name))
    missing = _missing_training_batches(folder, numbered.get("train", []))
    if numbered.keys() <= {"train"}:
        missing.append("test_batch")
    if missing:
        raise DataError(f"The CIFAR folder {folder} lacks {listed(missing)}; fetch the set again.")
    final = splits.final_names(numbered)
    return {
        final[split]: [name for _, name in sorted(members)] for split, members in numbered.items()
    }


def _missing_training_batches(folder: str, numbered: Sequence[tuple[int, str]]) -> list[str]:
    counts = collections.Counter(number for number, _ in numbered)
    if repeated := [name for number, name in numbered if counts[number] > 1]:
        raise DataError(
            f"{folder} has a batch in two forms ({listed(repeated)}); leave one out with --exclude."
        )
    last = min(max(counts, default=1), _HIGHEST_BATCH_NUMBER)
    if any(_is_official(files.join(folder, name)) for _, name in numbered):
        last = max(last, _OFFICIAL_BATCHES)
    return [f"data_batch_{number}" for number in range(1, last + 1) if number not in counts]


def _is_official(path: str) -> bool:
    """Whether it is one of CIFAR-10's own five batches, which nothing else there records."""
    size = files.info(path).size
    is_sized_as_one = size // _OFFICIAL_BATCH_IMAGES in _OFFICIAL_BYTES_PER_IMAGE
    if not is_sized_as_one or "data_batch" not in path.lower():
        return False
    is_binary = size == _ROW_BYTES * _OFFICIAL_BATCH_IMAGES
    # The title lies before or after the pixels, whatever the order of the keys.
    around = size - _OFFICIAL_BATCH_IMAGES * cifar_files.IMAGE_BYTES
    ends = (files.read_range(path, start, around) for start in (0, size - around))
    return is_binary or any(_OFFICIAL_TITLE_END in each for each in ends)


def _has_coarse_labels(folder: str, names: Sequence[str], train: Sequence[str]) -> bool:
    """Whether it is CIFAR-100, which names no file "batch" and has two labels in a row."""
    if any("batch" in name.lower() for name in train):
        return False
    if any(name.lower().endswith("_label_names.txt") for name in names):
        return True
    return files.info(files.join(folder, train[0])).size % _ROW_BYTES > 0


def _own_classes(
    folder: str, names: Sequence[str], batches: dict[str, list[str]], has_coarse: bool,
    options: ConvertOptions,
) -> tuple[list[str], list[Finding]]:  # fmt: skip
    by_lower_case = {name.lower(): name for name in names}
    for pattern in _META_NAMES:
        if meta := by_lower_case.get(pattern.format(labels=options.labels)):
            path = files.join(folder, meta)
            return cifar_files.read_class_names(path, options.labels, options.encoding)
    highest = max(
        max(cifar_files.read_batch(files.join(folder, name), options.labels, has_coarse).labels)
        for members in batches.values()
        for name in members
    )
    warning = Finding(
        Code.NO_CLASS_NAMES,
        "The folder has no batches.meta, so the classes are named by their numbers.",
        "put the meta file beside the batches.",
    )
    return [str(label) for label in range(min(highest + 1, MAX_CLASSES))], [warning]
