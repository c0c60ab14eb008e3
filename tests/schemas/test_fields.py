"""The one test that every kind of field, and every storage form, must pass."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from pixelgate import DataError
from pixelgate.schemas import ImageSchema, check_records, make_decoder
from pixelgate.schemas.fields import (
    FIELD_KINDS,
    BoxesField,
    FlatBoxesField,
    ImageField,
    LabelField,
    LabelListField,
    MaskField,
    MultiHotField,
    NumberField,
    OpaqueField,
    TargetField,
    TextField,
    ValueField,
)
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.reading.decoder import Decoder
from pixelgate.schemas.reading.snippet import parse_function
from pixelgate.schemas.records.protos import Feature, parse_example, serialize_example
from pixelgate.schemas.storage import STORAGES
from tests.support import picture, write_records

# Fields that stand beside the one under test.
PLAIN_IMAGE = ImageSchema(key="plain", shape=(2, 3, 1)).image
CLASSES = ("a", "猫", "c")
MULTI_HOT = [np.float32([0, 1, 1]), np.float32([0, 0, 0])]
MASKS = [np.int32([[0, 1, 2], [255, 1, 0]]), np.full((2, 3), 255, np.int32)]
BOXES = [
    {"boxes": np.float32([[0, 0.25, 0.5, 1], [0.1, 0.2, 0.3, 0.4]]), "labels": np.int64([2, 0])},
    {"boxes": np.zeros((0, 4), np.float32), "labels": np.int64([])},
]


def image_cases(name, storage):
    """Each storage with a fixed shape, with every way of stating one, and in base64."""
    dtype = "uint8" if storage.is_compressed else storage.dtypes[-1]
    planar = "HWC" if storage.is_compressed else "CHW"
    variants = {
        "fixed": ({"shape": (6, 8, 3)}, 3),
        "shape keys": ({"shape_keys": ("h", "w", "c"), "shape": (None, None, 1)}, 1),
        "shape list": ({"shape_list_key": "dims", "shape": (None, None, 4), "layout": planar}, 4),
    }
    if storage.kind == "bytes_list":
        variants["base64"] = ({"shape": (6, 8, 3), "base64": True}, 3)
    for variant, (attributes, channels) in variants.items():
        field = ImageSchema(key="bild/größe", storage=name, dtype=dtype, **attributes).image
        values = [picture(seed, 6, 8, channels).astype(dtype) for seed in range(2)]
        yield f"{name}, {variant}", (field, values)


# A field, and two of its values.
CASES = {
    **dict(case for each in STORAGES.items() for case in image_cases(*each)),
    "label id": (LabelField("y", None, ("a", "b", "c")), [2, 0]),
    "label id and name": (LabelField("y", "名", ("a", "猫")), [1, 0]),
    "label with no class list": (LabelField("y"), [7, 0]),
    "float label": (LabelField("y", None, CLASSES, "float_list"), [2, 0]),
    "label as bytes": (LabelField("y", form="int32"), [300, 0]),
    "one-hot label": (LabelField("y", None, CLASSES, is_one_hot=True), [2, 0]),
    "one-hot bytes": (LabelField("y", None, CLASSES, "float64", is_one_hot=True), [1, 0]),
    "multi-hot": (MultiHotField(key="y", form="float_list", classes=CLASSES), MULTI_HOT),
    "multi-hot bytes": (MultiHotField(key="y", form="uint8", classes=CLASSES), MULTI_HOT),
    "label list": (LabelListField(classes=CLASSES), MULTI_HOT),
    "label list of ids": (LabelListField(id_key="y", name_key=None, classes=CLASSES), MULTI_HOT),
    "label list of names": (LabelListField(id_key=None, name_key="名", classes=CLASSES), MULTI_HOT),
    "value": (ValueField(), [np.float32(-0.1), np.float32(3e9)]),
    "whole value": (ValueField("age", "int64_list"), [40, -3]),
    "mask": (MaskField(key="m", format_key=None, classes=CLASSES), MASKS),
    "boxes": (BoxesField(crowd_key=None, difficult_key=None, classes=CLASSES), BOXES),
    "boxes with ids": (BoxesField(name_key=None, crowd_key=None, difficult_key=None), BOXES),
    "boxes with names": (
        BoxesField(id_key=None, crowd_key=None, difficult_key=None, classes=CLASSES),
        BOXES,
    ),
    "flat boxes": (
        FlatBoxesField(edge_keys=("b",), name_key=None, crowd_key=None, difficult_key=None),
        BOXES,
    ),
    "integer": (NumberField("höhe"), [-(2**63), 2**63 - 1]),
    "float": (NumberField("x", "float_list"), [-0.25, 3.0]),
    "text": (TextField("注"), ["猫 and dog", ""]),
    "opaque numbers": (OpaqueField("ids", "int64_list"), [[-1, 2, 3], []]),
    "opaque bytes": (OpaqueField("blobs", "bytes_list"), [[b"\xff", b""], [b"x"]]),
}
each_case = pytest.mark.parametrize(("field", "values"), CASES.values(), ids=CASES)


def schema_with(field):
    return ImageSchema.of([field] if isinstance(field, ImageField) else [field, PLAIN_IMAGE])


def record_with(features):
    return serialize_example({**PLAIN_IMAGE.encode(np.zeros((2, 3, 1), "u1")), **features})


def assert_same(actual, value):
    if isinstance(value, dict):
        assert actual.keys() == value.keys()
        for name in value:
            assert_same(actual[name], value[name])
        return
    if isinstance(actual, tf.Tensor):
        actual, value = actual.numpy(), value.encode() if isinstance(value, str) else value
    if isinstance(value, np.ndarray):
        np.testing.assert_array_equal(actual, value, strict=True)
    else:
        assert (list(actual) if isinstance(value, list) else actual) == value


def test_every_kind_has_a_case():
    assert {type(field) for field, _ in CASES.values()} == set(FIELD_KINDS)


@each_case
def test_a_value_comes_back_in_numpy_tensorflow_and_the_printed_code(field, values):
    decoder, listing, printed = Decoder(schema_with(field)), Listing(), {"tf": tf}
    exec(listing.function(field.print_decoding(listing)), printed)
    decode = tf.function(
        lambda record: decoder.value(field, decoder.parse(record, field)),
        [tf.TensorSpec([], tf.string)],
        autograph=False,
    )
    for value in values:
        record = record_with(field.encode(value))
        features = tf.train.Example.FromString(record).features.feature
        kinds = {key: each.WhichOneof("kind") for key, each in features.items() if key != "plain"}
        assert kinds == field.feature_kinds
        assert_same(field.read(parse_example(record)), value)
        assert_same(decode(record), value)
        assert_same(printed["parse"](record), value)


@each_case
def test_a_batch_decodes_to_its_values(field, values):
    decoder = Decoder(schema_with(field))
    parsed = decoder.parse(tf.constant([record_with(field.encode(each)) for each in values]), field)
    if isinstance(field, ImageField):
        batch = decoder.images(parsed)
    elif isinstance(field, TargetField):
        batch = decoder.target(parsed)
    else:
        batch = decoder.value(field, parsed)
    if isinstance(field, BoxesField):
        batch = [{name: rows[row] for name, rows in batch.items()} for row in range(2)]
        values = [values[0], {name: np.full_like(full, -1) for name, full in values[0].items()}]
    for actual, value in zip(batch, values, strict=True):
        assert_same(actual, value)


@each_case
def test_the_gate_passes_its_values_and_names_each_spoilt_feature(tmp_path, field, values):
    sound = field.encode(values[0])
    records, expected = [record_with(field.encode(each)) for each in values], {}
    for key, feature in sound.items():
        records.append(record_with({other: sound[other] for other in sound if other != key}))
        other_kind = "float_list" if feature.kind != "float_list" else "int64_list"
        records.append(record_with({**sound, key: Feature(other_kind, (1,))}))
        is_image = isinstance(field, ImageField) and key == field.key
        for code in ("missing-key", "storage-mismatch" if is_image else "type-mismatch"):
            expected[code] = expected.get(code, 0) + 1
    result = check_records(write_records(tmp_path / "records", records), schema_with(field))
    counts = {each.code: each.count for each in result.findings}
    assert counts.items() >= expected.items()
    assert min(each.index for each in result.findings) == len(values)


# To a graph, an opaque list that is absent is an empty one.
@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("opaque")])
def test_a_missing_feature_fails_in_the_graph_with_the_gates_words(name):
    field, values = CASES[name]
    decoder, features = Decoder(schema_with(field)), field.encode(values[0])
    del features[next(iter(field.feature_kinds))]
    with pytest.raises(tf.errors.InvalidArgumentError, match="missing-key"):
        decoder.value(field, decoder.parse(tf.constant(record_with(features)), field))


@pytest.mark.parametrize("length", [1, 200])
@pytest.mark.parametrize("name", ["label id and name", "label list", "value", "mask", "boxes"])
def test_a_list_of_another_kind_fails_in_the_graph_with_the_gates_words(name, length):
    field, values = CASES[name]
    decode, sound = make_decoder(schema_with(field)), field.encode(values[0])
    for key, feature in sound.items():
        other = Feature(
            "float_list" if feature.kind != "float_list" else "int64_list", (1,) * length
        )
        with pytest.raises(tf.errors.InvalidArgumentError, match="type-mismatch"):
            decode(tf.constant(record_with({**sound, key: other})))


@each_case
def test_it_survives_saving_and_replacing(tmp_path, field, values):
    schema_with(field).save(tmp_path / "schema")
    loaded = ImageSchema.load(tmp_path / "schema")
    assert loaded == schema_with(field)
    assert field in dataclasses.replace(loaded, constraints="").fields


def test_the_released_attributes_rule_the_fields():
    schema = ImageSchema(key="x", label_key="y", extra_fields=[TextField("note")])
    changed = dataclasses.replace(schema, storage="encoded", classes=("a", "b"))
    assert (changed.image.storage, changed.label.classes) == ("encoded", ("a", "b"))
    assert list(changed.feature_kinds) == ["x", "y", "note"]


def test_the_parse_function_gives_the_extra_fields_too():
    schema = ImageSchema.of([PLAIN_IMAGE, LabelField("y"), NumberField("age")])
    record = record_with({**schema.label.encode(3), **NumberField("age").encode(-40)})
    exec(parse_function(schema), printed := {})
    assert [each.numpy().max() for each in printed["parse"](record)] == [0, 3, -40]


def test_a_role_needs_its_type():
    text = schema_with(TextField("note")).to_text().replace("role=text", "role=number")
    with pytest.raises(DataError, match="'note' needs the type INT or FLOAT"):
        ImageSchema.from_text(text)
