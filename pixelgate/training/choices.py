"""What `train` and `default_inputs` both find out from the records and the network."""

from __future__ import annotations

import dataclasses
import functools
import os
import statistics
from typing import Protocol

import tensorflow as tf

from pixelgate.core import files, progress
from pixelgate.core.errors import UsageError, listed
from pixelgate.schemas.datasets.manifest import open_split, split_folder
from pixelgate.schemas.reading.decoder import without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs import mirroring
from pixelgate.training.inputs.moments import measure_moments
from pixelgate.training.inputs.record_files import Normalization, RecordFiles
from pixelgate.training.networks import hub
from pixelgate.training.networks.building import build_network
from pixelgate.training.networks.network import Fitting, Network
from pixelgate.training.options import DINOV2, NETWORKS, PINNED, TrainOptions
from pixelgate.training.recipe import TINY_SIDE, DataFacts, NetworkFacts, Recipe, make_recipe
from pixelgate.training.saved.model_card import ModelCard, find_model
from pixelgate.training.tasks import task_of_dataset
from pixelgate.training.tasks.base import Task

_SIZE_SAMPLE = 200


class FnArgs(Protocol):
    """What TFX gives a `run_fn` or a `tuner_fn`."""

    train_files: list[str]
    eval_files: list[str]
    schema_path: str | None


def splits_of(
    dataset: files.PathLike | FnArgs,
) -> tuple[files.Paths, files.Paths | None, ImageSchema]:
    """The files of the train split, those of the eval split if there is one, and their schema."""
    if isinstance(dataset, str | os.PathLike):
        train_files, schema = open_split(dataset, "train")
        eval_files = split_folder(os.fspath(dataset), "eval")
        return train_files, eval_files if files.is_folder(eval_files) else None, schema
    if not dataset.schema_path:
        raise UsageError("This component has no schema; give it SchemaGate's output as `schema`.")
    return dataset.train_files, dataset.eval_files, ImageSchema.load(dataset.schema_path)


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """What the records show, each part measured when it is first needed."""

    source: RecordFiles
    schema: ImageSchema
    task: Task

    @classmethod
    def of(cls, records: files.Paths, schema: ImageSchema, options: TrainOptions) -> TrainingData:
        """Opens the train split, and fits its task to its targets."""
        task, source = task_of_dataset(schema, options), RecordFiles(records, schema)
        return cls(source, schema, task.fitted_to(task.each_target(source), options.balance))

    @functools.cached_property
    def facts(self) -> DataFacts:
        decoder = self.source.decoder
        size_of = without_autograph(lambda record: decoder.size(decoder.parse(record)))
        sizes = self.source.in_order().take(_SIZE_SAMPLE).map(size_of)
        short_side = statistics.median_low(int(min(size)) for size in sizes.as_numpy_iterator())
        return DataFacts(self.source.count(), short_side, self.schema.channels)

    @functools.cached_property
    def mirror_test(self) -> mirroring.Evidence:
        return mirroring.examine(self.task.mirror_sample(self.source, self.facts))


def network(options: TrainOptions, data: TrainingData) -> tuple[TrainOptions, Network, str | None]:
    """The options with their network named, that network, and why the default was not to be had."""
    head, channels = data.task.head(), data.schema.channels
    is_named = options.pretrained or options.model_fn or options.network
    unavailable = None
    if options.init_weights and not is_named:
        options = _with_network_of_first_weights(options)
    elif not is_named and _are_photos(options, data) and not _differ_by_direction(data):
        pretrained = dataclasses.replace(options, pretrained=data.task.default_backbone)
        try:
            return pretrained, build_network(pretrained, head, channels), None
        except hub.UnavailableError as error:
            progress.say(f"  {error.message} Training starts from random weights.")
            unavailable = error.message
    return options, build_network(options, head, channels), unavailable


def _are_photos(options: TrainOptions, data: TrainingData) -> bool:
    """A backbone knows neither tiny images, nor further bands, nor values of no known range."""
    sides = filter(None, [data.facts.short_side, options.short_side, options.crop_size])
    schema = data.schema
    return min(sides) > TINY_SIDE and schema.channels in (1, 3) and schema.value_range is not None


def _differ_by_direction(data: TrainingData) -> bool:
    """Whether most classes do. DINOv2 was taught that an image and its mirror image are alike."""
    if data.task.default_backbone != DINOV2 or not data.schema.classes:
        return False
    they_do = 2 * len(data.mirror_test.confused) >= len(data.schema.classes)
    if they_do:
        progress.say("  Starting from random weights, since the classes differ by their direction")
    return they_do


def _with_network_of_first_weights(options: TrainOptions) -> TrainOptions:
    """The options with the first weights' network, if pinned: a card may come from anyone."""
    path = options.init_weights or ""
    name = ModelCard.load(find_model(path)).network if files.is_folder(path) else None
    if name in NETWORKS:
        return dataclasses.replace(options, network=name)
    return dataclasses.replace(options, pretrained=name) if name in PINNED else options


def recipe(options: TrainOptions, network: Network, data: TrainingData) -> Recipe:
    """The recipe. Unless the options say, it mirrors only where labels survive a mirror."""
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    head_only = network.fitting is Fitting.HEAD_ALONE
    needs = NetworkFacts(network.fixed_crop, network.own_crop, head_only, replicas)
    usual = make_recipe(options, data.facts, needs, data.task.usual_recipe)
    if options.flip is not None:
        return usual
    if not usual.flip:
        progress.say("  Not mirroring, as for all grey images, numbers and frozen transformers")
        return usual
    progress.say(f"  {_decision(data.mirror_test, data.schema)}")
    return dataclasses.replace(usual, flip=data.mirror_test.keeps_labels)


def _decision(evidence: mirroring.Evidence, schema: ImageSchema) -> str:
    if evidence.keeps_labels:
        return "Mirroring, since it keeps the labels of a sample; --no-flip turns it off"
    names = listed([schema.classes[each] for each in evidence.confused])
    reason = f"it would confuse {names}" if names else "a sample cannot show that it keeps labels"
    return f"Not mirroring, since {reason}; --flip turns it on"


def normalization(
    options: TrainOptions,
    network: Network,
    data: TrainingData,
    moments: Normalization | None = None,
) -> Normalization:
    """The mean and deviation to normalise by. `moments` are the dataset's, if known."""
    if options.normalization in ("unit", "centered"):
        mean = 0.5 if options.normalization == "centered" else 0.0
        return [mean] * data.schema.channels, [1.0] * data.schema.channels
    if network.normalization and not options.normalization:
        return network.normalization
    return moments or measure_moments(data.source)
