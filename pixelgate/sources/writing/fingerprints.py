"""What an image looks like, in a few bytes that do not depend on how it was saved."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixelgate.schemas.formats import encoded
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.pictures.kinds import Prepared

SIDE = 8  # Of a thumbnail's brightness. Its two planes of colour follow, in 2×2 values each.
THUMBNAIL_BYTES, PIXELS_BYTES = SIDE * SIDE + 8, 8
_MID_GREY, _USUAL_CONTRAST = 128, 40


class Fingerprint(NamedTuple):
    thumbnail: bytes  # Nearly equal for re-saved and resized copies.
    pixels: bytes | None  # A hash of them. None for a JPEG that was decoded at a fraction.


def fingerprint(prepared: Prepared) -> Fingerprint | None:
    payload, kind, pixels = prepared
    if pixels is None:
        return kind and of_payload(payload, kind)
    if kind is None or pixels.shape[:2] == kind.shape[:2]:
        return _of_pixels(pixels)
    # A JPEG is decoded in eighths of its size, and its last row and column are only partly real.
    height, width, _ = kind.shape
    scale = 8 * pixels.shape[1] // width / 8
    return Fingerprint(_thumbnail(pixels, (0, 0, width * scale, height * scale)), None)


def of_payload(payload: bytes, kind: PayloadType) -> Fingerprint:
    if kind.format not in ("jpeg", "png"):
        return _of_pixels(np.frombuffer(payload, kind.dtype).reshape(kind.shape))
    with encoded.opened(payload) as image:
        is_plain = image.mode in ("L", "RGB") or image.mode.startswith("I")
        return _of_pixels(np.atleast_3d(np.asarray(image if is_plain else image.convert("RGB"))))


def _of_pixels(pixels: np.ndarray) -> Fingerprint:
    """Of an HWC array. A grey image equals its copy in three channels."""
    if pixels.shape[2] == 3 and _is_grey(pixels):
        pixels = pixels[..., :1]
    digest = hashlib.sha256(f"{pixels.dtype.char}{pixels.shape}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):  # The range may not be known yet.
        grey = np.nan_to_num(pixels.mean(axis=2, keepdims=True, dtype=np.float64))
        grey = _MID_GREY + _USUAL_CONTRAST * (grey - grey.mean()) / (grey.std() or 1)
        pixels = grey.clip(0, 255).astype(np.uint8)
    return Fingerprint(_thumbnail(pixels), digest.digest()[:PIXELS_BYTES])


def _is_grey(pixels: np.ndarray) -> bool:
    """One pixel settles it for nearly every colour image."""
    middle = pixels[len(pixels) // 2, 0].tolist()
    return len(set(middle)) == 1 and bool((pixels == pixels[..., :1]).all())


def _thumbnail(pixels: np.ndarray, box: tuple[float, float, float, float] | None = None) -> bytes:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box, reducing_gap=8)
    small = small.convert("YCbCr")
    quarters = small.reduce(SIDE // 2).tobytes()
    return small.tobytes()[::3] + quarters[1::3] + quarters[2::3]
