"""What a target means for training, scoring and serving. Importing this loads no TensorFlow."""

from __future__ import annotations

from pixelgate.core.errors import DataError
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks.base import Task
from pixelgate.training.tasks.classify import Classify

TASKS: tuple[type[Task], ...] = (Classify,)


def task_of_dataset(schema: ImageSchema) -> Task:
    """A dataset with no target is told what classification would need."""
    kind = next((each for each in TASKS if each.has_target_in(schema)), Classify)
    return kind.for_dataset(schema)


def task_of_model(card: ModelCard) -> Task:
    for kind in TASKS:
        if kind.name == card.task:
            return kind.for_model(card)
    raise DataError(
        f"The model's task is {card.task!r}, which this version does not know; upgrade pixelgate."
    )
