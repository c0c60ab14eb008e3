"""What a target means for training, scoring and serving. Importing this loads no TensorFlow."""

from __future__ import annotations

from pixelgate.core.errors import DataError
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.task_names import TaskName
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks.base import Task
from pixelgate.training.tasks.classify import Classify

TASKS: dict[str, type[Task]] = {kind.name: kind for kind in (Classify,)}

_NOT_TRAINED: dict[str, str] = {
    TaskName.MULTILABEL: "this version does not train or score models of several labels an image",
    TaskName.REGRESS: "this version does not train or score models that predict a number",
    TaskName.SEGMENT: "this version does not train or score models that predict masks",
    TaskName.DETECT: "pixelgate does not train or score detectors",
}


def require_trainable(task: str) -> None:
    """Raises DataError for a dataset's task that is not in TASKS."""
    if task not in TASKS:
        raise DataError(
            f"The dataset's task is {task!r}, and {_NOT_TRAINED[task]}. Feed a model of your own "
            "from the output of `pixelgate convert`, with `train_input_fn` and `eval_input_fn` of "
            "pixelgate.training; examples/own_detector.py shows how. If each image has one class, "
            "convert with --task classify."
        )


def task_of_dataset(schema: ImageSchema) -> Task:
    """A dataset with no target is told what classification would need."""
    require_trainable(schema.task)
    return TASKS[schema.task].for_dataset(schema)


def task_of_model(card: ModelCard) -> Task:
    if card.task not in TASKS:
        raise DataError(
            f"The model's task is {card.task!r}, which this version does not know; upgrade "
            "pixelgate."
        )
    return TASKS[card.task].for_model(card)
