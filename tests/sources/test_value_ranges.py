import re
import shlex

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from PIL import Image
from pyarrow import parquet

from pixelgate.core.beam import Workers
from pixelgate.core.errors import DataError
from pixelgate.schemas import ImageSchema, check_records
from pixelgate.sources import ConvertOptions, convert
from pixelgate.sources.draft.recognise import recognise
from pixelgate.sources.job import Job
from pixelgate.sources.pictures.image_files import prepared_images
from tests.rare_images import deep_png, tiff
from tests.support import by_name, encode, make_folder, picture, snapshot, write_records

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


def offered(error):
    """The options that a refusal gives, ready to be pasted."""
    words = shlex.split(
        re.search(r"Give (.*?) (to leave|\()", str(error.value))[1].replace("=", " ")
    )
    kinds = {"--value-range": lambda x: x.split(","), "--max-rejected": int, "--dtype": str}
    pairs = zip(words[::2], words[1::2], strict=True)
    return {flag[2:].replace("-", "_"): kinds[flag](value) for flag, value in pairs}


def scan(seed, low, high, dtype="uint16", channels=1):
    """A picture with a sensor's noise in its low bits."""
    pixels = picture(seed, 24, 32, channels) + np.random.default_rng(seed).random(
        (24, 32, channels)
    )
    return (low + pixels / 256 * (high - low)).astype(dtype)


def netpbm(samples):
    kind = 5 if samples.shape[2] == 1 else 6
    return f"P{kind} 32 24 65535\n".encode() + samples.astype(">u2").tobytes()


def assert_detail_survives(stored, samples):
    assert len(np.unique(stored)) > 60
    assert np.corrcoef(stored.ravel(), samples.ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    ("store", "values"),
    [
        (deep_png, (0, 1023)),
        (deep_png, (0, 4095, "uint16", 3)),
        (netpbm, (0, 16383)),
        (netpbm, (0, 4095, "uint16", 3)),
        (tiff, (29_000, 30_500)),
        (tiff, (0, 16383, "uint16", 3)),
        (lambda x: tiff(x, order=">", deflate=True), (0, 4095, "uint16", 3)),
        (lambda x: tiff(x, order=">", planar=True), (0, 4095, "uint16", 3)),
        (tiff, (-1024, 3071, "int16")),
        (tiff, (0, 4095, "int32")),
        (tiff, (0, 0.003, "float32")),
        (tiff, (290, 310, "float32")),
    ],
)
def test_a_range_that_would_lose_the_detail_is_refused_with_one_that_keeps_it(
    tmp_path, store, values
):
    scans = {f"{n}.img": scan(n, *values) for n in range(5)}
    contents = {name: store(each) for name, each in scans.items()}
    with pytest.raises(DataError) as error:
        converted(tmp_path, contents)
    options = offered(error)
    stored, _ = converted(tmp_path, contents, **options)
    for name, samples in scans.items():
        assert_detail_survives(stored[name], samples)
    recorded = ImageSchema.load(tmp_path / "out").source_range
    assert recorded == tuple(map(float, options.pop("value_range")))
    assert options == {}
    options = ConvertOptions(value_range=recorded)
    ((_, request),) = prepared_images([(str(tmp_path / "in/0.img"), True)], [], [], options, 3)
    np.testing.assert_array_equal(tf.io.decode_png(request).numpy().squeeze(), stored["0.img"])


@pytest.mark.parametrize("container", ["arrays", "records", "parquet"])
def test_twelve_bits_are_refused_in_any_container(tmp_path, container):
    scans, source = [scan(n, 0, 4095, channels=3) for n in range(4)], tmp_path / "in"
    source.mkdir()
    if container == "arrays":
        np.savez(source / "x.npz", images=scans)
    elif container == "records":
        write_records(source / "x.tfrecord", [{"image": deep_png(each)} for each in scans])
    else:
        parquet.write_table(pa.table({"image": list(map(deep_png, scans))}), source / "x.parquet")
    with pytest.raises(DataError, match="Give --value-range 0,4095 "):
        convert(source, tmp_path / "out")


@pytest.mark.parametrize("channels", [2, 4])
def test_a_stated_range_leaves_transparency_white(tmp_path, channels):
    samples = scan(0, 0, 4095, channels=channels)
    samples[:12, :, -1], samples[12:, :, -1] = 0, 65535
    stored, _ = converted(tmp_path, {"a.png": deep_png(samples)}, value_range=(0, 4095))
    assert (stored["a.png"][:12] == 255).all()
    np.testing.assert_allclose(
        stored["a.png"][12:], samples[12:, :, :-1].squeeze() / 4095 * 255, atol=0.51
    )


def test_bits_that_pillow_hides_are_not_lost_in_silence(tmp_path):
    contents = {"a.tif": tiff(scan(0, 0, 4095, channels=3), planar=True, deflate=True)}
    with pytest.raises(DataError, match="would lose their detail"):
        converted(tmp_path, contents)
    with pytest.raises(DataError, match="interleaved"):
        converted(tmp_path, contents, value_range=(0, 4095))


def test_the_offer_passes_over_hot_pixels(tmp_path):
    scans = [scan(n, 0, 4095) for n in range(6)]
    scans[0][0, 0] = 65535
    with pytest.raises(DataError) as error:
        converted(tmp_path, {f"{n}.png": deep_png(each) for n, each in enumerate(scans)})
    assert offered(error) == {"value_range": ["0", "4095"], "max_rejected": 1}
    for each in scans:
        each[0, 0] = 65535
    contents = {f"{n}.png": deep_png(each) for n, each in enumerate(scans)}
    with pytest.raises(DataError) as error:
        converted(tmp_path, contents)
    assert_detail_survives(converted(tmp_path, contents, **offered(error))[0]["1.png"], scans[1])


def test_full_range_dull_and_single_dark_files_need_no_flag(tmp_path):
    dark = {"dark.png": deep_png(scan(9, 0, 2000))}
    sources = {
        "photos": {f"{n}.jpg": None for n in range(3)} | dark,
        "full": {f"{n}.png": deep_png(scan(n, 0, 65535)) for n in range(3)} | dark,
        "dull": {f"{n}.png": deep_png(scan(n, n * 9000, n * 9000 + 12_000)) for n in range(6)},
    }
    for name, contents in sources.items():
        assert converted(tmp_path / name, contents)[1] == {}
        records = by_name(tmp_path / name / "out")
        assert all(x["image/encoded"] == contents[n] for n, x in records.items() if contents[n])


def test_images_that_were_verified_before_are_judged_with_the_new_ones(tmp_path):
    converted(tmp_path, {"dark.png": deep_png(scan(0, 0, 4095)), "a.jpg": None, "b.jpg": None})
    with pytest.raises(DataError, match="2 images would lose"):
        converted(tmp_path, {"more.png": deep_png(scan(1, 0, 4095))})


@pytest.mark.parametrize(
    ("top", "odd"), [(1, (0, 300)), (1, (0, 1.2)), (1, (-0.3, 1)), (1, (-9999, 1)), (255, (0, 1))]
)
def test_an_odd_file_is_rejected_and_does_not_set_the_range(tmp_path, top, odd):
    contents = {f"{n}.tif": tiff(ramp(0, top * (1 - n / 10))) for n in range(5)}
    contents["odd.tif"] = tiff(ramp(*odd))
    with pytest.raises(DataError, match=rf"odd.tif: .* from {odd[0]} to {odd[1]}, .*--value-range"):
        converted(tmp_path, contents)
    stored, _ = converted(tmp_path, contents, max_rejected=1)
    np.testing.assert_allclose(stored["0.tif"], UNIT * 255, atol=0.51)
    assert ("odd.tif" in stored, ImageSchema.load(tmp_path / "out").source_range) == (
        False,
        (0, top),
    )


def test_a_hot_pixel_does_not_set_the_range_of_raw_records(tmp_path):
    images = [scan(n, 0, 1, "float32") for n in range(8)]
    images[3][0, 0] = 300
    records = [{"image": each.tobytes(), "height": 24, "width": 32} for each in images]
    with pytest.raises(DataError, match=r"value-out-of-range: 1 of 8 records, .* record 3"):
        convert(write_records(tmp_path / "in.tfrecord", records), tmp_path / "out")


def test_blank_and_8_bit_images_are_no_sign_of_mixed_ranges(tmp_path):
    contents = {"a.tif": tiff(ramp(0, 200)), "blank.tif": tiff(ramp(0, 0)), "c.png": None}
    assert list(converted(tmp_path, contents)[1]) == ["assumed-value-range"]


def test_ranges_that_nothing_usual_joins_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"from -1 to 255.*'a.tif'.*'b.tif'.*--value-range"):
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
        (ramp(0, np.nan), [], "NaN"),
        (ramp(0, 1, "float64"), [], "samples that Pillow cannot read"),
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
    images = prepared_images(paths, rejected, warnings, ConvertOptions(value_range=stated), 3)
    assert [tf.io.decode_png(content).numpy().max() for _, content in images] == tops
    assert (len(rejected), [each.code for each in warnings]) == (2 - len(tops), codes)


def test_predict_assumes_no_range_for_signed_integers(tmp_path):
    source, rejected = make_folder(tmp_path, {"a.tif": tiff(ramp(0, 255, "int32"))}), []
    paths = [(str(source / "a.tif"), True)]
    assert list(prepared_images(paths, rejected, [], ConvertOptions(), 3)) == []
    assert "--value-range" in rejected[0]["reason"]


def floats(count, high, first=0):
    return {f"a/{n}.tif": tiff(ramp(0, high - high * n / 100)) for n in range(first, first + count)}


def test_stating_the_guessed_range_changes_nothing(tmp_path):
    contents = floats(12, 255) | floats(1, 1, 12) | floats(1, 900, 13) | {"b/photo.png": None}
    source, options = make_folder(tmp_path / "in", contents), ConvertOptions(max_rejected=2)
    job = Job(str(tmp_path / "job"), options, None, Workers(str(tmp_path / "scratch")))
    guess = recognise(str(source)).write(job).outline.guesses["value_range"]
    first, shards = convert(source, out := tmp_path / "out", options), snapshot(out / "Split-train")
    second = convert(source, out, ConvertOptions(max_rejected=2, value_range=guess.value))
    assert (guess.value, second.reused) == ((0, 255), 1)
    assert (second.rejected, snapshot(out / "Split-train")) == (first.rejected, shards)
    assert [each["path"] for each in first.rejected] == ["a/12.tif", "a/13.tif"]


def test_a_stated_range_does_not_blacken_many_images_of_another_scale(tmp_path):
    with pytest.raises(DataError, match="would lose their detail"):
        converted(tmp_path, floats(6, 255) | floats(6, 1, 6), value_range=(0, 255))


def test_a_16_bit_image_is_not_reused_under_a_range_that_is_stated_later(tmp_path):
    contents = {"deep.tif": tiff(ramp(0, 30000, "uint16"))}
    assert converted(tmp_path, contents)[0]["deep.tif"].max() == 117
    assert converted(tmp_path, contents, value_range=(0, 30000))[0]["deep.tif"].max() == 255
