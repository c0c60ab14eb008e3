"""Recognises encoded images by content, reads their headers, and proves them undamaged."""

from __future__ import annotations

import contextlib
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixelgate.schemas.formats import jpeg, pillow_readers, png

_TENSORFLOW_FORMATS = ("jpeg", "png", "gif", "bmp")
MAX_PIXELS = 500_000_000  # Medium-format cameras reach 400 million by shifting their sensor.
TENSORFLOW_MAX_PIXELS = 2**29 // 3  # Its decoders refuse a larger colour image.
_MAX_SIDE = 1_000_000  # Its PNG decoder refuses a longer one, and any image may become a PNG.
GIT_LFS_POINTER = b"version https://git-lfs"  # What a clone has in place of an unfetched file.

_SIGNATURES = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff[\xc0-\xff])"
    rb"|(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<gif>GIF8[79]a)"
    rb"|(?P<bmp>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0)"
    rb"|(?P<webp>RIFF.{4}WEBP)"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<ppm>P[1-6]\s+(?:#|\d+\s+\d))"
    rb"|(?P<avif>.{4}ftyp(?:avi[fs]|m[is]f1.{4,16}avif))"
    rb"|(?P<heic>.{4}ftyp(?:he[iv][cxms]|m[is]f1))",
    re.DOTALL,
)
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # By colour type.
_CHANNELS = {"L": 1, "I": 1, "I;16": 1, "I;16B": 1, "F": 1, "RGBA": 4}  # By Pillow's mode.
_OVERSIZED_JPEG = f"a colour JPEG of more than {TENSORFLOW_MAX_PIXELS // 10**6} million pixels"
_DECODABLE_JPEGS = (None, jpeg.LOSSLESS, _OVERSIZED_JPEG)
_OS2_HEADER_SIZE = 12
_UNCOMPRESSED, _BIT_FIELDS = 0, 3
_BGR_MASKS = struct.pack("<3I", 0xFF0000, 0xFF00, 0xFF)
_MASKS_START = 54


class DamagedImageError(ValueError):
    """Its message completes the sentence "The image ..."."""


class AmbiguousImageError(DamagedImageError):
    """The image is sound, but a flag that the message names must say what is meant."""


class Header(NamedTuple):
    format: str
    shape: tuple[int, int, int]  # As TensorFlow decodes it.
    dtype: str = "uint8"
    # What the file is, such as "a palette BMP", where TensorFlow would fail on it or misread it.
    tensorflow_cannot_read: str | None = None

    @property
    def is_lossless_jpeg(self) -> bool:
        return self.tensorflow_cannot_read == jpeg.LOSSLESS

    @property
    def is_decodable(self) -> bool:
        """Whether pixelgate has a decoder for it. Of the rare JPEGs, Pillow reads one kind."""
        return self.format != "jpeg" or self.tensorflow_cannot_read in _DECODABLE_JPEGS


def pillow_image(pixels: np.ndarray) -> Image.Image:
    """Height × width × channels as Pillow's image. Pillow takes grey only without its channel."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def sniff_format(content: bytes) -> str | None:
    match = _SIGNATURES.match(content)
    return match.lastgroup if match else None


def read_header(content: bytes) -> Header:
    """Reads an image's shape without decoding it."""
    image_format = _known_format(content)
    if image_format == "png" and content[12:16] == b"IHDR" and len(content) > 25:
        width, height, bits, colour_type = struct.unpack_from(">IIBB", content, 16)
        channels = _PNG_CHANNELS.get(colour_type, 3)
        return Header("png", (height, width, channels), "uint16" if bits == 16 else "uint8")
    if image_format == "jpeg":
        return _jpeg_header(content)
    with opened(content) as image:
        channels = 3 if image_format == "gif" else _CHANNELS.get(image.mode, 3)
        header = Header(image_format, (image.height, image.width, channels))
        if image_format == "bmp":
            kind = _rare_bmp_kind(content, is_grey=image.mode == "L")
            return header._replace(tensorflow_cannot_read=kind)
    if image_format in _TENSORFLOW_FORMATS:
        return header
    article = "an" if image_format == "avif" else "a"
    return header._replace(tensorflow_cannot_read=f"{article} {image_format.upper()} file")


def find_header(content: bytes) -> Header | None:
    """As `read_header`, but gives None for bytes that are damaged or no image."""
    try:
        return read_header(content)
    except DamagedImageError:
        return None


def is_scalable(content: bytes) -> bool:
    """Whether libjpeg can decode it at a fraction of its size, which is many times as fast."""
    return sniff_format(content) == "jpeg" and not read_header(content).tensorflow_cannot_read


def _known_format(content: bytes) -> str:
    image_format = sniff_format(content)
    if image_format is None:
        raise DamagedImageError("is in no known image format")
    return image_format


def _jpeg_header(content: bytes) -> Header:
    frame = jpeg.read_frame(content)
    if frame is None or 0 in frame.shape:
        raise DamagedImageError("has a damaged JPEG header")
    if not (frame.rare_kind or jpeg.has_usual_header(content)):
        with opened(content):
            pass  # Pillow raises if the header is damaged, and not merely unusual.
    height, width, channels = frame.shape
    is_oversized = channels == 3 and height * width > TENSORFLOW_MAX_PIXELS
    kind = frame.rare_kind or (_OVERSIZED_JPEG if is_oversized else None)
    return Header("jpeg", frame.shape, tensorflow_cannot_read=kind)


def verify(content: bytes) -> Header:
    """Decodes the whole image if there is a decoder for it. Raises DamagedImageError."""
    header = read_header(content)
    require_within(header.shape[0], header.shape[1], MAX_PIXELS)
    if header.is_decodable and not is_proven_sound(content, header):
        with opened(content) as image:
            image.load()
    return header


def is_proven_sound(content: bytes, header: Header) -> bool:
    """Whether Pillow need not load the file too. Raises for damage that Pillow overlooks."""
    return strict_preview(content, header) is not None


def strict_preview(
    content: bytes, header: Header, least_side: int | None = None
) -> np.ndarray | None:
    """As `is_proven_sound`, but gives the small picture that the proof decoded, or None."""
    if header.format == "png" and (damage := png.find_damage(content)):
        raise DamagedImageError(f"is damaged ({damage})")
    if header.format != "jpeg":
        return None
    try:
        return jpeg.decode_strictly(content, header.is_lossless_jpeg, least_side)
    except (ValueError, KeyError) as complaint:
        if jpeg.means_damage(str(complaint), content):
            raise DamagedImageError(f"is damaged ({complaint})") from None
        return None


def require_within(height: int, width: int, max_pixels: int) -> None:
    if height * width > max_pixels:
        raise DamagedImageError(
            f"has {height:,}×{width:,} pixels, past the limit of {max_pixels:,} (--max-pixels)"
        )
    if max(height, width) > _MAX_SIDE:
        raise DamagedImageError(
            f"has {height:,}×{width:,} pixels, but TensorFlow decodes no side longer than "
            f"{_MAX_SIDE:,}; cut it into parts"
        )


@contextlib.contextmanager
def opened(content: bytes) -> Iterator[Image.Image]:
    with failures_as_damage(), _open(content) as image:
        yield image


@contextlib.contextmanager
def failures_as_damage() -> Iterator[None]:
    """Turns Pillow's many failures into DamagedImageError."""
    try:
        yield
    except (DamagedImageError, MemoryError):
        raise
    except Exception as error:
        raise DamagedImageError(f"is damaged ({error})") from None


def _open(content: bytes) -> Image.Image:
    image_format = _known_format(content)
    try:
        return pillow_readers.open_image(content, image_format)
    except ImportError:
        raise DamagedImageError("is HEIC, which needs the extra pixelgate[heic]") from None
    except SyntaxError as error:
        if str(error) == "unknown pixel mode":
            raise DamagedImageError(
                "is a TIFF with samples that Pillow cannot read, such as 64-bit, float colour or "
                "multispectral ones; save it as grey of up to 32 bits, or colour of up to 16"
            ) from None
        raise DamagedImageError(f"has a damaged {image_format.upper()} header") from None


def _rare_bmp_kind(content: bytes, is_grey: bool) -> str | None:
    """Names a BMP that is not plain rows of grey, BGR or BGRA bytes, which TensorFlow assumes.

    `is_grey` says that its palette maps each byte to the grey of the same value.
    """
    start, header_size = struct.unpack_from("<II", content, 10)
    if header_size == _OS2_HEADER_SIZE:
        return "an OS/2 BMP"
    width, height, bits, compression = struct.unpack_from("<ii2xHI", content, 18)
    if compression not in (_UNCOMPRESSED, _BIT_FIELDS):
        return "a compressed BMP"
    if bits not in (8, 24, 32):
        return f"a {bits}-bit BMP"
    if bits == 8 and not is_grey:
        return "a palette BMP"
    if compression == _BIT_FIELDS and not content.startswith(_BGR_MASKS, _MASKS_START):
        return "a BMP with its channels in an unusual order"
    row_size = (width * bits + 31) // 32 * 4
    if len(content) != start + row_size * abs(height):
        return "a BMP that does not end with its last row"
    return None
