"""How a dataset is audited."""

from __future__ import annotations

import dataclasses

from pixelgate.core.errors import require


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """Each field is the `audit` flag of the same name."""

    pretrained: str | None = None
    top: int | None = None
    cache: str | None = None

    def __post_init__(self) -> None:
        require(self.top is None or self.top > 0, "--top must be 1 or more.")
