"""Streams the lists of a large JSON object, so that memory does not grow with its text."""

from __future__ import annotations

import codecs
import io
import json
import re
from collections.abc import Generator
from typing import IO, Any

import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import DataError, cause_of
from pixelgate.core.lazy import lazy_module
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.box_files import MAX_DEPTH, require_small_annotations
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.text import tidy

ijson = lazy_module("ijson")

_CHUNK = 1 << 16
_NO_BRACKET = bytes(set(range(256)) - set(b"[]{}"))
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_LONG_ID = re.compile(r":\s*\d{19}")
_STRING_OR_ODD_NUMBER = re.compile(
    r'"(?:[^"\\]+|\\.)*"?|(NaN|-?Infinity|(?<![\w.+-])\d{19,}(?![\w.]))', re.DOTALL
)


def items(
    survey: Survey, entry: SurveyEntry, key: str, options: ConvertOptions
) -> Generator[Any, None, None]:
    """The items of the list under `key` in a file of annotations. Raises DataError.

    The key "" stands for a file that is itself a list.
    """
    require_small_annotations(entry, options)
    path, name, encoding = survey.path(entry.name), tidy(entry.name), options.encoding
    start = files.read(path, 4)
    encoding = encoding if encoding and not start.startswith(codecs.BOM_UTF8) else "utf-8-sig"
    if b"\0" in start:
        encoding = json.detect_encoding(start)
    try:
        with io.TextIOWrapper(files.open_file(path), encoding) as text:
            source = _StrictJson(text)
            for item in ijson.items(source, f"{key}.item".lstrip("."), use_float=True):
                source.is_in_list = bool(key)
                yield item
    except _ListEndedError:
        return
    except UnicodeError:
        raise DataError(
            f"{name} is not {encoding.removesuffix('-sig')} text; save it as UTF-8, or give "
            "its real encoding with --encoding."
        ) from None
    except RecursionError:
        raise DataError(
            f"{name} is JSON that is nested more than {MAX_DEPTH} levels deep; correct "
            "it, or --exclude it."
        ) from None
    except ijson.JSONError as error:
        cause = cause_of(error, first_line=True)
        raise DataError(
            f"{name} is not valid JSON ({cause}); correct it, or fetch it again."
        ) from None


class _ListEndedError(Exception):
    """Spares parsing the rest of the file."""


class _StrictJson:
    """Quotes the numbers that Python writes but ijson refuses: NaN, Infinity and very long ids.

    Raises RecursionError for deep nesting, on which ijson's memory grows with the depth squared.
    """

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._rest = ""
        self._is_in_string = False
        self._depth = 0
        self.is_in_list = self._has_left_list = False

    def read(self, size: int) -> bytes:
        if self._has_left_list:
            raise _ListEndedError
        chunk = self._whole_tokens() if size else ""
        opening = '"' * self._is_in_string
        parts = _ESCAPE.sub("", opening + chunk).split('"')
        self._is_in_string = len(parts) % 2 == 0
        self._follow_brackets("".join(parts[::2]))
        if "NaN" in chunk or "Infinity" in chunk or _LONG_ID.search(chunk):
            chunk = _STRING_OR_ODD_NUMBER.sub(_quoted, opening + chunk).removeprefix(opening)
        return chunk.encode()

    def _follow_brackets(self, unquoted: str) -> None:
        brackets = np.frombuffer(unquoted.encode().translate(None, _NO_BRACKET), np.uint8)
        if brackets.size:
            depths = self._depth + np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum()
            if depths.max() > MAX_DEPTH:
                raise RecursionError
            self._depth = int(depths[-1])
            self._has_left_list = self.is_in_list and depths.min() <= 1

    def _whole_tokens(self) -> str:
        """The text up to a comma or a bracket, where no number or escape is cut in two."""
        pieces, self._rest = [self._rest], ""
        while piece := self._text.read(_CHUNK):
            if end := max(map(piece.rfind, ",[{")) + 1:
                self._rest = piece[end:]
                return "".join([*pieces, piece[:end]])
            pieces.append(piece)
        return "".join(pieces)


def _quoted(token: re.Match[str]) -> str:
    return f'"{token[1]}"' if token[1] else token[0]
