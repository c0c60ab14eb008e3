"""What `train` and `default_inputs` both find out from the records and the network."""

from __future__ import annotations

import dataclasses
import statistics

from pixelgate.core import progress
from pixelgate.core.errors import listed
from pixelgate.schemas.reading.decoder import Decoder, without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs import mirroring, thumbnails
from pixelgate.training.inputs.moments import measure_moments
from pixelgate.training.inputs.record_files import Normalization, RecordFiles
from pixelgate.training.networks.network import Network
from pixelgate.training.options import TrainOptions
from pixelgate.training.recipe import DataFacts, Habits, NetworkFacts, Recipe, make_recipe

_SIZE_SAMPLE = 200


def recipe(
    options: TrainOptions,
    network: Network,
    source: RecordFiles,
    schema: ImageSchema,
    habits: Habits,
    replicas: int,
) -> tuple[Recipe, DataFacts]:
    """Unless the options say, it mirrors only where the records show that labels survive it."""
    facts = _measure_data(source, schema)
    needs = NetworkFacts(network.fixed_crop, network.own_crop, network.head_only, replicas)
    usual = make_recipe(options, facts, needs, habits)
    if options.flip is not None:
        return usual, facts
    if not usual.flip:
        progress.say("  Not mirroring, as for all grey images, numbers and frozen transformers")
        return usual, facts
    sample = thumbnails.of_masks if habits.per_pixel else thumbnails.of_images
    evidence = mirroring.examine(sample(source, schema, facts))
    progress.say(f"  {_decision(evidence, schema)}")
    return dataclasses.replace(usual, flip=evidence.keeps_labels), facts


def _decision(evidence: mirroring.Evidence, schema: ImageSchema) -> str:
    if evidence.keeps_labels:
        return "Mirroring, since it keeps the labels of a sample; --no-flip turns it off"
    names = listed([schema.classes[each] for each in evidence.confused])
    reason = f"it would confuse {names}" if names else "a sample cannot show that it keeps labels"
    return f"Not mirroring, since {reason}; --flip turns it on"


def _measure_data(source: RecordFiles, schema: ImageSchema) -> DataFacts:
    decoder = Decoder(schema)
    size_of = without_autograph(lambda record: decoder.size(decoder.parse(record)))
    sizes = source.in_order().take(_SIZE_SAMPLE).map(size_of)
    short_side = statistics.median_low(int(min(size)) for size in sizes.as_numpy_iterator())
    return DataFacts(source.count(), short_side, schema.channels)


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
