"""Tells which BMPs TensorFlow reads rightly."""

from __future__ import annotations

import struct

_OS2_HEADER_SIZE = 12
_UNCOMPRESSED, _BIT_FIELDS = 0, 3
_BGR_MASKS = struct.pack("<3I", 0xFF0000, 0xFF00, 0xFF)
_MASKS_START = 54


def rare_kind(content: bytes, is_grey: bool) -> str | None:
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
