"""The steps by which each kind of network gets from its first weights to its last."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from pixelgate.core import files, progress
from pixelgate.training.fitting.checkpoint import Checkpoint
from pixelgate.training.fitting.linear_probe import RIDGE_IMAGES, LinearProbe, shuffled
from pixelgate.training.fitting.loop import EpochBatches, TensorBatch, fit
from pixelgate.training.fitting.optimizers import make_optimizer
from pixelgate.training.inputs.feed import Feed
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.models.probing import Logits
from pixelgate.training.networks.convnet import fit_whitening
from pixelgate.training.networks.network import Fitting, Network
from pixelgate.training.options import TrainOptions
from pixelgate.training.saved.epoch import Epoch

_WHITENING_PIXELS = 500_000
_HELD_OUT_PIXELS = 1 << 21  # For the learning curve: 2,000 CIFAR images, or 56 crops of 192.


@dataclasses.dataclass(frozen=True)
class TrainingProcedure:
    network: Network
    logits: Logits
    feed: Feed
    eval_files: files.Paths | None
    options: TrainOptions
    served_mode: str
    checkpoint: Checkpoint
    log_dir: str
    has_new_outputs: bool = False  # Whether the first weights lack some of the classes.

    def run(self) -> list[Epoch]:
        return {
            Fitting.CROPS: self._fit_on_crops,
            Fitting.WHITENED: self._fit_convnet,
            Fitting.FINE_TUNED: self._fine_tune,
            Fitting.HEAD_ALONE: self._fit_head_alone,
        }[self.network.fitting]()

    @property
    def _starts_afresh(self) -> bool:
        return not self.options.init_weights and not self.checkpoint.exists()

    @property
    def _head_is_untrained(self) -> bool:
        is_new = self.has_new_outputs or not self.options.init_weights
        return is_new and not self.checkpoint.exists()

    def _fit_convnet(self) -> list[Epoch]:
        if self._starts_afresh:
            recipe = self.feed.recipe
            count = math.ceil(_WHITENING_PIXELS / (recipe.batch_size * recipe.crop_size**2))
            crops = [images for images, _ in self.feed.crops(epoch=0).take(count)]
            fit_whitening(self.network.model, np.concatenate(crops))
        return self._fit_on_crops()

    def _fine_tune(self) -> list[Epoch]:
        recipe, head = self.feed.recipe, LinearProbe(self.network.model, self.logits.task)
        ridge_steps = RIDGE_IMAGES // recipe.batch_size + 1
        if self._head_is_untrained:  # A random head's gradients would wreck the backbone.
            crops = self.feed.crops(epoch=0).take(min(recipe.steps_per_epoch, ridge_steps))
            head.fit_ridge(head.rows(crops))
        history = self._fit_on_crops()
        # The features of whole images differ from those of crops. But a large dataset keeps its
        # trained head, which has seen all of it.
        is_small = recipe.steps_per_epoch <= ridge_steps
        if self.served_mode == "dense" and is_small and head.is_trainable:
            progress.say("  Fitting the head to whole images")
            head.fit_ridge(head.rows(self.feed.whole()))
        return history

    def _fit_head_alone(self) -> list[Epoch]:
        """Fits the head on features that are computed once, as nothing before it changes."""
        feed, head = self.feed, LinearProbe(self.network.model, self.logits.task)
        as_served = feed.whole() if self.served_mode == "dense" else feed.centres()
        progress.say("  Computing each image's features")
        with progress.bar("Features", feed.source.count(), "images"):
            rows = head.rows(as_served)
        if self._head_is_untrained:
            head.fit_ridge(rows)
        held_out = [head.rows(sample)] if (sample := self._held_out()) else []
        return self._fit(
            Logits(head.model, self.logits.task),
            lambda epoch: shuffled(rows, feed.recipe.batch_size, feed.seed(epoch)),
            held_out,
        )

    def _fit_on_crops(self) -> list[Epoch]:
        return self._fit(self.logits, self.feed.crops, self._held_out())

    def _fit(
        self, logits: Logits, batches: EpochBatches, held_out: list[TensorBatch]
    ) -> list[Epoch]:
        recipe, smoothing = self.feed.recipe, self.network.smoothing
        optimizer = make_optimizer(self.network, self.options.learning_rate, recipe)
        return fit(
            logits, optimizer, recipe, smoothing, batches, held_out, self.checkpoint, self.log_dir
        )

    def _held_out(self) -> list[TensorBatch]:
        """Crops of a sample of the eval split."""
        if not self.eval_files:
            return []
        feed = dataclasses.replace(self.feed, source=RecordFiles(self.eval_files, self.feed.schema))
        return list(feed.sample(_HELD_OUT_PIXELS))
