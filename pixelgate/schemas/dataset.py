"""A converted dataset on disk: the layout of a TFX `Examples` artifact, with a manifest."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Sequence

from pixelgate.core import files
from pixelgate.core.atomic import FolderKind
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.schema import FORMAT_VERSION, SCHEMA_FILE, ImageSchema, newer_format

MANIFEST_FILE = "dataset.json"
REJECTED_FILE = "rejected.jsonl"
DATASET_FOLDER = FolderKind(
    "dataset", MANIFEST_FILE, (SCHEMA_FILE, REJECTED_FILE, "Split-*/*-of-*.tfrecord")
)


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

    def save(self, dataset: str) -> None:
        fields = dataclasses.asdict(self)
        lines = (json.dumps(each) + "\n" for each in fields.pop("rejected"))
        files.write(files.join(dataset, REJECTED_FILE), "".join(lines))
        fields = {"pixelgate_format_version": FORMAT_VERSION, **fields}
        files.write(files.join(dataset, MANIFEST_FILE), json.dumps(fields, indent=1) + "\n")

    @classmethod
    def find(cls, dataset: str) -> Manifest | None:
        """Gives None for records that something else wrote."""
        path = files.join(dataset, MANIFEST_FILE)
        if not files.is_file(path) or b"pixelgate_format_version" not in (text := files.read(path)):
            return None
        try:
            fields = json.loads(text)
            if (version := fields.pop("pixelgate_format_version")) > FORMAT_VERSION:
                raise DataError(newer_format(dataset, version))
            fields["warnings"] = [Finding(**each) for each in fields["warnings"]]
            rejected = files.read(files.join(dataset, REJECTED_FILE)).strip().splitlines()
            return cls(**fields, rejected=list(map(json.loads, rejected)))
        except (ValueError, TypeError, KeyError, FileNotFoundError) as error:
            raise DataError(f"{path} is damaged ({error}); convert the source again.") from None


def split_folder(dataset: str, split: str) -> str:
    return files.join(dataset, f"Split-{split}")


def shard_path(dataset: str, split: str, number: int, count: int) -> str:
    return files.join(split_folder(dataset, split), f"{split}-{number:05}-of-{count:05}.tfrecord")


def open_split(dataset: files.PathLike, split: str) -> tuple[str, ImageSchema]:
    """The folder of one split of a converted dataset, and the dataset's schema."""
    dataset = os.fspath(dataset)
    if not files.is_file(files.join(dataset, SCHEMA_FILE)):
        raise DataError(
            f"{dataset} is not a converted dataset, as it has no {SCHEMA_FILE}; "
            "make one with `pixelgate convert`."
        )
    schema = ImageSchema.load(dataset)
    if not files.is_folder(split_folder(dataset, split)):
        manifest = Manifest.find(dataset)
        others = f"; it has {', '.join(manifest.splits)}" if manifest else ""
        raise DataError(f"{dataset} has no {split!r} split{others}.")
    return split_folder(dataset, split), schema
