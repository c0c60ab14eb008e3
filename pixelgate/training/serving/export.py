"""Exports a SavedModel that needs nothing but TensorFlow."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable

import keras
import tensorflow as tf

from pixelgate.drift.profile import Profile
from pixelgate.schemas.reading.decoder import without_autograph
from pixelgate.training.inputs.record_files import normalize
from pixelgate.training.networks.probing import Logits
from pixelgate.training.saved.model_card import DATA_PROFILE_FILE, WEIGHTS_FILE, ModelCard
from pixelgate.training.saved.model_files import copy_model
from pixelgate.training.saved.pixel_values import PixelValues
from pixelgate.training.serving.requests import decode_request
from pixelgate.training.serving.viewers import Viewer

BY_POSITION = "class_map"  # The endpoint that gives the network's outputs at every position.
_GLOBAL_POOLING = (keras.layers.GlobalAveragePooling2D, keras.layers.GlobalMaxPooling2D)


def export(logits: Logits, viewer: Viewer, card: ModelCard, profile: Profile, folder: str) -> None:
    """Beside `serving_default`, each mode is an endpoint that takes images in [0, 1].

    The evaluator calls those endpoints, so it scores the very graph that is served.
    """
    task, normalization = logits.task, (card.mean, card.deviation)
    side = None if card.takes_any_size else card.recipe.crop_size

    @tf.function(input_signature=[tf.TensorSpec([None, side, side, card.channels])])
    def score(images: tf.Tensor) -> tf.Tensor:
        return task.scores(logits(normalize(images, normalization)))

    endpoints = {mode: viewer.endpoint(mode, score) for mode in viewer.modes}
    served_view = endpoints[card.served_mode]
    if card.takes_any_size and (by_position := _without_pooling(logits.model)):
        endpoints[BY_POSITION] = lambda images: by_position(normalize(images, normalization))

    def answer(content: tf.Tensor) -> dict[str, tf.Tensor]:
        values = card.trained_on or PixelValues()
        image = decode_request(content, card.channels, values, viewer.endpoint_scale)
        return task.serve(served_view(image[None])[0])

    @without_autograph
    def serve(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        return tf.map_fn(
            answer, image_bytes, fn_output_signature=task.served_specs(), parallel_iterations=2
        )

    archive = keras.export.ExportArchive()
    archive.track(logits.model)
    archive.add_endpoint(
        "serving_default", serve, [tf.TensorSpec([None], tf.string, "image_bytes")]
    )
    whole = tf.TensorSpec([None, None, None, card.channels], name="images")
    for name, endpoint in endpoints.items():
        archive.add_endpoint(name, without_autograph(endpoint), [whole])
    with tempfile.TemporaryDirectory() as local:  # HDF5 cannot write to a bucket.
        archive.write_out(local, verbose=False)
        card.save(local)
        profile.save(os.path.join(local, DATA_PROFILE_FILE))
        logits.model.save_weights(os.path.join(local, WEIGHTS_FILE))
        copy_model(local, folder)


def _without_pooling(model: keras.Model) -> Callable[[tf.Tensor], tf.Tensor] | None:
    """Applies the head at every position, in place of global pooling, where a model allows that."""
    pools = [layer for layer in model.layers if isinstance(layer, _GLOBAL_POOLING)]
    try:
        trunk = keras.Model(model.inputs[0], pools[-1].input)
        head = keras.Model(pools[-1].output, model.outputs[0])
        head(tf.zeros([1, *pools[-1].output.shape[1:]]))  # Fails if anything bypasses the pooling.
    except (AttributeError, LookupError, TypeError, ValueError):
        return None

    def by_position(images: tf.Tensor) -> tf.Tensor:
        features = trunk(images)
        outputs = head(tf.reshape(features, [-1, *pools[-1].output.shape[1:]]))
        outputs = tf.cast(outputs, tf.float32)
        return tf.reshape(outputs, tf.concat([tf.shape(features)[:3], [-1]], 0))

    return by_position
