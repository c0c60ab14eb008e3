"""Makes an image of an array that comes with no description."""

from __future__ import annotations

import numpy as np
from PIL import Image

from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.sources.pictures import appearance

_GREY_OR_RGB, _WITH_ALPHA = (1, 3), (2, 4)  # Numbers of channels.


def as_hwc(array: np.ndarray) -> np.ndarray:
    """Numbers in this machine's byte order. Raises DamagedImageError."""
    if array.dtype.kind not in "biuf":
        raise DamagedImageError(f"is an array of {array.dtype}, not of real numbers")
    if array.ndim not in (2, 3) or not array.size:
        raise DamagedImageError(
            f"has the shape {array.shape}, not (height, width) or (height, width, channels)"
        )
    pixels = np.atleast_3d(array)
    height, _, channels = pixels.shape
    if height in _GREY_OR_RGB and channels > max(_WITH_ALPHA):
        raise DamagedImageError(
            f"has the shape {array.shape}, with its channels first; use transpose(1, 2, 0)"
        )
    if pixels.dtype == bool:
        return pixels * np.uint8(255)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def without_alpha(pixels: np.ndarray) -> np.ndarray:
    """Puts transparent pixels on white. Raises DamagedImageError for other extra channels."""
    channels = pixels.shape[2]
    if pixels.dtype != np.uint8 or channels not in _WITH_ALPHA:
        raise DamagedImageError(f"has {channels} channels, which need --storage raw")
    return np.atleast_3d(np.asarray(appearance.on_white(Image.fromarray(pixels))))
