"""Runs the pipeline under TFX's LocalDagRunner, and gathers what it made."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
import os
import time
from collections.abc import Iterator
from typing import Any

from absl import logging as absl_logging
from ml_metadata.proto import metadata_store_pb2 as mlmd
from tfx.orchestration import metadata
from tfx.orchestration.local.local_dag_runner import LocalDagRunner

from pixelgate.components.evaluator import METRICS_FILE
from pixelgate.core import files, progress
from pixelgate.reports.model_report import REPORT_FILE
from pixelgate.schemas.dataset import Manifest
from pixelgate.schemas.schema import SCHEMA_FILE
from pixelgate.training.model_card import find_model


@dataclasses.dataclass(frozen=True)
class RunResult:
    model: str
    pushed: bool
    verdict: str
    report: str
    schema: str
    logs: str
    eval_examples: int
    metrics: dict[str, dict[str, Any]]
    cached: list[str]  # The steps that did not have to run.
    manifest: Manifest | None


def run_locally(pipeline: Any) -> RunResult:
    with _step_lines():
        LocalDagRunner().run(pipeline)
    with metadata.Metadata(pipeline.metadata_connection_config) as handle:
        outputs, cached = _last_run(handle.store)
    evaluation = outputs["DenseEvaluator", "evaluation"].uri
    push = outputs["Pusher", "pushed_model"]
    pushed = bool(push.custom_properties["pushed"].int_value)
    model = outputs["Trainer", "model"].uri
    if pushed:  # A cached push may point to a folder that has since been deleted.
        destination = push.custom_properties["pushed_destination"].string_value
        model = destination if os.path.isdir(destination) else push.uri
    return RunResult(
        model=find_model(model),
        pushed=pushed,
        report=files.join(evaluation, REPORT_FILE),
        schema=files.join(outputs["SchemaGate", "schema"].uri, SCHEMA_FILE),
        logs=outputs["Trainer", "model_run"].uri,
        cached=cached,
        manifest=Manifest.find(outputs["ImageExampleGen", "examples"].uri),
        **json.loads(files.read(files.join(evaluation, METRICS_FILE))),
    )


def _last_run(store: Any) -> tuple[dict[tuple[str, str], Any], list[str]]:
    """Each output artifact by step and key, and the steps that were cached."""
    run = max(store.get_contexts_by_type("pipeline_run"), key=lambda context: context.id)
    node_type = store.get_context_type("node").id
    outputs, cached = {}, []
    for execution in sorted(store.get_executions_by_context(run.id), key=lambda each: each.id):
        contexts = store.get_contexts_by_execution(execution.id)
        step = next(each.name for each in contexts if each.type_id == node_type).rpartition(".")[2]
        if execution.last_known_state == mlmd.Execution.CACHED:
            cached.append(step)
        for event in store.get_events_by_execution_ids([execution.id]):
            if event.type == mlmd.Event.OUTPUT:
                (artifact,) = store.get_artifacts_by_id([event.artifact_id])
                outputs[step, event.path.steps[0].key] = artifact
    return outputs, cached


class _StepLines(logging.Handler):
    """The runner has no hooks, so its log messages are the only sign of progress."""

    _started = 0.0
    _is_cached = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.msg == "Component %s is running.":
            self._started, self._is_cached = time.perf_counter(), False
        elif record.msg == "A cached execution %d is used.":
            self._is_cached = True
        elif record.msg == "Component %s is finished." and isinstance(record.args, tuple):
            outcome = (
                "cached" if self._is_cached else f"{time.perf_counter() - self._started:.1f} s"
            )
            progress.say(f"{record.args[0]:<16} {outcome}")


@contextlib.contextmanager
def _step_lines() -> Iterator[None]:
    handler, verbosity = _StepLines(), absl_logging.get_verbosity()
    absl_logging.set_verbosity(absl_logging.INFO)
    absl_logging.get_absl_logger().addHandler(handler)
    try:
        yield
    finally:
        absl_logging.get_absl_logger().removeHandler(handler)
        absl_logging.set_verbosity(verbosity)
