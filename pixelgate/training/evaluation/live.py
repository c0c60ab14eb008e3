"""A new model beside the one that is being served."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Sequence
from typing import Any

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.blessing import Verdict, against_live
from pixelgate.training.evaluation.pairing import pair
from pixelgate.training.evaluation.results import Pairing
from pixelgate.training.saved import versions
from pixelgate.training.saved.model_card import find_model
from pixelgate.training.serving.saved_model import SavedModel


@dataclasses.dataclass(frozen=True)
class BesideLive:
    verdict: Verdict  # For a pipeline that makes the comparison a condition.
    pairing: Pairing | None = None
    warnings: Sequence[Finding] = ()

    @property
    def sentence(self) -> str | None:
        return _sentence(self.pairing) if self.pairing else None

    def to_json(self) -> dict[str, Any] | None:
        return {**dataclasses.asdict(self.pairing), "text": self.sentence} if self.pairing else None


def live_rival(serving: str, model: str) -> str | None:
    own = versions.identity(find_model(model))
    return versions.live_before(serving, lambda each: versions.identity(each) == own)


def compare_with_live(
    saved: SavedModel, live: str | None, records: files.Paths, schema: ImageSchema
) -> BesideLive:
    if not live:
        return BesideLive((True, "there is no earlier live model to beat"))
    try:
        pairing = pair(saved, live, records, schema)
    except DataError as error:
        message = f"The live model was not compared with the new one. {error.message}"
        fix = "see that the new model suits its clients. `--baseline latest` does not push it."
        verdict = False, "it cannot be compared with the live model"
        return BesideLive(verdict, warnings=[Finding(Code.NOT_COMPARED, message, fix)])
    message = f"The new model is worse than the live one. {_sentence(pairing)}"
    fix = "`--baseline latest` pushes no such model, and `pixelgate rollback` undoes a push."
    warnings = [Finding(Code.WORSE_THAN_LIVE, message, fix)] if pairing.is_worse else []
    return BesideLive(against_live(pairing, saved.card.served_mode), pairing, warnings)


def _sentence(pairing: Pairing) -> str:
    return pairing.sentence(
        f"the model to beat (version {posixpath.basename(pairing.rival_model)})"
    )
