import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pixelgate import DataError
from pixelgate.schemas import ImageSchema, open_dataset
from pixelgate.sources import ConvertOptions, convert
from tests.support import FIXTURES, encode, make_cifar, make_folder, picture, read_dataset

WITHOUT_TENSORFLOW = """
import sys
sys.modules.update(tensorflow=None, keras=None, apache_beam=None)
from pixelgate.schemas import open_dataset
print(open_dataset(sys.argv[1], "eval")[0]["image"].shape)
"""


@pytest.fixture(scope="module")
def cifar(tmp_path_factory):
    home = tmp_path_factory.mktemp("random_access")
    make_cifar(home / "in", batches=3)
    convert(home / "in", home / "out")
    return home / "out"


def assert_equals_tensorflow(dataset, split):
    data, records = open_dataset(dataset, split), read_dataset(dataset, split)
    assert len(data) == len(records) > 0
    for index in np.random.default_rng(0).permutation(len(data)):
        item, record = data[index], records[index]
        np.testing.assert_array_equal(item["image"], record["pixels"], strict=True)
        assert item["image"].flags.writeable
        assert (item["target"], item["meta"]) == (record["image/class/label"], {})
        assert item["filename"].encode() == record["image/filename"]
        assert data.classes[item["target"]].encode() == record["image/class/text"]


def test_any_example_of_several_shards(cifar):
    assert_equals_tensorflow(cifar, "train")
    data = pickle.loads(pickle.dumps(open_dataset(cifar, "train")))
    assert [each["filename"] for each in data][-1] == data[-1]["filename"] == data[35]["filename"]
    with pytest.raises(IndexError):
        data[36]


@pytest.mark.parametrize("name", ["dataset-v1-png", "dataset-v1-float16"])
def test_release_1s_datasets(name):
    for split in ("train", "eval"):
        assert_equals_tensorflow(FIXTURES / name, split)


def test_it_needs_no_tensorflow():
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, FIXTURES / "dataset-v1-png"]
    assert subprocess.check_output(command, text=True) == "(4, 6, 3)\n"


@pytest.mark.parametrize("storage", ["auto", "raw"])
def test_grey_among_colour_is_widened_and_no_label_is_minus_one(tmp_path, storage):
    grey = picture(0, 5, 7, 1)
    source = make_folder(tmp_path / "in", {"grey.png": encode(grey), "colour.png": None})
    convert(source, tmp_path / "out", ConvertOptions(storage=storage))
    (item,) = [each for each in open_dataset(tmp_path / "out") if each["filename"] == "grey.png"]
    np.testing.assert_array_equal(item["image"], grey.repeat(3, axis=2))
    assert item["target"] == -1


def test_a_number_or_text_of_the_schema_is_meta(cifar, tmp_path):
    dataset = shutil.copytree(cifar, tmp_path / "out")
    text = (dataset / "schema.pbtxt").read_text()
    role = 'name: "image/format" annotation { tag: "pixelgate.role=text" }'
    (dataset / "schema.pbtxt").write_text(text.replace('name: "image/format"', role))
    assert open_dataset(dataset)[0]["meta"] == {"image/format": "raw"}


def test_damage_is_an_error_and_never_a_wrong_example(cifar, tmp_path):
    dataset = shutil.copytree(cifar, tmp_path / "out")
    with pytest.raises(DataError, match="no 'test' split; it has train, eval"):
        open_dataset(dataset, "test")
    (shard,) = (dataset / "Split-eval").iterdir()
    sound = shard.read_bytes()
    shard.write_bytes(sound[:500] + bytes([sound[500] ^ 1]) + sound[501:])
    data = open_dataset(dataset, "eval")
    assert data[1]["image"].shape == (32, 32, 3)
    with pytest.raises(DataError, match="checksum-failed"):
        data[0]
    shard.write_bytes(sound[:-10])
    with pytest.raises(DataError, match="truncated-file"):
        open_dataset(dataset, "eval")
    shutil.copy(next((dataset / "Split-train").iterdir()), shard)
    with pytest.raises(DataError, match="changed-shard"):
        open_dataset(dataset, "eval")
    ImageSchema(key="image/encoded", dtype="float32", shape=(32, 32, 3)).save(
        dataset / "schema.pbtxt"
    )
    with pytest.raises(DataError, match="dtype-mismatch"):
        open_dataset(dataset, "train")[0]
