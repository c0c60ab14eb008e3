import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.slow
IMAGES, BOXES, HEIGHT, WIDTH = 10_000, 100_000, 240, 320
CONVERT = """
import re, sys
import apache_beam, ijson, pycocotools.mask
from pixelgate.sources import ConvertOptions, convert

def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) // 1024

imports = peak()
manifest = convert(sys.argv[1], sys.argv[2], ConvertOptions(task=sys.argv[3]))
print(sum(manifest.splits.values()), peak() - imports)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Polygons have 8 to 55 points, a few more than COCO's on average."""
    root, chance = tmp_path_factory.mktemp("coco"), np.random.default_rng(0)
    images, annotations = [], []
    for id_ in range(IMAGES):
        Image.new("RGB", (WIDTH, HEIGHT), (id_ % 100 * 2, id_ // 100 * 2, 0)).save(
            root / f"{id_:012}.jpg"
        )
        images.append({"id": id_, "file_name": f"{id_:012}.jpg", "height": HEIGHT, "width": WIDTH})
    for id_ in range(BOXES):
        angles = np.sort(chance.uniform(0, 2 * np.pi, chance.integers(8, 56)))
        points = (chance.uniform(50, 190, 2) + 40 * np.c_[np.cos(angles), np.sin(angles)]).round(2)
        annotations.append(
            {
                "id": id_,
                "image_id": int(chance.integers(IMAGES)),
                "category_id": id_ % 80 + 1,
                "bbox": [*points.min(0), *np.ptp(points, axis=0).round(2)],
                "segmentation": [points.ravel().tolist()],
                "iscrowd": 0,
            }
        )
    categories = [{"id": id_, "name": f"class {id_}"} for id_ in range(1, 81)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (root / "instances.json").write_text(json.dumps(document))
    return root


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_a_hundred_thousand_boxes_need_under_400_mb(source, tmp_path, task):
    command = [sys.executable, "-c", CONVERT, source, tmp_path / "out", task]
    images, megabytes = map(int, subprocess.check_output(command).split())
    print(task, megabytes)
    assert images == IMAGES
    assert megabytes < 400
