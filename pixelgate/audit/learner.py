"""Trains the built-in network on a dataset's miniatures, for what it makes of each image.

One short run does the work of several folds. An image's logits are averaged over the later epochs,
each taken before the step that learns from it, and a label that the network disbelieves is taught
less and less. So a wrong label is seldom memorised.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from scipy import special

from pixelgate.audit.images import SIDE, Images
from pixelgate.audit.vectors import in_steps
from pixelgate.core import progress
from pixelgate.training.fitting import devices
from pixelgate.training.fitting.optimizers import make_optimizer
from pixelgate.training.inputs.geometry import draw_batch_crops
from pixelgate.training.networks.convnet import build_convnet, fit_whitening
from pixelgate.training.networks.network import Network
from pixelgate.training.options import TrainOptions
from pixelgate.training.recipe import DataFacts, Recipe, make_recipe

# The numbers were chosen on 15,000 CIFAR-10 training images, with labels spoilt for the purpose.
_IMAGES_SHOWN, _FEWEST_EPOCHS, _MOST_EPOCHS = 540_000, 3, 15  # Six minutes on two cores.
_TRUSTING_SHARE, _UNCOUNTED_SHARE = 0.3, 0.4  # Of the epochs, from the first.
_FINAL_WEIGHT = 0.4  # Of the finished network's logits, beside those of the epochs.
_SMOOTHING, _SHARPENING, _SLIP_RATE = 0.2, 1.5, 0.1
_OWN_LABEL_ADVANTAGE = 0.3  # What training still adds to the logit of an image's own label.
_TURNS = 4
_SAMPLE_IMAGES, _IMAGES_AT_ONCE = 500, 256


class Learner:
    """`choices` are the labels as `labels.choices_of` gives them.

    Where there are none, the network learns to tell which way up an image is.
    """

    def __init__(self, images: Images, choices: np.ndarray | None) -> None:
        self._images, self._choices = images, choices
        self._shape = (1, _TURNS) if choices is None else choices.shape[1:]
        count, channels = len(images), images.schema.channels
        epochs = min(max(_IMAGES_SHOWN // count, _FEWEST_EPOCHS), _MOST_EPOCHS)
        self._options = TrainOptions(epochs=_FEWEST_EPOCHS if choices is None else epochs)
        self._recipe: Recipe = make_recipe(self._options, DataFacts(count, SIDE, channels))
        self._chance = np.random.default_rng(self._recipe.seed)
        keras.utils.set_random_seed(self._recipe.seed)
        self._model = build_convnet("small", math.prod(self._shape), channels)
        sample = images.miniatures(self._chance.permutation(count)[:_SAMPLE_IMAGES])
        self._mean, self._deviation = sample.mean((0, 1, 2)), sample.std((0, 1, 2)) + 1e-6
        fit_whitening(self._model, (sample - self._mean) / self._deviation)

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        """Each image's coarse maps of features, and its logits as if it had been held out."""
        with devices.computing_in(devices.choose_precision(self._options), self._model):
            while_learning = self._train()
            maps, final = self._describe()
        logits = (1 - _FINAL_WEIGHT) * while_learning + _FINAL_WEIGHT * final
        return maps, logits - (0 if self._choices is None else _OWN_LABEL_ADVANTAGE * self._choices)

    def _train(self) -> np.ndarray:
        recipe, step, targets = self._recipe, self._step_function(), self._choices
        first_counted = int(_UNCOUNTED_SHARE * recipe.epochs)
        total, recent = np.zeros((2, len(self._images), *self._shape), np.float32)
        with progress.bar("Learning", recipe.epochs * recipe.steps_per_epoch, "steps"):
            for epoch in range(recipe.epochs):
                logits = self._run_epoch(step, epoch, targets)
                recent = (recent + logits) / 2 if epoch else logits
                total += logits * (epoch >= first_counted)
                if self._choices is not None and epoch + 1 >= _TRUSTING_SHARE * recipe.epochs:
                    targets = _believed(self._choices, recent)
        return total / (recipe.epochs - first_counted)

    def _run_epoch(
        self, step: Callable[..., tf.Tensor], epoch: int, targets: np.ndarray | None
    ) -> np.ndarray:
        recipe, count = self._recipe, len(self._images)
        logits = np.empty((count, *self._shape), np.float32)
        order = self._chance.permutation(count)
        for number, rows in enumerate(
            np.resize(order, (recipe.steps_per_epoch, recipe.batch_size))
        ):
            pixels = self._images.miniatures(rows)
            lesson = _turned(pixels) if targets is None else (pixels, targets[rows])
            is_mirrored = ((rows + epoch) % 2 == 0) & recipe.flip
            logits[rows] = step(*lesson, is_mirrored, np.array([epoch, number]))
            progress.advance()
        return logits

    def _step_function(self) -> Callable[..., tf.Tensor]:
        model, batch_size = self._model, self._recipe.batch_size
        optimizer = make_optimizer(Network(model), None, self._recipe)

        @tf.function(autograph=False)
        def step(
            pixels: tf.Tensor, targets: tf.Tensor, is_mirrored: tf.Tensor, key: tf.Tensor
        ) -> tf.Tensor:
            crops = draw_batch_crops(batch_size, SIDE, SIDE, key, SIDE, flip=False)
            inputs = self._normalised(crops._replace(is_mirrored=is_mirrored).apply(pixels))
            with tf.GradientTape() as tape:
                logits = self._as_logits(model(inputs, training=True))
                losses = keras.losses.categorical_crossentropy(
                    targets, logits, from_logits=True, label_smoothing=_SMOOTHING
                )
                # Between the questions' sum and their mean, as in training on lists of labels.
                loss = optimizer.scale_loss(tf.reduce_mean(losses) * self._shape[0] ** 0.5)
            weights = model.trainable_variables
            optimizer.apply(tape.gradient(loss, weights), weights)
            return logits

        return step

    def _describe(self) -> tuple[np.ndarray, np.ndarray]:
        model, count = self._model, len(self._images)
        blocks = [model.get_layer(name).output for name in ("block2_add", "block3_add")]
        trunk = keras.Model(model.input, [*blocks, model.output])

        def of_view(pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            middle, last, outputs = (
                tf.cast(x, tf.float32) for x in trunk(self._normalised(pixels))
            )
            maps = tf.concat([tf.nn.avg_pool2d(middle, 3, 2, "VALID"), last], axis=-1)
            return maps, self._as_logits(outputs)

        @tf.function(
            autograph=False,
            input_signature=[tf.TensorSpec([None, SIDE, SIDE, model.input.shape[-1]])],
        )
        def describe(pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            """An image and its mirror image get the same maps."""
            (maps, logits), (other_maps, other_logits) = map(of_view, (pixels, pixels[:, :, ::-1]))
            both = (logits + other_logits) / 2 if self._recipe.flip else logits
            return (maps + other_maps) / 2, both

        shape = describe.get_concrete_function().structured_outputs[0].shape[1:]
        maps = np.empty((count, *shape), np.float16)
        logits = np.empty((count, *self._shape), np.float32)
        with progress.bar("Features", count, "images"):
            for rows in in_steps(count, _IMAGES_AT_ONCE):
                maps[rows], logits[rows] = describe(self._images.miniatures(rows))
                progress.advance(len(maps[rows]))
        return maps, logits

    def _normalised(self, pixels: tf.Tensor) -> tf.Tensor:
        return (pixels - self._mean) / self._deviation

    def _as_logits(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(outputs, tf.float32), [-1, *self._shape])


def _believed(choices: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The chance of each true answer, if a share of the labels were drawn at random."""
    by_chance = (choices * choices.mean(axis=0)).sum(axis=-1, keepdims=True)
    likelihoods = (1 - _SLIP_RATE) * choices + _SLIP_RATE * by_chance
    return special.softmax(_SHARPENING * logits + np.log(likelihoods), axis=-1).astype(np.float32)


def _turned(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    turns = np.arange(len(pixels)) % _TURNS
    turned = np.stack([np.rot90(each, turn) for each, turn in zip(pixels, turns, strict=True)])
    return turned, np.eye(_TURNS, dtype=np.float32)[turns, None]
