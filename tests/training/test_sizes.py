"""Oblong crops, one size for evaluation, and the warning of a crop that shows too little."""

import warnings

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pixelgate import UsageError
from pixelgate.schemas import ImageSchema
from pixelgate.schemas.fields import MaskField
from pixelgate.training import eval_input_fn, train_input_fn
from tests.support import encode, picture, write_records
from tests.training.test_inputs import examples, locate, stored


def resized(image, height, width):
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


@pytest.mark.parametrize("sizes", [[(10, 18)], [(10, 18), (9, 17)]])
def test_oblong_crops_are_windows_at_every_position(tmp_path, sizes):
    images = [picture(n, *sizes[n % len(sizes)]) for n in range(6)]
    dataset = train_input_fn(*stored(tmp_path, images, "raw"), 4, (8, 15))
    assert dataset.element_spec[0] == tf.TensorSpec([4, 8, 15, 3], tf.float32)
    places = {locate(crop, images[label]) for crop, label in examples(dataset.take(100))}
    assert places == {(y, x, flip) for y in range(3) for x in range(4) for flip in (False, True)}


def test_an_image_that_is_too_narrow_is_scaled_up_without_stretching(tmp_path):
    rows, columns = np.indices((24, 20)) + 0.5
    disc = np.repeat(np.hypot(rows - 12, columns - 10)[..., None] < 4, 3, 2).astype(np.uint8) * 255
    for crop, _ in examples(train_input_fn(*stored(tmp_path, [disc]), 8, (44, 40)).take(1)):
        bright = crop[..., 0] > 127
        assert bright.any(0).sum() == bright.any(1).sum() == 16


def test_centre_crops_are_cut_after_rescaling(tmp_path):
    images = [picture(0, 40, 60), picture(1, 90, 30), picture(2, 10, 15)]
    batches = eval_input_fn(*stored(tmp_path, images), 2, crop_size=(12, 24), short_side=20)
    assert batches.element_spec[0] == tf.TensorSpec([None, 12, 24, 3], tf.float32)
    # The second would be too narrow at a short side of 20.
    expected = [
        resized(images[0], 20, 30)[4:16, 3:27],
        resized(images[1], 72, 24)[30:42],
        resized(images[2], 20, 30)[4:16, 3:27],
    ]
    found = {label: image for image, label in examples(batches)}
    np.testing.assert_allclose([found[n] for n in range(3)], expected, atol=1.1)


@pytest.mark.parametrize("sizes", [[(12, 20)], [(20, 30), (9, 14)]])
def test_image_size_gives_the_whole_image_in_both_functions(tmp_path, sizes):
    images = [picture(n, *sizes[n % len(sizes)]) for n in range(5)]
    source = stored(tmp_path, images, "raw")
    whole = eval_input_fn(*source, 2, image_size=(12, 20), pixel_budget=1)
    assert whole.element_spec[0] == tf.TensorSpec([None, 12, 20, 3], tf.float32)
    assert [len(labels) for _, labels in whole] == [2, 2, 1]
    crops = train_input_fn(*source, 5, (12, 20), image_size=(12, 20), flip=False, epochs=1)
    for image, label in examples(whole):
        np.testing.assert_allclose(image, resized(images[label], 12, 20), atol=1.1)
    for image, label in examples(crops):  # Training does not smooth what it shrinks so little.
        expected = tf.image.resize(images[label], (12, 20))
        np.testing.assert_allclose(image, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"crop_size": 0}, "crop_size must be"),
        ({"crop_size": 8.5}, "crop_size must be"),
        ({"crop_size": (8, 8, 3)}, r"\(height, width\), not \(8, 8, 3\)"),
        ({"crop_size": 8, "image_size": (8, -1)}, "image_size must be"),
        ({"crop_size": (9, 8), "image_size": 8}, "9×8, which does not fit"),
        ({"crop_size": 8, "image_size": 8, "short_side": 8}, "only one of"),
        ({"crop_size": 8, "short_side": -1}, "short_side must be"),
        ({"crop_size": 8, "input_context": (0, 2)}, "must be a tf.distribute.InputContext"),
        ({"crop_size": 8, "input_context": tf.distribute.InputContext(2, 2)}, "pipeline 2 of 2"),
    ],
)
def test_bad_arguments_are_explained(tmp_path, arguments, words):
    source = stored(tmp_path, [picture(0, 12, 12)])
    for input_fn in (train_input_fn, eval_input_fn):
        with pytest.raises(UsageError, match=words):
            input_fn(*source, 2, **arguments)


def test_a_small_crop_of_photos_is_warned_of(tmp_path):
    photos = stored(tmp_path, [picture(n, 240, 320 + n) for n in range(2)], "jpeg")
    for input_fn in (train_input_fn, eval_input_fn):
        with pytest.warns(UserWarning, match="short side is about 240. Give short_side=32") as seen:
            input_fn(*photos, 2, crop_size=32)
        assert seen[0].filename == __file__


def test_a_crop_that_is_meant_is_not_warned_of(tmp_path):
    photo = picture(0, 240, 320)
    photos, tiny = stored(tmp_path / "a", [photo], "jpeg"), stored(tmp_path / "b", [picture(0)])
    mask = {"image": encode(photo, "jpeg"), "mask": encode(np.zeros((240, 320), np.uint8))}
    masks = (
        write_records(tmp_path / "masks", [mask]),
        ImageSchema(key="image", storage="encoded", target_field=MaskField(key="mask")),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        train_input_fn(*tiny, 2, 8)
        train_input_fn(*masks, 2, 32)
        train_input_fn(*photos, 2, 96)
        train_input_fn(*photos, 2, 32, short_side=0)
        eval_input_fn(*photos, 2, crop_size=32, short_side=36)
