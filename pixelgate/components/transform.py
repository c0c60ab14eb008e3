"""The stock Transform, computing each channel's mean and deviation over the train split."""

from __future__ import annotations

import json
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft
from tfx import types
from tfx.components import Transform
from tfx.components.transform import executor as stock
from tfx.dsl.components.base import executor_spec

from pixelgate import __version__
from pixelgate.components.common import Artifacts, Parameters, schema_text, single
from pixelgate.core.beam import new_pipeline
from pixelgate.schemas.reading.decoder import Decoder
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.moments import mean_and_deviation, pixel_sums
from pixelgate.training.inputs.record_files import Normalization


def preprocessing_fn(inputs: dict[str, Any], custom_config: dict[str, str]) -> dict[str, tf.Tensor]:
    decoder = Decoder(ImageSchema.from_text(custom_config["schema"]), guarded=False)
    sums = pixel_sums(decoder, decoder.adopt(inputs))
    sums = tf.ensure_shape(sums, [None, 3, decoder.schema.channels])
    mean, deviation = mean_and_deviation(tft.sum(sums, reduce_instance_dims=False))
    rows = tf.ones_like(sums[:, 0], tf.float32)  # Every output must have a row for each record.
    return {"mean": rows * mean, "deviation": rows * deviation}


def read_moments(transform_graph: str, record: bytes) -> Normalization:
    """Runs the graph on any one record, since it gives the same moments for all."""
    output = tft.TFTransformOutput(transform_graph)
    moments = output.transform_raw_features(
        tf.io.parse_example([record], output.raw_feature_spec())
    )
    return moments["mean"][0].numpy().tolist(), moments["deviation"][0].numpy().tolist()


class Executor(stock.Executor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        # A preprocessing_fn is not shown the schema, and an inferred one is unknown until now.
        config = json.dumps({"schema": schema_text(single(input_dict, "schema"))})
        super().Do(input_dict, output_dict, {**exec_properties, "custom_config": config})

    def _make_beam_pipeline(self) -> Any:
        return new_pipeline(self._beam_pipeline_args)


class ImageTransform(Transform):
    """Measures the moments that training, evaluation and serving normalise with. Copies no data.

    Args:
        examples: Records with a train split.
        schema: SchemaGate's output.

    Outputs:
        transform_graph: Gives `mean` and `deviation`, of pixels mapped to [0, 1].
    """

    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(self, examples: types.BaseChannel, schema: types.BaseChannel) -> None:
        super().__init__(
            examples=examples,
            schema=schema,
            preprocessing_fn=f"{__name__}.preprocessing_fn",
            custom_config={"version": __version__},
            materialize=False,
            disable_statistics=True,
            disable_analyzer_cache=True,
        )
