"""Exports a SavedModel that needs nothing but TensorFlow."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Callable

import keras
import tensorflow as tf

from pixelgate.schemas.formats.encoded_ops import decode_image
from pixelgate.schemas.reading.decoder import without_autograph
from pixelgate.training.inputs.record_files import normalize
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.networks.building import Logits
from pixelgate.training.saved.model_card import WEIGHTS_FILE, ModelCard
from pixelgate.training.saved.model_files import copy_model
from pixelgate.training.saved.pixel_values import PixelValues
from pixelgate.training.serving import views

_GLOBAL_POOLING = (keras.layers.GlobalAveragePooling2D, keras.layers.GlobalMaxPooling2D)
_PNG_DEPTH_AT = 24


def scale_of(card: ModelCard) -> Scale:
    return Scale(card.recipe.short_side, card.recipe.crop_size, card.max_pixels)


def export(logits: Logits, card: ModelCard, folder: str) -> None:
    """Beside `serving_default`, each view is an endpoint that takes rescaled images in [0, 1].

    The evaluator calls those endpoints, so it scores the very graph that is served.
    """
    normalization = card.mean, card.deviation
    side = None if card.takes_any_size else card.recipe.crop_size

    @tf.function(input_signature=[tf.TensorSpec([None, side, side, card.channels])])
    def classify(images: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(logits(normalize(images, normalization)))

    modes = [views.center_crop, views.ten_crop, *([views.dense] if card.takes_any_size else [])]
    endpoints: dict[str, views.Classify] = {
        view.__name__: functools.partial(view, classify, card.recipe) for view in modes
    }
    served_view = endpoints[card.served_mode]
    if card.takes_any_size and (class_map := _class_map(logits.model)):
        endpoints["class_map"] = lambda images: class_map(normalize(images, normalization))

    def score(content: tf.Tensor) -> tf.Tensor:
        return served_view(_decode_request(content, card)[None])[0]

    @without_autograph
    def serve(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        spec = tf.TensorSpec([len(card.classes)])
        probabilities = tf.map_fn(
            score, image_bytes, fn_output_signature=spec, parallel_iterations=2
        )
        label = tf.argmax(probabilities, 1)
        return {
            "probabilities": probabilities,
            "label": label,
            "class_name": tf.gather(list(card.classes), label),
        }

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
        logits.model.save_weights(os.path.join(local, WEIGHTS_FILE))
        copy_model(local, folder)


def _decode_request(content: tf.Tensor, card: ModelCard) -> tf.Tensor:
    """An encoded image, at the scale and with the values that the input functions would give."""
    values = card.trained_on or PixelValues()

    def decode_as(dtype: str) -> tf.Tensor:
        low, high = values.request_range(dtype)
        image = scale_of(card).apply(decode_image(content, card.channels, dtype))
        return (image - low) / (high - low)

    if values.dtype == "uint8":
        return decode_as("uint8")
    return tf.cond(_is_deep_png(content), lambda: decode_as("uint16"), lambda: decode_as("uint8"))


def _is_deep_png(content: tf.Tensor) -> tf.Tensor:
    header = tf.io.decode_raw(content, tf.uint8, fixed_length=_PNG_DEPTH_AT + 1)
    return (tf.strings.substr(content, 0, 4) == b"\x89PNG") & (header[_PNG_DEPTH_AT] == 16)


def _class_map(model: keras.Model) -> Callable[[tf.Tensor], tf.Tensor] | None:
    """Applies the head at every position, in place of global pooling, where a model allows that."""
    pools = [layer for layer in model.layers if isinstance(layer, _GLOBAL_POOLING)]
    try:
        trunk = keras.Model(model.inputs[0], pools[-1].input)
        head = keras.Model(pools[-1].output, model.outputs[0])
    except (AttributeError, IndexError, TypeError, ValueError):
        return None

    def class_map(images: tf.Tensor) -> tf.Tensor:
        features = trunk(images)
        scores = head(tf.reshape(features, [-1, *pools[-1].output.shape[1:]]))
        scores = tf.cast(scores, tf.float32)
        return tf.reshape(scores, tf.concat([tf.shape(features)[:3], [-1]], 0))

    return class_map
