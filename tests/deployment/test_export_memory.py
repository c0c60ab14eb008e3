import subprocess
import sys

import numpy as np
import pytest

from pixelgate.sources import convert
from pixelgate.sources.exporting import DATASET_FORMATS

pytestmark = pytest.mark.memory
EXPORT = """
import re, sys
from pixelgate.sources.exporting import export_dataset

export_dataset(*sys.argv[1:])
print(int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """Of 20,000 and of 100,000 boxes."""
    root, chance = tmp_path_factory.mktemp("boxes"), np.random.default_rng(0)

    def example():
        corners = chance.uniform(0, 0.4, (10, 4)) + np.array([0, 0, 0.5, 0.5])
        target = {"boxes": corners, "labels": chance.integers(80, size=10)}
        return {"image": chance.integers(256, size=(16, 16, 3), dtype=np.uint8), "target": target}

    for images in (2_000, 10_000):
        convert((example() for _ in range(images)), root / str(images))
    return root / "2000", root / "10000"


@pytest.mark.parametrize(
    "name", [name for name, x in DATASET_FORMATS.items() if "detect" in x.tasks]
)
def test_five_times_the_boxes_need_no_more_memory(datasets, tmp_path, name):
    few, many = (
        int(subprocess.check_output([sys.executable, "-c", EXPORT, x, tmp_path / x.name, name]))
        for x in datasets
    )
    print(name, few, many)
    assert many < few + 20
