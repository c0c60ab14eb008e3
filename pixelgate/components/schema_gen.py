"""ImageSchemaGen: infers a schema, or passes a curated one on."""

from __future__ import annotations

import dataclasses

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from pixelgate import __version__
from pixelgate.components.common import (
    VERSIONED,
    Artifacts,
    Curated,
    Parameters,
    curated_text,
    record_files,
    single,
)
from pixelgate.core import files
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.inference.infer import inspect_records
from pixelgate.schemas.schema import SCHEMA_FILE


class Spec(types.ComponentSpec):
    PARAMETERS = {**VERSIONED, "curated": ExecutionParameter(type=str, optional=True)}
    INPUTS = {"examples": ChannelParameter(type=standard_artifacts.Examples)}
    OUTPUTS = {"schema": ChannelParameter(type=standard_artifacts.Schema)}


class Executor(base_executor.BaseExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        path = files.join(single(output_dict, "schema").uri, SCHEMA_FILE)
        if text := exec_properties.get("curated"):
            files.write(path, text)
            return
        schema = inspect_records(record_files(input_dict["examples"])).dependable_schema()
        if manifest := Manifest.find(input_dict["examples"][0].uri):
            # Only the source knows of a class that no record has.
            schema = dataclasses.replace(schema, classes=tuple(manifest.classes))
        schema.save(path)


class ImageSchemaGen(base_component.BaseComponent):
    """Infers storage, dtype, shape, value range and classes. It fails rather than guess.

    Args:
        examples: Records with any keys, from any ExampleGen.
        curated: A schema or its file, to pass on in place of inference.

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
