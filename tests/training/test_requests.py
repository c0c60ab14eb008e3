"""What the exported graph makes of a request, against Pillow."""

import functools
import io
import struct
import zlib
from pathlib import Path

import numpy as np
import png
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from pixelgate.schemas import ImageSchema
from pixelgate.schemas.storage import STORAGES
from pixelgate.sources import ConvertOptions
from pixelgate.sources.pictures.image_files import prepared_images
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.saved.model_card import WARMUP_FILE
from pixelgate.training.saved.pixel_values import PixelValues
from pixelgate.training.serving.headers import read_graph_header
from pixelgate.training.serving.requests import decode_example, decode_file
from pixelgate.training.serving.signatures import signatures as signatures_of
from pixelgate.training.serving.warmup import warmup_requests
from pixelgate.training.tasks.regress import Regress
from tests.rare_images import bmp, bmp_variants, jpeg_segment, with_png_chunk
from tests.support import encode, example, mutations, picture, read_dataset, shared

pytestmark = pytest.mark.models
PIXELS = picture(0, 16, 24)


@functools.cache
def decoder(channels=3, dtype="uint8", **ranges):
    values = PixelValues(
        dtype, **{"value_range": (0, np.iinfo(dtype).max), **ranges}, channels=channels
    )
    return tf.function(
        lambda content: decode_file(content, values, Scale()) * 255,
        [tf.TensorSpec([], tf.string)],
        autograph=False,
    )


def refusal(words):
    return pytest.raises(tf.errors.InvalidArgumentError, match=words)


@pytest.fixture(scope="module", autouse=True)
def forget_decoders():
    yield
    decoder.cache_clear()  # TensorFlow complains of functions that live until Python exits.


def shown(content):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def exif_block(orientation, order="<", kind=3):
    value = struct.pack(f"{order}I" if kind == 4 else f"{order}H2x", orientation)
    entries = struct.pack(f"{order}HHI4s", 0x010F, 2, 4, b"Cam\0")
    entries += struct.pack(f"{order}HHI", 0x0112, kind, 1) + value
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, 2)
    return b"Exif\0\0" + start + entries + bytes(4)


def jpeg_with(before):
    content = encode(PIXELS, "jpeg", quality=100, subsampling=0)
    return content[:2] + before + content[2:]


def png_of(rows, **options):
    buffer = io.BytesIO()
    png.Writer(2, 1, **options).write(buffer, [rows])
    return buffer.getvalue()


@pytest.mark.parametrize("orientation", range(10))
def test_photos_are_set_upright(orientation):
    xmp = b'http://ns.adobe.com/xap/1.0/\0<x \xff\n tiff:Orientation="%d"/>' % orientation
    thumbnail = jpeg_segment(0xED, jpeg_with(jpeg_segment(0xE1, exif_block(3))))
    profile = b"\nexif\n  44\n" + exif_block(orientation).hex("\n", 36).encode()
    text = xmp.partition(b"\0")[2].replace(b"\xff", b"")
    for content in [
        with_png_chunk(
            encode(PIXELS), b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(profile), True
        ),
        with_png_chunk(encode(PIXELS), b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + text),
        jpeg_with(jpeg_segment(0xE1, exif_block(orientation))),
        jpeg_with(jpeg_segment(0xE1, exif_block(orientation, ">", kind=4))),
        jpeg_with(thumbnail + b"\0\0\xff" + jpeg_segment(0xE1, exif_block(orientation, ">"))),
        jpeg_with(jpeg_segment(0xE1, xmp)),
        encode(PIXELS, "png", exif=exif_block(orientation)),
    ]:
        np.testing.assert_allclose(decoder()(content), shown(content), atol=8)


def test_a_broken_header_never_fails_a_request():
    orientation_of = tf.function(read_graph_header, [tf.TensorSpec([], tf.string)], autograph=False)
    for content in (
        jpeg_with(jpeg_segment(0xE1, exif_block(6))),
        encode(PIXELS, exif=exif_block(6)),
    ):
        found = {int(orientation_of(each).orientation) for each in mutations(content[:90], 300)}
        assert {0, 6} <= found
    content = jpeg_with(jpeg_segment(0xE1, b"Exif\0\0II*\0\xff\xff\xff\xff"))
    np.testing.assert_allclose(decoder()(content), PIXELS, atol=8)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            png_of([0, 0, 0, 0, 55, 155, 255, 51], greyscale=False, alpha=True),
            [255, (215, 235, 255)],
        ),
        (png_of([0, 0, 55, 51], greyscale=True, alpha=True), [255, 215]),
        (png_of([0, 0, 14135, 13107], greyscale=True, alpha=True, bitdepth=16), [255, 215]),
        (png_of([0, 1], palette=[(0, 0, 0, 0), (9, 8, 7)], bitdepth=1), [255, (9, 8, 7)]),
        (png_of([1, 2, 3, 9, 8, 7], greyscale=False, transparent=(1, 2, 3)), [255, (9, 8, 7)]),
        (png_of([1, 2], greyscale=True, bitdepth=2, transparent=1), [255, 170]),
        (png_of([0, 1], greyscale=True, bitdepth=1), [0, 255]),
        (png_of([0, 1], palette=[(0, 0, 0), (9, 8, 7)], bitdepth=2), [0, (9, 8, 7)]),
    ],
    ids=[
        "rgba",
        "grey-alpha",
        "deep",
        "palette",
        "colour-key",
        "grey-key",
        "opaque-bits",
        "opaque-palette",
    ],
)
def test_transparency_is_white(content, expected):
    expected = np.array([[np.broadcast_to(each, 3) for each in expected]], np.uint8)
    for dtype in ("uint8", "uint16"):
        np.testing.assert_allclose(decoder(3, dtype)(content), expected, atol=0.5)
    grey = Image.fromarray(expected).convert("L")
    np.testing.assert_allclose(decoder(1)(content)[..., 0], grey, atol=1.01)


def test_published_test_images_are_read_as_predict_reads_them():
    folders = [shared(f"formats/{name}") for name in ("exif_orientation", "pngsuite")]
    found = [(str(path), False) for folder in folders for path in sorted(folder.iterdir())]
    prepared = dict(prepared_images(found, [], [], ConvertOptions(), 3))
    assert len(prepared) > 100
    for path, content in prepared.items():
        bare, expected = decoder()(Path(path).read_bytes()), decoder()(content)
        assert bare.shape == expected.shape and np.abs(bare - expected).mean() < 2, path
        grey = decoder(1)(Path(path).read_bytes())[..., 0]
        assert np.abs(grey - expected.numpy() @ [0.299, 0.587, 0.114]).mean() < 2, path


def saved_as(image_format, image, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def test_gifs_and_bmps_are_read_as_a_viewer_shows_them_or_refused():
    indexed, rgba = Image.fromarray(PIXELS).quantize(16), picture(1, 16, 24, 4)
    gifs = [
        {},
        {"transparency": 3, "comment": b"x" * 600},
        {"transparency": 15, "include_color_table": True},
        {"transparency": 0, "save_all": True, "append_images": [indexed.rotate(180)]},
    ]
    contents = [saved_as("gif", indexed, optimize=False, **options) for options in gifs]
    for masks in [(0xFF0000, 0xFF00, 0xFF, 0xFF000000), (0xFF000000, 0xFF0000, 0xFF00, 0xFF)]:
        rows = [row.tobytes() for row in rgba]
        contents.append(bmp(rows, 24, 32, header=124, compression=3, masks=masks))
    for content in contents:
        np.testing.assert_allclose(decoder()(content), shown(content), atol=1.01)
        np.testing.assert_allclose(decoder(1)(content)[..., 0], shown(content).convert("L"), atol=2)

    for name, (content, pixels) in bmp_variants(width=6).items():
        if (
            any(word in name for word in ("OS/2 1", "16 bits", " 4 bits", "1 bit", "run"))
            or name[0] == "4"
        ):
            with refusal("send it as a PNG"):
                decoder()(content)
        else:
            np.testing.assert_allclose(decoder()(content), pixels, atol=0.01, err_msg=name)

    cmyk = saved_as("jpeg", Image.fromarray(PIXELS).convert("CMYK"))
    assert np.abs(decoder()(cmyk) - np.asarray(shown(cmyk))).mean() < 2
    for content, words in [
        (contents[0][:6] + struct.pack("<HH", 40, 40) + contents[0][10:], "does not fill"),
        (cmyk.replace(b"\xff\xee", b"\xff\xed", 1), "send it as RGB"),
        (encode(rgba, "webp"), "send a JPEG or PNG"),
        (encode(PIXELS, "tiff"), "send a JPEG or PNG"),
    ]:
        with refusal(words):
            decoder()(content)


def test_values_that_training_could_not_have_had_are_refused():
    deep = np.array([[[0], [4095]]], "uint16")
    of_12_bits = decoder(1, source_range=(0, 4095))
    np.testing.assert_allclose(of_12_bits(encode(deep))[0, :, 0], [0, 255])
    with refusal("outside 0 to 4095"):
        of_12_bits(encode(deep + 1))
    of_no_range = decoder(1, "uint16", value_range=None)
    np.testing.assert_allclose(of_no_range(encode(deep)) / 255, deep)
    with refusal("Send a PNG of 16 bits"):
        of_no_range(encode(PIXELS))


@pytest.mark.parametrize("channels", [2, 4])
def test_a_further_band_is_read_and_never_made_up(channels):
    pixels = picture(0, 4, 4, channels)
    np.testing.assert_allclose(decoder(channels)(encode(pixels)), pixels, atol=0.01)
    for content in (encode(PIXELS), saved_as("jpeg", Image.new("CMYK", (4, 4)))):
        with refusal(f"Send a PNG of 8 or 16 bits and {channels} channels"):
            decoder(channels)(content)


def test_all_signatures_agree_and_one_outlives_bad_images(shapes_model, shapes_dataset):
    signatures = tf.saved_model.load(shapes_model).signatures
    contents = [each["image/encoded"] for each in read_dataset(shapes_dataset, "eval")[::4]]
    expected = signatures["serving_default"](image_bytes=tf.constant(contents))["probabilities"]
    records = list(tf.data.TFRecordDataset(list(map(str, shapes_dataset.glob("Split-eval/*")))))
    for requests in (records[::4], [example({"image/encoded": each}) for each in contents]):
        for name in ("serve_examples", "serving_default"):
            found = signatures[name](tf.stack(requests))["probabilities"]
            np.testing.assert_allclose(found, expected, atol=1e-6)

    clear = encode(picture(0, 30, 30, 4))  # `convert` would have put it on white.
    answers = signatures["serving_default"](tf.constant([clear, example({"image/encoded": clear})]))
    np.testing.assert_allclose(*answers["probabilities"], atol=1e-6)

    bad = [b"", b"\n<html>", contents[0][:300], encode(PIXELS)[:60], example({"other": 1})]
    served = signatures["serve_tolerant"](image_bytes=tf.constant([*bad, *contents]))
    assert served["ok"].numpy().tolist() == [False] * len(bad) + [True] * len(contents)
    np.testing.assert_allclose(served["probabilities"][len(bad) :], expected, atol=1e-6)
    assert np.isnan(served["probabilities"][: len(bad)]).all()
    assert (served["label"][0], served["class_name"][0]) == (-1, b"")
    for each in bad:
        with pytest.raises(tf.errors.InvalidArgumentError):
            signatures["serving_default"](image_bytes=tf.constant([each]))


def logged_requests(path):
    logs = pytest.importorskip("tensorflow_serving.apis.prediction_log_pb2")
    for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        request = logs.PredictionLog.FromString(record).predict_log.request
        inputs = {name: tf.constant(tf.make_ndarray(each)) for name, each in request.inputs.items()}
        yield request.model_spec.signature_name, inputs


def test_the_model_answers_its_warm_up_requests(shapes_model):
    signatures = tf.saved_model.load(shapes_model).signatures
    answered = {
        name: signatures[name](**inputs)["probabilities"]
        for name, inputs in logged_requests(f"{shapes_model}/{WARMUP_FILE}")
    }
    assert sorted(answered) == ["serve_examples", "serve_tolerant", "serving_default"]
    assert all(np.isfinite(each).all() for each in answered.values())


@pytest.mark.parametrize(
    ("dtype", "value_range", "channels"),
    [("uint8", (0, 255), 6), ("uint8", (0, 255), 2), ("uint8", (10, 110), 3), ("float32", None, 3)],
)
def test_warm_up_requests_pass_where_ordinary_files_do_not(tmp_path, dtype, value_range, channels):
    schema = ImageSchema(key="image", dtype=dtype, value_range=value_range, shape=(9, 9, channels))
    served = signatures_of(Regress(), lambda x: tf.reduce_mean(x, [1, 2, 3]), schema, Scale())
    traced = {
        name: tf.function(each.serve, [tf.TensorSpec([None], tf.string)], autograph=False)
        for name, each in served.items()
    }
    (tmp_path / "requests").write_bytes(warmup_requests(schema, 9))
    for name, inputs in logged_requests(tmp_path / "requests"):
        assert np.isfinite(traced[name](*inputs.values())["value"]).all()
    with refusal("Send |outside"):
        traced["serving_default"](tf.constant([encode(PIXELS)]))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "form",
    [
        {"shape": (5, 6, 3), "layout": "CHW"},
        {"shape": (None, None, None), "shape_keys": ("h", "w", "c")},
        {"shape": (None, None, 1), "shape_list_key": "shape", "value_range": (10, 110)},
    ],
)
def test_the_warm_up_record_fits_any_schema(tmp_path, storage, form):
    """One that did not would stop TensorFlow Serving from loading the model."""
    dtype = STORAGES[storage].dtypes[-1]
    schema = ImageSchema(key="image", storage=storage, dtype=dtype, label_key="label", **form)
    (tmp_path / "requests").write_bytes(warmup_requests(schema, 9))
    (record,) = dict(logged_requests(tmp_path / "requests"))["serve_examples"]["examples"]
    size = (5, 6) if schema.shape[0] and storage != "encoded" else (9, 9)
    assert decode_example(record, schema, Scale()).shape == (*size, schema.channels)
