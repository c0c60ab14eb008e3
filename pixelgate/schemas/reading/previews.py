"""A record's image at a modest size, for people and for measures that need no more."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image

from pixelgate.schemas.formats import encoded
from pixelgate.schemas.pixels.ranges import nominal_range
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema


class ImagePreview(NamedTuple):
    size: tuple[int, int]  # The height and width that it is stored at.
    pixels: np.ndarray  # Float32 HWC, with the nominal range as 0 to 1.


def resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resized pixels. It goes plane by plane, as Pillow knows few kinds of several channels."""
    if pixels.shape[:2] == (height, width):
        return pixels.astype(np.float32)
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in pixels.transpose(2, 0, 1))
    scaled = (each.resize((width, height), Image.Resampling.BICUBIC) for each in planes)
    return np.dstack(list(map(np.asarray, scaled)))


def image_preview(schema: ImageSchema, features: Features, longest_side: int) -> ImagePreview:
    """A record's image at a small size. Raises ValueError if it does not fit the schema."""
    content = schema.image.content(features)
    if (
        schema.image.stored.is_compressed
        and isinstance(content, bytes)
        and encoded.is_scalable(content)
    ):
        with encoded.opened(content) as image:
            size = image.height, image.width
            image.draft(None, (longest_side, longest_side))
            pixels = np.atleast_3d(
                np.asarray(image.convert("L" if schema.channels == 1 else "RGB"))
            )
        low, high = nominal_range("uint8")
    else:
        pixels = schema.image.read(features)
        size, (low, high) = (pixels.shape[0], pixels.shape[1]), schema.value_range or (0, 1)
    scale = min(1, longest_side / max(size))
    height, width = (max(1, round(side * scale)) for side in size)
    return ImagePreview(size, (resized(pixels, height, width) - low) / (high - low))


def as_rgb_bytes(pixels: np.ndarray) -> np.ndarray:
    """RGB bytes of any channels in [0, 1]. Values outside that are stretched to fit."""
    if pixels.dtype == np.uint8:
        return pixels
    colour = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]]
    colour = np.nan_to_num(colour, posinf=0, neginf=0)
    low, high = min(0, colour.min()), max(1, colour.max())
    return np.rint((colour - low) * (255 / (high - low))).astype(np.uint8)
