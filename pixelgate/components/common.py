"""What the components share: their one common parameter, and access to artifacts."""

from __future__ import annotations

import os
from typing import Any

from tfx.types import artifact_utils
from tfx.types.component_spec import ExecutionParameter

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.records.tfrecord import find_record_files
from pixelgate.schemas.schema import ImageSchema, read_schema_text

Artifacts = dict[str, list[Any]]
Parameters = dict[str, Any]
Curated = files.PathLike | ImageSchema | None

# TFX's cache does not see code, so every component has pixelgate's version as a parameter.
VERSIONED = {"version": ExecutionParameter(type=str)}


def curated_text(curated: Curated) -> str | None:
    """A curated schema travels as its text, so that an edit to the file defeats the cache."""
    if curated is None or isinstance(curated, ImageSchema):
        return curated.to_text() if curated else None
    text = read_schema_text(curated)
    ImageSchema.from_text(text, os.fspath(curated))
    return text


def is_same_channel(one: Any, other: Any) -> bool:
    """Whether both give one artifact, which ML Metadata cannot record as two inputs of a step."""
    if one is other:
        return True
    names = ("producer_component_id", "output_key")
    origin, other_origin = ([getattr(each, name, None) for name in names] for each in (one, other))
    return all(origin) and origin == other_origin


def single(artifacts: Artifacts, key: str) -> Any:
    return artifact_utils.get_single_instance(artifacts[key])


def split_names(examples: list[Any]) -> list[str]:
    return [x for each in examples for x in artifact_utils.decode_split_names(each.split_names)]


def record_files(examples: list[Any], split: str | None = None) -> list[str]:
    """The shards of one split, or of all."""
    return find_record_files(split_folders(examples, split))


def split_folders(examples: list[Any], split: str | None = None) -> list[str]:
    """The folders of one split, or of all. Only in a folder can a shard be found missing."""
    folders = [
        artifact_utils.get_split_uri([artifact], name)
        for artifact in examples
        for name in split_names([artifact])
        if split in (None, name)
    ]
    if not folders:
        raise DataError(
            f"The examples have no {split!r} split; add one, or let pixelgate hold one out."
        )
    return folders


def whole_folders(examples: list[Any]) -> list[str]:
    """All splits. A converted dataset is named as a whole, so that a lost split is missed too."""
    return [
        folder
        for artifact in examples
        for folder in ([artifact.uri] if Manifest.find(artifact.uri) else split_folders([artifact]))
    ]


def schema_text(artifact: Any) -> str:
    """A Schema artifact's folder holds one file, of any name."""
    return read_schema_text(files.join(artifact.uri, next(files.walk(artifact.uri)).name))


def read_schema(artifact: Any) -> ImageSchema:
    return ImageSchema.from_text(schema_text(artifact), artifact.uri)
