"""What `train` and `default_inputs` both find out from the records and the network."""

from __future__ import annotations

import statistics

from pixelgate.schemas.reading.decoder import Decoder, without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.moments import measure_moments
from pixelgate.training.inputs.record_files import Normalization, RecordFiles
from pixelgate.training.networks.network import Network
from pixelgate.training.options import TrainOptions
from pixelgate.training.recipe import DataFacts, NetworkFacts

_SIZE_SAMPLE = 200


def measure_data(source: RecordFiles, schema: ImageSchema) -> DataFacts:
    decoder = Decoder(schema)
    size_of = without_autograph(lambda record: decoder.size(decoder.parse(record)))
    sizes = source.in_order().take(_SIZE_SAMPLE).map(size_of)
    short_side = statistics.median_low(int(min(size)) for size in sizes.as_numpy_iterator())
    return DataFacts(source.count(), short_side, schema.channels)


def needs_of(network: Network, replicas: int) -> NetworkFacts:
    return NetworkFacts(network.fixed_crop, network.own_crop, network.head_only, replicas)


def normalization(
    options: TrainOptions,
    network: Network,
    source: RecordFiles,
    schema: ImageSchema,
    moments: Normalization | None = None,
) -> Normalization:
    """`moments` are the dataset's mean and deviation, where they are already known."""
    if options.normalization in ("unit", "centered"):
        mean = 0.5 if options.normalization == "centered" else 0.0
        return [mean] * schema.channels, [1.0] * schema.channels
    if network.normalization and not options.normalization:
        return network.normalization
    return moments or measure_moments(source, schema)
