"""The training loop."""

from __future__ import annotations

import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pixelgate.core import files, progress
from pixelgate.core.errors import PixelgateError
from pixelgate.training.fitting.checkpoint import Checkpoint
from pixelgate.training.models.probing import Logits
from pixelgate.training.networks.layers import batch_norms
from pixelgate.training.recipe import Recipe
from pixelgate.training.saved.epoch import Epoch

TensorBatch = tuple[tf.Tensor, tf.Tensor]
EpochBatches = Callable[[int], tf.data.Dataset]  # Of an epoch, on which alone they must depend.

_BATCH_NORM_IMAGES, _BATCH_NORM_PIXELS = 2048, 1 << 23  # Either is enough.
_STEPS_BETWEEN_READINGS = 20  # Reading the loss makes the host wait for the device.
_MOST_LINES = 20


def fit(
    logits: Logits,
    optimizer: keras.Optimizer,
    recipe: Recipe,
    smoothing: float,
    batches: EpochBatches,
    held_out: Sequence[TensorBatch],
    checkpoint: Checkpoint,
    log_dir: str,
) -> list[Epoch]:
    """Trains to the recipe's last epoch, on the devices of the current `tf.distribute` strategy.

    The learning curve is measured on `held_out`.
    """
    model, task, steps = logits.model, logits.task, recipe.steps_per_epoch
    state = [*model.variables, *optimizer.variables]
    history = checkpoint.restore(state) if checkpoint.exists() else []
    if history:
        progress.say(f"  Resuming after epoch {len(history)}")
    step = _step_function(logits, optimizer, smoothing)
    measure = _measure_function(logits, smoothing)

    with (
        _epoch_log(log_dir, recipe.epochs) as log,
        progress.bar("Training", recipe.epochs * steps, "steps", done=len(history) * steps),
    ):
        for number in range(len(history), recipe.epochs):
            started = time.perf_counter()
            shared = tf.distribute.get_strategy().experimental_distribute_dataset
            (loss, *on_train), waited = _run_epoch(step, iter(shared(batches(number))), steps)
            eval_loss, on_eval = _score_held_out(measure, held_out)
            epoch = Epoch(
                loss=loss / steps,
                metric=task.running_metric_name,
                on_train=_ratio(*on_train),
                on_eval=on_eval,
                eval_loss=eval_loss,
                seconds=time.perf_counter() - started,
                input_wait_seconds=waited,
            )
            history.append(epoch)
            checkpoint.save(state, history)
            log(epoch, number + 1)
    images = min(_BATCH_NORM_IMAGES, _BATCH_NORM_PIXELS / recipe.crop_size**2)
    settling_steps = min(2 * steps, math.ceil(images / recipe.batch_size))
    _settle_batch_norm(model, batches(recipe.epochs).take(settling_steps))
    return history


def _step_function(
    logits: Logits, optimizer: keras.Optimizer, smoothing: float
) -> Callable[[Any], tf.Tensor]:
    """A function that trains on a batch, and gives the loss and the metric's sum and count."""
    model, task, strategy = logits.model, logits.task, tf.distribute.get_strategy()

    def on_one_device(images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            predicted = logits(images, training=True)
            # The optimizer adds up the gradients of all devices.
            loss = (
                _batch_loss(logits, targets, predicted, smoothing) / strategy.num_replicas_in_sync
            )
            scaled_loss = optimizer.scale_loss(loss)
        weights = model.trainable_variables
        optimizer.apply(tape.gradient(scaled_loss, weights), weights)
        return tf.concat([[loss], task.running_metric(targets, predicted)], 0)

    return tf.function(
        lambda batch: strategy.reduce("SUM", strategy.run(on_one_device, batch), None),
        reduce_retracing=True,  # Batches differ in their number of boxes.
    )


def _batch_loss(
    logits: Logits, targets: tf.Tensor, predicted: tf.Tensor, smoothing: float
) -> tf.Tensor:
    """The same for training and for held-out images, so that their curves can be compared."""
    losses = logits.task.loss(targets, predicted, smoothing)
    penalties = [tf.cast(each, tf.float32) for each in logits.model.losses]
    return tf.add_n([tf.reduce_mean(losses), *penalties])


def _measure_function(logits: Logits, smoothing: float) -> Callable[..., tf.Tensor]:
    """A function that gives a batch's sum and count of the loss, and then of the metric."""

    def measure(images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        predicted, count = logits(images), tf.cast(tf.shape(images)[0], tf.float32)
        total = count * _batch_loss(logits, targets, predicted, smoothing)
        return tf.concat([[total, count], logits.task.running_metric(targets, predicted)], 0)

    return tf.function(measure, reduce_retracing=True)


def _score_held_out(
    measure: Callable[..., tf.Tensor], batches: Sequence[TensorBatch]
) -> tuple[float | None, float | None]:
    """The loss and the running metric."""
    if not batches:
        return None, None
    totals = np.sum([measure(*batch) for batch in batches], axis=0).tolist()
    loss = _ratio(*totals[:2])
    return loss if math.isfinite(loss) else None, _ratio(*totals[2:])  # JSON has no NaN.


def _run_epoch(
    step: Callable[[Any], tf.Tensor], batches: Iterator[Any], steps: int
) -> tuple[list[float], float]:
    """The totals of what `step` gives, and the seconds spent waiting for input."""
    totals, waited = np.zeros(3), 0.0
    unread = []
    for done in range(1, steps + 1):
        asked = time.perf_counter()
        batch = next(batches)
        waited += time.perf_counter() - asked
        unread.append(step(batch))
        progress.advance()
        if len(unread) == _STEPS_BETWEEN_READINGS or done == steps:
            totals += tf.add_n(unread).numpy()
            unread.clear()
            if not np.isfinite(totals[0]):
                raise PixelgateError("The loss is no longer a number; lower --learning-rate.")
            progress.advance(0, status=f"loss {totals[0] / done:.3f}")
    return totals.tolist(), waited


def _ratio(total: float, count: float) -> float:
    return total / count if count else 0.0


def _settle_batch_norm(model: keras.Model, batches: Iterable[TensorBatch]) -> None:
    """Measures batch norm's statistics afresh: its running averages lag far behind a short run."""
    norms = [norm for norm in batch_norms(model) if norm.trainable]
    momenta = [norm.momentum for norm in norms]
    for seen, (images, _) in enumerate(batches if norms else []):
        for norm in norms:
            norm.momentum = seen / (seen + 1)  # Makes the running average a plain one.
        model(images, training=True)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum


@contextlib.contextmanager
def _epoch_log(folder: str, last: int) -> Iterator[Callable[[Epoch, int], None]]:
    """Yields a function of an epoch and its number, from 1 to `last`."""
    # TensorFlow writes to few kinds of store, so events for a URL are copied from a local folder.
    is_remote = files.is_url(folder)
    with (
        tempfile.TemporaryDirectory() as local,
        contextlib.closing(tf.summary.create_file_writer(local if is_remote else folder)) as writer,
    ):

        def log(epoch: Epoch, number: int) -> None:
            known = {name: value for name, value in epoch.figures.items() if value is not None}
            with writer.as_default(number):
                for name, value in known.items():
                    tf.summary.scalar(name, value)
            writer.flush()
            for file in files.walk(local):
                files.write(files.join(folder, file.name), files.read(files.join(local, file.name)))
            if number % math.ceil(last / _MOST_LINES) == 0 or number == last:
                figures = ", ".join(f"{name} {value:.3f}" for name, value in known.items())
                progress.say(f"  Epoch {number}/{last}: {figures}")

        yield log
