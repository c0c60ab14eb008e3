"""DenseEvaluator: scores a model on whole images, and blesses it for the stock Pusher."""

from __future__ import annotations

import json
import os

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from pixelgate import __version__
from pixelgate.components.common import (
    VERSIONED,
    Artifacts,
    Parameters,
    read_schema,
    single,
    split_folders,
)
from pixelgate.core import files
from pixelgate.core.errors import require
from pixelgate.reports.model_report import REPORT_FILE, model_report
from pixelgate.training.evaluation.results import judge
from pixelgate.training.evaluation.scoring import evaluate_records

METRICS_FILE = "metrics.json"


class Spec(types.ComponentSpec):
    PARAMETERS = {
        **VERSIONED,
        "min_top1": ExecutionParameter(type=float),
        "baseline": ExecutionParameter(type=str, optional=True),
    }
    INPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "model": ChannelParameter(type=standard_artifacts.Model),
        "schema": ChannelParameter(type=standard_artifacts.Schema),
        "baseline_model": ChannelParameter(type=standard_artifacts.Model, optional=True),
    }
    OUTPUTS = {
        "evaluation": ChannelParameter(type=standard_artifacts.ModelEvaluation),
        "blessing": ChannelParameter(type=standard_artifacts.ModelBlessing),
    }


class Executor(base_executor.BaseExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        model, schema = single(input_dict, "model"), read_schema(single(input_dict, "schema"))
        records = split_folders(input_dict["examples"], "eval")
        evaluation = evaluate_records(model.uri, records, schema)
        rivals = [each.uri for each in input_dict.get("baseline_model", [])]
        rival = exec_properties.get("baseline") or next(iter(rivals), None)
        baseline = evaluate_records(rival, records, schema, served_only=True) if rival else None
        blessed, reason = verdict = judge(evaluation, exec_properties["min_top1"], baseline)

        out = single(output_dict, "evaluation").uri
        summary = {
            "eval_examples": evaluation.eval_examples,
            "metrics": evaluation.metrics,
            "verdict": reason,
        }
        files.write(files.join(out, METRICS_FILE), json.dumps(summary, indent=1))
        page = model_report(evaluation, input_dict["examples"][0].uri, schema, verdict)
        files.write(files.join(out, REPORT_FILE), page)

        blessing = single(output_dict, "blessing")
        files.write(files.join(blessing.uri, "BLESSED" if blessed else "NOT_BLESSED"), reason)
        blessing.set_int_custom_property("blessed", int(blessed))
        # The stock resolver of the latest blessed model looks for these two.
        blessing.set_string_custom_property("current_model", model.uri)
        if model.id < 2**53:  # Kubeflow's ids are hashes, which its JSON cannot hold.
            blessing.set_int_custom_property("current_model_id", model.id)


class DenseEvaluator(base_component.BaseComponent):
    """Scores the eval split densely, beside centre-crop and ten-crop, and writes a report.

    Args:
        examples: Records with an eval split.
        model: From a Trainer with pixelgate's `run_fn`.
        schema: SchemaGate's output.
        min_top1: The least top-1 that is blessed.
        baseline: A model that must be beaten on the same records: a path, or a Model channel.

    Outputs:
        blessing: For the stock Pusher.
        evaluation: Holds `metrics.json` and `report.html`.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self,
        examples: types.BaseChannel,
        model: types.BaseChannel,
        schema: types.BaseChannel,
        min_top1: float = 0,
        baseline: files.PathLike | types.BaseChannel | None = None,
    ) -> None:
        require(min_top1 >= 0, "--min-top1 must be 0 or more.")
        is_channel = isinstance(baseline, types.BaseChannel)
        spec = Spec(
            version=__version__,
            min_top1=float(min_top1),
            baseline=os.fspath(baseline) if baseline and not is_channel else None,
            examples=examples,
            model=model,
            schema=schema,
            baseline_model=baseline if is_channel else None,
            evaluation=types.Channel(type=standard_artifacts.ModelEvaluation),
            blessing=types.Channel(type=standard_artifacts.ModelBlessing),
        )
        super().__init__(spec=spec)
