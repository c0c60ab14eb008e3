"""Reads the benchmark's sources for the peers and the checks, with nothing of pixelgate."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

CELL_KINDS = ("Platelets", "RBC", "WBC")


def cifar_batches(folder: str) -> list[Path]:
    return sorted(Path(folder).glob("*_batch*"))


def cifar_images(batch: Path) -> Iterator[tuple[np.ndarray, int]]:
    fields = pickle.loads(batch.read_bytes(), encoding="latin-1")
    images = np.stack(list(fields["data"].reshape(-1, 3, 32, 32).swapaxes(0, 1)), axis=-1)
    return zip(images, fields["labels"], strict=True)


def cifar(folder: str) -> Iterator[tuple[np.ndarray, int]]:
    return (each for batch in cifar_batches(folder) for each in cifar_images(batch))


def photos(folder: str) -> list[tuple[str, int]]:
    """The paths in class folders, with the number of each one's class."""
    classes = sorted(Path(folder).iterdir())
    return [
        (str(path), label)
        for label, each in enumerate(classes)
        for path in sorted(each.rglob("*.jpg"))
    ]


def masked(folder: str) -> list[tuple[str, str]]:
    paths = sorted(Path(folder, "images").iterdir())
    return [(str(path), f"{folder}/masks/{path.stem}.png") for path in paths]


def boxed(folder: str) -> Iterator[tuple[str, list[tuple[float, ...]], list[int]]]:
    """Each image with its relative boxes and their classes. A box with no area is left out."""
    for path in sorted(Path(folder, "images").iterdir()):
        root = ElementTree.parse(f"{folder}/annotations/{path.stem}.xml").getroot()
        sides = [float(root.findtext(f"size/{name}")) for name in ("height", "width")] * 2
        boxes, labels = [], []
        for each in root.iter("object"):
            edges = [float(each.findtext(f"bndbox/{x}")) for x in ("ymin", "xmin", "ymax", "xmax")]
            if edges[0] < edges[2] and edges[1] < edges[3]:
                boxes.append(tuple(np.divide(edges, sides)))
                labels.append(CELL_KINDS.index(each.findtext("name")))
        yield str(path), boxes, labels
