"""A small dataset of each task, with two kept columns, in which example n is known by its `n`."""

import apache_beam as beam
import numpy as np

from pixelgate.core.beam import new_pipeline
from pixelgate.schemas import ImageSchema
from pixelgate.sources import ConvertOptions, WriteDataset
from tests.support import picture

COUNT = 12
_BOXES = np.float32([[0, 0, 1, 1], [0.25, 0.5, 0.75, 0.9375]])
# The target of example n, given its height and width, as the input functions should give it.
TARGETS = {
    "classify": lambda n, size: np.int64(n % 3),
    "multilabel": lambda n, size: np.float32([n % 2, n % 3 == 0, n % 4 == 1]),
    "regress": lambda n, size: np.float32(n - 1.5),
    "segment": lambda n, size: np.random.default_rng(n).integers(3, size=size, dtype=np.int32),
    "detect": lambda n, size: {"boxes": _BOXES[: n % 3], "labels": np.int64([2, 0][: n % 3])},
}


def write_dataset(out, task, sizes=((16, 16),)):
    elements = [
        {
            "image": picture(n, *sizes[n % len(sizes)]),
            "target": TARGETS[task](n, sizes[n % len(sizes)]),
            "filename": f"{n:02}",
            "split": "train" if n < COUNT * 2 // 3 else "eval",
            "meta": {"n": n, "site": "ab"[n % 2]},
        }
        for n in range(COUNT)
    ]
    classes = () if task == "regress" else ("a", "b", "c")
    with new_pipeline(()) as pipeline:
        writing = WriteDataset(out, ConvertOptions(task=task, storage="raw"), classes=classes)
        _ = pipeline | beam.Create(elements) | writing
    return out, ImageSchema.load(out)
