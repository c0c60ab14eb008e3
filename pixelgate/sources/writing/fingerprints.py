"""What an image looks like, in a few bytes that do not depend on how it was saved."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixelgate.schemas.formats import encoded
from pixelgate.schemas.writer import PayloadType

SIDE = 8  # Of a thumbnail's brightness. Its two planes of colour follow, in 2×2 values each.
THUMBNAIL_BYTES, PIXELS_BYTES = SIDE * SIDE + 8, 8
_LEAST_DECODED_SIDE = 4 * SIDE
_MID_GREY, _USUAL_CONTRAST = 128, 40


class Fingerprint(NamedTuple):
    thumbnail: bytes  # Nearly equal for re-saved and resized copies.
    pixels: bytes | None  # A hash of them. None for a JPEG that was decoded at a fraction.


def fingerprint(payload: bytes, payload_type: PayloadType, whole: bool = False) -> Fingerprint:
    """With `whole`, even a large JPEG is decoded in full, so that its pixels are known."""
    height, width, _ = payload_type.shape
    if payload_type.format not in ("jpeg", "png"):
        return of_pixels(np.frombuffer(payload, payload_type.dtype).reshape(payload_type.shape))
    with encoded.opened(payload) as image:
        drafted = None if whole else image.draft(None, (_LEAST_DECODED_SIDE,) * 2)
        if drafted and image.size != (width, height):
            return Fingerprint(_thumbnail(image, drafted[1]), None)
        is_plain = image.mode in ("L", "RGB") or image.mode.startswith("I")
        return of_pixels(np.atleast_3d(image if is_plain else image.convert("RGB")))


def _is_grey(pixels: np.ndarray) -> bool:
    """The first row settles it for nearly every colour image."""
    return all((part == part[..., :1]).all() for part in (pixels[0], pixels))


def of_pixels(pixels: np.ndarray) -> Fingerprint:
    """Of an HWC array. A grey image equals its copy in three channels."""
    if pixels.shape[2] == 3 and _is_grey(pixels):
        pixels = pixels[..., :1]
    digest = hashlib.sha256(f"{pixels.dtype}{pixels.shape}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):  # The range may not be known yet.
        grey = np.nan_to_num(pixels.mean(axis=2, keepdims=True, dtype=np.float32))
        grey = _MID_GREY + _USUAL_CONTRAST * (grey - grey.mean()) / (grey.std() or 1)
        pixels = grey.clip(0, 255).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return Fingerprint(_thumbnail(image), digest.digest()[:PIXELS_BYTES])


def _thumbnail(image: Image.Image, box: tuple[float, float, float, float] | None = None) -> bytes:
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box, reducing_gap=8).convert(
        "YCbCr"
    )
    quarters = small.reduce(SIDE // 2).tobytes()
    return small.tobytes()[::3] + quarters[1::3] + quarters[2::3]
