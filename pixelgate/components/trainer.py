"""The `run_fn` for the stock Trainer, and a Trainer whose cache sees the user's own files."""

from __future__ import annotations

import json
from typing import Any

from tfx import components

from pixelgate.components.common import Parameters
from pixelgate.components.drivers import CacheKeyDriver
from pixelgate.components.transform import read_moments
from pixelgate.core import files
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.networks import user_files
from pixelgate.training.options import TrainOptions
from pixelgate.training.tasks import require_trainable
from pixelgate.training.trainer import train_and_export


def run_fn(fn_args: Any) -> None:
    """`custom_config` may hold `options`, the fields of TrainOptions, and a `checkpoint_dir`.

    A killed run resumes only from a `checkpoint_dir`, since each attempt gets new output folders.
    """
    config = fn_args.custom_config or {}
    schema = ImageSchema.load(fn_args.schema_path)
    require_trainable(schema.task)
    moments = None
    if fn_args.transform_graph_path:
        record = next(tfrecord.read_records(tfrecord.find_record_files(fn_args.train_files)[0]))
        moments = read_moments(fn_args.transform_graph_path, record)
    train_and_export(
        fn_args.train_files,
        fn_args.eval_files,
        schema,
        TrainOptions(**config.get("options", {})),
        model_dir=fn_args.serving_model_dir,
        log_dir=fn_args.model_run_dir,
        checkpoint_dir=config.get("checkpoint_dir")
        or files.join(fn_args.model_run_dir, "checkpoints"),
        moments=moments,
    )


class Driver(CacheKeyDriver):
    def added(self, parameters: Parameters) -> dict[str, str]:
        options = TrainOptions(**json.loads(parameters["custom_config"])["options"])
        return {"fingerprint": user_files.fingerprint(options)}


class Trainer(components.Trainer):
    """Takes the stock Trainer's arguments."""

    DRIVER_CLASS = Driver
