import collections

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pixelgate.schemas import ImageSchema
from pixelgate.training import eval_input_fn, train_input_fn
from pixelgate.training.inputs.moments import measure_moments
from pixelgate.training.inputs.record_files import RecordFiles
from tests.support import encode, picture, write_records


def stored(tmp_path, images, form="png", **options):
    """Each image's label is its position."""
    shape = images[0].shape if len({each.shape for each in images}) == 1 else (None, None, 3)
    schema = ImageSchema(
        key="image",
        storage="raw" if form == "raw" else "encoded",
        shape=shape,
        shape_keys=("h", "w", None),
        label_key="label",
        classes=tuple(map(str, range(len(images)))),
    )
    records = [
        {
            "image": x.tobytes() if form == "raw" else encode(x, form, **options),
            "label": n,
            "h": x.shape[0],
            "w": x.shape[1],
        }
        for n, x in enumerate(images)
    ]
    for shard in range(min(2, len(images))):
        write_records(tmp_path / f"shard{shard}", records[shard::2])
    return str(tmp_path / "shard*"), schema


def examples(dataset):
    return [
        (image * 255, int(label))
        for images, labels in dataset.as_numpy_iterator()
        for image, label in zip(images, labels, strict=True)
    ]


def locate(crop, image):
    """The top, left and mirroring at which `crop` is cut from `image`."""
    windows = np.lib.stride_tricks.sliding_window_view(image, crop.shape)[:, :, 0]
    for mirrored in (False, True):
        hits = np.argwhere(
            (windows == np.rint(crop[:, ::-1] if mirrored else crop)).all(axis=(2, 3, 4))
        )
        if len(hits):
            return *hits[0], mirrored
    raise AssertionError("The crop is no part of its image.")


@pytest.mark.parametrize("form", ["raw", "png"])
@pytest.mark.parametrize("sizes", [[(18, 19)], [(18, 19), (17, 18)]])
def test_crops_are_windows_at_every_position(tmp_path, form, sizes):
    images = [picture(n, *sizes[n % len(sizes)]) for n in range(6)]
    dataset = train_input_fn(*stored(tmp_path, images, form), batch_size=4, crop_size=16)
    assert dataset.element_spec == (
        tf.TensorSpec([4, 16, 16, 3], tf.float32),
        tf.TensorSpec([4], tf.int64),
    )
    places = {locate(crop, images[label]) for crop, label in examples(dataset.take(100))}
    assert places == {
        (top, left, flip) for top in range(3) for left in range(4) for flip in (False, True)
    }


@pytest.mark.parametrize("form", ["raw", "png"])
def test_large_images_of_one_size_are_cropped_at_every_position(tmp_path, form):
    images = [picture(n, 130, 131) for n in range(3)]
    dataset = train_input_fn(*stored(tmp_path, images, form), 4, (129, 130))
    places = {locate(crop, images[label]) for crop, label in examples(dataset.take(20))}
    assert places == {(top, left, flip) for top in (0, 1) for left in (0, 1) for flip in (0, 1)}


def test_tiny_images_are_padded_by_reflection(tmp_path):
    images = [picture(n, 16, 16) for n in range(4)]
    dataset = train_input_fn(*stored(tmp_path, images, "raw"), 8, 16, flip=False)
    padded = np.pad(images, [(0, 0), (2, 2), (2, 2), (0, 0)], "reflect")
    places = {locate(crop, padded[label]) for crop, label in examples(dataset.take(40))}
    assert places == {(top, left, False) for top in range(5) for left in range(5)}


@pytest.mark.parametrize(
    ("form", "size", "short_side", "diameter"),
    [
        ("png", (12, 20), None, 32 / 3),
        ("jpeg", (300, 390), 36, 12),
        ("jpeg", (90, 70), 36, 12),
        ("raw", (150, 130), 36, 12),
    ],
)
def test_a_disc_stays_round_and_takes_the_right_scale(tmp_path, form, size, short_side, diameter):
    rows, columns = np.indices(size) + 0.5
    disc = np.hypot(rows - size[0] / 2, columns - size[1] / 2) < min(size) / 6
    image = np.repeat(disc[..., None], 3, axis=2).astype(np.uint8) * 255
    for crop, _ in examples(
        train_input_fn(*stored(tmp_path, [image], form), 8, 32, short_side=short_side).take(2)
    ):
        bright = crop[..., 0] > 127
        assert abs(bright.any(0).sum() - bright.any(1).sum()) <= 1
        assert bright.any(0).sum() == pytest.approx(diameter, abs=1.5)


@pytest.mark.parametrize("cache", [False, True])
def test_epochs_are_shuffled_complete_and_seeded(tmp_path, cache):
    source = stored(tmp_path, [picture(n, 20, 20 + n % 2) for n in range(12)])

    def drawn(seed):
        return [
            (label, crop.tobytes())
            for crop, label in examples(
                train_input_fn(*source, 4, 16, seed, scale_jitter=0.2, epochs=2, cache=cache)
            )
        ]

    labels = [label for label, _ in drawn(0)]
    assert sorted(labels[:12]) == sorted(labels[12:]) == list(range(12))
    assert labels[:12] != labels[12:]
    assert drawn(0) == drawn(0) != drawn(1)


@pytest.mark.parametrize("epoch", [None, 0, 1])
def test_cached_pixels_give_what_records_give(tmp_path, epoch):
    images = [picture(n, 18, 19) for n in range(12)]
    source = stored(tmp_path, images, "raw")

    def mirrored(cache):
        dataset = train_input_fn(*source, 4, 16, epochs=20, epoch=epoch, cache=cache)
        drawn = examples(dataset)
        assert sorted(label for _, label in drawn) == sorted(list(range(12)) * 20)
        return {(label, locate(crop, images[label])[2]) for crop, label in drawn}

    assert mirrored(cache=True) == mirrored(cache=False)


@pytest.mark.parametrize("form", ["raw", "png"])
def test_cached_records_are_read_once(tmp_path, form):
    source = stored(tmp_path, [picture(n, 20, 20) for n in range(12)], form)
    batches = iter(train_input_fn(*source, 12, 16, cache=True))
    next(batches)
    for path in tmp_path.iterdir():
        path.unlink()
    for _ in range(50):  # More than can have been prefetched.
        assert sorted(next(batches)[1]) == list(range(12))


@pytest.mark.parametrize("form", ["raw", "png"])
@pytest.mark.parametrize("sizes", [[(8, 9)], [(8, 9), (9, 8), (1, 30)]])
def test_evaluation_gives_each_image_once_and_whole(tmp_path, form, sizes):
    images = [picture(n, *sizes[n % len(sizes)]) for n in range(21)]
    source = stored(tmp_path, images, form)
    dense, train = eval_input_fn(*source, batch_size=4), iter(train_input_fn(*source, 2, 8))
    assert dense.element_spec[0] == tf.TensorSpec([None, None, None, 3], tf.float32)
    seen = []
    for batch, labels in dense:
        next(train)
        seen.append(labels.numpy().tolist())
        np.testing.assert_allclose(batch, [images[label] / 255 for label in seen[-1]], atol=1e-6)
    assert sorted(label for batch in seen for label in batch) == list(range(21))
    assert collections.Counter(map(len, seen)) == (
        {4: 5, 1: 1} if len(sizes) == 1 else {4: 3, 3: 3}
    )


def test_the_pixel_budget_lowers_the_batch_size(tmp_path):
    source = stored(tmp_path, [picture(n, 10, 10) for n in range(5)] + [picture(0, 40, 40)])
    assert sorted(len(labels) for _, labels in eval_input_fn(*source, 64, pixel_budget=350)) == [
        1,
        2,
        3,
    ]


def test_short_side_rescales_before_batching(tmp_path):
    images = [picture(0, 40, 60), picture(1, 80, 120), picture(2, 10, 15)]
    dense = eval_input_fn(
        *stored(tmp_path, images), 8, short_side=20, normalization=([0.5] * 3, [0.25] * 3)
    )
    ((batch, labels),) = dense.as_numpy_iterator()
    expected = [
        np.asarray(Image.fromarray(images[n]).resize((30, 20), Image.Resampling.BILINEAR))
        for n in labels
    ]
    np.testing.assert_allclose((batch * 0.25 + 0.5) * 255, expected, atol=1.1)


@pytest.mark.parametrize("sizes", [[(8, 8)], [(4, 4), (40, 40)]])
def test_moments_weigh_pixels_not_images(tmp_path, sizes):
    images = [picture(n, *sizes[n % len(sizes)]) // (1 + n % 2) for n in range(6)]
    records, schema = stored(tmp_path, images, "raw")
    pixels = np.concatenate([each.reshape(-1, 3) for each in images]) / 255
    np.testing.assert_allclose(
        measure_moments(RecordFiles(records, schema)),
        [pixels.mean(0), pixels.std(0)],
        atol=1e-5,
    )


@pytest.mark.parametrize("scale_jitter", [0, 1e-6])  # Only the first is cropped by the batch.
def test_two_epochs_show_both_sides_of_every_image(tmp_path, scale_jitter):
    images = [picture(n, 18, 19) for n in range(16)]
    records = stored(tmp_path, images, "raw")

    def mirrored(epoch):
        dataset = train_input_fn(*records, 16, 16, epoch, scale_jitter=scale_jitter, epoch=epoch)
        pairs = zip(*next(dataset.as_numpy_iterator()), strict=True)
        return {n for crop, n in pairs if locate(crop * 255, images[n])[2]}

    assert 2 < len(mirrored(0)) < 14
    assert mirrored(0) == set(range(16)) - mirrored(1)
