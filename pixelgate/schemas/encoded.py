"""Recognises encoded images by content, reads their headers, and proves them undamaged."""

from __future__ import annotations

import contextlib
import io
import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import simplejpeg
from PIL import Image, UnidentifiedImageError

TENSORFLOW_FORMATS = ("jpeg", "png", "gif", "bmp")
MAX_PIXELS = 500_000_000  # Medium-format cameras reach 400 million by shifting their sensor.
TENSORFLOW_MAX_PIXELS = 2**29 // 3  # Its decoders refuse a larger colour image.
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
_JPEG_DAMAGE = re.compile("Corrupt JPEG|Premature end|Inconsistent progression")
_JPEG_STRAY_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")


class DamagedImageError(ValueError):
    """Its message completes the sentence "The image ..."."""


class Header(NamedTuple):
    format: str
    shape: tuple[int, int, int]  # As TensorFlow decodes it.
    dtype: str = "uint8"


def sniff_format(content: bytes) -> str | None:
    match = _SIGNATURES.match(content)
    return match.lastgroup if match else None


def read_header(content: bytes) -> Header:
    """Reads an image's shape without decoding it."""
    image_format = sniff_format(content)
    if image_format is None:
        raise DamagedImageError("is in no known image format")
    if image_format == "png" and content[12:16] == b"IHDR" and len(content) > 25:
        width, height, bits, colour_type = struct.unpack_from(">IIBB", content, 16)
        channels = _PNG_CHANNELS.get(colour_type, 3)
        return Header("png", (height, width, channels), "uint16" if bits == 16 else "uint8")
    if image_format == "jpeg":
        # TurboJPEG is ten times quicker than Pillow, but declines unusual chroma sampling.
        with contextlib.suppress(ValueError, KeyError):
            height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
            return Header("jpeg", (height, width, 1 if colours == "Gray" else 3))
    with opened(content) as image:
        channels = 3 if image_format == "gif" else {"L": 1, "RGBA": 4}.get(image.mode, 3)
        return Header(image_format, (image.height, image.width, channels))


def verify(content: bytes) -> Header:
    """Decodes the whole image, and raises DamagedImageError if any of it is wrong."""
    header = read_header(content)
    require_within(header.shape[0], header.shape[1], MAX_PIXELS)
    if not is_proven_sound(content, header):
        with opened(content) as image:
            image.load()
    return header


def is_proven_sound(content: bytes, header: Header) -> bool:
    """Raises for damage that Pillow would overlook. False means that Pillow must still load it."""
    if header.format == "png":
        _verify_png_chunks(content)
    return header.format == "jpeg" and _passes_strict_jpeg(content)


def require_within(height: int, width: int, max_pixels: int) -> None:
    if height * width > max_pixels:
        raise DamagedImageError(
            f"has {height:,}×{width:,} pixels, past the limit of {max_pixels:,} (--max-pixels)"
        )


def _verify_png_chunks(content: bytes) -> None:
    """Pillow overlooks a wrong checksum or a missing end, and TensorFlow then fails on it."""
    start, kind = 8, b""
    while kind != b"IEND":
        end = start + 8 + int.from_bytes(content[start : start + 4], "big")
        kind = content[start + 4 : start + 8]
        if end + 4 > len(content):
            raise DamagedImageError("is damaged (it is cut short)")
        if zlib.crc32(content[start + 4 : end]).to_bytes(4, "big") != content[end : end + 4]:
            raise DamagedImageError("is damaged (a chunk fails its checksum)")
        start = end + 4


def _passes_strict_jpeg(content: bytes) -> bool:
    """False means that libjpeg objects to something harmless, and Pillow must judge.

    Pillow and TensorFlow paint over damage inside a JPEG; libjpeg's warnings reveal it. Decoding
    at 1/8 scale still reads every coefficient.
    """
    try:
        is_cmyk = simplejpeg.decode_jpeg_header(content)[2] in ("CMYK", "YCCK")
        colours = "CMYK" if is_cmyk else "GRAY"
        simplejpeg.decode_jpeg(content, colours, min_height=1, min_width=1, strict=True)
    except (ValueError, KeyError) as error:
        if _JPEG_DAMAGE.search(str(error)) and not _is_padding(content, str(error)):
            raise DamagedImageError(f"is damaged ({error})") from None
        return False
    return True


def _is_padding(content: bytes, warning: str) -> bool:
    """Cameras leave stray bytes between header segments, and pad before the end marker."""
    stray = _JPEG_STRAY_BYTES.search(warning)
    if stray is None:
        return False
    count, marker = int(stray[1]), int(stray[2], 16)
    if marker != 0xD9:
        return not 0xD0 <= marker <= 0xD7  # Restart markers lie inside the picture's data.
    end = content.rfind(b"\xff\xd9")
    return len(set(content[end - count : end])) == 1 and content[end - 1] in b"\0\xff"


@contextlib.contextmanager
def opened(content: bytes) -> Iterator[Image.Image]:
    """Opens an image with Pillow, whose many failures all become DamagedImageError."""
    image_format = sniff_format(content) or "image"
    if image_format == "heic":
        _enable_heic()
    # Callers apply pixelgate's own limit; Pillow's is below what cameras produce.
    Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    try:
        with Image.open(io.BytesIO(content)) as image:
            yield image
    except (DamagedImageError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise DamagedImageError(f"has a damaged {image_format.upper()} header") from None
    except Exception as error:
        raise DamagedImageError(f"is damaged ({error})") from None


def _enable_heic() -> None:
    try:
        import pillow_heif
    except ImportError:
        raise DamagedImageError("is HEIC, which needs the extra pixelgate[heic]") from None
    pillow_heif.register_heif_opener()
