"""Where a model came from."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True, kw_only=True)
class Origin:
    date: str = ""  # When its training ended, in ISO 8601.
    pixelgate: str = ""  # The version that trained it.
    run: str | None = None  # The pipeline run's name in ML Metadata.
    sources: Sequence[str] = ()  # What ImageExampleGen converted.
    datasets: Sequence[str] = ()  # Where its records lay.
    images: int = 0  # Of train and eval together.
    data: str = ""  # A hash of those images, their targets and their splits.
    settings: str = ""  # A hash of the options, and of the user's files that they name.
    started_from: str | None = None  # The model or file that gave its first weights.
