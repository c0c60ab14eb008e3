"""The training loop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from pixelgate.core import progress
from pixelgate.core.errors import PixelgateError
from pixelgate.training.fitting.checkpoint import Checkpoint
from pixelgate.training.fitting.epoch_log import epoch_log
from pixelgate.training.fitting.optimizers import Optimizer
from pixelgate.training.networks.building import Logits
from pixelgate.training.networks.layers import batch_norms
from pixelgate.training.recipe import Recipe
from pixelgate.training.saved.epoch import Epoch

Batch = tuple[tf.Tensor, tf.Tensor]

_BATCH_NORM_IMAGES = 2048


def fit(
    logits: Logits,
    optimizer: Optimizer,
    recipe: Recipe,
    smoothing: float,
    crops_for: Callable[[int], tf.data.Dataset],
    held_out: Sequence[Batch],
    checkpoint: Checkpoint,
    log_dir: str,
) -> list[Epoch]:
    """Trains to the recipe's last epoch. `crops_for(epoch)` must depend on the epoch alone."""
    model, task = logits.model, logits.task
    state = [*model.variables, *optimizer.variables]
    history = checkpoint.restore(state) if checkpoint.exists() else []
    if history:
        progress.say(f"  Resuming after epoch {len(history)}")

    @tf.function
    def step(images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            predicted = logits(images, training=True)
            losses = task.loss(targets, predicted, smoothing)
            penalties = [tf.cast(each, tf.float32) for each in model.losses]
            loss = tf.add_n([tf.reduce_mean(losses), *penalties])
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return tf.stack([loss, tf.reduce_mean(task.running_metric(targets, predicted))])

    @tf.function(reduce_retracing=True)
    def measure(images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return task.running_metric(targets, logits(images))

    steps = recipe.steps_per_epoch
    with (
        epoch_log(log_dir, recipe.epochs) as log,
        progress.bar("Training", recipe.epochs * steps, "steps", done=len(history) * steps),
    ):
        for number in range(len(history), recipe.epochs):
            started = time.perf_counter()
            (loss, on_train), waited = _run_epoch(step, iter(crops_for(number)), steps)
            measured = [measure(*batch) for batch in held_out]
            epoch = Epoch(
                loss=loss,
                metric=task.running_metric_name,
                on_train=on_train,
                on_eval=float(np.concatenate(measured).mean(dtype=float)) if measured else None,
                seconds=time.perf_counter() - started,
                input_wait_seconds=waited,
            )
            history.append(epoch)
            checkpoint.save(state, history)
            log(epoch, number + 1)
    settling_steps = min(2 * steps, math.ceil(_BATCH_NORM_IMAGES / recipe.batch_size))
    _settle_batch_norm(model, crops_for(recipe.epochs).take(settling_steps))
    return history


def _run_epoch(
    step: Callable[..., tf.Tensor], batches: Iterator[Batch], steps: int
) -> tuple[list[float], float]:
    """The mean loss and running metric, and the seconds spent waiting for input."""
    totals, waited = np.zeros(2), 0.0
    for done in range(1, steps + 1):
        asked = time.perf_counter()
        batch = next(batches)
        waited += time.perf_counter() - asked
        totals += step(*batch).numpy()
        if not np.isfinite(totals[0]):
            raise PixelgateError("The loss is no longer a number; lower --learning-rate.")
        progress.advance(status=f"loss {totals[0] / done:.3f}")
    return (totals / steps).tolist(), waited


def _settle_batch_norm(model: keras.Model, batches: Iterable[Batch]) -> None:
    """Measures batch norm's statistics afresh: its running averages lag far behind a short run."""
    norms = [norm for norm in batch_norms(model) if norm.trainable]
    momenta = [norm.momentum for norm in norms]
    for seen, (images, _) in enumerate(batches if norms else []):
        for norm in norms:
            norm.momentum = seen / (seen + 1)  # Makes the running average a plain one.
        model(images, training=True)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
