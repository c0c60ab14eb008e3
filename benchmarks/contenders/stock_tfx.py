"""A custom ExampleGen with an image for each element, which shuffles but does not gzip."""

from __future__ import annotations

from typing import Any

import apache_beam as beam
from tfx.components.example_gen import base_example_gen_executor, utils, write_split
from tfx.utils import proto_utils

from benchmarks import sources
from benchmarks.contenders import local_beam, tutorial


@beam.ptransform_fn
def _to_examples(pipeline: Any, exec_properties: dict[str, Any], _: str) -> Any:
    source = exec_properties["input_base"]
    if batches := sources.cifar_batches(source):
        return pipeline | beam.Create(batches) | beam.FlatMap(tutorial.cifar_examples)
    return pipeline | beam.Create(sources.photos(source)) | beam.Map(tutorial.photo_example)


class _ExampleGen(base_example_gen_executor.BaseExampleGenExecutor):
    def GetInputSourceToExamplePTransform(self) -> Any:
        return _to_examples


def convert(source: str, out: str) -> None:
    """As the executor's `Do`, which cannot be told not to compress."""
    input_config = utils.make_default_input_config()
    properties = {
        "input_base": source,
        "input_config": proto_utils.proto_to_json(input_config),
        "output_config": proto_utils.proto_to_json(utils.make_default_output_config(input_config)),
    }
    with beam.Pipeline(options=local_beam.options()) as pipeline:
        for split, examples in _ExampleGen().GenerateExamplesByBeam(pipeline, properties).items():
            _ = (
                examples
                | f"Serialize {split}" >> beam.ParDo(write_split.MaybeSerialize())
                | f"Shuffle {split}" >> beam.Reshuffle()
                | f"Write {split}" >> beam.io.WriteToTFRecord(f"{out}/{split}.tfrecord")
            )
