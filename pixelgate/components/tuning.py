"""The KerasTuner that `tuner_fn` gives the stock Tuner."""

from __future__ import annotations

import dataclasses
import math
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import keras_tuner

from pixelgate.core import files
from pixelgate.core.errors import DataError, PixelgateError, UsageError, require
from pixelgate.schemas.datasets.manifest import split_folder
from pixelgate.schemas.records.tfrecord import find_record_files
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training import choices
from pixelgate.training.evaluation.scoring import evaluate_records
from pixelgate.training.fitting.optimizers import usual_rate
from pixelgate.training.inputs.record_files import Normalization
from pixelgate.training.options import TrainOptions
from pixelgate.training.serving.saved_model import SavedModel
from pixelgate.training.tasks import TASKS
from pixelgate.training.trainer import train_and_export

Space = Mapping[str, Sequence[Any]]  # The values of each option. The first trial has the first.

_TRIALS = 8


class OptionTuner(keras_tuner.RandomSearch):
    """Each trial trains a model as `train` would, and scores its served mode on the eval split."""

    def __init__(
        self,
        train_files: files.Paths,
        eval_files: files.Paths | None,
        schema: ImageSchema,
        options: TrainOptions,
        *,
        search: Space | None = None,
        trials: int | None = None,
        moments: Normalization | None = None,
    ) -> None:
        if not eval_files:
            raise DataError("Tuning needs an eval split; let pixelgate hold one out.")
        _require_no_test_split(train_files, eval_files)
        self._splits, self._options = (train_files, eval_files, schema), options
        self._moments, self._scratch = moments, tempfile.TemporaryDirectory()
        self._space = search or _around_defaults(train_files, schema, options)
        require(self._space, "The options leave nothing to tune; name some in `search`.")
        space = keras_tuner.HyperParameters()
        for name, values in self._space.items():
            require(values and isinstance(values, list), f"`search` needs a list for {name}.")
            for value in values:  # Refuses a wrong one before any training.
                TrainOptions.from_values({**dataclasses.asdict(options), name: value})
            _add_choice(space, name, values)
        tally = TASKS[schema.task].tally
        direction = "min" if tally.main_metric().is_error else "max"
        super().__init__(
            objective=keras_tuner.Objective(tally.main_name(), direction),
            max_trials=trials or _TRIALS,
            seed=options.seed + 1,  # It takes 0 for no seed.
            hyperparameters=space,
            directory=self._scratch.name,
        )

    def run_trial(self, trial: Any) -> dict[str, float]:
        if len(self.oracle.trials) == 1:  # So the winner is never worse than the defaults.
            trial.hyperparameters.values = {name: each[0] for name, each in self._space.items()}
        options = dataclasses.replace(self._options, **trial.hyperparameters.values)
        _, eval_files, schema = self._splits
        with tempfile.TemporaryDirectory() as work:
            model = files.join(work, "model")
            try:
                train_and_export(
                    *self._splits, options, model_dir=model, log_dir=work, checkpoint_dir=work,
                    moments=self._moments,
                )  # fmt: skip
                scored = evaluate_records(SavedModel(model), eval_files, schema)
            except (DataError, UsageError) as error:  # Another trial would fare no better.
                raise keras_tuner.errors.FatalError(str(error)) from error
            except PixelgateError as error:  # Such as a loss that diverges.
                raise keras_tuner.errors.FailedTrialError(str(error)) from None
        name = scored.served.main_name()
        score = scored.served.figures()[name]
        return {name: math.nan if score is None else score}


def _require_no_test_split(*splits: files.Paths) -> None:
    shards = (shard for each in splits for shard in find_record_files(each))
    require(
        not any(f"{split_folder('', 'test')}/" in shard for shard in shards),
        "Options that are chosen on the test split would inflate its score; take it out of the "
        "Tuner's train_args and eval_args.",
    )


def _around_defaults(train_files: files.Paths, schema: ImageSchema, options: TrainOptions) -> Space:
    """What `train` would choose, and a step to either side. A stated option is left out."""
    data = choices.TrainingData.of(train_files, schema, options)
    named, network, _ = choices.network(options, data)
    recipe = choices.recipe(named, network, data)
    rate, epochs, batch = usual_rate(network, recipe), recipe.epochs, recipe.batch_size
    space: Space = {
        "learning_rate": [rate, rate / 3, rate * 3],
        "epochs": [epochs, math.ceil(epochs / 2), epochs * 2],
        "batch_size": [batch, max(batch // 2, 2), batch * 2],
    }
    return {name: values for name, values in space.items() if getattr(options, name) is None}


def _add_choice(space: Any, name: str, values: Sequence[Any]) -> None:
    """Adds a hyperparameter by type: KerasTuner gives True back as 1, and refuses mixed numbers."""
    values = list(dict.fromkeys(values))
    if len(values) == 1:
        space.Fixed(name, values[0])
    elif isinstance(values[0], bool):
        space.Boolean(name, values[0])
    else:
        has_fractions = any(isinstance(each, float) for each in values)
        space.Choice(name, list(map(float, values)) if has_fractions else values)
