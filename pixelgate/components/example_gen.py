"""ImageExampleGen: any source to an `Examples` artifact."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import posixpath
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from tfx import types
from tfx.dsl.components.base import (
    base_beam_component,
    base_beam_executor,
    executor_spec,
)
from tfx.dsl.io import fileio
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from pixelgate import __version__
from pixelgate.components import spans, watching
from pixelgate.components.common import (
    VERSIONED,
    Artifacts,
    Curated,
    Parameters,
    curated_text,
    single,
)
from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.history.runs import SPLIT_SIZES
from pixelgate.schemas.datasets.manifest import open_split
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources.conversion import write_dataset
from pixelgate.sources.draft.recognise import fingerprint
from pixelgate.sources.guesses import Guesses
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.plan import memory, record
from pixelgate.sources.plan.memory import manifest_of
from pixelgate.sources.precedent import Precedent
from pixelgate.training.saved.model_card import ModelCard, newest_model
from pixelgate.training.saved.model_files import is_version_name, version_names
from pixelgate.training.tasks import TASKS

SOURCE, REUSED = "source", "reused"  # Custom properties of the output.


class Spec(types.ComponentSpec):
    PARAMETERS = {
        **VERSIONED,
        "source": ExecutionParameter(type=str),
        "options": ExecutionParameter(type=str),
        "curated": ExecutionParameter(type=str, optional=True),
        "for_training": ExecutionParameter(type=int, optional=True),
        "range_config": ExecutionParameter(type=str, optional=True),
        "serving_dir": ExecutionParameter(type=str, optional=True),
        watching.REMEMBERED: ExecutionParameter(type=str, optional=True),
    }
    INPUTS: dict[str, Any] = {}
    OUTPUTS = {"examples": ChannelParameter(type=standard_artifacts.Examples)}


class Driver(watching.WatchingDriver):
    OUTPUT_TYPE = standard_artifacts.Examples

    def added(self, parameters: Parameters, inputs: Artifacts) -> dict[str, str]:
        source = _span(parameters).path
        # The inputs include what is found beside a source, and so show when such a file appears.
        found = memory.start(_options(parameters), source).source
        state = ascii([found.inputs, fingerprint(source)])
        digest = hashlib.sha256(state.encode()).hexdigest()
        return {"fingerprint": digest, "resolved_source": source}


def _span(parameters: Parameters) -> spans.Span:
    return spans.resolve(parameters["source"], parameters.get("range_config"))


def _previous_dataset(uri: str) -> str | None:
    """The step's last output, from the numbered folders beside `uri`. Kubeflow has none."""
    folder, name = posixpath.split(uri)
    if not is_version_name(name):
        return None
    earlier = [files.join(folder, each) for each in version_names(folder) if int(each) < int(name)]
    return next(filter(manifest_of, reversed(earlier)), None)


def _precedent(parameters: Parameters, out: str, previous: str | None) -> Precedent:
    """What a conversion goes on from. The live model's class ids outrank the previous dataset's."""
    classes = manifest.classes if (manifest := manifest_of(previous)) else ()
    # Spans share their classes, but one name in two of them is seldom one image.
    if spans.is_pattern(parameters["source"]):
        return Precedent(classes, is_span=True)
    if not (serving := parameters.get("serving_dir")):
        return Precedent()
    datasets = [previous] if previous else []
    with contextlib.suppress(DataError):  # The evaluator reports a damaged live model.
        card = ModelCard.load(live) if (live := newest_model(serving)) else None
        if card and not (classes and set(classes).isdisjoint(card.classes)):
            classes = [*card.classes, *classes]
            datasets += filter(manifest_of, card.origin.datasets_beside(out) if card.origin else ())
    return Precedent(list(dict.fromkeys(classes)), list(dict.fromkeys(datasets)))


def _options(parameters: Parameters) -> ConvertOptions:
    return ConvertOptions(**json.loads(parameters["options"]))


class ExecutorSpec(executor_spec.BeamExecutorSpec):
    def encode(self, component_spec: Any = None) -> Any:
        """A runner calls this as it starts.

        TFX shows a driver no Beam options, so this is where the process that will run it learns
        the endpoint and keys of the source's store.
        """
        files.use_beam_options([each for each in self.beam_pipeline_args if isinstance(each, str)])
        return super().encode(component_spec)


class Executor(base_beam_executor.BaseBeamExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        examples = single(output_dict, "examples")
        text = exec_properties.get("curated")
        files.use_beam_options(self._beam_pipeline_args)
        files.remove(examples.uri)  # After a deleted store, TFX hands out old folders again.
        fileio.makedirs(examples.uri)  # TFX removes it after an error, and fails if it is missing.
        span = _span(exec_properties)
        options, curated = _options(exec_properties), ImageSchema.from_text(text) if text else None
        remembered = record.guesses_in(json.loads(exec_properties.get(watching.REMEMBERED) or "{}"))
        start = dataclasses.replace(memory.start(options, span.path), remembered=remembered)
        source = start.source
        out = files.absolute(examples.uri)
        previous = _previous_dataset(out)
        precedent = _precedent(exec_properties, out, previous)
        watched = [span.path] if files.is_folder(span.path) else source.inputs
        own = [out, *filter(None, [previous]), *precedent.datasets]
        with watching.recording(watched, ignored=own) as read:
            manifest = write_dataset(
                source,
                out,
                start.stated,
                curated,
                self._beam_pipeline_args,
                previous,
                precedent,
                remembered,
            )
        outcome = _as_parameter(record.guesses_in(manifest.reading))
        watching.remember(examples, exec_properties, read, outcome)
        if exec_properties.get("for_training"):
            TASKS[manifest.task].for_dataset(open_split(out, "train")[1])
        examples.split_names = artifact_utils.encode_split_names(list(manifest.splits))
        examples.set_string_custom_property(SOURCE, span.path)
        examples.set_string_custom_property(SPLIT_SIZES, json.dumps(manifest.splits))
        examples.set_int_custom_property(REUSED, manifest.reused)
        # The stock resolvers read the custom properties, and the newer ones the declared ones.
        for name, number in [("span", span.number), ("version", span.version)]:
            if number is not None:
                examples.set_int_custom_property(name, number)
                setattr(examples, name, number)


def _as_parameter(guesses: Guesses) -> str:
    return json.dumps(record.of_guesses(guesses), sort_keys=True)


class ImageExampleGen(base_beam_component.BaseBeamComponent):
    """Converts any source that `convert` does, which is recognised when the component runs.

    Args:
        source: A path, a URL or a RuntimeParameter. It may hold {SPAN} or {YYYY}, {MM} and {DD},
            and {VERSION}, as the stock ExampleGen's patterns do.
        options: As for `convert`. The content of their plan is read now, and not its path kept.
        curated: A schema or its file, which gives the order of the classes. Records that it
            describes are split and sharded, but otherwise left as they are.
        for_training: Refuses a dataset that pixelgate's Trainer would refuse, such as one of a
            single class, before the steps between them run.
        range_config: A RangeConfig that picks the span. By default it is the latest.
        serving_dir: A Pusher's folder. With it, classes keep their ids and images their splits from
            run to run, and the ids are those of the live model.
        remembered: The guesses that still hold in a run folder's plan; `pixelgate run` gives them.

    Outputs:
        examples: The splits train, eval and, if the source has all three, test.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = ExecutorSpec(Executor)
    DRIVER_CLASS = Driver

    def __init__(
        self,
        source: Any,
        options: ConvertOptions | None = None,
        curated: Curated = None,
        *,
        for_training: bool = False,
        range_config: Any = None,
        serving_dir: files.PathLike | None = None,
        remembered: Guesses | None = None,
    ) -> None:
        options = memory.with_named_plan(options or ConvertOptions(), source)
        text = curated_text(curated or options.schema)
        options = dataclasses.replace(options, schema=None)
        spec = Spec(
            version=__version__,
            source=os.fspath(source) if isinstance(source, os.PathLike) else source,
            options=json.dumps(dataclasses.asdict(options)),
            curated=text,
            for_training=int(for_training),
            range_config=json_format.MessageToJson(range_config, sort_keys=True)
            if isinstance(range_config, Message)
            else range_config,
            serving_dir=serving_dir and files.absolute(serving_dir),
            remembered=None if remembered is None else _as_parameter(remembered),
            examples=types.Channel(type=standard_artifacts.Examples),
        )
        super().__init__(spec=spec)
