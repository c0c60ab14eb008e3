"""DenseEvaluator: scores a model on whole images, and blesses it for the stock Pusher."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from pixelgate import __version__
from pixelgate.components.artifacts import ImageDrift
from pixelgate.components.common import (
    VERSIONED,
    Artifacts,
    Parameters,
    read_schema,
    single,
    split_folders,
)
from pixelgate.components.drift_gate import read_drift
from pixelgate.components.drivers import CacheKeyDriver
from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, UsageError
from pixelgate.history.runs import METRICS_FILE, REPORT_FILE
from pixelgate.reports.model_report import model_report
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.blessing import (
    against_baseline,
    judge,
    parse_requirements,
    require_fitting_metrics,
)
from pixelgate.training.evaluation.live import compare_with_live, live_rival
from pixelgate.training.evaluation.pairing import pair
from pixelgate.training.evaluation.results import Evaluation
from pixelgate.training.evaluation.scoring import evaluate_records
from pixelgate.training.options import as_names, means_live_model
from pixelgate.training.saved.model_card import newest_model
from pixelgate.training.serving.saved_model import SavedModel

VERDICT_FILES = {True: "BLESSED", False: "NOT_BLESSED"}  # By whether the model is blessed.


class Spec(types.ComponentSpec):
    PARAMETERS = {
        **VERSIONED,
        "min_top1": ExecutionParameter(type=float),
        "baseline": ExecutionParameter(type=str, optional=True),
        "require": ExecutionParameter(type=str),  # A JSON list, as is the next.
        "slice_by": ExecutionParameter(type=str),
        "serving_dir": ExecutionParameter(type=str, optional=True),
        "must_match_live": ExecutionParameter(type=int, optional=True),
    }
    INPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "model": ChannelParameter(type=standard_artifacts.Model),
        "schema": ChannelParameter(type=standard_artifacts.Schema),
        "baseline_model": ChannelParameter(type=standard_artifacts.Model, optional=True),
        "drift": ChannelParameter(type=ImageDrift, optional=True),
    }
    OUTPUTS = {
        "evaluation": ChannelParameter(type=standard_artifacts.ModelEvaluation),
        "blessing": ChannelParameter(type=standard_artifacts.ModelBlessing),
    }


class Driver(CacheKeyDriver):
    def added(self, parameters: Parameters, inputs: Artifacts) -> dict[str, str]:
        if not (serving := parameters.get("serving_dir")):
            return {}
        live = live_rival(serving, single(inputs, "model").uri) if inputs else newest_model(serving)
        return {"live": live or ""}


class Executor(base_executor.BaseExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        model, schema = single(input_dict, "model"), read_schema(single(input_dict, "schema"))
        # A spec that release 1 compiled has neither.
        texts, slice_by = (
            json.loads(exec_properties.get(key, "[]")) for key in ("require", "slice_by")
        )
        requirements = parse_requirements(texts, exec_properties["min_top1"])
        require_fitting_metrics(schema.task, requirements)
        examples, saved = input_dict["examples"], SavedModel(model.uri)
        records = split_folders(examples, "eval")
        evaluation = evaluate_records(saved, records, schema, slice_by=slice_by)
        serving = exec_properties.get("serving_dir")
        live = compare_with_live(saved, serving and live_rival(serving, model.uri), records, schema)
        conditions = [live.verdict] if exec_properties.get("must_match_live") else []
        rivals = [each.uri for each in input_dict.get("baseline_model", [])]
        if rival := exec_properties.get("baseline") or next(iter(rivals), None):
            pairing = pair(saved, rival, records, schema)
            conditions.append(against_baseline(pairing, evaluation.served_mode))
        blessed, reason = verdict = judge(evaluation, requirements, conditions)

        on_test, test_warnings = _score_test_split(saved, examples, schema)
        warnings = [*evaluation.warnings, *live.warnings, *test_warnings]
        evaluation = dataclasses.replace(evaluation, warnings=warnings)
        out = single(output_dict, "evaluation").uri
        summary = {**_summary(evaluation, on_test, reason), "comparison": live.to_json()}
        files.write(files.join(out, METRICS_FILE), json.dumps(summary, indent=1))
        drift = [each for one in input_dict.get("drift", ()) for each in read_drift(one.uri)[1]]
        shown = dataclasses.replace(evaluation, warnings=[*drift, *warnings])
        page = model_report(shown, examples[0].uri, schema, verdict, on_test, live.sentence)
        files.write(files.join(out, REPORT_FILE), page)

        blessing = single(output_dict, "blessing")
        files.write(files.join(blessing.uri, VERDICT_FILES[blessed]), reason)
        blessing.set_int_custom_property("blessed", int(blessed))
        # The stock resolver of the latest blessed model looks for these two.
        blessing.set_string_custom_property("current_model", model.uri)
        if model.id < 2**53:  # Kubeflow's are hashes, and its entry point gives a name instead.
            blessing.set_int_custom_property("current_model_id", model.id)


def _score_test_split(
    saved: SavedModel, examples: list[Any], schema: ImageSchema
) -> tuple[Evaluation | None, list[Finding]]:
    """It decides nothing, so not even a fault in it keeps a model from being pushed."""
    if not any("test" in artifact_utils.decode_split_names(each.split_names) for each in examples):
        return None, []
    try:
        return evaluate_records(saved, split_folders(examples, "test"), schema), []
    except DataError as error:
        fix = "correct the test split. The model was judged without it, as always."
        return None, [Finding(Code.TEST_NOT_SCORED, error.message, fix)]


def _summary(evaluation: Evaluation, on_test: Evaluation | None, verdict: str) -> dict[str, Any]:
    summary = {
        "task": evaluation.card.task,
        "served_mode": evaluation.served_mode,
        "eval_examples": evaluation.eval_examples,
        "metrics": evaluation.metrics,
        "slices": evaluation.slices,
        "verdict": verdict,
        "warnings": [each.to_json() for each in evaluation.warnings],
    }
    if on_test:
        summary.update(test_examples=on_test.eval_examples, test_metrics=on_test.metrics)
    return summary


class DenseEvaluator(base_component.BaseComponent):
    """Scores the eval split densely, beside centre-crop and ten-crop, and writes a report.

    Args:
        examples: Records with an eval split. A test split is scored too, but decides nothing.
        model: From a Trainer with pixelgate's `run_fn`.
        schema: SchemaGate's output.
        min_top1: The least top-1 that is blessed.
        baseline: A model that must be beaten on the same records: a path, or a Model channel.
            "latest" asks only that the model be no worse than the live one of `serving_dir`.
        require: What the served mode must meet, such as "min_recall>=0.5" or "mae<=2".
        slice_by: Kept columns, of which each value is also scored on its own.
        serving_dir: A Pusher's folder, whose live model is scored beside the new one.
        drift: DriftGate's output, whose findings the report then shows.

    Outputs:
        blessing: For the stock Pusher.
        evaluation: Holds `metrics.json` and `report.html`.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
    DRIVER_CLASS = Driver

    def __init__(
        self,
        examples: types.BaseChannel,
        model: types.BaseChannel,
        schema: types.BaseChannel,
        min_top1: float = 0,
        baseline: files.PathLike | types.BaseChannel | None = None,
        *,
        require: Sequence[str] = (),
        slice_by: Sequence[str] = (),
        serving_dir: files.PathLike | None = None,
        drift: types.BaseChannel | None = None,
    ) -> None:
        parse_requirements(as_names(require), min_top1)  # Refuses a wrong one now.
        is_channel = isinstance(baseline, types.BaseChannel)
        is_live = not is_channel and means_live_model(baseline)
        if is_live and not serving_dir:
            raise UsageError('The baseline "latest" needs a serving_dir to look in.')
        spec = Spec(
            version=__version__,
            min_top1=float(min_top1),
            baseline=os.fspath(baseline) if baseline and not (is_channel or is_live) else None,
            serving_dir=serving_dir and files.absolute(serving_dir),
            must_match_live=int(is_live),
            drift=drift,
            require=json.dumps(as_names(require)),
            slice_by=json.dumps(as_names(slice_by)),
            examples=examples,
            model=model,
            schema=schema,
            baseline_model=baseline if is_channel else None,
            evaluation=types.Channel(type=standard_artifacts.ModelEvaluation),
            blessing=types.Channel(type=standard_artifacts.ModelBlessing),
        )
        super().__init__(spec=spec)
