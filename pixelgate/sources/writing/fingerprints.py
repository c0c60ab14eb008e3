"""What an image looks like, in a few bytes that do not depend on how it was saved."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash
from PIL import Image

from pixelgate.schemas.formats import encoded
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.pictures.kinds import Prepared

SIDE = 8  # Of a thumbnail's brightness. Its two planes of colour follow, in 2×2 values each.
THUMBNAIL_BYTES, PIXELS_BYTES = SIDE * SIDE + 8, 8
_MID_GREY, _USUAL_CONTRAST = 128, 40
_SKETCH_SIDE = 128


class Fingerprint(NamedTuple):
    thumbnail: bytes  # Nearly equal for re-saved and resized copies.
    pixels: bytes | None  # A hash of them. None for a JPEG that was decoded at a fraction.


class Sketch(NamedTuple):
    """An image that is small enough to wait for others, with which its thumbnail is made."""

    picture: np.ndarray  # uint8 HWC, of one channel or three.
    extent: tuple[float, float]  # The height and width of its real part.
    pixels: bytes | None


def sketch(prepared: Prepared) -> Sketch | None:
    payload, kind, pixels = prepared
    if pixels is None:
        return kind and sketch_of_payload(payload, kind)
    if kind is None or pixels.shape[:2] == kind.shape[:2]:
        return _of_pixels(pixels)
    # A JPEG is decoded in eighths of its size, and its last row and column are only partly real.
    height, width, _ = kind.shape
    scale = 8 * pixels.shape[1] // width / 8
    return _small(pixels, (height * scale, width * scale), None)


def sketch_of_payload(payload: bytes, kind: PayloadType) -> Sketch:
    if kind.format not in ("jpeg", "png"):
        return _of_pixels(np.frombuffer(payload, kind.dtype).reshape(kind.shape))
    with encoded.opened(payload) as image:
        is_plain = image.mode in ("L", "RGB") or image.mode.startswith("I")
        return _of_pixels(np.atleast_3d(np.asarray(image if is_plain else image.convert("RGB"))))


def fingerprints(looks: Sequence[Sketch | Fingerprint | None]) -> list[Fingerprint | None]:
    """Finishes the sketches, those of one size together."""
    done = [None if isinstance(look, Sketch) else look for look in looks]
    by_size = collections.defaultdict[Any, dict[int, Sketch]](dict)
    for row, look in enumerate(looks):
        if isinstance(look, Sketch):
            by_size[look.picture.shape, look.extent][row] = look
    for (_, extent), alike in by_size.items():
        thumbnails = _thumbnails(np.array([each.picture for each in alike.values()]), *extent)
        for (row, look), thumbnail in zip(alike.items(), thumbnails, strict=True):
            done[row] = Fingerprint(thumbnail, look.pixels)
    return done


def _of_pixels(pixels: np.ndarray) -> Sketch:
    """The sketch of an HWC array. A grey image equals its copy in three channels."""
    if pixels.shape[2] == 3 and _is_grey(pixels):
        pixels = pixels[..., :1]
    digest = xxhash.xxh3_128(f"{pixels.dtype.char}{pixels.shape}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):  # The range may not be known yet.
        grey = np.nan_to_num(pixels.mean(axis=2, keepdims=True, dtype=np.float64))
        grey = _MID_GREY + _USUAL_CONTRAST * (grey - grey.mean()) / (grey.std() or 1)
        pixels = grey.clip(0, 255).astype(np.uint8)
    return _small(pixels, (pixels.shape[0], pixels.shape[1]), digest.digest()[:PIXELS_BYTES])


def _is_grey(pixels: np.ndarray) -> bool:
    """Whether all channels are equal. One pixel settles it for nearly every colour image."""
    middle = pixels[len(pixels) // 2, 0].tolist()
    return len(set(middle)) == 1 and bool((pixels == pixels[..., :1]).all())


def _small(picture: np.ndarray, extent: tuple[float, float], digest: bytes | None) -> Sketch:
    if max(picture.shape) < _SKETCH_SIDE:
        return Sketch(picture, extent, digest)
    small = np.asarray(_resized(picture, (SIDE, SIDE), extent))
    return Sketch(np.atleast_3d(small), (SIDE, SIDE), digest)


def _thumbnails(pictures: np.ndarray, height: float, width: float) -> list[bytes]:
    """Resizes them one above another, and then side by side, so that none blurs into the next."""
    count, rows, columns, channels = pictures.shape
    tall = pictures.reshape(count * rows, columns, channels)
    narrow = np.asarray(_resized(tall, (len(tall), SIDE), (len(tall), width)))
    wide = narrow.reshape(count, rows, -1).swapaxes(0, 1).reshape(rows, count * SIDE, channels)
    small = _resized(wide, (SIDE, count * SIDE), (height, count * SIDE)).convert("YCbCr")
    brightness = np.asarray(small)[..., 0].reshape(SIDE, count, SIDE).swapaxes(0, 1)
    colour = np.asarray(small.reduce(SIDE // 2))[..., 1:].reshape(2, count, 2, 2)
    parts = brightness.reshape(count, -1), colour.transpose(1, 3, 0, 2).reshape(count, -1)
    return list(map(bytes, np.hstack(parts)))


def _resized(pixels: np.ndarray, size: Size, extent: tuple[float, float]) -> Image.Image:
    image = encoded.pillow_image(pixels)
    box = (0, 0, extent[1], extent[0])
    return image.resize(size[::-1], Image.Resampling.BILINEAR, box, reducing_gap=8)
