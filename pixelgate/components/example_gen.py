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
from pixelgate.sources.conversion import write_dataset
from pixelgate.sources.layouts.recognise import fingerprint, recognise
from pixelgate.sources.options import ConvertOptions


class Spec(types.ComponentSpec):
    PARAMETERS = {
        **VERSIONED,
        "source": ExecutionParameter(type=str),
        "options": ExecutionParameter(type=str),
        "curated": ExecutionParameter(type=str, optional=True),
    }
    INPUTS: dict[str, Any] = {}
    OUTPUTS = {"examples": ChannelParameter(type=standard_artifacts.Examples)}


class Driver(CacheKeyDriver):
    def added(self, parameters: Parameters) -> dict[str, str]:
        source = files.absolute(parameters["source"])
        recognise(source)  # For its clear refusal of a missing source.
        return {"fingerprint": fingerprint(source)}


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
        manifest = write_dataset(
            recognise(files.absolute(exec_properties["source"])),
            files.absolute(examples.uri),
            ConvertOptions(**json.loads(exec_properties["options"])),
            ImageSchema.from_text(text) if text else None,
            self._beam_pipeline_args,
        )
        examples.split_names = artifact_utils.encode_split_names(list(manifest.splits))


class ImageExampleGen(base_beam_component.BaseBeamComponent):
    """Converts CIFAR, an image folder or TFRecords, recognised when the component runs.

    Args:
        source: A path, a URL or a RuntimeParameter.
        options: Storage, limits and the like.
        curated: A schema or its file, which gives the order of the classes. Records that it
            describes are split and sharded, but otherwise left as they are.

    Outputs:
        examples: The splits train, eval and, if the source has all three, test.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = ExecutorSpec(Executor)
    DRIVER_CLASS = Driver

    def __init__(
        self, source: Any, options: ConvertOptions | None = None, curated: Curated = None
    ) -> None:
        spec = Spec(
            version=__version__,
            source=os.fspath(source) if isinstance(source, os.PathLike) else source,
            options=json.dumps(dataclasses.asdict(options or ConvertOptions())),
            curated=curated_text(curated),
            examples=types.Channel(type=standard_artifacts.Examples),
        )
        super().__init__(spec=spec)
