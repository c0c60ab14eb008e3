import base64
import collections
import hashlib
import itertools
import json
import shutil
import tracemalloc

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pixelgate.schemas import ImageSchema, check_records, infer_schema, make_decoder
from pixelgate.schemas.infer import inspect_records
from pixelgate.training import eval_input_fn, train_input_fn
from tests.support import encode, picture, shared, write_images, write_records

REAL_FILES = 11
STORAGE_NAMES = {
    "base64_raw": "raw",
    "jpeg": "encoded",
    "png": "encoded",
    "serialize_tensor": "tensor",
}
REAL_FINDINGS = {"inception": ["declared-shape-mismatch"], "png": ["label-out-of-range"]}


def run_parse_function(code, path):
    namespace = {}
    exec(code, namespace)
    first = next(iter(namespace["load"](str(path))))
    return (first[0] if isinstance(first, tuple) else first).numpy()


@pytest.mark.parametrize("number", range(REAL_FILES))
def test_real_files_match_the_truth(tmp_path, cli, number):
    folder = shared("tfrecords")
    truths = list(json.loads((folder / "truth.json").read_text()).items())
    assert len(truths) == REAL_FILES
    name, truth = truths[number]
    path = shutil.copyfile(folder / name, tmp_path / "neutral")
    found = cli("inspect", path, "--json", "--write-schema", tmp_path / "schema").json

    (image,) = found["images"]
    assert found["records"] == truth["records"]
    assert {key: each["kind"] for key, each in found["features"].items()} == truth["features"]
    assert (image["key"], image["dtype"], image["layout"]) == (
        truth["image_key"],
        truth["dtype"],
        "HWC",
    )
    assert image["storage"] == STORAGE_NAMES.get(truth["encoding"], truth["encoding"])
    assert image["shape"] == [*(truth["shape"] or [None, None, 3]), 1][:3]
    assert image["value_range"] == truth["value_range"]
    assert image["certain"]
    assert found["label"] == (None if "sequence" in truth["note"] else truth["label_key"])
    assert [each["code"] for each in found["findings"]] == REAL_FINDINGS.get(name.split("_")[0], [])

    first = run_parse_function(found["parse_function"], path)
    if "first_image_sha256" in truth:
        assert hashlib.sha256(first.tobytes()).hexdigest() == truth["first_image_sha256"]
    if name.startswith("png_negative"):
        return
    schema = ImageSchema.load(tmp_path / "schema")
    assert check_records(path, schema).ok
    assert sum(len(labels) for _, labels in eval_input_fn(path, schema, 256)) == truth["records"]
    crops, _ = next(iter(train_input_fn(path, schema, 2, 16)))
    assert 0 <= np.min(crops) <= np.max(crops) <= 1.0001


def typed(pixels, dtype, chance):
    """The scalings in which people store each type."""
    if dtype.startswith("float"):
        scale, shift = [(1, 0), (255, 0), (255, 0.5), (127.5, 1), (60, 2)][chance.integers(5)]
        return (pixels / scale - shift).astype(dtype)
    return pixels.astype(dtype) * np.dtype(dtype).type(
        [1, 16, 257][chance.integers(3)] if dtype == "uint16" else 1
    )


STORES = {
    "raw": np.ndarray.tobytes,
    "base64": lambda array: base64.b64encode(array.tobytes()),
    "tensor": lambda array: tf.io.serialize_tensor(array).numpy(),
    "float_list": np.ravel,
    "int64_list": np.ravel,
}
ALL_DTYPES = ["uint8", "uint16", "int32", "int64", "float16", "float32", "float64"]
FORMS = [
    *itertools.product(["raw", "base64", "tensor"], ALL_DTYPES),
    ("float_list", "float32"), ("int64_list", "int64"), ("png", "uint8"), ("jpeg", "uint8"),
]  # fmt: skip
SIZES = [(32, 32), (28, 28), (24, 40), (48, 18), (37, 53), (16, 96), (64, 48), (15, 15)]


def real_images(photos, chance, size, channels):
    images = []
    for index in chance.choice(len(photos), chance.integers(3, 13), replace=False):
        photo = photos[index]
        if chance.random() < 0.5:  # A close crop is far smoother than a thumbnail.
            photo = photo.crop((20, 20, 20 + size[1], 20 + size[0]))
        pixels = np.atleast_3d(
            photo.resize(size[::-1]).convert({1: "L", 3: "RGB", 4: "RGBA"}[channels])
        )
        images.append(pixels)
    return np.stack(images)


def test_every_combination_of_real_pixels(tmp_path):
    photos = [
        Image.open(path).convert("RGB") for path in sorted(shared("flowers").glob("*/*.jpg"))[::8]
    ]
    chance, tally = np.random.default_rng(0), collections.Counter()
    layouts = [("HWC", 1), ("HWC", 3), ("HWC", 4), ("CHW", 3), ("CHW", 4)]
    for (storage, dtype), (layout, channels), has_shape, _ in itertools.product(
        FORMS, layouts, [False, True], range(3)
    ):
        if storage in ("png", "jpeg") and (layout == "CHW" or (storage, channels) == ("jpeg", 4)):
            continue
        size = SIZES[chance.integers(len(SIZES))]
        images = typed(real_images(photos, chance, size, channels), dtype, chance)
        stored = images if layout == "HWC" else images.transpose(0, 3, 1, 2)
        shape = {"height": size[0], "width": size[1], "depth": channels} if has_shape else {}
        store = STORES.get(storage) or (lambda array: encode(array, storage))  # noqa: B023
        path = write_records(tmp_path / "records", [{"x": store(each), **shape} for each in stored])
        (found,) = inspect_records(path).images

        best = found.best
        expected = {"base64": "raw", "png": "encoded", "jpeg": "encoded"}.get(storage, storage)
        is_right = (best.storage, best.dtype, best.shape, best.layout) == (
            expected,
            dtype,
            (*size, channels),
            layout,
        )
        assert is_right or not found.certain, (storage, dtype, size, channels, layout, best)
        tally.update(cases=1, right=is_right, certain=found.certain)
    print(dict(tally))
    assert tally["right"] >= 0.98 * tally["cases"]
    assert tally["certain"] >= 0.90 * tally["cases"]


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize("shape", [{}, {"height": 32, "width": 32, "channels": 3}])
def test_noise_is_never_certain(tmp_path, dtype, shape):
    chance = np.random.default_rng(1)
    for count in (1, 30):
        noise = typed(chance.integers(256, size=(count, 32, 32, 3)), dtype, chance)
        path = write_records(
            tmp_path / "noise", [{"image": each.tobytes(), **shape} for each in noise]
        )
        assert not inspect_records(path).images[0].certain


def test_a_doubt_is_said_with_its_alternatives(tmp_path, cli):
    path = write_records(tmp_path / "blank", [{"image": bytes(12_288)}] * 3)
    (image,) = cli("inspect", path, "--json").json["images"]
    readings = [(each["dtype"], each["shape"]) for each in (image, *image["alternatives"])]
    assert not image["certain"]
    assert {"uint8": [64, 64, 3], "float32": [32, 32, 3]}.items() <= dict(
        reversed(readings)
    ).items()
    assert "NOT certain" in cli("inspect", path).out
    with pytest.warns(UserWarning, match="uncertain-reading"):
        infer_schema(path)
    assert cli("convert", path, tmp_path / "out", "--json").codes == ["uncertain-reading"]


def test_finds_several_images_and_passes_over_other_features(tmp_path):
    chance = np.random.default_rng(0)
    records = [
        {
            "mask": picture(n, 20, 30, 1).tobytes(), "photo": encode(picture(n), "jpeg"),
            "embedding": chance.normal(size=256), "caption": "a cat that sits on a mat " * 4,
            "sha": hashlib.sha512(bytes(n)).hexdigest(), "category": ["dog", "cat"][n % 2],
        }
        for n in range(9)
    ]  # fmt: skip
    path = write_records(tmp_path / "records", records)
    found = inspect_records(path)
    assert [(each.best.key, each.best.shape) for each in found.images] == [
        ("photo", (32, 32, 3)),
        ("mask", (20, 30, 1)),
    ]
    assert found.class_counts == {"cat": 4, "dog": 5}
    ((_, labels),) = eval_input_fn(path, found.schema, 9)
    assert labels.numpy().tolist() == [1, 0] * 4 + [1]


@pytest.mark.parametrize(
    "said",
    [
        {"height": 40, "width": 24, "channels": 3},  # Pillow's size is width first.
        {"height": 480, "width": 800, "channels": 3},  # From before the resize.
        {"height": 24, "width": 40, "channels": 1},
        {"height": 12, "width": 80, "channels": 3},
    ],
)
def test_shape_features_are_verified(tmp_path, said):
    path = write_images(tmp_path / "records", np.ndarray.tobytes, shape=(24, 40, 3), **said)
    found = inspect_records(path)
    assert (found.schema.shape, found.images[0].certain) == ((24, 40, 3), True)
    assert [(each.code, each.count) for each in found.findings] == [("declared-shape-mismatch", 24)]
    assert check_records(path, found.schema).ok


VARYING = {
    "keys": lambda x: {"v": x.tobytes(), "img_h": x.shape[0], "img_w": x.shape[1]},
    "list": lambda x: {"v": (x / 255).tobytes(), "shape": x.shape},
    "planar list": lambda x: {"v": x.transpose(2, 0, 1).tobytes(), "shape": np.roll(x.shape, 1)},
    "floats": lambda x: {"v": x / 255, "rows": x.shape[0], "cols": x.shape[1], "bands": 3},
    "tensor": lambda x: {"v": tf.io.serialize_tensor(x.transpose(2, 0, 1)).numpy()},
    "base64 png": lambda x: {"v": base64.encodebytes(encode(x))},
    "bmp": lambda x: {"v": encode(x, "bmp")},
}


@pytest.mark.parametrize("form", VARYING)
def test_every_reader_gives_back_images_of_varying_size(tmp_path, form):
    images = [picture(n, 20 + n % 3, 30 + n % 2) for n in range(12)]
    path = write_records(tmp_path / "records", map(VARYING[form], images), "ZLIB")
    found = inspect_records(path)
    schema, top = found.schema, found.schema.value_range[1]
    assert (schema.shape, found.images[0].certain) == ((None, None, 3), True)
    guarded, _ = next(iter(tf.data.TFRecordDataset(str(path), "ZLIB").map(make_decoder(schema))))
    for first in (run_parse_function(found.parse_function(), path), guarded.numpy()):
        np.testing.assert_allclose(first / top * 255, images[0], atol=1e-3)
    whole = [image for batch, _ in eval_input_fn(path, schema, 4) for image in batch.numpy()]
    assert sorted(np.rint(each * 255).astype("u1").tobytes() for each in whole) == sorted(
        x.tobytes() for x in images
    )
    assert next(iter(train_input_fn(path, schema, 3, 16)))[0].shape == (3, 16, 16, 3)


def test_keys_stay_text_in_the_parse_function_and_the_terminal(tmp_path, cli):
    key = "x'\"]); raise SystemExit #\n\x1b[2J\\"
    path = write_records(tmp_path / "records", [{key: picture(n).tobytes()} for n in range(4)])
    code = cli("inspect", path, "--json").json["parse_function"]
    np.testing.assert_array_equal(run_parse_function(code, path), picture(0))
    assert "\x1b" not in cli("inspect", path).out


@pytest.mark.parametrize(
    ("scale", "shift", "expected"),
    [
        (255, 0, (0, 1)),
        (255, 0.5, (-0.5, 0.5)),
        (127.5, 1, (-1, 1)),
        (1, 0, (0, 255)),
        (1 / 257, 0, (0, 65535)),
        (60, 2, None),
    ],
)
def test_the_narrowest_nominal_range_is_picked(tmp_path, scale, shift, expected):
    path = write_images(tmp_path / "records", lambda x: (x / scale - shift).astype("f4").tobytes())
    assert infer_schema(path).value_range == expected


def test_memory_stays_flat_and_the_sample_is_stated(tmp_path, cli):
    images = [picture(n).tobytes() for n in range(50)]
    peaks = []
    for count in (1000, 6000):
        path = write_records(
            tmp_path / f"{count}", ({"image": images[n % 50]} for n in range(count))
        )
        tracemalloc.start()
        check_records(path, infer_schema(path))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert (
        "6,000 records in 1 file (compression: none). Decoded a sample of 128"
        in cli("inspect", path).out
    )
