"""SchemaGate: stops the pipeline unless every record fits the schema."""

from __future__ import annotations

import json
import logging
import os

from tfx import types
from tfx.dsl.components.base import base_beam_component, base_beam_executor, executor_spec
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from pixelgate import __version__
from pixelgate.components.common import (
    VERSIONED,
    Artifacts,
    Parameters,
    read_schema,
    schema_text,
    single,
)
from pixelgate.core import files
from pixelgate.core.beam import Workers
from pixelgate.schemas.gate.check import check_files
from pixelgate.schemas.schema import SCHEMA_FILE

FINDINGS_FILE = "findings.json"


class Spec(types.ComponentSpec):
    PARAMETERS = {**VERSIONED, "report_dir": ExecutionParameter(type=str, optional=True)}
    INPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "input_schema": ChannelParameter(type=standard_artifacts.Schema),
    }
    OUTPUTS = {"schema": ChannelParameter(type=standard_artifacts.Schema)}


class Executor(base_beam_executor.BaseBeamExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        given, out = (
            single(input_dict, "input_schema"),
            files.absolute(single(output_dict, "schema").uri),
        )
        files.use_beam_options(self._beam_pipeline_args)
        workers = Workers(files.join(out, ".scratch"), self._beam_pipeline_args)
        folders = [
            artifact_utils.get_split_uri([artifact], name)
            for artifact in input_dict["examples"]
            for name in artifact_utils.decode_split_names(artifact.split_names)
        ]
        result = check_files(folders, read_schema(given), workers)
        files.remove(workers.scratch)
        # TFX deletes a failed component's outputs, so the findings need a folder of their own.
        if report_dir := exec_properties.get("report_dir"):
            files.write(
                files.join(report_dir, FINDINGS_FILE), json.dumps(result.to_json(), indent=1)
            )
        for warning in result.warnings:
            logging.warning("%s", warning)
        result.raise_if_breached()
        files.write(files.join(out, SCHEMA_FILE), schema_text(given))


class SchemaGate(base_beam_component.BaseBeamComponent):
    """Tests every record on Beam, and fails with its findings on a breach.

    Give later components its output, not the ungated schema, so that none can start early.

    Args:
        examples: The records to test, in all their splits.
        input_schema: From ImageSchemaGen, or an imported pixelgate schema.
        report_dir: A folder for `findings.json`, which outlasts a failure.

    Outputs:
        schema: The same schema, once the records have passed.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        examples: types.BaseChannel,
        input_schema: types.BaseChannel,
        report_dir: files.PathLike | None = None,
    ) -> None:
        spec = Spec(
            version=__version__,
            report_dir=report_dir and os.fspath(report_dir),
            examples=examples,
            input_schema=input_schema,
            schema=types.Channel(type=standard_artifacts.Schema),
        )
        super().__init__(spec=spec)
