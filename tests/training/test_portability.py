"""The input functions hold no Python, so they can be checkpointed and run by another process."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from pixelgate.schemas import ImageSchema, make_decoder
from pixelgate.schemas.fields import NumberField
from pixelgate.schemas.records.protos import serialize_example
from pixelgate.schemas.storage import STORAGES
from pixelgate.training import eval_input_fn, train_input_fn
from tests.support import picture, write_records
from tests.training.every_task import TARGETS, write_dataset
from tests.training.small_datasets import SCHEMA, make_dataset

service = tf.data.experimental.service


@pytest.fixture(scope="module")
def served():
    """Sends a dataset through a tf.data service on this machine."""
    dispatcher = service.DispatchServer()
    config = service.WorkerConfig(dispatcher.target.split("://")[1], heartbeat_interval_ms=100)
    worker = service.WorkerServer(config)
    yield lambda dataset: dataset.apply(
        service.distribute(service.ShardingPolicy.OFF, dispatcher.target)
    )
    for server in (worker, dispatcher):
        server.stop()


def operations(dataset):
    """A service in this process would run a callback too, so the graph itself is searched."""
    serialized = tf.raw_ops.DatasetToGraphV2(input_dataset=dataset._variant_tensor)
    graph = tf.compat.v1.GraphDef.FromString(serialized.numpy())
    bodies = (function.node_def for function in graph.library.function)
    return {node.op for node in itertools.chain(graph.node, *bodies)}


def as_arrays(batches):
    return [tf.nest.map_structure(np.asarray, batch) for batch in batches]


def assert_resumes(dataset, folder):
    iterator = iter(dataset)
    next(iterator)
    saved = tf.train.Checkpoint(iterator=iterator).write(str(folder / "checkpoint"))
    rest, restored = as_arrays(iterator), iter(dataset)
    tf.train.Checkpoint(iterator=restored).read(saved).assert_consumed()
    assert rest
    np.testing.assert_equal(as_arrays(restored), rest)


def assert_portable(dataset, served, folder):
    used = operations(dataset)
    assert "Assert" in used and not any("PyFunc" in name for name in used)
    remote = as_arrays(served(dataset))
    np.testing.assert_equal(remote, as_arrays(dataset))
    assert_resumes(dataset, folder)


def test_photos_are_checkpointed_and_served(shapes_dataset, served, tmp_path):
    data = shapes_dataset / "Split-eval", ImageSchema.load(shapes_dataset)
    assert_portable(train_input_fn(*data, 4, 16, short_side=20, epochs=2), served, tmp_path)
    assert_portable(eval_input_fn(*data, 4), served, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("task", TARGETS)
def test_every_task_is(task, served, tmp_path):
    data = write_dataset(tmp_path / "out", task)
    for dataset in (
        train_input_fn(*data, 4, 12, epochs=1, meta=True),
        train_input_fn(*data, 4, 12, scale_jitter=0.1, epochs=1),
        eval_input_fn(*data, 4, meta=True),
        eval_input_fn(*data, 4, crop_size=12),
    ):
        assert_portable(dataset, served, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("storage", [*STORAGES, "base64"])
def test_every_storage_form_is(storage, served, tmp_path):
    name = "raw" if storage == "base64" else storage
    dtype = "float32" if "float32" in STORAGES[name].dtypes else STORAGES[name].dtypes[0]
    schema = ImageSchema(
        key="image", storage=name, dtype=dtype, base64=storage == "base64", shape=(None, None, 3),
        shape_keys=("h", "w", None), value_range=(0, 255), extra_fields=[NumberField("n")],
    )  # fmt: skip
    records = [
        {**schema.image.encode(picture(n, 16, 16 + n % 2).astype(dtype)), **number.encode(n)}
        for n in range(6)
        for number in schema.extra_fields
    ]
    path = write_records(tmp_path / "records", map(serialize_example, records), "GZIP")
    assert_portable(train_input_fn(path, schema, 2, 12, epochs=1), served, tmp_path)
    assert_portable(eval_input_fn(path, schema, 2), served, tmp_path)


def test_the_decoder_is_checkpointed_and_a_portable_one_is_served(served, tmp_path):
    records = tf.data.TFRecordDataset(str(make_dataset(tmp_path) / "Split-eval" / "records"))
    assert_resumes(records.map(make_decoder(SCHEMA)), tmp_path)
    assert_portable(records.map(make_decoder(SCHEMA, portable=True)), served, tmp_path)


def test_a_bad_record_is_explained_through_the_service(served, tmp_path):
    records = make_dataset(tmp_path, eval={"label": 7}) / "Split-eval"
    words = "label-out-of-range: .* is 7, but the 2 classes have the ids 0 to 1.* Fix: "
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        list(served(eval_input_fn(records, SCHEMA, 4)))
