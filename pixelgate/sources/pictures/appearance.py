"""What a viewer shows of an image: its first frame, upright, on white."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from pixelgate.schemas.formats import encoded
from pixelgate.schemas.formats.samples import Samples, deep_samples
from pixelgate.schemas.pixels.ranges import nominal_range

# ImageOps.exif_transpose has the same table, but must decode an image to say whether it turns it.
# It also rewrites the EXIF block, and so raises on a photo with one mistyped tag that viewers show.
_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PNG_BIT_DEPTH_AT = 24


def tensorflow_shows_it(image: Image.Image, header: encoded.Header) -> bool:
    return (
        header.format in ("jpeg", "png")
        and not header.tensorflow_cannot_read
        and image.mode != "CMYK"
        and not image.has_transparency_data
        and _transposition(image) is None
    )


def as_shown(image: Image.Image, content: bytes) -> Samples:
    """The pixels as grey or RGB."""
    image.load()  # First, since Pillow turns a TIFF itself while loading.
    transposition = _transposition(image)
    if image.format == "PNG" and image.mode != "P" and "transparency" in image.info:
        image = _colour_key_on_white(image, content)
    elif image.has_transparency_data:
        image = on_white(image)
    if transposition is not None:
        image = image.transpose(transposition)
    if samples := deep_samples(image):
        return samples
    pixels = np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))
    return Samples(np.atleast_3d(pixels), nominal_range("uint8"))


def on_white(image: Image.Image) -> Image.Image:
    mode = "L" if image.mode in ("L", "LA") else "RGB"
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert(mode)


def _transposition(image: Image.Image) -> Image.Transpose | None:
    # Viewers show a picture whose EXIF block is broken, as it is stored.
    with contextlib.suppress(Exception):
        return _BY_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _colour_key_on_white(image: Image.Image, content: bytes) -> Image.Image:
    """Pillow compares a PNG's transparent colour with pixels of another bit depth."""
    bits = content[_PNG_BIT_DEPTH_AT]
    pixels = np.array(image.convert("L") if image.mode == "1" else image)
    key = np.array(image.info["transparency"])
    samples: Any = pixels
    if bits < 8:
        key = key.clip(0, 2**bits - 1) * (255 // (2**bits - 1))
    elif bits == 16 and image.mode == "RGB":
        with encoded.opened(content) as low_bytes:
            low_bytes.tile = [tile._replace(args="RGB;16L") for tile in low_bytes.tile]  # type: ignore[attr-defined]
            samples = pixels.astype(np.uint16) << 8 | np.asarray(low_bytes)
    pixels[(np.atleast_3d(samples) == key).all(axis=-1)] = np.iinfo(pixels.dtype).max
    return Image.fromarray(pixels)
