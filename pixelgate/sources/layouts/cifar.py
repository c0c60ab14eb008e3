"""Converts a CIFAR folder: each batch becomes one shard, straight from memory."""

from __future__ import annotations

import collections
import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pixelgate.core import files, progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas import writer
from pixelgate.schemas.datasets.manifest import shard_path
from pixelgate.schemas.datasets.shard_list import ShardContent, write_shard
from pixelgate.schemas.fields.label import MAX_CLASSES
from pixelgate.schemas.pixels.ranges import nominal_range
from pixelgate.sources import splits
from pixelgate.sources.job import Job, Written, class_order
from pixelgate.sources.layouts import cifar_files
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import payloads

_BATCH_NAME = re.compile(
    r"(?P<stem>data_batch|train|test|val|valid|validation|eval)(_batch)?[_-]?(?P<number>\d*)"
    r"(\.(bin|pkl|pickle|p|dat))?",
    re.IGNORECASE,
)
_META_NAMES = ("batches.meta", "batches.meta.txt", "meta", "{labels}_label_names.txt")
_OFFICIAL_BATCHES, _OFFICIAL_BATCH_IMAGES = 5, 10_000
_IMAGES_AT_ONCE = 256


def is_batch(path: str) -> bool:
    name = os.path.basename(path).lower()
    return bool(_BATCH_NAME.fullmatch(name)) and (
        "batch" in name or name.endswith(".bin") or cifar_files.is_pickle(path)
    )


@dataclasses.dataclass(frozen=True)
class _Task:
    batch: str
    split: str
    shard: str
    scratch: str
    has_coarse: bool
    labels: Sequence[tuple[int, str]]  # The record's id and name, by the batch's own id.
    options: ConvertOptions


def write_cifar(folder: str, job: Job) -> Written:
    names = [file.name for file in files.walk(folder) if "/" not in file.name]
    batches = _batches_by_split(folder, names)
    has_coarse = _has_coarse_labels(folder, names, batches["train"])
    own_classes, warnings = _own_classes(folder, names, batches, has_coarse, job.options)
    classes = class_order(own_classes, job.curated)
    labels = [(classes.index(name), name) for name in own_classes]
    tasks = [
        _Task(
            files.join(folder, name), split, shard_path(job.out, split, number, len(members)),
            job.workers.scratch, has_coarse, labels, job.options,
        )
        for split, members in batches.items()
        for number, name in enumerate(members)
    ]  # fmt: skip
    counts: dict[str, collections.Counter[str | None]] = {
        split: collections.Counter() for split in batches
    }
    types, contents = set(), {}
    with progress.bar("Converting", None, "images"):
        results = job.workers.map("WriteBatches", _write_batch, tasks)
        for (content, payload_type, batch_counts), task in zip(results, tasks, strict=True):
            contents[task.shard] = content
            types.add(payload_type)
            counts[task.split].update(batch_counts)
    origins = {split: ", ".join(members) for split, members in batches.items()}
    return Written(
        writer.describe_written(types, classes), contents, counts, origins, warnings=warnings
    )


def _batches_by_split(folder: str, names: Iterable[str]) -> dict[str, list[str]]:
    numbered = collections.defaultdict(list)
    for name in names:
        if (match := _BATCH_NAME.fullmatch(name)) and is_batch(files.join(folder, name)):
            split = splits.named_by(match["stem"]) or "train"
            numbered[split].append((int(match["number"] or 1), name))
    numbers = [number for number, _ in numbered["train"]]
    if len(set(numbers)) < len(numbers):
        twins = listed(name for number, name in numbered["train"] if numbers.count(number) > 1)
        raise DataError(f"{folder} has a batch in two forms ({twins}); keep one form in it.")
    last = max(numbers, default=1)
    if any(_is_official(files.join(folder, name)) for _, name in numbered["train"]):
        last = max(last, _OFFICIAL_BATCHES)
    missing = [
        f"data_batch_{number}" for number in range(1, min(last, 9999) + 1) if number not in numbers
    ]
    if not numbered["test"] and not numbered["eval"]:
        missing.append("test_batch")
    if missing:
        raise DataError(f"The CIFAR folder {folder} lacks {listed(missing)}; fetch the set again.")
    present = {split: members for split, members in numbered.items() if members}
    final = splits.final_names(present)
    return {
        final[split]: [name for _, name in sorted(members)] for split, members in present.items()
    }


def _is_official(path: str) -> bool:
    """CIFAR-10's own batches are one of five, which nothing else in the folder records."""
    size = files.info(path).size
    return (
        size // _OFFICIAL_BATCH_IMAGES in range(3073, 3110)
        and "data_batch" in path.lower()
        and (size == 3073 * _OFFICIAL_BATCH_IMAGES or b" of 5" in files.read(path))
    )


def _has_coarse_labels(folder: str, names: Sequence[str], train: Sequence[str]) -> bool:
    """CIFAR-100 names no file "batch", and its binary rows start with two labels, not one."""
    if any("batch" in name.lower() for name in train):
        return False
    if any(name.lower().endswith("_label_names.txt") for name in names):
        return True
    return files.info(files.join(folder, train[0])).size % (cifar_files.IMAGE_BYTES + 1) > 0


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


def _write_batch(task: _Task) -> tuple[ShardContent, writer.PayloadType, collections.Counter[str]]:
    batch = cifar_files.read_batch(task.batch, task.options.labels, task.has_coarse)
    if not 0 <= min(batch.labels) <= max(batch.labels) < len(task.labels):
        row = next(
            row for row, label in enumerate(batch.labels) if not 0 <= label < len(task.labels)
        )
        finding = Finding(
            Code.LABEL_OUT_OF_RANGE,
            f"The label is {batch.labels[row]}, but the {len(task.labels)} classes have the ids 0 "
            f"to {len(task.labels) - 1}.",
            "number the labels from 0, or add the missing names to the meta file.",
            file=task.batch,
            index=row,
        )
        raise DataError(f"The batch {task.batch} does not match its meta file.", [finding])
    own_name = os.path.basename(task.batch)
    names = batch.names or [f"{own_name}#{row}" for row in range(len(batch.labels))]
    order = list(range(len(names)))
    if task.split == "train":
        order.sort(key=lambda row: splits.rank(names[row]))

    payload_type = _payloads(batch.planes[:1], task.options)[1]

    def records() -> Iterator[bytes]:
        for start in range(0, len(order), _IMAGES_AT_ONCE):
            rows = order[start : start + _IMAGES_AT_ONCE]
            for row, payload in zip(
                rows, _payloads(batch.planes[rows], task.options)[0], strict=True
            ):
                label = task.labels[batch.labels[row]]
                yield writer.encode_record(payload, payload_type, names[row], label)

    counts = collections.Counter(task.labels[label][1] for label in batch.labels)
    return write_shard(task.shard, task.scratch, records()), payload_type, counts


def _payloads(
    planes: np.ndarray, options: ConvertOptions
) -> tuple[list[bytes], writer.PayloadType]:
    # Plane by plane: three times quicker than copying a transposed view.
    images = np.stack(list(planes.transpose(1, 0, 2, 3)), axis=-1)
    value_range = nominal_range("uint8")
    if options.changes_pixels:
        stored = [payloads.from_pixels(image, value_range, options, "raw") for image in images]
        return [payload for payload, _ in stored], stored[0][1]
    _, height, width, channels = images.shape
    payload_type = writer.PayloadType("raw", "uint8", (height, width, channels), value_range)
    return [image.tobytes() for image in images], payload_type
