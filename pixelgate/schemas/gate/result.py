"""The gate's verdict."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from pixelgate.core.errors import DataError, Finding


@dataclasses.dataclass(frozen=True)
class CheckResult:
    """How many records were read, what is wrong with them, and what is worth knowing besides."""

    records: int
    findings: Sequence[Finding]
    warnings: Sequence[Finding] = ()

    @property
    def ok(self) -> bool:
        return not self.findings

    def to_json(self) -> dict[str, Any]:
        return {
            "records": self.records,
            "findings": [each.to_json() for each in self.findings],
            "warnings": [each.to_json() for each in self.warnings],
        }

    def raise_if_breached(self) -> None:
        if self.findings:
            message = "The records break the schema."
            raise DataError(message, self.findings, {"records": self.records})
