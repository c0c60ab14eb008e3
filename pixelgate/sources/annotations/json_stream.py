"""Streams the lists of a large JSON object, so that memory does not grow with its text."""

from __future__ import annotations

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.core.lazy import lazy_module
from pixelgate.sources.text import tidy

ijson = lazy_module("ijson")

_CHUNK = 1 << 16
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_LONG_ID = re.compile(r":\s*\d{19}")
_STRING_OR_ODD_NUMBER = re.compile(
    r'"(?:[^"\\]+|\\.)*"?|(NaN|-?Infinity|(?<![\w.+-])\d{19,}(?![\w.]))', re.DOTALL
)


def items(root: str, name: str, key: str, encoding: str | None) -> Iterator[Any]:
    """The items of the list under `key` in the file `name`. Raises DataError."""
    path = files.join(root, name)
    start = files.read(path, 4)
    encoding = encoding if encoding and not start.startswith(codecs.BOM_UTF8) else "utf-8-sig"
    if b"\0" in start:
        encoding = json.detect_encoding(start)
    try:
        with io.TextIOWrapper(files.open_file(path), encoding) as text:
            yield from ijson.items(_StrictJson(text), f"{key}.item", use_float=True)
    except UnicodeError:
        raise DataError(
            f"{tidy(name)} is not {encoding.removesuffix('-sig')} text; save it as UTF-8, or give "
            "its real encoding with --encoding."
        ) from None
    except ijson.JSONError as error:
        reason = " ".join(str(error).splitlines()[:1]).rstrip(".")
        raise DataError(
            f"{tidy(name)} is not valid JSON ({reason}); mend it, or fetch it again."
        ) from None


class _StrictJson:
    """Quotes the numbers that Python writes but ijson refuses: NaN, Infinity and very long ids."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._rest = ""
        self._is_in_string = False

    def read(self, size: int) -> bytes:
        chunk = self._up_to_a_comma() if size else ""
        opening = '"' * self._is_in_string
        self._is_in_string ^= _ESCAPE.sub("", chunk).count('"') % 2 == 1
        if "NaN" in chunk or "Infinity" in chunk or _LONG_ID.search(chunk):
            chunk = _STRING_OR_ODD_NUMBER.sub(_quoted, opening + chunk).removeprefix(opening)
        return chunk.encode()

    def _up_to_a_comma(self) -> str:
        """No number or escape is cut in two there."""
        pieces, self._rest = [self._rest], ""
        while piece := self._text.read(_CHUNK):
            start, comma, rest = piece.rpartition(",")
            if comma:
                self._rest = rest
                return "".join([*pieces, start, comma])
            pieces.append(piece)
        return "".join(pieces)


def _quoted(token: re.Match[str]) -> str:
    return f'"{token[1]}"' if token[1] else token[0]
