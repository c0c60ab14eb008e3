"""What pixelgate raises, and the findings that explain it."""

from __future__ import annotations

import contextlib
import dataclasses
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from pixelgate.core.codes import Code
from pixelgate.core.escaping import one_line, printable

_LONGEST_CAUSE = 400  # Keras and TensorFlow may print whole arrays and graphs.


@dataclasses.dataclass(frozen=True)
class Finding:
    """One kind of problem, with its first case and how often it occurs."""

    code: str  # A `Code`, unless a user or a later release made the finding.
    message: str
    fix: str
    count: int = 1
    file: str | None = None
    index: int | None = None
    total: int | None = None  # How many records were examined, where it is about records.

    def __post_init__(self) -> None:
        with contextlib.suppress(ValueError):
            object.__setattr__(self, "code", Code(self.code))

    def __str__(self) -> str:
        facts = []
        if self.total:
            facts.append(f"{self.count:,} of {counted(self.total, 'record')}")
        if self.file is not None and self.index is not None:
            facts.append(f"first at {self.file} record {self.index:,}")
        elif self.file is not None:
            facts.append(self.file)
        heading = f"{self.code}: {', '.join(facts)}".rstrip()
        body = f"{printable(self.message)}\nFix: {one_line(self.fix)}"
        return one_line(heading) + "\n" + textwrap.indent(body, "  ")

    def to_json(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "code": str(self.code)}


def merge_findings(findings: Iterable[Finding], total: int | None = None) -> list[Finding]:
    """Keeps the first finding of each code, with the counts of all added up."""
    merged: dict[str, Finding] = {}
    for finding in findings:
        first = merged.get(finding.code, dataclasses.replace(finding, count=0))
        merged[finding.code] = dataclasses.replace(
            first, count=first.count + finding.count, total=total if first.total else None
        )
    return list(merged.values())


class PixelgateError(Exception):
    """A failure whose message is complete without a traceback."""

    exit_code = 3

    def __init__(
        self, message: str, findings: Sequence[Finding] = (), details: dict[str, Any] | None = None
    ) -> None:
        # All arguments go to Exception, so that the error survives pickling between workers.
        super().__init__(message, findings, details)
        self.message = message
        self.findings = list(findings)
        self.details = details or {}

    def __str__(self) -> str:
        return "\n".join([one_line(self.message), *map(str, self.findings)])


class DataError(PixelgateError):
    """The data breaks its contract or cannot be read."""

    exit_code = 1


class UsageError(PixelgateError, ValueError):
    """An argument or option is wrong."""

    exit_code = 2


def require(condition: object, message: str) -> None:
    """Raises UsageError unless `condition` holds."""
    if not condition:
        raise UsageError(message)


def cause_of(error: BaseException, *, first_line: bool = False) -> str:
    """What a library's error says, as a phrase for a message. Some say it in their `first_line`."""
    text = str(error).strip()
    words = (text.partition("\n")[0] if first_line else text).split()
    return " ".join(words)[:_LONGEST_CAUSE].rstrip(".") or type(error).__name__


def counted(count: int, one: str, many: str = "") -> str:
    """Gives "1 class" or "2,000 classes". Name `many` for a verb, or an irregular plural."""
    many = many or one + ("es" if one.endswith(("s", "x")) else "s")
    return f"{count:,} {one if count == 1 else many}"


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quotes the first few of `names` for a message."""
    everything = list(names)
    text = ", ".join(map(repr, everything[:most]))
    return text if len(everything) <= most else f"{text} and {len(everything) - most:,} more"
