"""ImageExampleGen: any source to an `Examples` artifact."""

from __future__ import annotations

import dataclasses
import json
import os
from typing import Any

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
from pixelgate.components.common import (
    VERSIONED,
    Artifacts,
    Curated,
    Parameters,
    curated_text,
    single,
)
from pixelgate.components.drivers import CacheKeyDriver
from pixelgate.core import files
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.conversion import preview, write_dataset
from pixelgate.sources.layouts.folders import ImageFolder
from pixelgate.sources.layouts.recognise import fingerprint, recognise
from pixelgate.sources.options import ConvertOptions
from pixelgate.training.tasks import require_trainable


class Spec(types.ComponentSpec):
    PARAMETERS = {
        **VERSIONED,
        "source": ExecutionParameter(type=str),
        "options": ExecutionParameter(type=str),
        "curated": ExecutionParameter(type=str, optional=True),
        "for_training": ExecutionParameter(type=int, optional=True),
    }
    INPUTS: dict[str, Any] = {}
    OUTPUTS = {"examples": ChannelParameter(type=standard_artifacts.Examples)}


class Driver(CacheKeyDriver):
    def added(self, parameters: Parameters) -> dict[str, str]:
        source = files.absolute(parameters["source"])
        recognise(source)  # For its clear refusal of a missing source.
        fingerprints = {"fingerprint": fingerprint(source)}
        masks = _options(parameters).masks
        if masks and files.is_folder(masks):  # Anything else is looked for within the source.
            fingerprints["masks_fingerprint"] = fingerprint(masks)
        return fingerprints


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
        source = recognise(files.absolute(exec_properties["source"]))
        options, curated = _options(exec_properties), ImageSchema.from_text(text) if text else None
        for_training = exec_properties.get("for_training")
        # Only a folder of images is previewed in much less time than it is converted.
        if for_training and isinstance(source, ImageFolder) and not _stated_task(options, curated):
            found = preview(source.path, options, beam_args=self._beam_pipeline_args)
            require_trainable(found.manifest.task)
        out = files.absolute(examples.uri)
        manifest = write_dataset(source, out, options, curated, self._beam_pipeline_args)
        if for_training:
            require_trainable(manifest.task)
        examples.split_names = artifact_utils.encode_split_names(list(manifest.splits))


def _stated_task(options: ConvertOptions, curated: ImageSchema | None) -> str | None:
    """The task, where it is known without a look at the source."""
    if options.masks:
        return TaskName.SEGMENT
    return options.task or (curated.task if curated and curated.has_target else None)


def _with_absolute_masks(options: ConvertOptions) -> ConvertOptions:
    """The step may run in another working folder. A path within the source stays relative."""
    if options.masks and os.path.isdir(options.masks):
        return dataclasses.replace(options, masks=files.absolute(options.masks))
    return options


class ImageExampleGen(base_beam_component.BaseBeamComponent):
    """Converts any source that `convert` does, which is recognised when the component runs.

    Args:
        source: A path, a URL or a RuntimeParameter.
        options: Storage, limits and the like.
        curated: A schema or its file, which gives the order of the classes. Records that it
            describes are split and sharded, but otherwise left as they are.
        for_training: Refuses a task that pixelgate's Trainer would refuse, as soon as it is known.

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
    ) -> None:
        options = _with_absolute_masks(options or ConvertOptions())
        text = curated_text(curated)
        task = _stated_task(options, ImageSchema.from_text(text) if text else None)
        if for_training and task:
            require_trainable(task)
        spec = Spec(
            version=__version__,
            source=os.fspath(source) if isinstance(source, os.PathLike) else source,
            options=json.dumps(dataclasses.asdict(options)),
            curated=text,
            for_training=int(for_training),
            examples=types.Channel(type=standard_artifacts.Examples),
        )
        super().__init__(spec=spec)
