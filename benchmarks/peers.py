"""Stock TFX, TensorFlow Datasets and TensorFlow Data Validation, each used as its docs show."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import tensorflow_data_validation as tfdv
import tensorflow_datasets as tfds
from apache_beam.options.pipeline_options import PipelineOptions
from tensorflow_datasets.core.utils import gcs_utils
from tfx.components.example_gen import base_example_gen_executor, utils
from tfx.types import standard_artifacts
from tfx.utils import proto_utils

from benchmarks import tutorial
from pixelgate.core.beam import LOCAL_RUNNER, new_pipeline

gcs_utils._is_gcs_disabled = True  # Else TFDS looks for each dataset online.
tfds.disable_progress_bar()


@beam.ptransform_fn
def _to_examples(pipeline: Any, exec_properties: dict[str, Any], _: str) -> Any:
    source = exec_properties["input_base"]
    if batches := sorted(Path(source).glob("*_batch*")):
        return pipeline | beam.Create(batches) | beam.FlatMap(tutorial.cifar_examples)
    return pipeline | beam.Create(tutorial.photos(source)) | beam.Map(tutorial.photo_example)


class _PerImageExampleGen(base_example_gen_executor.BaseExampleGenExecutor):
    def GetInputSourceToExamplePTransform(self) -> Any:
        return _to_examples

    def _make_beam_pipeline(self) -> beam.Pipeline:
        return new_pipeline([])


def stock_tfx(source: str, out: str) -> None:
    examples = standard_artifacts.Examples()
    examples.uri = out
    input_config = utils.make_default_input_config()
    properties = {
        "input_base": source,
        "input_config": proto_utils.proto_to_json(input_config),
        "output_config": proto_utils.proto_to_json(utils.make_default_output_config(input_config)),
    }
    _PerImageExampleGen().Do({}, {"examples": [examples]}, properties)


class Images(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    source = ""

    def _info(self) -> Any:
        features = {
            "image": tfds.features.Image(shape=(None, None, 3)),
            "label": tfds.features.ClassLabel(num_classes=10),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _: Any) -> dict[str, Any]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        batches = sorted(Path(self.source).glob("*_batch*"))
        pairs = (each for batch in batches for each in tutorial.cifar_images(batch))
        for number, (image, label) in enumerate(pairs if batches else tutorial.photos(self.source)):
            yield number, {"image": image, "label": label}


def tensorflow_datasets(source: str, out: str) -> None:
    builder = Images(data_dir=out)
    builder.source = source
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )


def data_validation(dataset: str, out: str) -> None:
    """The two calls behind StatisticsGen and ExampleValidator."""
    options = PipelineOptions([], runner=LOCAL_RUNNER)
    statistics = tfdv.generate_statistics_from_tfrecord(
        f"{dataset}/Split-*/*", out, pipeline_options=options
    )
    tfdv.validate_statistics(statistics, tfdv.load_schema_text(f"{dataset}/schema.pbtxt"))
