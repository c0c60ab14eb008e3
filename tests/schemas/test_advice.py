"""Advice that has to fit every record, and records that only TensorFlow objects to."""

import dataclasses
import itertools
import json
import pickle

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pixelgate import DataError
from pixelgate.core.codes import Code
from pixelgate.schemas import ImageSchema, check_records, make_decoder
from pixelgate.schemas.gate.record_check import RecordChecker
from pixelgate.sources import convert
from pixelgate.training import eval_input_fn
from tests.support import encode, example, labels_of, picture, write_images, write_records

READER = ["--key=image", "--dtype=uint8", "--shape=32,32,3", "--json"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_whatever_the_gate_passes_tensorflow_parses():
    schema = ImageSchema(key="image", shape=(2, 2, 3), label_key="label", classes=("a", "b"))
    sound = example({"image": picture(0, 2, 2).tobytes(), "label": 1, "unread": [0.5], "z": "q"})
    changed = [
        sound[:at] + bytes([value]) + sound[at + 1 :]
        for at, value in itertools.product(range(len(sound)), (0, 1, 4, 8, 10, 12, 18, 26, 34, 128))
    ]
    padded = [sound + tail for tail in (b"\0", bytes(7), b"\x0c")]
    passed = [each for each in changed + padded if not RecordChecker(schema).examine(each)[1]]
    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    assert 100 < len(tf.io.parse_example(passed, spec)["label"]) < len(changed)
    (breach,) = RecordChecker(schema).examine(padded[0])[1]
    assert (breach.code, "zero tag" in breach.explain()[0]) == ("not-an-example", True)


def test_unusual_encodings_that_tensorflow_parses_still_pass():
    schema = ImageSchema(key="image", shape=(2, 2, 3), label_key="y", classes=("a", "b"))
    unpacked_label = b"\n\x0b\n\x09\n\x01y\x12\x04\x1a\x02\x08\x01"
    joined = example({"image": bytes(12)}) + unpacked_label
    assert tf.io.parse_single_example(joined, {"y": tf.io.FixedLenFeature([], tf.int64)})["y"] == 1
    assert RecordChecker(schema).examine(joined)[1] == []


@pytest.mark.parametrize("mode", ["P", "1"])
def test_bitmaps_that_tensorflow_misreads(tmp_path, mode):
    path = write_images(tmp_path / "r", lambda x: encode(Image.fromarray(x).convert(mode), "bmp"))
    (finding,) = check_records(path, ImageSchema(key="image", storage="encoded")).findings
    assert (finding.code, "BMP" in finding.message) == ("unsupported-format", True)


def test_a_record_counts_once_however_many_keys_it_lacks(tmp_path):
    schema = ImageSchema(key="pixels", shape=(32, 32, 3), shape_keys=("h", "w", None))
    (finding,) = check_records(
        write_images(tmp_path / "r", np.ndarray.tobytes, 20), schema
    ).findings
    assert str(finding).startswith("missing-key: 20 of 20 records")
    assert "no 'pixels', 'h', 'w';" in finding.message


@pytest.mark.parametrize(("store", "storage"), [(Image.Image.tobytes, "raw"), (encode, "encoded")])
def test_mixed_colour_modes_are_named(tmp_path, cli, store, storage):
    modes = ["L" if n == 9 else "RGBA" if n == 17 else "RGB" for n in range(20)]
    records = [
        {"image": store(Image.fromarray(picture(n)).convert(m))} for n, m in enumerate(modes)
    ]
    path = write_records(tmp_path / "records", records)
    (finding,) = cli("check", path, *READER, "--storage", storage).json["findings"]
    assert "record 9 is grey, and record 17 is RGBA" in finding["message"]
    assert ".convert('RGB')" in finding["fix"]


def test_no_single_shape_is_advised_where_sizes_vary_between_files(tmp_path, cli):
    for name, height in [("a", 32), ("b", 29)]:
        write_images(tmp_path / name, encode, 4, (height, 32, 3))
    (finding,) = cli("check", tmp_path, *READER, "--storage=encoded").json["findings"]
    assert "sizes vary" in finding["message"]
    assert ("shape=?,?,3" in finding["fix"], "29" in finding["fix"]) == (True, False)
    (finding,) = cli("check", tmp_path / "b", *READER, "--storage=encoded").json["findings"]
    assert "shape=29,32,3" in finding["fix"]


def test_an_encoded_reader_needs_no_dtype_or_shape(tmp_path, cli):
    path = write_images(tmp_path / "records", lambda x: (x / 255).astype("f4").tobytes())
    (finding,) = cli("check", path, "--key=image", "--storage=encoded", "--json").json["findings"]
    assert "decode_raw(x, tf.float32)" in finding["fix"]


def test_a_reader_that_names_no_compression_is_warned(tmp_path, cli):
    path = write_records(tmp_path / "records", [{"image": picture(0).tobytes()}], "GZIP")
    (warning,) = cli("check", path, *READER).json["warnings"]
    assert 'compression_type="GZIP"' in warning["fix"]
    assert cli("check", path, *READER, "--compression=gzip").json["warnings"] == []


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--label-key=tags"], "count-mismatch", "3 to 5 values"),
        (["--label-key=tags", "--label-count=4"], "count-mismatch", "holds 3 values, not 4"),
        (["--label-key=id", "--label-type=float"], "type-mismatch", "int64_list, not float_list"),
        (["--label-key=label"], "missing-key", "no 'label'"),
        (["--label-key=id"], None, None),
    ],
)
def test_what_a_reader_assumes_of_the_label(tmp_path, cli, flags, code, words):
    records = [
        {"image": picture(n).tobytes(), "id": -n, "tags": range(3 + n % 3)} for n in range(6)
    ]
    ran = cli("check", write_records(tmp_path / "records", records), *READER, *flags)
    assert ran.codes == ([code] if code else [])
    assert all(words in each["message"] for each in ran.json["findings"])


def test_a_label_key_with_no_class_list_keeps_its_ids(tmp_path):
    path = write_images(tmp_path / "records", np.ndarray.tobytes, 6, name="x")
    schema = ImageSchema(key="image", shape=(32, 32, 3), label_key="label")
    decoded = tf.data.TFRecordDataset(str(path)).map(make_decoder(schema))
    ((_, labels),) = eval_input_fn(path, schema, 6)
    assert [int(label) for _, label in decoded] == labels.numpy().tolist() == [0, 1, 2] * 2
    schema.save(tmp_path / "schema")
    convert(path, tmp_path / "out", schema=tmp_path / "schema")
    assert labels_of(tmp_path / "out") == {f"records#{n}": str(n % 3) for n in range(6)}
    with pytest.raises(DataError, match="lists no classes"):
        eval_input_fn(path, dataclasses.replace(schema, label_key=None, class_name_key="name"), 6)


def test_a_doubt_reaches_the_user(tmp_path, cli):
    path = write_images(
        tmp_path / "records", lambda x: (x.astype(int) - 128).astype("i1").tobytes()
    )
    assert "look like int8" in cli("inspect", path, "--json").json["images"][0]["doubt"]
    assert "look like int8" in cli("inspect", path).out
    assert "look like int8" in cli("convert", path, tmp_path / "out").err
    (warning,) = cli("check", path, *READER).json["warnings"]
    assert "look like int8" in warning["message"]


def test_a_code_is_an_enum_that_passes_for_its_string(tmp_path):
    path = write_images(tmp_path / "records", np.ndarray.tobytes, 1)
    (finding,) = check_records(path, ImageSchema(key="x", shape=(1, 1, 1))).findings
    code = pickle.loads(pickle.dumps(finding)).code
    assert code is Code.MISSING_KEY
    assert {"missing-key": True}[code]
    assert f"{code} {code!s} {[code]} {json.dumps(code)}" == (
        "missing-key missing-key ['missing-key'] \"missing-key\""
    )
