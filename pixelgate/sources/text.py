"""Text from people's files and file names."""

from __future__ import annotations

import codecs
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.core.lazy import lazy_module

ftfy = lazy_module("ftfy")  # Its import takes a tenth of a second.
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Text(NamedTuple):
    content: str
    warnings: list[Finding]  # Due only if the text is put to use.
    encoding: str = "utf-8"  # Stating it gives the same content.


def decode(content: bytes, name: str, encoding: str | None = None) -> Text:
    """The text of the file `name`, in the stated encoding or else in the one that ftfy guesses."""
    if content.startswith(_BYTE_ORDER_MARKS):  # The file's own statement outranks the user's.
        encoding = None
    try:
        text, codec = _as_stated(content, encoding) if encoding else ftfy.guess_bytes(content)
    except UnicodeError as error:
        raise DataError(
            f"{tidy(name)} is not {encoding or 'readable'} text ({error}); "
            "save it as UTF-8, or give its real encoding with --encoding."
        ) from None
    is_sure = encoding or codec.startswith("utf")
    warnings = [] if is_sure else [guessed_encoding(name, "The text is not UTF-8", codec, text)]
    # A byte order mark is no part of the text. Files joined end to end have one at each joint.
    return Text(text.replace("\ufeff", ""), warnings, codec)


def decode_unless_unicode(content: bytes, name: str, encoding: str | None) -> Text:
    """The text of a table or list, which may be Unicode while its plan names an encoding.

    A file about one image has too little text for this: "猫" in GBK is valid UTF-8 too.
    """
    text = decode(content, name)
    is_other = text.warnings or "\0" in text.content
    return decode(content, name, encoding) if encoding and is_other else text


def is_encoding(name: str) -> bool:
    """Whether `decode` can be given this encoding."""
    try:
        _as_stated(b"\0\0\0\0", name)  # Python looks up no codec for empty bytes.
    except (LookupError, ValueError):
        return False
    return True


def _as_stated(content: bytes, encoding: str) -> tuple[str, str]:
    ftfy.bad_codecs.ok()  # Registers the codecs that ftfy guesses, such as sloppy-windows-1252.
    return content.decode(encoding), encoding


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


def as_name(value: object) -> str:
    """Any value as text. Bytes that are not UTF-8 survive, as they do in a file's name."""
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def tidy(name: str) -> str:
    """A name as valid, composed Unicode: macOS and Linux spell the same accent differently."""
    if name.isascii():
        return name.strip()
    return unicodedata.normalize("NFC", as_bytes(name).decode(errors="backslashreplace")).strip()


def in_brief(names: Iterable[str]) -> str:
    """Some files or folders, for a message."""
    shown = [tidy(name) for name in names]
    return ", ".join(shown[:3]) + (f" and {len(shown) - 3:,} more" if len(shown) > 3 else "")
