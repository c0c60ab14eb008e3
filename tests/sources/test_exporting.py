"""An export holds a whole dataset, and converts back to it."""

import csv
import shutil

import numpy as np
import pytest
import tensorflow as tf

from pixelgate.core.errors import DataError, UsageError
from pixelgate.schemas import ImageSchema
from pixelgate.sources import convert
from pixelgate.sources.exporting import DATASET_FORMATS, export_dataset
from tests.sources.exports import TARGETS, elements, make_dataset
from tests.support import FIXTURES, picture, snapshot


def records_of(dataset):
    """By split, every feature but the file's name, as TensorFlow reads them."""
    found = []
    for shard in dataset.glob("Split-*/*"):
        for record in tf.data.TFRecordDataset(str(shard)).as_numpy_iterator():
            example = tf.train.Example.FromString(record)
            del example.features.feature["image/filename"]
            found.append((shard.parent.name, str(example)))
    return sorted(found)


def assert_round_trip(dataset, out, export_format):
    export_dataset(dataset, out, export_format)
    manifest = convert(out, back := out.with_name("back"))
    assert records_of(back) == records_of(dataset)
    assert (manifest.skipped, manifest.rejected) == (manifest.found - len(records_of(back)), [])
    assert not [x.code for x in manifest.warnings if not x.code.startswith("class-")]
    return ImageSchema.load(back)


@pytest.mark.parametrize(
    ("export_format", "task"),
    [
        (name, task)
        for name, writer in DATASET_FORMATS.items()
        for task in TARGETS
        if task in writer.tasks
    ],
)
def test_an_export_converts_back_to_its_dataset(tmp_path, export_format, task):
    dataset = make_dataset(tmp_path / "data", task)
    assert assert_round_trip(dataset, tmp_path / "out", export_format) == ImageSchema.load(dataset)


@pytest.mark.parametrize("export_format", ["folders", "parquet"])
@pytest.mark.parametrize("splits", [["train"], ["eval"], ["eval", "test"]])
def test_a_missing_split_stays_missing(tmp_path, export_format, splits):
    given = [{**x, "split": splits[n % len(splits)]} for n, x in enumerate(elements("classify"))]
    dataset = make_dataset(tmp_path / "data", "classify", given, eval_fraction=0)
    assert_round_trip(dataset, tmp_path / "out", export_format)


def noise(n, channels, high, dtype):
    return (np.random.default_rng(n).random((6, 8, channels)) * high).astype(dtype)


PIXELS = {
    "bytes": (lambda n: picture(n), {"storage": "raw"}, ".png"),
    "bytes as float16": (lambda n: picture(n), {"dtype": "float16"}, ".png"),
    "two bands": (lambda n: noise(n, 2, 255, "u1"), {"storage": "raw"}, ".tif"),
    "four bands": (lambda n: noise(n, 4, 255, "u1"), {"storage": "raw"}, ".tif"),
    "16-bit grey": (lambda n: noise(n, 1, 65535, "u2"), {"dtype": "float32"}, ".png"),
    "16-bit colour": (lambda n: noise(n, 3, 65535, "u2"), {"dtype": "float32"}, ".tif"),
    "16-bit bands": (lambda n: noise(n, 4, 65535, "u2"), {"dtype": "float32"}, ".tif"),
    "scaled to bytes": (lambda n: noise(n, 1, 4095, "i2"), {"value_range": (0, 4095)}, ".png"),
    "floats": (lambda n: noise(n, 1, 9, "f4"), {"dtype": "float32", "value_range": (0, 9)}, ".tif"),
}


@pytest.mark.parametrize("kind", PIXELS)
def test_raw_pixels_and_their_range_come_back(tmp_path, kind):
    pixels, options, suffix = PIXELS[kind]
    given = [{"image": pixels(n), "target": n % 2} for n in range(4)]
    dataset = make_dataset(tmp_path / "data", "classify", given, **options)
    assert assert_round_trip(dataset, tmp_path / "out", "folders") == ImageSchema.load(dataset)
    assert {x.suffix for x in (tmp_path / "out").glob("*/*/*")} == {suffix}


def test_pixels_that_no_file_holds_are_refused(tmp_path):
    given = [{"image": noise(n, 3, 1, "f4")} for n in range(2)]
    dataset = make_dataset(tmp_path / "data", None, given, dtype="float32")
    with pytest.raises(DataError, match=r"float32 pixels, in 3 channels.*open_dataset"):
        export_dataset(dataset, tmp_path / "out", "parquet")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("fixture", sorted(each.name for each in FIXTURES.glob("dataset-*")))
def test_datasets_of_earlier_releases_come_back(tmp_path, fixture):
    schema = assert_round_trip(FIXTURES / fixture, tmp_path / "out", "parquet")
    assert schema.classes == ImageSchema.load(FIXTURES / fixture).classes


CLASSES = (
    "../../up",
    "=1+1",
    "a/b",
    "a_b",
    "Cat",
    "cat",
    "..",
    "NUL",
    "猫",
    "-1",
    "NA",
    "x, 'y'|z",
)
NAMES = [
    "../../up.png",
    "/etc/a.png",
    "b/A.PNG",
    "c\\a.png",
    "=cmd.png",
    ".hidden",
    "é" * 200,
    "..",
]


@pytest.mark.parametrize("export_format", ["folders", "parquet"])
@pytest.mark.parametrize(
    ("task", "has_column"), [("classify", False), ("classify", True), ("multilabel", True)]
)
def test_names_stay_text(tmp_path, export_format, task, has_column):
    given = [
        {
            "image": picture(n),
            "target": n // 2 if task == "classify" else [n // 2, 11 - n // 2],
            "filename": NAMES[n % len(NAMES)],
            "split": ["train", "eval"][n % 2],
            "meta": {"label": ["=A1", "@x", "a;+1", "'q", "two\nlines", "007"][n % 6]}
            if has_column
            else {},
        }
        for n in range(2 * len(CLASSES))
    ]
    dataset, out = make_dataset(tmp_path / "data", task, given, CLASSES), tmp_path / "a/b/out"
    export_dataset(dataset, out, export_format)
    written = snapshot(tmp_path / "a")
    assert all(name.startswith("b/out/") for name in written)
    assert len({name.casefold() for name in written}) == len(written)
    for table in out.rglob("*.csv"):
        cells = (x for row in csv.reader(table.read_text().splitlines(True)) for x in row)
        assert not any(x.startswith(tuple("=+-@")) for cell in cells for x in cell.split(";"))
    convert(out, tmp_path / "back")
    assert records_of(tmp_path / "back") == records_of(dataset)


def test_a_format_that_cannot_hold_the_task_names_those_that_can(tmp_path):
    with pytest.raises(UsageError, match=r"cannot hold the task detect; give .*parquet"):
        export_dataset(FIXTURES / "dataset-v2-detect", tmp_path / "out", "folders")


@pytest.mark.parametrize("change", ["add", "edit", "forget"])
def test_only_an_unchanged_export_is_replaced(tmp_path, change):
    dataset, out = FIXTURES / "dataset-v1-png", tmp_path / "out"
    export_dataset(dataset, out, "parquet")
    export_dataset(dataset, out, "folders")
    assert not (out / "data").exists()
    if change == "forget":
        (out / ".pixelgate-checksums").unlink()
    else:
        (out / "notes.txt" if change == "add" else next(out.rglob("*.png"))).write_text("mine")
    before = snapshot(out)
    with pytest.raises(UsageError, match="left as it is"):
        export_dataset(dataset, out, "folders")
    assert snapshot(out) == before


def test_a_damaged_dataset_and_an_output_inside_it_are_refused(tmp_path):
    dataset = shutil.copytree(FIXTURES / "dataset-v2-classify", tmp_path / "data")
    with pytest.raises(UsageError, match="inside the dataset"):
        export_dataset(dataset, dataset / "out", "folders")
    next(dataset.glob("Split-eval/*")).write_bytes(b"")
    with pytest.raises(DataError):
        export_dataset(dataset, tmp_path / "out", "folders")
    assert not (tmp_path / "out").exists()
