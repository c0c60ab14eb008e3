"""A converted dataset on disk: the layout of a TFX `Examples` artifact, with a manifest."""

from __future__ import annotations

import collections
import dataclasses
import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf import text_encoding

from pixelgate.core import files
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.datasets.shard_list import ShardContent, load_shard_list
from pixelgate.schemas.records.keys import (
    FIRST_FORMAT_VERSION,
    NEWEST_FORMAT_VERSION,
    SECOND_FORMAT_VERSION,
    newer_format,
)
from pixelgate.schemas.schema import SCHEMA_FILE, ImageSchema
from pixelgate.schemas.task_names import TaskName

MANIFEST_FILE = "dataset.json"
REJECTED_FILE = "rejected.jsonl"
CORRECTIONS_FILE = "corrections.jsonl"
LABEL_MAP_FILE = "label_map.pbtxt"
VERIFIED_FILE = "verified.bin"
UNLABELLED_FILE = "unlabelled.jsonl"
PLAN_FILE = "plan.yaml"
PLAN_FOLDER = ".plan"  # Copies of the files outside the source that the plan names.
SHARD_NAME = re.compile(r"Split-(?P<split>\w+)/(?P=split)-\d{5,}-of-(?P<count>\d{5,6})\.tfrecord")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Manifest:
    """What a conversion found and did. `found` is the sum of written, rejected and skipped."""

    source_kind: str
    splits: dict[str, int]
    split_origins: dict[str, str]  # What in the source became each split.
    classes: Sequence[str]
    class_counts: dict[str, dict[str, int]]  # By split, then class.
    found: int
    skipped: int = 0
    rejected: Sequence[dict[str, str]] = ()  # Each has a path and a reason.
    warnings: Sequence[Finding] = ()
    task: str = TaskName.CLASSIFY.value
    kept_columns: Sequence[str] = ()
    left_out_boxes: Sequence[dict[str, str]] = ()  # Each has its image's path and a reason.
    # Each has a file, an action, a label and what that `was`. Dropped images count as skipped.
    corrections: Sequence[dict[str, Any]] = ()
    # By key, the `value` that the plan's reading was written with, and the `reason` for a guess.
    reading: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict, compare=False)
    # The images that were not decoded again. It is not saved, so that reuse changes no byte.
    reused: int = dataclasses.field(default=0, compare=False)

    @property
    def format_version(self) -> int:
        needs_more = self.task != TaskName.CLASSIFY or self.kept_columns or self.left_out_boxes
        return SECOND_FORMAT_VERSION if needs_more else FIRST_FORMAT_VERSION

    def used_classes(self) -> set[str]:
        """Those that have an image in some split."""
        return {name for each in self.class_counts.values() for name in each if each[name]}

    def save(self, dataset: str) -> None:
        fields = dataclasses.asdict(self)
        del fields["reused"]
        _save_lines(files.join(dataset, REJECTED_FILE), fields.pop("rejected"))
        if corrections := fields.pop("corrections"):
            _save_lines(files.join(dataset, CORRECTIONS_FILE), corrections)
        fields = {"pixelgate_format_version": self.format_version, **fields}
        files.write(files.join(dataset, MANIFEST_FILE), json.dumps(fields, indent=1) + "\n")

    @classmethod
    def find(cls, dataset: str) -> Manifest | None:
        """Gives None for records that something else wrote."""
        path = files.join(dataset, MANIFEST_FILE)
        if not files.is_file(path) or b"pixelgate_format_version" not in (text := files.read(path)):
            return None
        try:
            fields = json.loads(text)
            if (version := fields.pop("pixelgate_format_version")) > NEWEST_FORMAT_VERSION:
                raise DataError(newer_format(dataset, version))
            fields["splits"] = {split: int(count) for split, count in fields["splits"].items()}
            fields["warnings"] = [Finding(**each) for each in fields["warnings"]]
            rejected = _load_lines(files.join(dataset, REJECTED_FILE))
            corrections = tuple(_load_lines(files.join(dataset, CORRECTIONS_FILE)))
            known = fields.keys() & {each.name for each in dataclasses.fields(cls)}
            fields = {key: fields[key] for key in known}  # A note that someone added is no damage.
            return cls(**fields, rejected=rejected, corrections=corrections)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise DataError(f"{path} is damaged ({error}); convert the source again.") from None


def _save_lines(path: str, entries: Iterable[dict[str, Any]]) -> None:
    files.write(path, "".join(json.dumps(each) + "\n" for each in entries))


def _load_lines(path: str) -> list[dict[str, Any]]:
    """The objects in a JSON Lines file. Some copies of a dataset drop an empty one."""
    lines = files.read(path).strip().splitlines() if files.is_file(path) else []
    return list(map(json.loads, lines))


def split_folder(dataset: str, split: str) -> str:
    return files.join(dataset, f"Split-{split}")


def shard_path(dataset: str, split: str, number: int, count: int) -> str:
    return files.join(split_folder(dataset, split), f"{split}-{number:05}-of-{count:05}.tfrecord")


def written_shards(
    dataset: str, manifest: Manifest, names: Iterable[str]
) -> dict[str, ShardContent | None]:
    """The shards that a dataset should have, given the `names` of the files that it has.

    Release 1 listed none, so there each split has the series of numbered names that is nearest to
    complete, with unknown contents.
    """
    if (contents := load_shard_list(dataset)) is not None:
        return dict(contents)
    matches = filter(None, map(SHARD_NAME.fullmatch, names))
    present = collections.Counter((each["split"], int(each["count"])) for each in matches)
    shards: list[str] = []
    for split in manifest.splits:
        shares = {count: n / count for (own, count), n in present.items() if own == split and count}
        count = max(shares, key=shares.__getitem__, default=1)
        shards += [shard_path("", split, number, count).lstrip("/") for number in range(count)]
    return dict.fromkeys(shards)


def label_map(classes: Sequence[str]) -> str:
    """The classes as the text of the Object Detection API's label map."""
    return "".join(
        f'item {{\n  id: {number}\n  name: "{text_encoding.CEscape(name, as_utf8=True)}"\n}}\n'
        for number, name in enumerate(classes, 1)
    )


def dataset_manifest(dataset: str) -> Manifest:
    if manifest := Manifest.find(dataset):
        return manifest
    raise DataError(f"{dataset} has no manifest; make a dataset with `pixelgate convert`.")


def dataset_schema(dataset: str) -> ImageSchema:
    if not files.is_file(files.join(dataset, SCHEMA_FILE)):
        raise DataError(
            f"{dataset} is not a converted dataset, as it has no {SCHEMA_FILE}; "
            "make one with `pixelgate convert`."
        )
    return ImageSchema.load(dataset)


def open_split(dataset: files.PathLike, split: str) -> tuple[str, ImageSchema]:
    """The folder of one split of a converted dataset, and the dataset's schema."""
    dataset = os.fspath(dataset)
    schema = dataset_schema(dataset)
    if not files.is_folder(split_folder(dataset, split)):
        manifest = Manifest.find(dataset)
        others = f"; it has {', '.join(manifest.splits)}" if manifest else ""
        raise DataError(f"{dataset} has no {split!r} split{others}.")
    return split_folder(dataset, split), schema
