"""Checksum comments, by which pixelgate knows a page or schema as its own and unedited."""

from __future__ import annotations

import dataclasses
import hashlib


@dataclasses.dataclass(frozen=True)
class Seal:
    comment: str  # The file's last line, with {} for the checksum of all that precedes it.

    def apply(self, text: str) -> str:
        text = text.rstrip("\n") + "\n"
        checksum = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
        return text + self.comment.format(checksum) + "\n"

    def is_intact(self, text: str) -> bool:
        return text == self.apply(text.rstrip("\n").rpartition("\n")[0])


PAGE_SEAL = Seal("<!-- pixelgate checksum {} -->")
SCHEMA_SEAL = Seal("# pixelgate checksum {}: once this file is edited, it is never overwritten.")
