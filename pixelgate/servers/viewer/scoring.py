"""Has a model answer every image, in the background, so that the viewer opens at once."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from pixelgate.core.errors import DataError, PixelgateError
from pixelgate.reports import tiles
from pixelgate.reports.tiles import Tile
from pixelgate.schemas.datasets.manifest import split_folder
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.servers.viewer.images import UNLABELLED_SPLIT, ViewedImages, short_digest
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import prepared_image
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks import require_same_task
from pixelgate.training.tasks.galleries import Specimen

if TYPE_CHECKING:
    from pixelgate.training.serving.saved_model import SavedModel

_IN_ORDER = ("eval", "test", UNLABELLED_SPLIT, "train")  # The model has learnt the last by heart.
_BATCH_SIZE = 32  # So that it can be stopped soon.


class Scoring:
    def __init__(self, images: ViewedImages, model: str) -> None:
        self._images, self.model, self.card = images, model, ModelCard.load(model)
        require_same_task(self.card, images.schema.task)
        # Those of the dataset keep their ids, and so their colours.
        self.classes = list(dict.fromkeys([*images.schema.classes, *self.card.classes]))
        self.answers: dict[int, Specimen] = {}  # By an image's number.
        self._masks: dict[int, tuple[tuple[int, ...], bytes]] = {}  # Compressed, with their shapes.
        self.failure: str | None = None
        self._must_stop, self._thread = threading.Event(), threading.Thread(target=self._run)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._must_stop.set()
        self._thread.join()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def add_answer(self, tile: Tile, number: int, side: int) -> None:
        if not (answer := self.answers.get(number)):
            return
        tile.predicted = tiles.predicted_text(answer)
        labelled = tile.frames[0]._replace(title="labelled")
        if packed := self._masks.get(number):
            ids = np.frombuffer(zlib.decompress(packed[1]), np.uint8).reshape(packed[0])
            tile.frames = [labelled, tiles.mask_frame("predicted", ids, self.classes, side)]
        elif answer.boxes:
            tile.frames = [labelled, tiles.outcome_frame("predicted", answer)]

    def _run(self) -> None:
        try:
            for number, specimen in self._specimens():
                if self._must_stop.is_set():
                    return
                if specimen.masks:
                    ids = self._shown_ids[specimen.masks[1]]
                    self._masks[number] = ids.shape, zlib.compress(ids.tobytes(), 1)
                self.answers[number] = dataclasses.replace(specimen, masks=None)
        except Exception as error:  # The dataset can be looked through all the same.
            self.failure = str(error) if isinstance(error, PixelgateError) else repr(error)

    @functools.cached_property
    def _shown_ids(self) -> np.ndarray:
        return np.array([min(self.classes.index(x), IGNORE) for x in self.card.classes], np.uint8)

    def _specimens(self) -> Iterator[tuple[int, Specimen]]:
        from pixelgate.training.serving.saved_model import SavedModel

        saved = SavedModel(self.model)
        for split in _IN_ORDER:
            if split == UNLABELLED_SPLIT:
                yield from self._of_files(saved)
            elif self._images.manifest.splits.get(split):
                yield from self._of_split(saved, split)

    def _of_split(self, saved: SavedModel, split: str) -> Iterator[tuple[int, Specimen]]:
        from pixelgate.training.evaluation.scoring import batches_for, require_scorable
        from pixelgate.training.inputs.record_files import RecordFiles

        schema, numbers = self._images.schema, collections.defaultdict(list)
        for number, entry in enumerate(self._images.entries):
            numbers[entry.digest if entry.split == split else None].append(number)
        require_scorable(self.card, schema)
        mapping = saved.task.target_mapping(schema) if schema.has_target else None
        source = RecordFiles(split_folder(self._images.dataset, split), schema)
        for batch, targets, records in batches_for(saved, source, _BATCH_SIZE):
            answers = getattr(saved.endpoints, self.card.served_mode)(batch).numpy()
            for target, answer, record in zip(targets, answers, records, strict=True):
                specimen = _specimen(saved, mapping, target, answer)
                yield from ((number, specimen) for number in numbers[short_digest(record)])

    def _of_files(self, saved: SavedModel) -> Iterator[tuple[int, Specimen]]:
        values = self.card.pixel_values
        options = ConvertOptions(**values.request_options())
        for number, entry in enumerate(self._images.entries):
            if entry.shard is None:
                with contextlib.suppress(OSError, ValueError):  # Its tile says what is wrong.
                    image, _ = prepared_image(self._images.content(entry), options, values.channels)
                    if not isinstance(answer := saved.answer(image), str):
                        yield number, saved.task.specimen(None, answer.numpy())


def _specimen(
    saved: SavedModel,
    mapping: Callable[[np.ndarray], np.ndarray] | None,
    target: np.ndarray,
    answer: np.ndarray,
) -> Specimen:
    try:
        return saved.task.specimen(mapping(target[None])[0] if mapping else None, answer)
    except DataError:  # It has a class that the model lacks, which is the worst of mistakes.
        return dataclasses.replace(saved.task.specimen(None, answer), error=np.inf)
