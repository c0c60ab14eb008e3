"""Never regenerate these fixtures: they stand for what users have stored.

Each has the images 0 and 1 in train, and 2 and 3 in eval.
"""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from pixelgate.schemas import ImageSchema, check_records, open_dataset
from pixelgate.training import eval_input_fn
from tests.support import FIXTURES, ROOT

RELEASE_1 = "fd37257"
RAMP = np.arange(4 * 6 * 3).reshape(4, 6, 3)
WHOLE, LEFT = [0, 0, 1, 1], [0.25, 0, 0.75, 0.5]


def mask(number):
    ids = (np.arange(24).reshape(4, 6) + number) % 3
    ids[0, 0] = 255
    return ids


STORED = {
    "classify": (("dark", "light"), [0, 1, 0, 1]),
    "multilabel": (("a", "b", "c"), [[1, 1, 0], [0, 0, 1], [0, 0, 0], [1, 0, 1]]),
    "regress": ((), [0.5, -1.25, 3, 1000.75]),
    "segment": (("sky", "road", "car"), [mask(number) for number in range(4)]),
    "detect": (
        ("dog", "cat"),
        [
            {"boxes": [WHOLE], "labels": [1]},
            {"boxes": [LEFT], "labels": [0]},
            {"boxes": np.zeros((0, 4)), "labels": []},
            {"boxes": [WHOLE, LEFT], "labels": [1, 0]},
        ],
    ),
}

IN_RELEASE_1 = """
import sys
from pixelgate.cli import main
for dataset in sys.argv[1:]:
    main(["convert", dataset, "out"])
    main(["check", dataset, "--schema", f"{dataset}/schema.pbtxt"])
    main(["train", dataset, "out"])
"""


def examples(dataset):
    both = [*open_dataset(dataset, "train"), *open_dataset(dataset, "eval")]
    return sorted(both, key=lambda each: each["filename"])


@pytest.mark.parametrize("task", STORED)
def test_it_always_opens(task):
    dataset, (classes, targets) = FIXTURES / f"dataset-v2-{task}", STORED[task]
    schema = ImageSchema.load(dataset / "schema.pbtxt")
    assert (schema.task, schema.classes, schema.format_version) == (task, classes, 2)
    assert check_records(dataset, schema).ok
    for number, (example, target) in enumerate(zip(examples(dataset), targets, strict=True)):
        np.testing.assert_array_equal(example["image"], RAMP + 50 * number)
        found = example["target"]
        np.testing.assert_equal(
            {k: found[k] for k in target} if task == "detect" else found, target
        )

    ((images, batch),) = eval_input_fn(dataset / "Split-eval", schema, 8)
    np.testing.assert_allclose(images * 255, [RAMP + 100, RAMP + 150], atol=0.01)
    np.testing.assert_equal(tf.nest.map_structure(lambda each: each[1].numpy(), batch), targets[3])


def test_its_kept_columns_always_open():
    np.testing.assert_equal(
        [each["meta"] for each in examples(FIXTURES / "dataset-v2-classify")],
        [
            {"site": "north", "age": 31, "dose": 0.5},
            {"site": "Süd", "age": 45, "dose": np.nan},
            {"site": "north", "age": 8, "dose": 1.25},
            {"site": "", "age": 60, "dose": 2},
        ],
    )


def test_release_1_refuses_it_by_name(tmp_path):
    archive = subprocess.run(
        ["git", "archive", RELEASE_1, "pixelgate"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"needs the commit {RELEASE_1} in git's history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)
    datasets = [FIXTURES / f"dataset-v2-{task}" for task in STORED]
    command = [sys.executable, "-c", IN_RELEASE_1, *datasets]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert printed.count("has format version 2, which is newer") == 3 * len(datasets)
