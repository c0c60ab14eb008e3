"""Where a model came from. A card is passed on, so it gives names and never a machine's paths."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pixelgate.core import files

_ARTIFACT_DEPTH = 3  # Below a pipeline's root, as in ImageExampleGen/examples/7.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Origin:
    date: str = ""  # When its training ended, in ISO 8601.
    pixelgate: str = ""  # The version that trained it.
    run: str | None = None  # The pipeline run's name in ML Metadata.
    sources: Sequence[str] = ()  # What ImageExampleGen converted.
    datasets: Sequence[str] = ()  # Its records' folders. A run gives them from the pipeline's root.
    images: int = 0  # Of train and eval together.
    data: str = ""  # A hash of those images, their targets and their splits.
    settings: str = ""  # A hash of the options, and of the user's files that they name.
    options: Mapping[str, Any] | None = None  # Of training, and in a run also of conversion.
    started_from: str | None = None  # The model or file that gave its first weights.

    def without_paths(self) -> Origin:
        depth = _ARTIFACT_DEPTH if self.run else 1
        options = json.loads(json.dumps(self.options or {}, default=str))
        return dataclasses.replace(
            self,
            sources=list(map(_last_names, self.sources)),
            datasets=[_last_names(each, depth) for each in self.datasets],
            options={
                name: _last_names(value) if _is_absolute(value, name != "pretrained") else value
                for name, value in options.items()  # A URL after --pretrained names a hub.
            },
            started_from=self.started_from and _last_names(self.started_from),
        )

    def datasets_beside(self, examples: str) -> list[str]:
        """Where its datasets lie, if the pipeline that wrote `examples` made it."""
        root = files.absolute(examples).rsplit("/", _ARTIFACT_DEPTH)[0]
        # Release 2 gave whole paths.
        return [each if _is_absolute(each) else files.join(root, each) for each in self.datasets]


def _is_absolute(value: object, or_url: bool = True) -> bool:
    return isinstance(value, str) and (os.path.isabs(value) or (or_url and files.is_url(value)))


def _last_names(path: str, count: int = 1) -> str:
    return "/".join(path.strip("/").split("/")[-count:])
