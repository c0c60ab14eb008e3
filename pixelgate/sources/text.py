"""Text from people's files and file names."""

from __future__ import annotations

import unicodedata

import charset_normalizer

from pixelgate.core import files
from pixelgate.core.errors import DataError


def read_text(path: str) -> str:
    """Reads a file in any encoding that editors and spreadsheets save."""
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = charset_normalizer.from_bytes(
        files.read(path), cp_isolation=encodings, threshold=1
    ).best()
    if text is None:
        raise DataError(f"{path} is not text; save it as UTF-8.")
    return str(text).replace("\0", "")


def as_bytes(name: str) -> bytes:
    """Gives back the very bytes of a file name that is not valid UTF-8."""
    return name.encode(errors="surrogateescape")


def as_name(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def tidy(name: str) -> str:
    """A name as valid, composed Unicode: macOS and Linux spell the same accent differently."""
    return unicodedata.normalize("NFC", as_bytes(name).decode(errors="backslashreplace")).strip()
