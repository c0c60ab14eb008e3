"""DriftGate: warns, or stops the pipeline, when the images are unlike those of a baseline."""

from __future__ import annotations

import json
import logging
import os
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from pixelgate import __version__
from pixelgate.components import drift_baselines
from pixelgate.components.artifacts import ImageDrift, ImageProfile
from pixelgate.components.common import (
    VERSIONED,
    Artifacts,
    Parameters,
    is_same_channel,
    single,
)
from pixelgate.components.drift_baselines import Baseline
from pixelgate.components.drivers import CacheKeyDriver
from pixelgate.components.gate import DATA_DIGEST
from pixelgate.components.schema_gen import schema_of
from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, require
from pixelgate.drift import ON_DRIFT, STOP, WARN
from pixelgate.drift.comparison import compare
from pixelgate.drift.profile import PROFILE_FILE, Profile
from pixelgate.drift.profiling import profile_dataset
from pixelgate.reports.drift_page import DRIFT_PAGE_FILE, drift_page
from pixelgate.sources.draft.recognise import fingerprint
from pixelgate.training.saved.model_card import find_model, newest_model
from pixelgate.training.saved.versions import live_before

DRIFT_FILE = "drift.json"
PAGE_KEY = "drift_report"  # In the details of the error that stops a pipeline.


class Spec(types.ComponentSpec):
    PARAMETERS = {
        **VERSIONED,
        "on_drift": ExecutionParameter(type=str),
        "baseline": ExecutionParameter(type=str, optional=True),
        "is_own_baseline": ExecutionParameter(type=int, optional=True),
        "serving_dir": ExecutionParameter(type=str, optional=True),
        "report_dir": ExecutionParameter(type=str, optional=True),
    }
    INPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "schema": ChannelParameter(type=standard_artifacts.Schema, optional=True),
        "profile": ChannelParameter(type=ImageProfile, optional=True),
        "baseline_examples": ChannelParameter(type=standard_artifacts.Examples, optional=True),
        "baseline_model": ChannelParameter(type=standard_artifacts.Model, optional=True),
    }
    OUTPUTS = {"drift": ChannelParameter(type=ImageDrift)}


class Driver(CacheKeyDriver):
    def added(self, parameters: Parameters, inputs: Artifacts) -> dict[str, str]:
        if path := parameters.get("baseline"):
            return {"fingerprint": fingerprint(path)}
        if not (serving := parameters.get("serving_dir")):
            return {}
        digests = [
            each.get_string_custom_property(DATA_DIGEST) for each in inputs.get("profile", ())
        ]
        live = _live_with_other_data(serving, next(iter(digests), ""))
        if inputs and live and not drift_baselines.data_digest(live):
            with self._mlmd_connection as handle:
                return {
                    "live": live,
                    "live_data": drift_baselines.dataset_in_store(handle.store, live),
                }
        return {"live": live or ""}


def _live_with_other_data(serving: str, digest: str) -> str | None:
    return live_before(serving, lambda model: drift_baselines.data_digest(model) == digest)


class Executor(base_executor.BaseExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        out, examples = single(output_dict, "drift").uri, input_dict["examples"]
        schema = schema_of(examples, input_dict.get("schema"))
        side = drift_baselines.side_of(examples, schema)
        if input_dict.get("profile"):
            profile = Profile.load(files.join(single(input_dict, "profile").uri, PROFILE_FILE))
        else:
            profile = profile_dataset(side.records, schema)
        digest = profile.without_test().digest
        baseline, findings = _baseline(input_dict, exec_properties, digest)
        summary: dict[str, Any] = {"data": digest}
        if baseline:
            found = compare(
                baseline.profile, profile.without_test() if baseline.is_of_model else profile
            )
            page = drift_page(found, baseline.side, side)
            if found.trial.findings and _must_stop(exec_properties, digest):
                raise _stopped(found.findings, baseline, page, exec_properties.get("report_dir"))
            files.write(files.join(out, DRIFT_PAGE_FILE), page)
            summary.update(found.changes.counts())
            findings = found.findings
        for finding in findings:
            logging.warning("%s", finding)
        summary["drift"] = [each.to_json() for each in findings]
        files.write(files.join(out, DRIFT_FILE), json.dumps(summary, indent=1))


def read_drift(uri: str) -> tuple[dict[str, Any], list[Finding]]:
    summary = json.loads(files.read(files.join(uri, DRIFT_FILE)))
    return summary, [Finding(**each) for each in summary.pop("drift")]


def _baseline(
    inputs: Artifacts, parameters: Parameters, digest: str
) -> tuple[Baseline | None, list[Finding]]:
    """The data to compare with, or None while a resolver or a serving folder is still empty."""
    key = "examples" if parameters.get("is_own_baseline") else "baseline_examples"
    if examples := inputs.get(key):
        return drift_baselines.of_examples(examples), []
    new = inputs["examples"][-1].uri
    if path := parameters.get("baseline"):
        return drift_baselines.of_path(path, new), []
    serving = parameters.get("serving_dir")
    resolved = [find_model(each.uri) for each in inputs.get("baseline_model", ())]
    model = next(iter(resolved), serving and _live_with_other_data(serving, digest))
    try:
        dataset = parameters.get("live_data")
        return drift_baselines.of_model(model, new, dataset) if model else None, []
    except DataError as error:
        fix = "none is needed: the next model that is pushed will carry its data's profile."
        message = f"{error.message} So the images were not tested for drift."
        return None, [Finding(Code.DRIFT_NOT_TESTED, message, fix)]


def _must_stop(parameters: Parameters, digest: str) -> bool:
    """Whether drift stops the run. It does not for data that the live model was trained on."""
    live = newest_model(serving) if (serving := parameters.get("serving_dir")) else None
    is_accepted = live and drift_baselines.data_digest(live) == digest
    return parameters["on_drift"] == STOP and not is_accepted


def _stopped(
    findings: list[Finding], baseline: Baseline, page: str, report_dir: str | None
) -> DataError:
    """The error that stops a run. Its page is copied, as TFX deletes a failed step's outputs."""
    message = (
        f"The images have drifted from those of {baseline.side.name}, so nothing was trained. Fix "
        "them, or accept them by running once with --on-drift warn."
    )
    if not report_dir:
        return DataError(message, findings)
    files.write(path := files.join(report_dir, DRIFT_PAGE_FILE), page)
    return DataError(f"{message} {path} shows examples.", findings, {PAGE_KEY: path})


class DriftGate(base_component.BaseComponent):
    """Compares how the images look with a baseline, and tests the new ones on their own.

    To hold a Trainer back, call `trainer.add_upstream_node(drift_gate)`.

    Args:
        examples: The new records.
        baseline: The path of a converted dataset or of a model, or an Examples or Model channel.
        schema: SchemaGate's output. Without it, the examples' own schema is used.
        profile: SchemaGate's other output, which spares a pass over the images.
        serving_dir: In place of `baseline`, a Pusher's folder, whose live model is the baseline.
        on_drift: "warn", or "stop" to fail with the findings. A new class never stops.
        report_dir: A folder that gets `drift.html` when the pipeline is stopped.

    Outputs:
        drift: Holds `drift.json` and `drift.html`.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
    DRIVER_CLASS = Driver

    def __init__(
        self,
        examples: types.BaseChannel,
        baseline: files.PathLike | types.BaseChannel | None = None,
        *,
        schema: types.BaseChannel | None = None,
        profile: types.BaseChannel | None = None,
        serving_dir: files.PathLike | None = None,
        on_drift: str = WARN,
        report_dir: files.PathLike | None = None,
    ) -> None:
        require(on_drift in ON_DRIFT, f"--on-drift must be one of {', '.join(ON_DRIFT)}.")
        require(
            (baseline is None) != (serving_dir is None),
            "Give DriftGate either a baseline or a serving_dir.",
        )
        kind = baseline.type if isinstance(baseline, types.BaseChannel) else None
        is_own = is_same_channel(baseline, examples)
        are_others = kind is standard_artifacts.Examples and not is_own
        spec = Spec(
            version=__version__,
            on_drift=on_drift,
            baseline=files.absolute(baseline) if baseline and not kind else None,
            serving_dir=serving_dir and files.absolute(serving_dir),
            report_dir=report_dir and os.fspath(report_dir),
            examples=examples,
            schema=schema,
            profile=profile,
            baseline_examples=baseline if are_others else None,
            is_own_baseline=int(is_own) or None,
            baseline_model=baseline if kind not in (None, standard_artifacts.Examples) else None,
            drift=types.Channel(type=ImageDrift),
        )
        super().__init__(spec=spec)
