"""Checks a PNG's chunks, and parts its pixels from its text and colour profile."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator

GREY, PALETTE = 0, 3  # Colour types.
PIXEL_FORMAT_AT = 24  # Where the header has the bits a sample, and then the colour type.
END = b"IEND\xaeB`\x82"  # The last chunk's kind and checksum.

_SIGNATURE_SIZE, _SIZE_AT, _INTERLACE_AT = 8, 16, 28
_METADATA = (b"iCCP", b"iTXt", b"tEXt", b"zTXt")
_ORIENTATION_KEYWORDS = (b"exif", b"Raw profile type exif", b"XML:com.adobe.xmp")
_MAX_TEXT_BYTES = 1 << 26


def pixel_format(content: bytes) -> tuple[int, int]:
    """The bits a sample, and the colour type."""
    return content[PIXEL_FORMAT_AT], content[PIXEL_FORMAT_AT + 1]


def find_damage(content: bytes) -> str | None:
    """What is wrong with the chunks, if anything. Pillow overlooks what TensorFlow fails on."""
    kind = b""
    for kind, start, end in _chunks(content):  # noqa: B007
        if zlib.crc32(content[start + 4 : end - 4]).to_bytes(4, "big") != content[end - 4 : end]:
            return "a chunk fails its checksum"
    return None if kind == b"IEND" else "it is cut short"


def split_metadata(content: bytes) -> tuple[bytes, dict[str, str | bytes]]:
    """The PNG without text or profile, and the texts that may hold its orientation.

    Pillow refuses a whole image where one such chunk inflates past 1 MB. The texts are in the
    form that `Image.info` has them.
    """
    kept, texts, position = [], {}, 0
    for kind, start, end in _chunks(content):
        if kind in _METADATA:
            kept.append(content[position:start])
            position = end
            keyword, _, body = content[start + 8 : end - 4].partition(b"\0")
            if keyword in _ORIENTATION_KEYWORDS and kind != b"iCCP":
                texts[keyword.decode()] = kind, body
    info: dict[str, str | bytes] = {}
    for name, (kind, body) in texts.items():
        text = _text(kind, body)
        info[name] = text if name == "exif" else text.decode("latin-1")
    return b"".join([*kept, content[position:]]), info


def as_grey(content: bytes) -> bytes | None:
    """A sound PNG of 8-bit grey or palette indices as bare grey, with no pixel encoded again.

    None for any other kind, and for one whose stream of pixels is not just as long as it should be.
    """
    if pixel_format(content) not in ((8, GREY), (8, PALETTE)) or content[_INTERLACE_AT]:
        return None
    width, height = struct.unpack_from(">II", content, _SIZE_AT)
    stream = b"".join(
        content[start + 8 : end - 4] for kind, start, end in _chunks(content) if kind == b"IDAT"
    )
    inflater = zlib.decompressobj()
    length = height * (1 + width)  # Each row starts with its filter.
    try:
        is_exact = len(inflater.decompress(stream, length + 1)) == length
    except zlib.error:
        return None
    if not (is_exact and inflater.eof) or inflater.unused_data:
        return None
    header = struct.pack(">IIBBxxx", width, height, 8, GREY)
    chunks = (_chunk(b"IHDR", header), _chunk(b"IDAT", stream), _chunk(b"IEND", b""))
    return b"".join([content[:_SIGNATURE_SIZE], *chunks])


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def _chunks(content: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The kind, start and end of each whole chunk, up to the one that ends the image."""
    start, kind = _SIGNATURE_SIZE, b""
    while kind != b"IEND":
        end = start + 12 + int.from_bytes(content[start : start + 4], "big")
        if end > len(content):
            return
        kind = content[start + 4 : start + 8]
        yield kind, start, end
        start = end


def _text(kind: bytes, body: bytes) -> bytes:
    if kind == b"tEXt":
        return body
    if kind == b"zTXt":
        is_compressed, text = True, body[1:]
    else:  # A flag and a method, then a language and a translated keyword.
        is_compressed, text = body.startswith(b"\1"), body[2:].split(b"\0", 2)[-1]
    try:
        return zlib.decompressobj().decompress(text, _MAX_TEXT_BYTES) if is_compressed else text
    except zlib.error:
        return b""  # Viewers show the picture all the same.
