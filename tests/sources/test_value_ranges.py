import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pixelgate.core.errors import DataError
from pixelgate.schemas import ImageSchema, check_records
from pixelgate.sources import ConvertOptions, convert
from pixelgate.sources.pictures.image_files import prepared_images
from tests.rare_images import tiff
from tests.support import by_name, encode, make_folder, picture, write_records

UNIT = np.linspace(0, 1, 48).reshape(6, 8)


def ramp(low, high, dtype="float32"):
    return (low + UNIT * (high - low)).astype(dtype)


def converted(tmp_path, contents, **options):
    """Each file's stored pixels, and the warnings by code."""
    source = make_folder(tmp_path / "in", contents)
    manifest = convert(source, tmp_path / "out", ConvertOptions(**options))
    assert check_records(tmp_path / "out", ImageSchema.load(tmp_path / "out")).findings == []
    pixels = {name: each["pixels"].squeeze() for name, each in by_name(tmp_path / "out").items()}
    return pixels, {each.code: each.message for each in manifest.warnings}


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("float32", 0, 1), ("float32", -1, 1), ("float32", 0, 255), ("int32", 0, 65535)],
)
def test_a_dark_image_takes_the_range_of_its_dataset(tmp_path, dtype, low, high):
    images = {"bright.tif": ramp(low, high, dtype), "dark.tif": ramp(0, high / 300, dtype)}
    stored, warnings = converted(tmp_path, {name: tiff(each) for name, each in images.items()})
    for name, image in images.items():
        np.testing.assert_allclose(stored[name], (image - low) / (high - low) * 255, atol=0.51)
    assert f"range {low} to {high}." in warnings["assumed-value-range"]


def test_files_that_force_a_wider_range_are_named(tmp_path):
    contents = {f"{n}.tif": tiff(ramp(0, 0.9 - n / 10)) for n in range(5)}
    contents["hot.tif"] = tiff(ramp(0, 300))
    stored, warnings = converted(tmp_path, contents, dtype="float64")
    np.testing.assert_allclose(stored["0.tif"] * 65535, ramp(0, 0.9))
    assert "1 need 0 to 65535, such as 'hot.tif' (0 to 300)" in warnings["mixed-value-ranges"]


def test_blank_and_8_bit_images_are_no_sign_of_mixed_ranges(tmp_path):
    contents = {"a.tif": tiff(ramp(0, 200)), "blank.tif": tiff(ramp(0, 0)), "c.png": None}
    assert list(converted(tmp_path, contents)[1]) == ["assumed-value-range"]


def test_ranges_that_nothing_usual_joins_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"(?s)from -1 to 255.*'b.tif'.*'a.tif'.*--value-range"):
        converted(tmp_path, {"a.tif": tiff(ramp(-1, 1)), "b.tif": tiff(ramp(0, 255))})


@pytest.mark.parametrize("white_is_zero", [False, True])
def test_a_stated_range_serves_every_type_and_layout(tmp_path, white_is_zero):
    contents = {
        f"{dtype} {order} {deflate} {planar}.tif": tiff(
            ramp(10, 104, dtype).round(),
            order=order,
            deflate=deflate,
            planar=planar,
            white_is_zero=white_is_zero,
        )
        for dtype in ("int16", "uint16", "int32", "uint32", "float32")
        for order in "<>"
        for deflate in (False, True)
        for planar in (False, True)
    }
    if not white_is_zero:
        contents["int8.tif"] = tiff(ramp(10, 104, "int8"))
        contents["deep.pgm"] = b"P5 8 6 4095\n" + ramp(10, 104, ">u2").tobytes()
        contents["deep.png"] = encode(Image.fromarray(ramp(10, 104, "uint16")))
    stored, warnings = converted(tmp_path, contents, value_range=(10, 104), max_rejected=0)
    del warnings["unused-file-names"]  # The types' names repeat as labels would.
    assert (len(stored), warnings) == (len(contents), {})
    for name, pixels in stored.items():
        expected = 255 * (1 - UNIT if white_is_zero else UNIT)
        np.testing.assert_allclose(pixels, expected, atol=3.5, err_msg=name)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "uint32"])
def test_integers_keep_their_sign_when_shrunk(tmp_path, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    halves = np.repeat(np.array([[low, high]] * 32, dtype), 16, axis=1)
    stored, _ = converted(tmp_path, {"a.tif": tiff(halves)}, value_range=(low, high), max_size=16)
    assert stored["a.tif"][0, [0, -1]].tolist() == [0, 255]


def test_unsigned_files_state_their_own_range(tmp_path):
    colour = picture(0, 6, 8).astype(np.uint16) << 8
    contents = {"12 bits.tif": tiff(ramp(0, 4095, "uint16"), bits=12)}
    contents["12 bits.pgm"] = b"P5 8 6 4095\n" + ramp(0, 4095, ">u2").tobytes()
    for order in "<>":
        contents[f"colour {order}.tif"] = tiff(colour, order=order, planar=True)
        for dtype in ("uint8", "uint16"):
            negative = ramp(np.iinfo(dtype).max, 0, dtype)
            contents[f"{dtype} {order}.tif"] = tiff(negative, order=order, white_is_zero=True)
    stored, warnings = converted(tmp_path, contents)
    assert (len(stored), warnings) == (len(contents), {})
    for name, pixels in stored.items():
        expected = colour >> 8 if "colour" in name else 255 * UNIT
        np.testing.assert_allclose(pixels, expected, atol=1, err_msg=name)


@pytest.mark.parametrize(
    ("samples", "flags", "reason"),
    [
        (ramp(0, 1.2), ["--value-range=0,1"], "from 0 to 1.2, outside the range 0 to 1; state"),
        (ramp(-1024, 3071, "int16"), [], "from -1024 to 3071, outside every usual range; state"),
        (ramp(0, np.nan), [], "NaN"),
        (ramp(0, 1, "float64"), [], "samples that Pillow cannot read"),
        (picture(0).astype(np.uint16), ["--value-range=0,4095"], "--value-range cannot apply"),
    ],
)
def test_what_cannot_be_scaled_is_reported(tmp_path, cli, samples, flags, reason):
    source = make_folder(tmp_path / "in", {"good.tif": tiff(ramp(0, 1)), "odd.tif": tiff(samples)})
    ran = cli("convert", source, tmp_path / "out", "--json", *flags)
    (rejected,) = ran.json["rejected"]
    assert (ran.code, rejected["path"]) == (1, "odd.tif")
    assert reason in rejected["reason"]


def test_a_range_that_applies_to_nothing_is_reported(tmp_path):
    stored, warnings = converted(tmp_path, {"a.png": encode(picture(0))}, value_range=(0, 1))
    np.testing.assert_array_equal(stored["a.png"], picture(0))
    assert list(warnings) == ["unused-value-range"]


def test_tiffs_inside_records_share_a_range_too(tmp_path):
    records = [{"image": tiff(ramp(0, top)), "image/filename": str(top)} for top in (1, 255)]
    convert(write_records(tmp_path / "in.tfrecord", records), tmp_path / "out")
    tops = {name: each["pixels"].max() for name, each in by_name(tmp_path / "out").items()}
    assert tops == {"1": 1, "255": 255}


@pytest.mark.parametrize(
    ("stated", "tops", "codes"),
    [(None, [255], ["assumed-value-range"]), ((0, 255), [1, 200], [])],
)
def test_predict_never_scales_by_the_image_at_hand(tmp_path, stated, tops, codes):
    source = make_folder(tmp_path, {"a.tif": tiff(ramp(0, 1)), "b.tif": tiff(ramp(0, 200))})
    paths = [(str(source / name), True) for name in ("a.tif", "b.tif")]
    rejected, warnings = [], []
    images = prepared_images(paths, rejected, stated, warnings)
    assert [tf.io.decode_png(content).numpy().max() for _, content in images] == tops
    assert (len(rejected), [each.code for each in warnings]) == (2 - len(tops), codes)
