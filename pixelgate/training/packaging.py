"""Makes a trained network a whole model: calibrated, described by its card, and exported."""

from __future__ import annotations

import dataclasses
from typing import Any

import tensorflow as tf

from pixelgate.core import files, progress
from pixelgate.core.errors import require
from pixelgate.drift.profiling import profile_sample
from pixelgate.schemas.records.tfrecord import find_record_files
from pixelgate.training import provenance
from pixelgate.training.inputs.eval_input import PIXEL_BUDGET, whole_images
from pixelgate.training.inputs.failures import explained_by_gate
from pixelgate.training.inputs.feed import Feed
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.models.probing import Logits
from pixelgate.training.options import TrainOptions
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.saved.origin import Origin
from pixelgate.training.serving.export import export, scorer
from pixelgate.training.serving.readiness import require_portable_network
from pixelgate.training.tasks.base import AnsweredBatches
from pixelgate.training.viewers.base import Viewer

_CALIBRATION_IMAGES = 1000


@dataclasses.dataclass(frozen=True)
class Package:
    """What goes into a model. It is made before training, so that a refusal wastes none."""

    logits: Logits
    viewer: Viewer
    feed: Feed
    eval_files: files.Paths | None
    options: TrainOptions

    def __post_init__(self) -> None:
        require_portable_network(self.logits, self.feed.recipe.crop_size, self.feed.schema.channels)
        if "dense" not in self.viewer.modes:
            size = self.feed.recipe.crop_size
            cause = f"The model takes only {size}×{size} images"
            fix = "For dense scores, use global pooling and keras.Input((None, None, channels))."
            require(self.options.serve != "dense", f"{cause}, so --serve cannot be dense. {fix}")
            progress.say(f"  {cause}, so it gets crop scores only. {fix}")

    @property
    def served_mode(self) -> str:
        return self.options.serve or self.viewer.usual_mode

    def write(self, folder: str, origin: Origin, **described: Any) -> None:
        """Writes the model. `described` are the card's fields that only the trainer knows."""
        feed, schema, eval_files = self.feed, self.feed.schema, self.eval_files
        shards = [*feed.source.paths, *(find_record_files(eval_files) if eval_files else ())]
        with explained_by_gate(schema, feed.source.paths, eval_files):
            task = self.logits.task.calibrated(self._answered())
            profile = profile_sample(shards, schema, feed.source.count())
        logits, (mean, deviation) = dataclasses.replace(self.logits, task=task), feed.normalization
        card = ModelCard(
            task=task.name,
            **task.card_fields(),
            weights=logits.model.count_params(),
            channels=schema.channels,
            mean=mean,
            deviation=deviation,
            takes_any_size=logits.takes_any_size,
            max_pixels=feed.recipe.max_pixels,
            recipe=feed.recipe,
            dtype=schema.dtype,
            value_range=schema.value_range,
            source_range=schema.source_range,
            serve=self.served_mode,
            origin=provenance.completed(origin, self.options, shards, profile),
            **described,
        )
        profile = provenance.with_inherited(profile, self.options)
        export(logits, self.viewer, card, schema, profile, folder)

    def _answered(self) -> AnsweredBatches:
        """The first images of the eval split, as the export will answer them."""
        if not self.eval_files:
            return
        feed, viewer = self.feed, self.viewer
        views = viewer.endpoints(scorer(self.logits, feed.normalization, feed.recipe.crop_size))
        any_size = tf.TensorSpec([None, None, None, feed.schema.channels])
        answers_for = tf.function(views[self.served_mode], [any_size], autograph=False)
        source = RecordFiles(self.eval_files, feed.schema)
        images = whole_images(source, 1, viewer.endpoint_scale, PIXEL_BUDGET)
        for image, targets, _ in images.take(_CALIBRATION_IMAGES):
            yield targets.numpy(), answers_for(image).numpy()
