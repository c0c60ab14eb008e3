"""The length of the input functions, and their division among workers."""

import collections
import json
import shutil
import subprocess
import sys
import textwrap

import pytest
import tensorflow as tf

from pixelgate import UsageError
from pixelgate.schemas import ImageSchema
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.datasets.shard_list import ShardContent, save_shard_list
from pixelgate.training import eval_input_fn, train_input_fn
from pixelgate.training.inputs.one_size import with_even_ending
from tests.deployment.servers import free_ports
from tests.support import FIXTURES, picture, read_dataset, write_records

COUNTS = (9, 1, 3)
TOTAL = sum(COUNTS)
SCHEMA = ImageSchema(
    key="image", shape=(12, 12, 3), label_key="label", classes=tuple(map(str, range(TOTAL)))
)
UNKNOWN, INFINITE = tf.data.UNKNOWN_CARDINALITY, tf.data.INFINITE_CARDINALITY


def write_shards(dataset, is_ours):
    """Shards of very different lengths. Each record's label is its position."""
    labels, shards = iter(range(TOTAL)), []
    for number, count in enumerate(COUNTS):
        records = [
            {"image": picture(n, 12, 12).tobytes(), "label": next(labels)} for n in range(count)
        ]
        shards.append(str(write_records(dataset / "Split-train" / f"part{number}", records)))
    if is_ours:
        Manifest(
            source_kind="test", splits={"train": TOTAL}, split_origins={}, classes=SCHEMA.classes,
            class_counts={}, found=TOTAL,
        ).save(str(dataset))  # fmt: skip
        save_shard_list(str(dataset), {shard: ShardContent.of(shard) for shard in shards})
    return shards


def labels_in(batches):
    return [int(label) for _, labels in batches.as_numpy_iterator() for label in labels]


def test_a_converted_dataset_has_the_length_that_it_states(shapes_dataset):
    data = shapes_dataset / "Split-eval", ImageSchema.load(shapes_dataset)
    count = len(read_dataset(shapes_dataset, "eval"))
    for batches, length in [
        (train_input_fn(*data, 7, 16, short_side=16, epochs=2), 2 * count // 7),
        (eval_input_fn(*data, 7, crop_size=16, short_side=16), -(-count // 7)),
        (eval_input_fn(*data, 1), count),
    ]:
        assert len(batches) == sum(1 for _ in batches) == length
    assert train_input_fn(*data, 7, 16, short_side=16).cardinality() == INFINITE
    assert eval_input_fn(*data, 7).cardinality() == UNKNOWN  # Its batches depend on the sizes.


def test_the_length_follows_the_files_that_were_picked_and_the_pixel_budget(tmp_path):
    shards = write_shards(tmp_path, is_ours=True)
    batches = eval_input_fn(shards[:2], SCHEMA, 8, pixel_budget=3 * 12 * 12)
    assert len(batches) == sum(1 for _ in batches) == 4


def test_no_length_is_stated_that_is_not_sure(tmp_path):
    foreign = write_shards(tmp_path / "foreign", is_ours=False)
    changed = write_shards(tmp_path / "changed", is_ours=True)
    assert eval_input_fn([changed[0], foreign[0]], SCHEMA, 4).cardinality() == UNKNOWN
    shutil.copy(changed[0], changed[1])
    batches = eval_input_fn(changed, SCHEMA, 4)
    assert batches.cardinality() == UNKNOWN and len(labels_in(batches)) == 21
    release_1 = FIXTURES / "dataset-v1-png"
    assert eval_input_fn(release_1, ImageSchema.load(release_1), 1).cardinality() == UNKNOWN


@pytest.mark.parametrize("is_ours", [True, False])
def test_every_record_goes_to_exactly_one_worker(tmp_path, is_ours):
    workers = len(COUNTS) + 1
    shards, trained, scored = write_shards(tmp_path, is_ours), [], []
    for number in range(workers):
        context = tf.distribute.InputContext(workers, number, workers)
        # Workers need agree on neither the seed nor the order of the files.
        files = shards[::-1] if number % 2 else shards
        crops = train_input_fn(files, SCHEMA, 1, 8, number, epochs=1, input_context=context)
        whole = eval_input_fn(files, SCHEMA, 1, input_context=context)
        trained.append(sorted(labels_in(crops)))
        scored.append(sorted(labels_in(whole)))
        length = len(scored[-1]) if is_ours else UNKNOWN
        assert crops.cardinality() == whole.cardinality() == length
    assert trained == scored
    assert sorted(label for share in scored for label in share) == list(range(TOTAL))
    assert max(map(len, scored)) - min(map(len, scored)) <= (1 if is_ours else len(COUNTS))


@pytest.mark.parametrize(
    ("count", "sizes"),
    [(3, [3]), (7, [4, 3]), (8, [8]), (9, [4, 5]), (12, [8, 4]), (19, [8, 4, 7])],
)
def test_the_last_batches_can_be_shared_by_devices(count, sizes):
    batches = with_even_ending(tf.data.Dataset.range(count), count, 8, lambda each: each.batch(8))
    found = [batch.tolist() for batch in batches.as_numpy_iterator()]
    assert (list(map(len, found)), len(batches)) == (sizes, len(sizes))
    assert [number for batch in found for number in batch] == list(range(count))


def test_a_worker_with_no_record_scores_nothing_and_cannot_train(tmp_path):
    one_record, first = write_shards(tmp_path, is_ours=True)[1], tf.distribute.InputContext(2, 0)
    assert labels_in(eval_input_fn(one_record, SCHEMA, 4, input_context=first)) == []
    with pytest.raises(UsageError, match="fewer records than the 2 input pipelines"):
        train_input_fn(one_record, SCHEMA, 1, 8, input_context=first)


WORKER = """
    import json, sys, tensorflow as tf
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    from pixelgate.schemas import ImageSchema
    from pixelgate.training import eval_input_fn, train_input_fn

    data = sys.argv[1] + "/Split-train", ImageSchema.load(sys.argv[2])
    own = tf.distribute.InputContext(2, strategy.cluster_resolver.task_id, 2)
    whole, by_function = (
        strategy.experimental_distribute_dataset, strategy.distribute_datasets_from_function
    )
    ways = {
        "train": whole(train_input_fn(*data, 2, 8, epochs=2)),
        "eval": whole(eval_input_fn(*data, 4, crop_size=12)),
        "divided twice": whole(eval_input_fn(*data, 4, crop_size=12, input_context=own)),
        "train by function": by_function(
            lambda context: train_input_fn(*data, 1, 8, epochs=2, input_context=context)
        ),
        "eval by function": by_function(
            lambda context: eval_input_fn(*data, 2, crop_size=12, input_context=context)
        ),
    }
    seen = {
        way: [int(n) for _, y in batches for n in strategy.experimental_local_results(y)[0]]
        for way, batches in ways.items()
    }
    print(json.dumps(seen))
"""


@pytest.mark.models
@pytest.mark.long
def test_two_real_workers_see_each_record_once_a_pass(tmp_path, monkeypatch):
    write_shards(tmp_path / "data", is_ours=True)
    SCHEMA.save(tmp_path / "schema.pbtxt")
    cluster, workers = {"worker": [f"127.0.0.1:{port}" for port in free_ports(2)]}, []
    command = [sys.executable, "-c", textwrap.dedent(WORKER), tmp_path / "data", tmp_path]
    try:
        for number in range(2):
            task = {"type": "worker", "index": number}
            monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
            workers.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        first, second = (json.loads(each.communicate(timeout=180)[0]) for each in workers)
    finally:
        for each in workers:
            each.kill()
    for way in first:
        assert first[way] and second[way]
        counts = collections.Counter(first[way] + second[way])
        assert counts == dict.fromkeys(range(TOTAL), 2 if "train" in way else 1), way
