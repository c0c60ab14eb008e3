import numpy as np
import pytest

from pixelgate.schemas import ImageSchema, check_records
from pixelgate.sources import ConvertOptions, convert
from tests.support import by_name, encode, picture, read_dataset, snapshot, write_images


@pytest.mark.parametrize(
    ("store", "dtype", "scale"),
    [
        (lambda x: (x.transpose(2, 0, 1) / 255).tobytes(), "float64", 255),
        (lambda x: x, "uint8", 1),
        (encode, "uint8", 1),
        (lambda x: encode(x, "webp", lossless=True), "uint8", 1),
    ],
)
def test_foreign_records_become_typed_ones(tmp_path, cli, store, dtype, scale):
    write_images(tmp_path / "in" / "train.rec", store, 12)
    write_images(tmp_path / "in" / "my_test.rec", store, 3)
    cli("inspect", tmp_path / "in", "--write-schema", tmp_path / "schema.pbtxt")
    ran = cli(
        "convert",
        tmp_path / "in",
        tmp_path / "out",
        "--schema",
        tmp_path / "schema.pbtxt",
        "--json",
    )
    assert ran.json["splits"] == {"train": 9, "eval": 3}  # The first three are in both files.
    record = by_name(tmp_path / "out")["train.rec#5"]
    np.testing.assert_array_equal(record["pixels"], (picture(5) / scale).astype(dtype), strict=True)
    assert record["image/class/label"] == 2
    assert check_records(tmp_path / "out", ImageSchema.load(tmp_path / "out")).ok


def test_a_lone_file_is_split_and_its_range_is_converted(tmp_path):
    path = write_images(
        tmp_path / "in" / "validation", lambda x: (x / 127.5 - 1).astype("f4").tobytes()
    )
    assert convert(path, tmp_path / "out", ConvertOptions(storage="encoded")).splits.keys() == {
        "train",
        "eval",
    }
    assert {each["pixels"].tobytes() for each in read_dataset(tmp_path / "out")} == {
        picture(n).tobytes() for n in range(24)
    }


def test_records_that_break_their_schema_are_not_converted(tmp_path, cli):
    path = write_images(tmp_path / "in", lambda x: (x / 255).tobytes())
    ImageSchema(key="image", dtype="float32", shape=(32, 32, 3)).save(tmp_path / "schema")
    assert cli(
        "convert", path, tmp_path / "out", "--schema", tmp_path / "schema", "--json"
    ).codes == ["dtype-mismatch"]
    assert not (tmp_path / "out").exists()


def test_our_own_dataset_converts_to_itself(shapes_dataset, tmp_path):
    convert(shapes_dataset, tmp_path / "again")
    for split in ("Split-train", "Split-eval"):
        assert snapshot(tmp_path / "again" / split) == snapshot(shapes_dataset / split)
