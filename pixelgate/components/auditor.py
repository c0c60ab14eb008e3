"""ImageAuditor: finds near-duplicates, wrong labels, outliers and images of low quality."""

from __future__ import annotations

import dataclasses
import json
import logging
import os

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from pixelgate import __version__
from pixelgate.audit.auditor import audit_records
from pixelgate.audit.description import backbone_state
from pixelgate.audit.options import AuditOptions
from pixelgate.audit.records import AuditedRecords
from pixelgate.audit.remedies import Remedies
from pixelgate.components.artifacts import ImageAudit
from pixelgate.components.common import (
    VERSIONED,
    Artifacts,
    Parameters,
    single,
    split_folders,
    split_names,
)
from pixelgate.components.drivers import CacheKeyDriver
from pixelgate.components.schema_gen import schema_of
from pixelgate.core import files
from pixelgate.reports.audit_page import audit_page
from pixelgate.schemas.datasets.manifest import Manifest

AUDIT_PAGE_FILE = "audit.html"


class Spec(types.ComponentSpec):
    PARAMETERS = {**VERSIONED, "options": ExecutionParameter(type=str)}
    INPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "schema": ChannelParameter(type=standard_artifacts.Schema, optional=True),
    }
    OUTPUTS = {"audit": ChannelParameter(type=ImageAudit)}


class Driver(CacheKeyDriver):
    def added(self, parameters: Parameters, inputs: Artifacts) -> dict[str, str]:
        return {"fingerprint": backbone_state(_options(parameters).pretrained)}


class Executor(base_executor.BaseExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        out, records = single(output_dict, "audit"), _records(input_dict)
        found = audit_records(records, _options(exec_properties))
        remedies = Remedies(found, records.corrections)
        dataset = ", ".join(each.uri for each in input_dict["examples"])
        for name, content in [
            ("audit.json", json.dumps(found.to_json(), indent=1)),
            (AUDIT_PAGE_FILE, audit_page(found, remedies, records, dataset)),
            ("corrections.csv", remedies.of_all_flagged()),
        ]:
            files.write(files.join(out.uri, name), content)
        for name, count in found.flagged_counts().items():
            out.set_int_custom_property(name, count)
        for warning in found.warnings:
            logging.warning("%s", warning)


def _options(parameters: Parameters) -> AuditOptions:
    return AuditOptions(**json.loads(parameters["options"]))


def _records(inputs: Artifacts) -> AuditedRecords:
    examples = inputs["examples"]
    manifests = filter(None, (Manifest.find(each.uri) for each in examples))
    return AuditedRecords(
        schema_of(examples, inputs.get("schema")),
        {split: split_folders(examples, split) for split in split_names(examples)},
        [entry for manifest in manifests for entry in manifest.corrections],
    )


class ImageAuditor(base_component.BaseComponent):
    """Audits the examples as `pixelgate audit` does. What it finds never stops a pipeline.

    Args:
        examples: The records, with all their splits.
        schema: SchemaGate's output. Without it, the examples' own schema is used.
        pretrained: A backbone's hub name or folder. Without it, a network learns from the examples.
        top: Lists this many of each kind, flagged or not.
        cache: The folder in which features are kept from run to run.

    Outputs:
        audit: Holds `audit.json`, `audit.html` and `corrections.csv`. Its custom properties say how
            many of each kind were flagged.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
    DRIVER_CLASS = Driver

    def __init__(
        self,
        examples: types.BaseChannel,
        schema: types.BaseChannel | None = None,
        *,
        pretrained: files.PathLike | None = None,
        top: int | None = None,
        cache: files.PathLike | None = None,
    ) -> None:
        options = AuditOptions(
            pretrained=os.fspath(pretrained) if pretrained else None,
            top=top,
            cache=files.absolute(cache) if cache else None,
        )
        spec = Spec(
            version=__version__,
            options=json.dumps(dataclasses.asdict(options)),
            examples=examples,
            schema=schema,
            audit=types.Channel(type=ImageAudit),
        )
        super().__init__(spec=spec)
