"""A `DataLoader` with torchvision's transforms on uint8 tensors, and a lasting worker a core."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.io import decode_image
from torchvision.transforms import v2

from benchmarks import sources, work
from benchmarks.contenders.pillow_crop import photo_crop


class _Images(Dataset):
    def __init__(self, pairs: Sequence[tuple[Any, int]], crop: Callable[[Any], Any]) -> None:
        self.pairs, self.crop = pairs, crop

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image, label = self.pairs[index]
        return self.crop(image), label


def _batches(images: _Images, crops: work.Crops) -> Iterator[Any]:
    torch.set_num_threads(1)  # The workers have the cores.
    cores = len(os.sched_getaffinity(0))
    loader = DataLoader(images, crops.batch_size, True, num_workers=cores, persistent_workers=True)
    while True:
        for pixels, labels in loader:
            yield pixels.float().div_(255).permute(0, 2, 3, 1), labels


def _crop(crops: work.Crops, padding: int | None = None) -> v2.Compose:
    return v2.Compose([v2.RandomCrop(crops.side, padding), v2.RandomHorizontalFlip()])


@work.reader(work.CIFAR)
def cifar(folder: str, crops: work.Crops) -> Any:
    pairs = [(torch.from_numpy(x).permute(2, 0, 1), label) for x, label in sources.cifar(folder)]
    return _batches(_Images(pairs, _crop(crops, work.CIFAR_PADDING)), crops)


@work.reader(work.PHOTOS)
def photos(folder: str, crops: work.Crops) -> Any:
    """Pillow can decode at half size, and torchvision cannot."""

    def crop(path: str) -> torch.Tensor:
        return torch.from_numpy(photo_crop(path, np.random.random(3))).permute(2, 0, 1)

    return _batches(_Images(sources.photos(folder), crop), crops)


@work.reader(work.SMALL_PHOTOS)
def small_photos(folder: str, crops: work.Crops) -> Any:
    pairs = [(decode_image(path), label) for path, label in sources.photos(folder)]
    return _batches(_Images(pairs, _crop(crops)), crops)
