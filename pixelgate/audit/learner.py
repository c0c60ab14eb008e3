"""Trains the built-in network on a dataset's miniatures, for what it makes of each image.

A label that the network disbelieves is taught less and less. On a large dataset one short run then
does the work of several folds: an image's logits are averaged over the later epochs, each taken
before the step that learns from it. A small dataset would be learnt by heart, so it has folds.
"""

from __future__ import annotations

import math

import keras
import numpy as np
import tensorflow as tf
from scipy import special

from pixelgate.audit.images import SIDE, AuditedImages
from pixelgate.core import progress
from pixelgate.training.fitting import devices
from pixelgate.training.fitting.optimizers import make_optimizer
from pixelgate.training.inputs.geometry import draw_batch_crops
from pixelgate.training.networks.convnet import build_convnet, fit_whitening
from pixelgate.training.networks.network import Network
from pixelgate.training.options import TrainOptions
from pixelgate.training.recipe import DataFacts, make_recipe

# The numbers were chosen on 15,000 CIFAR-10 training images, with labels spoilt for the purpose.
_IMAGES_SHOWN, _FEWEST_EPOCHS, _MOST_EPOCHS = 540_000, 3, 10  # Six minutes on two cores.
_TRUSTING_SHARE, _UNCOUNTED_SHARE = 0.3, 0.4  # Of the epochs, from the first.
_FINAL_WEIGHT = 0.4  # Of the finished network's logits, beside those of the epochs.
_SMOOTHING, _SHARPENING, _NOISE_RATE = 0.2, 1.5, 0.1
_OWN_LABEL_ADVANTAGE = 0.3  # What training still adds to the logit of an image's own label.
_SMALL_DATASET, _FOLDS, _EPOCHS_OF_FOLD = 5000, 3, 12
_TURNS = 4
_SAMPLE_IMAGES, _IMAGES_AT_ONCE = 500, 64


class Learner:
    """`choices` are the labels as `labels.choices_of` gives them.

    Where there are none, the network learns to tell which way up an image is.
    """

    def __init__(self, images: AuditedImages, choices: np.ndarray | None) -> None:
        self._images, self._choices = images, choices
        self._shape = (1, _TURNS) if choices is None else choices.shape[1:]
        count, channels = len(images), images.schema.channels
        self._has_folds = choices is not None and count < _SMALL_DATASET
        epochs = min(max(_IMAGES_SHOWN // count, _FEWEST_EPOCHS), _MOST_EPOCHS)
        if self._has_folds:
            epochs, count = _EPOCHS_OF_FOLD, count - count // _FOLDS
        self._options = TrainOptions(epochs=_FEWEST_EPOCHS if choices is None else epochs)
        self._recipe = make_recipe(self._options, DataFacts(count, SIDE, channels))
        self._chance = np.random.default_rng(self._recipe.seed)
        keras.utils.set_random_seed(self._recipe.seed)
        self._model = build_convnet("small", math.prod(self._shape), channels)
        blocks = [self._model.get_layer(name).output for name in ("block2_add", "block3_add")]
        self._trunk = keras.Model(self._model.input, [*blocks, self._model.output])
        sample = images.miniatures(self._chance.permutation(len(images))[:_SAMPLE_IMAGES])
        self._mean, self._deviation = sample.mean((0, 1, 2)), sample.std((0, 1, 2)) + 1e-6
        fit_whitening(self._model, (sample - self._mean) / self._deviation)

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        """Each image's coarse maps of features, and its logits as if it had been held out."""
        steps = self._recipe.epochs * self._recipe.steps_per_epoch
        with (
            devices.computing_in(devices.choose_precision(self._options), self._model),
            progress.bar("Learning", steps * (_FOLDS if self._has_folds else 1), "steps"),
        ):
            self._optimizer = make_optimizer(Network(self._model), None, self._recipe)
            return self._in_folds() if self._has_folds else self._at_once()

    def _at_once(self) -> tuple[np.ndarray, np.ndarray]:
        while_learning = self._train(np.arange(len(self._images)))
        maps, final = self._describe()
        logits = (1 - _FINAL_WEIGHT) * while_learning + _FINAL_WEIGHT * final
        return maps, logits - (0 if self._choices is None else _OWN_LABEL_ADVANTAGE * self._choices)

    def _in_folds(self) -> tuple[np.ndarray, np.ndarray]:
        """Feature maps and held-out logits. The maps are the last fold's, as networks differ."""
        count = len(self._images)
        # In the order of their labels, so that every fold has its share of each.
        order = sorted(
            self._chance.permutation(count), key=lambda row: str(self._images.label(row))
        )
        variables = [*self._model.variables, *self._optimizer.variables]
        untrained = [each.numpy() for each in variables]
        logits = np.empty((count, *self._shape), np.float32)
        for fold in range(_FOLDS):
            for variable, value in zip(variables, untrained, strict=True):
                variable.assign(value)
            held_out = order[fold::_FOLDS]
            self._train(np.setdiff1d(order, held_out))
            maps, of_all = self._describe()
            logits[held_out] = of_all[held_out]
        return maps, logits

    def _train(self, rows: np.ndarray) -> np.ndarray:
        """Gives the mean logits of the later epochs."""
        epochs, targets = self._recipe.epochs, self._choices
        first_counted = int(_UNCOUNTED_SHARE * epochs)
        total, recent = np.zeros((2, len(self._images), *self._shape), np.float32)
        for epoch in range(epochs):
            logits = self._run_epoch(rows, epoch, targets)
            recent = (recent + logits) / 2 if epoch else logits
            total += logits * (epoch >= first_counted)
            if self._choices is not None and epoch + 1 >= _TRUSTING_SHARE * epochs:
                targets = _believed(self._choices, recent)
        return total / (epochs - first_counted)

    def _run_epoch(self, rows: np.ndarray, epoch: int, targets: np.ndarray | None) -> np.ndarray:
        recipe = self._recipe
        logits = np.zeros((len(self._images), *self._shape), np.float32)
        batches = np.resize(
            self._chance.permutation(rows), (recipe.steps_per_epoch, recipe.batch_size)
        )
        for number, batch in enumerate(batches):
            pixels = self._images.miniatures(batch)
            examples = _turned(pixels) if targets is None else (pixels, targets[batch])
            is_mirrored = ((batch + epoch) % 2 == 0) & recipe.flip
            logits[batch] = self._step(*examples, is_mirrored, np.array([epoch, number]))
            progress.advance()
        return logits

    @tf.function(autograph=False)
    def _step(
        self, pixels: tf.Tensor, targets: tf.Tensor, is_mirrored: tf.Tensor, key: tf.Tensor
    ) -> tf.Tensor:
        crops = draw_batch_crops(self._recipe.batch_size, SIDE, SIDE, key, SIDE, flip=False)
        inputs = self._normalised(crops._replace(is_mirrored=is_mirrored).apply(pixels))
        with tf.GradientTape() as tape:
            logits = self._as_logits(self._model(inputs, training=True))
            losses = keras.losses.categorical_crossentropy(
                targets, logits, from_logits=True, label_smoothing=_SMOOTHING
            )
            # Between the questions' sum and their mean, as in training on lists of labels.
            loss = self._optimizer.scale_loss(tf.reduce_mean(losses) * self._shape[0] ** 0.5)
        weights = self._model.trainable_variables
        self._optimizer.apply(tape.gradient(loss, weights), weights)
        return logits

    def _describe(self) -> tuple[np.ndarray, np.ndarray]:
        count = len(self._images)
        batches = np.resize(np.arange(count), (math.ceil(count / _IMAGES_AT_ONCE), _IMAGES_AT_ONCE))
        first = self._look(self._images.miniatures(batches[0]))
        maps, logits = (np.empty((count, *x.shape[1:]), x.dtype.as_numpy_dtype) for x in first)
        for rows in batches:
            maps[rows], logits[rows] = self._look(self._images.miniatures(rows))
        return maps, logits

    @tf.function(autograph=False)
    def _look(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """An image and its mirror image get the same maps."""
        views = self._normalised(tf.concat([pixels, pixels[:, :, ::-1]], axis=0))
        middle, last, outputs = (tf.cast(each, tf.float32) for each in self._trunk(views))
        maps = tf.concat([tf.nn.avg_pool2d(middle, 3, 2, "VALID"), last], axis=-1)
        plain, mirrored = tf.split(self._as_logits(outputs), 2)
        logits = (plain + mirrored) / 2 if self._recipe.flip else plain
        return tf.cast(tf.add_n(tf.split(maps, 2)) / 2, tf.float16), logits

    def _normalised(self, pixels: tf.Tensor) -> tf.Tensor:
        return (pixels - self._mean) / self._deviation

    def _as_logits(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(outputs, tf.float32), [-1, *self._shape])


def _believed(choices: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The chance of each true answer, if a share of the labels were drawn at random."""
    by_chance = (choices * choices.mean(axis=0)).sum(axis=-1, keepdims=True)
    likelihoods = (1 - _NOISE_RATE) * choices + _NOISE_RATE * by_chance
    return special.softmax(_SHARPENING * logits + np.log(likelihoods), axis=-1).astype(np.float32)


def _turned(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    turns = np.arange(len(pixels)) % _TURNS
    turned = np.stack([np.rot90(each, turn) for each, turn in zip(pixels, turns, strict=True)])
    return turned, np.eye(_TURNS, dtype=np.float32)[turns, None]
