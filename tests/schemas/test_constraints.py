"""The standard constraints of a curated schema."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from pixelgate.schemas import ImageSchema, check_records
from tests.support import example, make_folder, picture, write_records

BASE = ImageSchema(key="image", shape=(4, 4, 3), label_key="label", classes=("a", "b", "c"))
SHARED_DOMAINS = """
string_domain { name: "sites" value: "pier-north" value: "pier-south" }
int_domain { name: "adult" min: 18 }
"""
# What the schema states of `extra`, a value that fits, one that does not, and the finding.
CASES = {
    "int max": ("type: INT int_domain { min: 0 max: 120 }", 120, 121, "outside-domain"),
    "int max of 0": ("type: INT int_domain { max: 0 }", -5, [0, 1], "outside-domain"),
    "shared int": ('type: INT domain: "adult"', 18, 0, "outside-domain"),
    "float": ("type: FLOAT float_domain { min: 0.1 max: 0.7 }", [0.1, 0.7], 0.0, "outside-domain"),
    "nan": ("type: FLOAT float_domain { disallow_nan: true }", np.inf, np.nan, "outside-domain"),
    "inf": ("type: FLOAT float_domain { disallow_inf: true }", np.nan, np.inf, "outside-domain"),
    "shared text": ('type: BYTES domain: "sites"', "pier-north", "pier-NORTH", "outside-domain"),
    "own text": ('type: BYTES string_domain { value: "x" }', "x", "", "outside-domain"),
    "bool": ("type: INT bool_domain {}", 1, 2, "outside-domain"),
    "most": ("type: INT value_count { min: 1 max: 2 }", [1, 2], [1, 2, 3], "count-mismatch"),
    "fewest": ("type: INT value_count { min: 2 }", [1, 2, 3], 1, "count-mismatch"),
    "shape": ("type: INT shape { dim { size: 2 } dim { size: 2 } }", [1] * 4, 1, "count-mismatch"),
    "optional type": ("type: INT", 1, 0.5, "type-mismatch"),
}  # fmt: skip


def curated(statement, presence=""):
    text = f'{BASE.to_text()} feature {{ name: "extra" {presence} {statement} }} {SHARED_DOMAINS}'
    return ImageSchema.from_text(text)


def records_with(path, values):
    extras = [{} if value is None else {"extra": value} for value in values]
    image = picture(0, 4, 4).tobytes()
    return write_records(path, [{"image": image, "label": 0, **extra} for extra in extras])


@pytest.mark.parametrize("presence", ["", "presence { min_fraction: 1 }"])
@pytest.mark.parametrize("name", CASES)
def test_domains_and_counts_are_enforced(tmp_path, name, presence):
    statement, good, bad, code = CASES[name]
    path = records_with(tmp_path / "records", [good, good, bad, good])
    result = check_records(path, curated(statement, presence))
    assert [(each.code, each.count, each.index) for each in result.findings] == [(code, 1, 2)]
    assert "'extra'" in result.findings[0].message
    assert result.warnings == []


@pytest.mark.parametrize(
    ("presence", "codes"),
    [
        ("min_fraction: 0.75 min_count: 3", []),
        ("min_fraction: 0.8", ["too-rarely-present"]),
        ("min_count: 4", ["too-rarely-present"]),
        ("min_fraction: 1", ["missing-key"]),
    ],
)
def test_presence_is_judged_over_all_files(tmp_path, presence, codes):
    records_with(tmp_path / "a", [1, None])
    records_with(tmp_path / "b", [1, 1])
    result = check_records(tmp_path, curated(f"type: INT presence {{ {presence} }}"))
    assert [each.code for each in result.findings] == codes


def test_other_constraints_are_named_and_survive_saving(tmp_path, cli):
    schema = curated("type: BYTES int_domain { min: 0 } unique_constraints { max: 2 }")
    text = schema.to_text() + "dataset_constraints { min_examples_count: 9 }"
    (tmp_path / "schema").write_text(text)
    path = records_with(tmp_path / "records", ["7"])
    ran = cli("check", path, "--schema", tmp_path / "schema", "--json")
    (warning,) = ran.json["warnings"]
    assert (ran.code, warning["code"], warning["count"]) == (0, "unenforced-constraint", 3)
    for name in ("int_domain of 'extra'", "unique_constraints of 'extra'", "dataset_constraints"):
        assert name in warning["message"]
        assert name in ran.err
    saved = ImageSchema.load(tmp_path / "schema").to_text()
    assert text_format.Parse(saved, schema_pb2.Schema()) == text_format.Parse(
        text, schema_pb2.Schema()
    )


def test_convert_names_the_source_file_that_breaks_a_curated_schema(tmp_path, cli):
    source = make_folder(tmp_path / "in", ["a/0.jpg", "a/1.jpg", "b/2.jpg", "c/stray.jpg"])
    cli("convert", source, tmp_path / "first")
    text = (tmp_path / "first" / "schema.pbtxt").read_text()
    (tmp_path / "schema").write_text(text.replace("min: 0", "min: 0 max: 1"))
    ran = cli("convert", source, tmp_path / "out", "--schema", tmp_path / "schema", "--json")
    (finding,) = ran.json["findings"]
    assert (finding["code"], finding["file"]) == ("outside-domain", "c/stray.jpg")
    assert "Split-" not in ran.err


@pytest.mark.parametrize(
    ("statement", "codes"),
    [
        ("presence { min_fraction: 1 min_count: 1 } shape { dim { size: 1 } }", ["count-mismatch"]),
        ("presence { min_fraction: 1 } value_count { min: 1 }", ["count-mismatch"]),
        ("presence { min_count: 1 } value_count { min: 1 max: 1 }", []),
    ],
)
def test_a_null_is_no_value(tmp_path, statement, codes):
    sound = example({"image": picture(0, 4, 4).tobytes(), "label": 0, "extra": 1})
    null = tf.train.Example.FromString(sound)
    null.features.feature["extra"].Clear()
    path = write_records(tmp_path / "records", [sound, null.SerializeToString()])
    result = check_records(path, curated(f"type: INT {statement}"))
    assert [each.code for each in result.findings] == codes


@pytest.mark.parametrize(
    "statement",
    ['domain: "sites" distribution_constraints { min_domain_mass: 0.7 }', "bool_domain {}"],
)
def test_a_domain_that_binds_no_single_value_is_named_and_refuses_nothing(tmp_path, statement):
    path = records_with(tmp_path / "records", ["pier-north"] * 3 + ["pier-east"])
    result = check_records(path, curated(f"type: BYTES {statement}"))
    assert result.findings == []
    assert "domain of 'extra'" in result.warnings[0].message


def test_a_shape_of_open_size_takes_any_count(tmp_path):
    path = records_with(tmp_path / "records", [1, [1, 2]])
    assert check_records(path, curated("type: INT shape { dim { size: -1 } }")).ok


def test_full_presence_is_enforced_of_a_feature_that_no_field_requires(tmp_path):
    stated = 'feature { name: "extra" type: INT presence { min_fraction: 1 } }'
    path = records_with(tmp_path / "records", [1, None])
    result = check_records(path, dataclasses.replace(BASE, constraints=stated))
    assert [each.code for each in result.findings] == ["too-rarely-present"]


@pytest.mark.parametrize("others", [[["extra", "int64_list"]], {"extra": "int64_list"}])
def test_a_curated_schema_can_be_changed_with_lists_and_dicts(tmp_path, others):
    loaded = curated("type: INT int_domain { max: 1 }", "presence { min_fraction: 1 }")
    schema = dataclasses.replace(loaded, value_range=[0, 255], other_features=others)
    assert {schema} == {loaded}
    result = check_records(records_with(tmp_path / "records", [2]), schema)
    assert [each.code for each in result.findings] == ["outside-domain"]
