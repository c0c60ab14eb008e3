"""Runs the pipeline under TFX's LocalDagRunner, and gathers what it made."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import json
import logging
import os
import sqlite3
import time
import uuid
from collections.abc import Iterator
from typing import Any

from absl import logging as absl_logging
from ml_metadata.proto import metadata_store_pb2 as mlmd
from tfx.dsl.compiler import compiler, constants
from tfx.orchestration import metadata
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.portable import runtime_parameter_utils

from pixelgate.components.evaluator import METRICS_FILE
from pixelgate.components.gate import warnings_of
from pixelgate.core import files, progress
from pixelgate.core.errors import DataError, Finding
from pixelgate.reports.model_report import REPORT_FILE
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.schema import SCHEMA_FILE
from pixelgate.training.saved.model_card import find_model


@dataclasses.dataclass(frozen=True)
class RunResult:
    task: str
    model: str
    pushed: bool
    verdict: str
    report: str
    schema: str
    logs: str
    eval_examples: int
    metrics: dict[str, dict[str, Any]]
    slices: dict[str, dict[str, dict[str, Any]]]
    cached: list[str]  # The steps that did not have to run.
    manifest: Manifest | None
    warnings: list[Finding]  # Of the conversion, the gate and the model, in that order.
    test_examples: int = 0
    test_metrics: dict[str, dict[str, Any]] | None = None


def run_locally(pipeline: Any) -> RunResult:
    """The pipeline's root must be a local folder that holds only its artifacts."""
    store = pipeline.metadata_connection_config.sqlite.filename_uri
    if os.path.exists(store) and os.path.getsize(store):
        _require_sound(store)
    else:
        _set_aside(pipeline.pipeline_info.pipeline_root)
    run_id = _run(pipeline)
    with metadata.Metadata(pipeline.metadata_connection_config) as handle:
        outputs, cached = _outputs_of(run_id, handle.store)
    evaluation = outputs["DenseEvaluator", "evaluation"].uri
    push = outputs["Pusher", "pushed_model"].custom_properties
    pushed = bool(push["pushed"].int_value)
    model = find_model(
        push["pushed_destination"].string_value if pushed else outputs["Trainer", "model"].uri
    )
    gated = outputs["SchemaGate", "schema"]
    schema = files.join(gated.uri, SCHEMA_FILE)
    manifest = Manifest.find(outputs["ImageExampleGen", "examples"].uri)
    summary = json.loads(files.read(files.join(evaluation, METRICS_FILE)))
    of_model = [Finding(**each) for each in summary.pop("warnings")]
    return RunResult(
        model=model,
        pushed=pushed,
        report=files.join(evaluation, REPORT_FILE),
        schema=schema,
        logs=outputs["Trainer", "model_run"].uri,
        cached=cached,
        manifest=manifest,
        warnings=[*(manifest.warnings if manifest else []), *warnings_of(gated), *of_model],
        **summary,
    )


def _set_aside(root: str) -> None:
    """A new store numbers its folders from 1 again, and would mix its files with the old ones."""
    if os.path.isdir(root) and os.listdir(root):
        aside = f"{root}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
        os.rename(root, aside)
        progress.say(f"The metadata store is missing or empty, so {root} was moved to {aside}")


def _require_sound(store: str) -> None:
    try:
        with contextlib.closing(sqlite3.connect(store)) as connection:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.OperationalError as error:
        raise DataError(f"The metadata store {store} cannot be opened ({error}).") from None
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        raise DataError(
            f"The metadata store {store} is damaged ({' '.join(verdict.split())}); restore it, or "
            "delete it to run every step again. Pushed models do not need it."
        )


def _run(pipeline: Any) -> str:
    """Names the run itself and gives that name, which the runner would keep to itself."""
    run_id = f"{datetime.datetime.now().isoformat()}-{uuid.uuid4().hex[:8]}"
    compiled = compiler.Compiler().compile(pipeline)
    runtime_parameter_utils.substitute_runtime_parameter(
        compiled, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run_id}
    )
    with _step_lines():
        LocalDagRunner().run_with_ir(compiled)
    return run_id


def _outputs_of(run_id: str, store: Any) -> tuple[dict[tuple[str, str], Any], list[str]]:
    """Each output artifact by step and key, and the steps that were cached."""
    run = store.get_context_by_type_and_name(constants.PIPELINE_RUN_CONTEXT_TYPE_NAME, run_id)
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
