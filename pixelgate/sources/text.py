"""Text from people's files and file names."""

from __future__ import annotations

import codecs
import re
import unicodedata
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.core.lazy import lazy_module

ftfy = lazy_module("ftfy")  # Its import takes a tenth of a second.

_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UNMARKED_UTF16 = re.compile("\0[^\0]\0[^\0]\0")
_GUESSES = {"sloppy-windows-1252": "Windows-1252", "macroman": "Mac Roman"}


class Text(NamedTuple):
    content: str
    warnings: list[Finding]  # Due only if the text is put to use.


def decode(content: bytes, name: str, encoding: str | None = None) -> Text:
    """Decodes the file `name`. A byte order mark outranks `encoding`, which outranks a guess."""
    stated = None if content.startswith(_BOMS) else encoding
    try:
        text, codec = (content.decode(stated), stated) if stated else ftfy.guess_bytes(content)
    except UnicodeError as error:
        raise DataError(
            f"{tidy(name)} is not {stated or 'readable'} text ({error}); "
            "save it as UTF-8, or give its real encoding with --encoding."
        ) from None
    doubt = None
    if not stated and codec in _GUESSES:
        doubt = "The text is not UTF-8"
    elif _UNMARKED_UTF16.search(text):
        doubt = "The text looks like UTF-16 without a byte order mark"
    elif stated and _is_other_utf8(content, text):
        doubt = "The text looks like UTF-8"
    warnings = [guessed_encoding(name, doubt, _GUESSES.get(codec, codec), text)] if doubt else []
    # Files that were joined end to end have a byte order mark at each joint.
    return Text(text.replace("\0", "").replace("\ufeff", ""), warnings)


def _is_other_utf8(content: bytes, text: str) -> bool:
    """Whether --encoding, which may be meant for another file, has garbled this one."""
    as_utf8 = content.decode(errors="replace")
    return not as_utf8.isascii() and "\ufffd" not in as_utf8 and as_utf8 != text


def guessed_encoding(name: str, doubt: str, encoding: str, text: str) -> Finding:
    """The warning that some text of the file `name` may be garbled, with a sample to judge by."""
    first = next((at for at, character in enumerate(text) if not character.isascii()), 0)
    start = max(text.rfind("\n", 0, first) + 1, first - 30)
    sample = "".join(text[start : first + 30].splitlines()[:1])
    return Finding(
        Code.GUESSED_ENCODING,
        f"{doubt}, and was read as {encoding}, which gives {sample!r}.",
        "if that looks wrong, give the encoding with --encoding, such as shift_jis or cp1251.",
        file=tidy(name),
    )


def as_bytes(name: str) -> bytes:
    """Gives back the very bytes of a file name that is not valid UTF-8."""
    try:
        return name.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # JSON and pickles can hold surrogates that stand for no byte.
        return name.encode(errors="backslashreplace")


def as_name(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def tidy(name: str) -> str:
    """A name as valid, composed Unicode: macOS and Linux spell the same accent differently."""
    if name.isascii():
        return name.strip()
    return unicodedata.normalize("NFC", as_bytes(name).decode(errors="backslashreplace")).strip()
