"""Tells the kinds of JPEG apart, and finds the damage that decoders paint over."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

import numpy as np
import simplejpeg

LOSSLESS = "a lossless JPEG"

_SEGMENT_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # The others have no length.
_SCAN_MARKER = 0xDA
_KINDS_BY_FRAME_MARKER = {
    # Baseline, extended and progressive, the last two also with arithmetic coding.
    **dict.fromkeys([0xC0, 0xC1, 0xC2, 0xC9, 0xCA]),
    0xC3: LOSSLESS,
    0xCB: "an arithmetic lossless JPEG",
    **dict.fromkeys([0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF, 0xDE], "a hierarchical JPEG"),
    0xF7: "a JPEG-LS file",
}
# Frames of the usual kinds, Huffman and quantisation tables, restart intervals and comments.
_PICTURE_MARKERS = frozenset([0xC0, 0xC1, 0xC2, 0xC4, 0xDB, 0xDD, 0xFE])
_JFIF_SEGMENT = b"\xff\xe0\0\x10JFIF\0"
_FRAME = struct.Struct(">2xBHHB")
_DAMAGE = re.compile("Corrupt JPEG|Premature end|Inconsistent progression")
_STRAY_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")


class JpegFrame(NamedTuple):
    shape: tuple[int, int, int]
    rare_kind: str | None  # Such as "a lossless JPEG". None for the kinds that all decoders read.


def read_frame(content: bytes) -> JpegFrame | None:
    """Steps over the segments before the frame header as libjpeg does, stray bytes included."""
    position = 2
    while found := _SEGMENT_MARKER.search(content, position):
        position = found.end()
        marker = content[position - 1]
        if marker == _SCAN_MARKER or position + _FRAME.size > len(content):
            break
        if marker in _KINDS_BY_FRAME_MARKER:
            bits, height, width, components = _FRAME.unpack_from(content, position)
            kind = _KINDS_BY_FRAME_MARKER[marker] if bits == 8 else f"a JPEG of {bits} bits"
            return JpegFrame((height, width, 1 if components == 1 else 3), kind)
        position += max(2, content[position] << 8 | content[position + 1])
    return None


def is_bare(content: bytes) -> bool:
    """Whether it is plain grey or colour, with no metadata that could turn it or be damaged."""
    position = 2 + 18 * content.startswith(_JFIF_SEGMENT, 2)
    while len(head := content[position : position + 10]) == 10 and head[0] == 0xFF:
        if head[1] not in _PICTURE_MARKERS:
            return head[1] == _SCAN_MARKER
        if head[1] in _KINDS_BY_FRAME_MARKER and head[9] not in (1, 3):
            break
        position += 2 + (head[2] << 8 | head[3])
    return False


def has_usual_header(content: bytes) -> bool:
    """Whether TurboJPEG, which is ten times quicker than Pillow, takes its chroma sampling."""
    try:
        simplejpeg.decode_jpeg_header(content)
    except (ValueError, KeyError):
        return False
    return True


def decode_strictly(content: bytes, is_lossless: bool, least_side: int | None) -> np.ndarray:
    """The pixels. Raises ValueError or KeyError, with libjpeg's first complaint.

    It gives as few eighths of the image's size as leave it `least_side`, or else one, in grey.
    """
    stored = simplejpeg.decode_jpeg_header(content)[2]
    is_colour = stored != "Gray" and (stored == "RGB" if is_lossless else least_side)
    colours = "CMYK" if stored in ("CMYK", "YCCK") else "RGB" if is_colour else "GRAY"
    # Any scale reads every coefficient. A lossless JPEG has none, and would overrun the buffer.
    side = 0 if is_lossless else least_side or 1
    return simplejpeg.decode_jpeg(content, colours, min_height=side, min_width=side, strict=True)


def means_damage(complaint: str, content: bytes) -> bool:
    return bool(_DAMAGE.search(complaint)) and not _is_padding(complaint, content)


def _is_padding(complaint: str, content: bytes) -> bool:
    """Cameras leave stray bytes between header segments, and pad before the end marker."""
    stray = _STRAY_BYTES.search(complaint)
    if stray is None:
        return False
    count, marker = int(stray[1]), int(stray[2], 16)
    if marker != 0xD9:
        return not 0xD0 <= marker <= 0xD7  # Restart markers lie inside the picture's data.
    end = content.rfind(b"\xff\xd9")
    return len(set(content[end - count : end])) == 1 and content[end - 1] in b"\0\xff"
