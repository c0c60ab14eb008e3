"""The quickest crop of a JPEG in Pillow, which the PyTorch and Grain contenders share."""

from __future__ import annotations

from typing import IO

import numpy as np
from PIL import Image

from benchmarks import work


def photo_crop(file: str | IO[bytes], draws: np.ndarray) -> np.ndarray:
    """`draws` are three numbers from 0 to 1. The photo is decoded at half size."""
    crops, image = work.PHOTOS, Image.open(file)
    image.draft("RGB", (crops.short_side,) * 2)
    side = min(image.size) * crops.side / crops.short_side
    left, top = draws[:2] * np.subtract(image.size, side)
    crop = image.resize((crops.side,) * 2, Image.BILINEAR, (left, top, left + side, top + side))
    return np.array(crop.transpose(Image.FLIP_LEFT_RIGHT) if draws[2] < 0.5 else crop)
