"""A new model beside a baseline: the live model, or one that the user names."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Sequence
from typing import Any

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.blessing import Bar, Verdict, against_baseline
from pixelgate.training.evaluation.pairing import pair
from pixelgate.training.evaluation.results import Pairing
from pixelgate.training.saved import versions
from pixelgate.training.saved.model_card import find_model
from pixelgate.training.saved.model_files import GRAPH_FILE, version_names
from pixelgate.training.serving.saved_model import SavedModel


@dataclasses.dataclass(frozen=True)
class BaselineComparison:
    verdict: Verdict
    pairing: Pairing | None = None

    @classmethod
    def impossible(cls, bar: Bar, cause: str) -> BaselineComparison:
        return cls((False, f"it cannot be compared with {bar.baseline} ({cause.rstrip('.')})"))

    @property
    def sentence(self) -> str | None:
        if not self.pairing:
            return None
        version = posixpath.basename(self.pairing.baseline_model)
        return self.pairing.sentence(f"the model to beat (version {version})")

    def to_json(self) -> dict[str, Any] | None:
        return {**self.pairing.to_json(), "text": self.sentence} if self.pairing else None

    def warnings(self) -> Sequence[Finding]:
        """A warning if the comparison with the live model failed, and the user overruled it."""
        passed, reason = self.verdict
        code = Code.WORSE_THAN_LIVE if self.pairing else Code.NOT_COMPARED
        message = f"Without --baseline none this model would not be pushed: {reason}."
        fix = "see that the new model suits its clients. `pixelgate rollback` undoes a push."
        return [] if passed else [Finding(code, message, fix)]


def live_baseline(serving: str, model: str | None) -> str | None:
    """The version that a server loads, whoever made it, or the one before if that is `model`.

    So a repeated run finds the same baseline, and stays cached. Raises DataError or OSError for a
    folder that cannot be read, which is not the same as an empty one.
    """
    own = model and versions.identity(find_model(model))
    for name in reversed(version_names(serving)):
        path = files.join(serving, name)
        is_whole = files.is_folder(path) and any(
            each.name == GRAPH_FILE for each in files.walk(path)
        )
        if is_whole and versions.identity(path) != own:
            return path
    return None


def compare_with_live(
    saved: SavedModel, baseline: str, records: files.Paths, schema: ImageSchema, bar: Bar
) -> BaselineComparison:
    try:
        pairing = pair(saved, baseline, records, schema)
    except DataError as error:
        return BaselineComparison.impossible(bar, error.message)
    return BaselineComparison(against_baseline(pairing, saved.card.served_mode, bar), pairing)
