"""DenseEvaluator: scores a model on whole images, and blesses it for the stock Pusher."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import uuid
from collections.abc import Sequence
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from pixelgate import __version__
from pixelgate.components.artifacts import ImageDrift
from pixelgate.components.common import (
    VERSIONED,
    Artifacts,
    Parameters,
    is_same_channel,
    read_schema,
    single,
    split_folders,
    split_names,
)
from pixelgate.components.drift_gate import read_drift
from pixelgate.components.drivers import CacheKeyDriver, driver_output
from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, UsageError
from pixelgate.history.runs import METRICS_FILE, REPORT_FILE
from pixelgate.history.store import last_push_folder
from pixelgate.reports.model_page import model_page
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation import changed_options
from pixelgate.training.evaluation.blessing import (
    Bar,
    judge,
    means_no_baseline,
    parse_requirements,
    require_fitting_metrics,
    with_min_top1,
)
from pixelgate.training.evaluation.live import BaselineComparison, compare_with_live, live_baseline
from pixelgate.training.evaluation.results import Evaluation
from pixelgate.training.evaluation.scoring import evaluate_records, usual_modes
from pixelgate.training.options import LATEST, PushOptions, as_names, means_live_model
from pixelgate.training.saved.model_card import ModelCard, find_model
from pixelgate.training.saved.seen_images import SeenImages, model_profile
from pixelgate.training.saved.versions import identity
from pixelgate.training.serving.readiness import unmet_need
from pixelgate.training.serving.saved_model import SavedModel

VERDICT_FILES = {True: "BLESSED", False: "NOT_BLESSED"}  # By whether the model is blessed.
_DEFAULT, _NONE = "default", "none"  # With LATEST, the values of the parameter `rule`.


class Spec(types.ComponentSpec):
    PARAMETERS = {
        **VERSIONED,
        "rule": ExecutionParameter(type=str),
        "baseline": ExecutionParameter(type=str, optional=True),
        "require": ExecutionParameter(type=str),  # A JSON list, as are the next two.
        "slice_by": ExecutionParameter(type=str),
        "modes": ExecutionParameter(type=str),
        "serving_dir": ExecutionParameter(type=str, optional=True),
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
        return self._baselines(parameters, inputs, parameters.get("serving_dir"))

    def run(self, execution_info: Any) -> Any:
        """Adds the baselines. Without a `serving_dir`, ML Metadata knows where models went."""
        parameters = execution_info.exec_properties
        if not (serving := parameters.get("serving_dir")):
            step = f"{execution_info.pipeline_info.id}.{execution_info.pipeline_node.node_info.id}"
            with self._mlmd_connection as handle:
                serving = last_push_folder(handle.store, step)
        return driver_output(self._baselines(parameters, execution_info.input_dict, serving))

    def _baselines(
        self, parameters: Parameters, inputs: Artifacts, serving: str | None
    ) -> dict[str, str]:
        """The baselines for the cache key, by content, since a path can be rewritten."""
        baseline = parameters.get("baseline")
        try:
            live = serving and live_baseline(
                serving, single(inputs, "model").uri if inputs else None
            )
            baselines = filter(None, [live, baseline and find_model(baseline)])
            return {"live": live or "", "baselines": " ".join(map(identity, baselines))}
        except (DataError, OSError):  # The step meets the same error, and gives it as its verdict.
            return {"serving_dir": serving or "", "baselines": uuid.uuid4().hex}


class Executor(base_executor.BaseExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        rule = exec_properties["rule"]
        model, schema = single(input_dict, "model"), read_schema(single(input_dict, "schema"))
        requirements = parse_requirements(json.loads(exec_properties["require"]))
        require_fitting_metrics(schema.task, requirements)
        examples, saved = input_dict["examples"], SavedModel(model.uri)
        records, profile = split_folders(examples, "eval"), model_profile(saved.folder)
        seen = SeenImages(profile.inherited, profile.images) if len(profile.inherited) else None
        slice_by = json.loads(exec_properties["slice_by"])
        modes = json.loads(exec_properties["modes"]) or usual_modes(saved)
        evaluation = evaluate_records(
            saved, records, schema, modes=modes, slice_by=slice_by, seen=seen
        )

        live, changed = _beside_live(saved, records, schema, exec_properties)
        comparisons = [live.verdict] if live else []
        baselines = [each.uri for each in input_dict.get("baseline_model", [])]
        if baseline := exec_properties.get("baseline") or next(iter(baselines), None):
            comparisons.append(
                compare_with_live(saved, baseline, records, schema, Bar.BETTER).verdict
            )
        verdict = judge(evaluation, requirements, None if rule == _NONE else comparisons)
        if need := unmet_need(saved.folder):  # An imported model of release 2 was never checked.
            verdict = False, f"the model {need}"
        blessed, reason = verdict

        on_test, test_warnings = _score_test_split(saved, examples, schema, modes)
        overruled = live.warnings() if live and rule == _NONE else ()
        warnings = [*evaluation.warnings, *overruled, *test_warnings]
        evaluation = dataclasses.replace(evaluation, warnings=warnings)
        out = single(output_dict, "evaluation").uri
        summary = _summary(evaluation, on_test, reason)
        summary.update(comparison=live and live.to_json(), changed_options=changed)
        files.write(files.join(out, METRICS_FILE), json.dumps(summary, indent=1))
        drift = [each for one in input_dict.get("drift", ()) for each in read_drift(one.uri)[1]]
        shown = dataclasses.replace(evaluation, warnings=[*drift, *warnings])
        sentences = live.sentence if live else None, changed_options.in_words(changed)
        said = " ".join(filter(None, sentences))
        page = model_page(shown, examples[0].uri, schema, verdict, on_test, said)
        files.write(files.join(out, REPORT_FILE), page)

        blessing = single(output_dict, "blessing")
        files.write(files.join(blessing.uri, VERDICT_FILES[blessed]), reason)
        blessing.set_int_custom_property("blessed", int(blessed))
        # The stock resolver of the latest blessed model looks for these two.
        blessing.set_string_custom_property("current_model", model.uri)
        if model.id < 2**53:  # Kubeflow's are hashes, and its entry point gives a name instead.
            blessing.set_int_custom_property("current_model_id", model.id)


def _beside_live(
    saved: SavedModel, records: list[str], schema: ImageSchema, parameters: Parameters
) -> tuple[BaselineComparison | None, changed_options.ChangedOptions]:
    """The comparison with the live model, and the options that changed since.

    There is no comparison while nothing is served. No driver names `live` on Kubeflow.
    """
    bar = Bar.NO_WORSE if parameters["rule"] == LATEST else Bar.WITHIN_CHANCE
    serving, changed = parameters.get("serving_dir"), {}
    try:
        live = live_baseline(serving, saved.folder) if serving else parameters.get("live")
    except (DataError, OSError) as error:
        return BaselineComparison.impossible(bar, str(error)), {}
    if not live:
        return None, {}
    with contextlib.suppress(DataError):  # The comparison names a damaged card.
        changed = changed_options.changed_options(saved.card, ModelCard.load(live))
    return compare_with_live(saved, live, records, schema, bar), changed


def _score_test_split(
    saved: SavedModel, examples: list[Any], schema: ImageSchema, modes: Sequence[str]
) -> tuple[Evaluation | None, list[Finding]]:
    """The test split's scores, or a warning. They decide nothing, so no fault stops a push."""
    if "test" not in split_names(examples):
        return None, []
    try:
        return evaluate_records(saved, split_folders(examples, "test"), schema, modes=modes), []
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

    A model is blessed only if it beats the constant guess, loses none of the live model's classes,
    and is no worse than that model by more than chance.

    Args:
        examples: Records with an eval split. A test split is scored too, but decides nothing.
        model: From a Trainer with pixelgate's `run_fn`, or with one that calls `export_model`.
        schema: SchemaGate's output.
        min_top1: The least top-1 that is blessed.
        baseline: A model that must be beaten on the same records: a path, or a Model channel.
            "latest" asks that the model be no worse at all than the live one. "none" turns off the
            comparisons with the live model and with the constant guess.
        require: What the served mode must meet, such as "min_recall>=0.5" or "mae<=2".
        slice_by: Kept columns, of which each value is also scored on its own.
        modes: Those to score beside the served one. By default all are, but for the ten crops of
            a pretrained network.
        serving_dir: A Pusher's folder, which holds the live model. By default it is the one to
            which ML Metadata says that this step's models were last pushed.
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
        modes: Sequence[str] = (),
        serving_dir: files.PathLike | None = None,
        drift: types.BaseChannel | None = None,
    ) -> None:
        require = with_min_top1(as_names(require), min_top1)
        parse_requirements(require)  # Refuses a wrong one now.
        is_channel = isinstance(baseline, types.BaseChannel)
        is_live = not is_channel and means_live_model(baseline)
        rule = LATEST if is_live else _NONE if means_no_baseline(baseline) else _DEFAULT
        is_path = rule == _DEFAULT and not is_channel
        if is_same_channel(baseline, model):
            raise UsageError("A model cannot beat itself; give another as the baseline, or none.")
        if is_live and not serving_dir:
            raise UsageError('The baseline "latest" needs a serving_dir to look in.')
        spec = Spec(
            version=__version__,
            rule=rule,
            baseline=os.fspath(baseline) if baseline and is_path else None,
            serving_dir=serving_dir and files.absolute(serving_dir),
            drift=drift,
            require=json.dumps(require),
            slice_by=json.dumps(as_names(slice_by)),
            modes=json.dumps(PushOptions(modes=as_names(modes)).modes),
            examples=examples,
            model=model,
            schema=schema,
            baseline_model=baseline if is_channel else None,
            evaluation=types.Channel(type=standard_artifacts.ModelEvaluation),
            blessing=types.Channel(type=standard_artifacts.ModelBlessing),
        )
        super().__init__(spec=spec)
