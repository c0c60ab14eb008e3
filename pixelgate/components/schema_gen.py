"""ImageSchemaGen: passes on a curated schema or the records' own, or else infers one."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from pixelgate import __version__
from pixelgate.components.common import (
    VERSIONED,
    Artifacts,
    Curated,
    Parameters,
    curated_text,
    read_schema,
    record_files,
    single,
)
from pixelgate.core import files
from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.inference.infer import inspect_records
from pixelgate.schemas.schema import SCHEMA_FILE, ImageSchema, read_schema_text


class Spec(types.ComponentSpec):
    PARAMETERS = {**VERSIONED, "curated": ExecutionParameter(type=str, optional=True)}
    INPUTS = {"examples": ChannelParameter(type=standard_artifacts.Examples)}
    OUTPUTS = {"schema": ChannelParameter(type=standard_artifacts.Schema)}


class Executor(base_executor.BaseExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        text = exec_properties.get("curated") or _joint_schema_text(input_dict["examples"])
        files.write(files.join(single(output_dict, "schema").uri, SCHEMA_FILE), text)


def schema_of(examples: list[Any], schemas: list[Any] | None = None) -> ImageSchema:
    """The schema of an optional input, or else the examples' own."""
    if schemas:
        return read_schema(artifact_utils.get_single_instance(schemas))
    return ImageSchema.from_text(_joint_schema_text(examples))


def _joint_schema_text(examples: list[Any]) -> str:
    """Reads records only where the artifacts do not all come with one and the same schema."""
    datasets = [each.uri for each in examples if Manifest.find(each.uri)]
    written = [ImageSchema.load(dataset) for dataset in datasets]
    if len(written) == len(examples) and all(each == written[0] for each in written):
        return read_schema_text(datasets[0])
    # Only the source knows its ranges, and of a class that no record has.
    _require_one_task(written)
    ranges, classes = _joint_ranges(written), _joint_classes(written)
    inferred = inspect_records(record_files(examples)).dependable_schema()
    if set(classes) < set(inferred.classes):  # Records without a schema have brought more.
        classes = inferred.classes
    return dataclasses.replace(inferred, classes=classes, **ranges).to_text()


def _require_one_task(schemas: Sequence[ImageSchema]) -> None:
    tasks = sorted({str(each.task) for each in schemas if each.has_target})
    if len(tasks) > 1:
        raise DataError(
            f"The examples differ in their task: {listed(tasks)}. Convert them all with the same "
            "--task."
        )


def _joint_ranges(schemas: Sequence[ImageSchema]) -> dict[str, Any]:
    """All schemas that state a range must agree on it, since the gate could not tell."""
    agreed = {}
    for name in ("value_range", "source_range"):
        ranges = sorted({getattr(each, name) for each in schemas} - {None})
        if len(ranges) > 1:
            raise DataError(
                f"The examples differ in their {name.replace('_', ' ')}: {listed(ranges)}. "
                "Convert them all with the same --dtype and --value-range."
            )
        if ranges:
            agreed[name] = ranges[0]
    return agreed


def _joint_classes(schemas: Sequence[ImageSchema]) -> tuple[str, ...]:
    """All their classes, in an order that leaves every stored id its meaning."""
    numbered = [each.classes for each in schemas if each.label_key or each.target_field]
    longest = max(numbered, key=len, default=())
    for classes in numbered:
        if classes != longest[: len(classes)]:
            raise DataError(
                f"The examples number their classes differently: {listed(classes)} against "
                f"{listed(longest)}. Give every ImageExampleGen the same curated schema."
            )
    return tuple(dict.fromkeys([*longest, *(name for each in schemas for name in each.classes)]))


class ImageSchemaGen(base_component.BaseComponent):
    """Passes on the schema that ImageExampleGen wrote, without reading a record.

    For other records it infers storage, dtype, shape, value range and classes, and fails rather
    than guess.

    Args:
        examples: Records with any keys, from any ExampleGen.
        curated: A schema or its file, to pass on in place of either.

    Outputs:
        schema: A standard `schema.pbtxt`.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, examples: types.BaseChannel, curated: Curated = None) -> None:
        schema = types.Channel(type=standard_artifacts.Schema)
        super().__init__(
            spec=Spec(
                version=__version__, curated=curated_text(curated), examples=examples, schema=schema
            )
        )
