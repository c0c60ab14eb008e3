"""Base64, in which the bytes of any storage may be wrapped."""

from __future__ import annotations

import base64
import re

from pixelgate.schemas.records.graph import Graph, Tensor, tf
from pixelgate.schemas.storage import advice
from pixelgate.schemas.storage.base import Wording

WORDING = Wording(
    "base64 text", "tf.io.decode_base64(x) first", "a BytesList of base64.urlsafe_b64encode(...)"
)
_TEXT = re.compile(rb"[\w+/\r\n-]{16,}={0,2}\s*")
_TO_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")
_TO_URL_SAFE = [(r"\s", ""), (r"\+", "-"), ("/", "_")]  # All that TensorFlow reads, on one line.
_FEWEST_LETTERS = 32  # Dull pixels can spell base64 too, but with few of its 64 letters.


def wrap(content: bytes) -> bytes:
    return base64.urlsafe_b64encode(content)


def unwrap(content: bytes) -> bytes | None:
    """Decodes either alphabet, or gives None for other bytes."""
    if not _TEXT.fullmatch(content):
        return None
    try:
        return base64.b64decode(content.translate(_TO_STANDARD_ALPHABET) + b"==")
    except ValueError:
        return None


def recognises(content: bytes) -> bool:
    return unwrap(content) is not None and len(set(content)) > _FEWEST_LETTERS


def decode(key: str, text: Tensor, graph: Graph) -> Tensor:
    fault = advice.other_content(key, WORDING.holds, WORDING.write_with)
    text = graph.guard(tf.strings.regex_full_match(text, r"[\w+/=\s-]+"), text, fault)
    for pattern, replacement in _TO_URL_SAFE:
        text = tf.strings.regex_replace(text, pattern, replacement)
    return tf.io.decode_base64(text)


def print_decoding(text: str) -> tuple[list[str], str]:
    """Lines of plain TensorFlow, and then the expression of the bytes."""
    lines = [
        f'text = tf.strings.regex_replace(text, r"{pattern}", "{replacement}")'
        for pattern, replacement in _TO_URL_SAFE
    ]
    return [f"text = {text}", *lines], "tf.io.decode_base64(text)"
