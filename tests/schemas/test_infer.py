import base64
import collections
import functools
import hashlib
import itertools
import json
import shutil
import tracemalloc
import uuid

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pixelgate.schemas import ImageSchema, check_records, infer_schema, make_decoder
from pixelgate.schemas.identification.identify import find_images
from pixelgate.schemas.inference.infer import inspect_records
from pixelgate.schemas.records.protos import parse_example
from pixelgate.training import eval_input_fn, train_input_fn
from tests.support import encode, example, picture, shared, write_images, write_records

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
@pytest.mark.sweeps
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


@pytest.fixture(scope="module")
def photos():
    paths = sorted(shared("flowers").glob("*/*.jpg"))[::8]
    return [Image.open(path).convert("RGB") for path in paths]


@pytest.mark.sweeps
def test_every_combination_of_real_pixels(tmp_path, photos):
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


def images_in(records):
    return find_images([parse_example(example(record)) for record in records])


@pytest.fixture(params=["photos", "pictures"])
def draw(request):
    """Draws a few uint8 images of one shape, real or synthetic."""
    if request.param == "photos":
        return functools.partial(real_images, request.getfixturevalue("photos"))
    return lambda chance, size, channels: np.stack(
        [
            picture(seed, *size, channels)
            for seed in chance.integers(999, size=chance.integers(3, 13))
        ]
    )


@pytest.mark.parametrize("resampling", ["NEAREST", "BILINEAR", "BICUBIC"])
def test_enlarged_images_are_certain_although_rows_two_apart_are_alike_too(draw, resampling):
    small = draw(np.random.default_rng(0), (16, 16), 3)
    large = [Image.fromarray(x).resize((64, 64), Image.Resampling[resampling]) for x in small]
    (found,) = images_in([{"image": each.tobytes()} for each in large])
    assert (found.best.shape, found.certain) == ((64, 64, 3), True)


def dithered(pixels, top, chance):
    """Pixels as a sensor of more than 8 bits gives them, with noise in the low ones."""
    return (pixels + chance.random(pixels.shape)) / 256 * top


def bfloat16(values):
    return values.astype(tf.bfloat16.as_numpy_dtype)


def scalings_of_other_types(pixels, chance):
    """Pairs of the words that the doubt should hold, and the pixels in that type."""
    pixels = pixels.astype(np.int64)
    yield "int8", (pixels - 128).astype("i1")
    yield "int8", (pixels * 3 // 4 - 96).astype("i1")
    for wide in (pixels * 0x01010101, pixels * 1000, dithered(pixels, 2**32 - 1, chance)):
        yield "uint32", wide.astype("u4")
    floats = (pixels, pixels / 255, pixels / 127.5 - 1, pixels / 60 - 2)
    for values in floats:
        yield "bfloat16", bfloat16(values)
    for code, scalings in {
        "u2": (pixels, pixels * 16, dithered(pixels, 65535, chance)),
        "i2": (pixels * 8 - 1000, pixels - 128),
        "u4": (dithered(pixels, 2**32 - 1, chance),),
        "i4": (pixels, pixels * 257),
        "i8": (pixels,),
        **dict.fromkeys(("f2", "f4", "f8"), floats),
    }.items():
        for values in scalings:
            yield f"big-endian {np.dtype(code).name}", values.astype(f">{code}")


@pytest.mark.sweeps
def test_types_that_no_schema_describes_are_doubted_and_named(draw):
    chance, tally = np.random.default_rng(0), collections.Counter()
    layouts = [("HWC", 1), ("HWC", 3), ("HWC", 4), ("CHW", 3)]
    for (layout, channels), sizes_stated in list(itertools.product(layouts, [0, 2, 3]))[::2]:
        size = SIZES[chance.integers(len(SIZES))]
        images = draw(chance, size, channels)
        stored = images if layout == "HWC" else images.transpose(0, 3, 1, 2)
        shape = dict(
            zip(["height", "width", "depth"][:sizes_stated], images.shape[1:], strict=False)
        )
        for name, values in scalings_of_other_types(stored, chance):
            (found,) = images_in({"x": each.tobytes(), **shape} for each in values)
            assert not found.certain, (name, size, channels, layout, found.best)
            assert not found.stated, (name, size, channels, layout, found.best)
            tally.update(cases=1, named=f"look like {name}," in (found.doubt or ""))
    print(dict(tally))
    assert tally["named"] >= 0.95 * tally["cases"]


@pytest.mark.parametrize(("scale", "shift"), [(1, 128), (8, 1000), (257, 32768)])
def test_int16_is_not_taken_for_an_unsigned_type(scale, shift):
    values = [(picture(n).astype(int) * scale - shift).astype("i2") for n in range(8)]
    (found,) = images_in({"x": each.tobytes()} for each in values)
    assert (found.best.dtype, found.best.shape, found.doubt) == ("int16", (32, 32, 3), None)


@pytest.fixture
def digits():
    path = shared("tfrecords") / "mnist_raw_uint8.tfrecords"
    records = map(
        tf.train.Example.FromString, tf.data.TFRecordDataset(str(path)).as_numpy_iterator()
    )
    return [
        np.frombuffer(each.features.feature["image_raw"].bytes_list.value[0], "u1")
        for each in records
    ]


def test_signed_digits_are_told_from_unsigned_ones_and_from_grey_borders(digits):
    masks = [(each > 99) * np.uint8(255) for each in digits]
    for images in (digits, masks):
        assert images_in({"x": each.tobytes()} for each in images)[0].doubt is None
        signed = [(each.astype(int) - 128).astype("i1") for each in images]
        assert "int8" in images_in({"x": each.tobytes()} for each in signed)[0].doubt
    boxed = [
        np.pad(picture(n, 16), [(8, 8), (0, 0), (0, 0)], constant_values=128) for n in range(9)
    ]
    assert images_in({"x": each.tobytes()} for each in boxed)[0].certain


@pytest.mark.parametrize(
    ("dtype", "scale", "shift"),
    [
        ("int8", 0.5, 0), ("int8", 0.5, -128), ("int8", -0.5, 0), ("int8", 1, -128),
        ("int8", -1, 127), ("int8", 254 / 255, -127), ("int16", 8, 0), ("int16", 3, -1000),
        ("int16", 100, -30_000), ("uint32", 1, 0), ("uint32", 257, 0),
    ],
)  # fmt: skip
def test_no_sign_is_certain_that_the_bytes_do_not_show(digits, dtype, scale, shift):
    for start, count in [(0, 1), (1, 1), (2, 2), (4, 3)]:
        for images in (digits[start : start + count], [picture(start + n) for n in range(count)]):
            values = [(each * float(scale) + shift).astype(dtype) for each in images]
            (found,) = images_in({"image": each.tobytes()} for each in values)
            assert found.best.dtype == dtype or not found.is_settled
            if found.certain:  # Then `convert` takes it.
                read = np.frombuffer(values[0].tobytes(), found.best.dtype)
                np.testing.assert_array_equal(read, values[0].ravel())


def test_two_types_that_give_the_same_values_are_both_named_and_need_no_schema(tmp_path, cli):
    path = write_images(tmp_path / "records", lambda x: x.astype("u4").tobytes())
    (image,) = cli("inspect", path, "--json").json["images"]
    assert (image["dtype"], image["certain"], "uint32" in image["doubt"]) == ("int32", False, True)
    assert cli("convert", path, tmp_path / "out").code == 0


@pytest.mark.parametrize("dtype", ["int8", "uint32", "uint64", "bfloat16", "bool"])
def test_tensors_of_other_types_are_doubted_and_named(dtype):
    def store(values):
        return tf.io.serialize_tensor(tf.cast(values, dtype)).numpy()

    (found,) = images_in(
        {
            "x": store(picture(n) // 100),
            "vector": store(np.random.default_rng(n).integers(2, size=512)),
        }
        for n in range(4)
    )
    assert (found.best.key, found.certain, found.stated) == ("x", False, False)
    assert f"serialized tensor of {dtype}," in found.doubt


def test_convert_asks_for_a_schema_despite_a_stated_shape_if_the_type_is_doubted(tmp_path, cli):
    path = write_images(
        tmp_path / "records", lambda x: (x ^ 128).tobytes(), height=32, width=32, channels=3
    )
    assert cli("convert", path, tmp_path / "out", "--json").codes == ["uncertain-reading"]


def clips(draw, chance, size, count):
    """Each kind of clip, as an array of records, frames, rows and columns."""
    height, width = size
    scenes = draw(chance, (height + count, width + count), 1)[..., 0]
    still = np.repeat(scenes[:, None, :height, :width], count, axis=1)
    yield "still", (still + chance.normal(0, 2, still.shape)).clip(0, 255).astype("u1")
    for frame in range(count):
        still[:, frame, 4:8, frame : frame + 4] = 255
    yield "sprite", still
    yield "pan", np.stack([scenes[:, n : n + height, n : n + width] for n in range(count)], axis=1)
    yield "cuts", np.stack([draw(chance, size, 1)[:3, ..., 0] for _ in range(count)], axis=1)


def test_grey_frames_are_not_certainly_one_image(draw):
    chance, tally = np.random.default_rng(0), collections.Counter()
    for count in (2, 3, 4, 5, 8, 12):
        size = SIZES[chance.integers(len(SIZES))]
        for (kind, frames), axis, shape in itertools.product(
            clips(draw, chance, size, count), [0, 2], [{}, {"height": size[0], "width": size[1]}]
        ):
            (found,) = images_in(
                {"x": np.moveaxis(each, 0, axis).tobytes(), **shape} for each in frames
            )
            assert not found.certain, (kind, count, axis, size, found.best)
            tally.update(cases=1, named="frames" in (found.doubt or ""))
    print(dict(tally))
    assert tally["named"] >= 0.75 * tally["cases"]


@pytest.mark.parametrize("count", [2, 4, 7])
def test_stacked_digits_are_frames_although_they_have_no_seams(digits, count):
    stacks = np.random.default_rng(0).choice(digits, (6, count))
    (found,) = images_in({"x": each.tobytes()} for each in stacks)
    assert not found.certain
    assert "frames" in found.doubt


def test_frames_are_channels_where_the_records_say_so():
    stacks = [np.dstack([picture(4 * n + k, channels=1) for k in range(4)]) for n in range(6)]
    shape = {"height": 32, "width": 32, "channels": 4}
    (found,) = images_in({"x": each.tobytes(), **shape} for each in stacks)
    assert (found.best.shape, found.stated, found.doubt) == ((32, 32, 4), True, None)


NOT_PIXELS = {
    "sha256": lambda seed: hashlib.sha256(seed).hexdigest(),
    "upper-case sha512": lambda seed: hashlib.sha512(seed).hexdigest().upper(),
    "binary sha512": lambda seed: hashlib.sha512(seed).digest(),
    "base64 sha384": lambda seed: base64.b64encode(hashlib.sha384(seed).digest()),
    "two uuids": lambda seed: f"{uuid.uuid5(uuid.NAMESPACE_URL, seed.hex())}-" * 2,
    "numbered path": lambda seed: f"data/train/n01440764/n01440764_second_season_{len(seed):012}",
}  # fmt: skip


@pytest.mark.parametrize("kind", NOT_PIXELS)
@pytest.mark.parametrize("key", ["image/key/sha256", "imageId", "image/origin", "source"])
@pytest.mark.parametrize("side", [8, 32])  # 8×8 is as many values as a SHA-256 has digits.
def test_hashes_and_ids_are_no_images(kind, key, side):
    if (kind, side) == ("binary sha512", 8) and key in ("image/origin", "source"):
        side = 9  # Nothing tells 64 random bytes from a stated 8×8 image of noise.
    shape = {"image/height": side, "image/width": side}
    found = images_in(
        {"image/encoded": encode(picture(n, side, side)), key: NOT_PIXELS[kind](bytes(n)), **shape}
        for n in range(40)
    )
    assert [each.best.key for each in found] == ["image/encoded"]


TINY = {
    "keys": lambda x: {"data": x.tobytes(), "height": x.shape[0], "width": x.shape[1]},
    "list": lambda x: {"data": x.tobytes(), "shape": x.shape},
    "planar list": lambda x: {"data": x.transpose(2, 0, 1).tobytes(), "shape": np.roll(x.shape, 1)},
    "floats": lambda x: {"data": x / 255, "shape": x.shape},
    "tensor": lambda x: {"data": tf.io.serialize_tensor(x).numpy()},
    "planar tensor": lambda x: {"data": tf.io.serialize_tensor(x.transpose(2, 0, 1)).numpy()},
}


@pytest.mark.parametrize("form", TINY)
@pytest.mark.parametrize("shape", [(4, 4, 1), (2, 2, 1), (5, 3, 1), (2, 2, 3), (4, 4, 3)])
def test_tiny_images_are_found_by_their_stated_shape(tmp_path, form, shape):
    images = [picture(n)[: shape[0], : shape[1], : shape[2]] for n in range(50)]
    records = [
        {**TINY[form](each), "file": f"{n:012}.png", "label": n % 2}
        for n, each in enumerate(images)
    ]
    path = write_records(tmp_path / "records", records)
    found = inspect_records(path)
    assert [(each.best.key, each.best.shape) for each in found.images] == [("data", shape)]
    first = run_parse_function(found.parse_function(), path)
    np.testing.assert_allclose(first / found.schema.value_range[1] * 255, images[0], atol=1e-3)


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
@pytest.mark.sweeps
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
