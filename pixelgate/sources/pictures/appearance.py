"""What a viewer shows of an image: its first frame, upright, on white."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from pixelgate.schemas.formats import encoded, jpeg
from pixelgate.schemas.formats.samples import Samples, deep_samples
from pixelgate.schemas.pixels.ranges import nominal_range
from pixelgate.schemas.pixels.turns import NO_TURN, TURN_BY_ORIENTATION, Size, Turn

_PNG_BIT_DEPTH_AT = 24


def tensorflow_decodes_it(image: Image.Image, header: encoded.Header) -> bool:
    """To the colours that a viewer shows, though perhaps not upright."""
    return (
        header.format in ("jpeg", "png")
        and not header.tensorflow_cannot_read
        and image.mode != "CMYK"
        and not image.has_transparency_data
    )


def as_shown(image: Image.Image, content: bytes) -> Samples:
    """The pixels as grey or RGB."""
    image.load()  # First, since Pillow turns a TIFF itself while loading.
    turn = turn_of(image)
    if image.format == "PNG" and image.mode != "P" and "transparency" in image.info:
        image = _colour_key_on_white(image, content)
    elif image.has_transparency_data:
        image = on_white(image)
    samples = deep_samples(image)
    if not samples:
        pixels = np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))
        samples = Samples(np.atleast_3d(pixels), nominal_range("uint8"))
    return samples._replace(pixels=turn.of_pixels(samples.pixels))


def as_stored(content: bytes) -> tuple[Size, Turn]:
    """The size of a file's pixels as they lie in it, and the turn that sets them upright."""
    if encoded.sniff_format(content) == "jpeg" and jpeg.is_bare(content):
        return encoded.read_header(content).shape[:2], NO_TURN
    with encoded.opened(content) as image:
        turn, size = turn_of(image), (image.height, image.width)
        return turn.of_size(size) if image.format == "TIFF" else size, turn  # Pillow turned that.


def on_white(image: Image.Image) -> Image.Image:
    mode = "L" if image.mode in ("L", "LA") else "RGB"
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert(mode)


def turn_of(image: Image.Image) -> Turn:
    """What the image's EXIF orientation asks for.

    ImageOps.exif_transpose must decode an image to say whether it turns it. It also rewrites the
    EXIF block, and so raises on a photo with one mistyped tag that viewers show.
    """
    # Viewers show a picture whose EXIF block is broken, as it is stored.
    with contextlib.suppress(Exception):
        return TURN_BY_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1), NO_TURN)
    return NO_TURN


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
