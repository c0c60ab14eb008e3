"""The pipeline that every runner runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tfx.orchestration import metadata, pipeline
from tfx.proto import pusher_pb2

from pixelgate import __version__
from pixelgate.components import (
    DenseEvaluator,
    DriftGate,
    ImageExampleGen,
    ImageSchemaGen,
    ImageTransform,
    SchemaGate,
)
from pixelgate.components.common import Curated
from pixelgate.components.pusher import Pusher
from pixelgate.components.trainer import Trainer
from pixelgate.core import files
from pixelgate.drift import WARN
from pixelgate.history.pruning import require_keep
from pixelgate.sources.options import ConvertOptions
from pixelgate.training.evaluation.blessing import (
    parse_requirements,
    require_fitting_metrics,
    with_min_top1,
)
from pixelgate.training.options import TrainOptions, as_names
from pixelgate.training.saved.origin import Origin
from pixelgate.training.tasks import require_fitting_options


def create_pipeline(
    source: Any,
    pipeline_root: files.PathLike,
    *,
    pipeline_name: str = "pixelgate",
    serving_dir: files.PathLike | None = None,
    metadata_path: files.PathLike | None = None,
    schema: Curated = None,
    convert_options: ConvertOptions | None = None,
    train_options: TrainOptions | None = None,
    min_top1: float = 0,
    require: Sequence[str] = (),
    baseline: files.PathLike | None = None,
    slice_by: Sequence[str] = (),
    on_drift: str = WARN,
    keep: int | None = None,
    enable_cache: bool = True,
    beam_args: Sequence[str] = (),
) -> pipeline.Pipeline:
    """The steps from a source to a pushed model. Each run goes on from those before it.

    Args:
        source: As for `convert`, of any task but boxes. It need not exist until the run.
        pipeline_root: Where the artifacts go.
        pipeline_name: The name in ML Metadata and in Kubeflow.
        serving_dir: Where blessed models are pushed. By default `serving` under the root.
        metadata_path: The SQLite store. By default `metadata.sqlite` under the root.
        schema: A curated schema or its file, to enforce in place of an inferred one.
        convert_options: As for `convert`.
        train_options: As for `train`.
        min_top1: The least top-1 that is pushed.
        require: What the served mode of a pushed model must meet, such as "min_recall>=0.5".
        baseline: The path of a model that must be beaten, or "latest" to push only a model that
            is no worse at all than the live one. "none" pushes whatever the live model and the
            constant guess score.
        slice_by: Columns that are kept, and of which each value is also scored on its own.
        on_drift: "warn" or "stop", when new images are unlike those of the live model.
        keep: How many versions stay in `serving_dir`. By default all do.
        enable_cache: Whether a step whose inputs have not changed is skipped.
        beam_args: Beam's pipeline options, for conversion, the gate and Transform.
    """
    root = files.absolute(pipeline_root)
    serving = files.absolute(serving_dir or files.join(root, "serving"))
    require_keep(keep)
    require = with_min_top1(as_names(require), min_top1)
    options = train_options or TrainOptions()
    converting = convert_options or ConvertOptions()
    kept = (*converting.keep_column, *as_names(slice_by))
    converting = dataclasses.replace(converting, keep_column=kept)
    if converting.task:
        require_fitting_options(converting.task, options)
        require_fitting_metrics(converting.task, parse_requirements(require))

    example_gen = ImageExampleGen(
        source, converting, curated=schema, for_training=True, serving_dir=serving
    )
    examples = example_gen.outputs["examples"]
    schema_gen = ImageSchemaGen(examples, curated=schema)
    gate = SchemaGate(
        examples, schema_gen.outputs["schema"], report_dir=files.join(root, "SchemaGate")
    )
    gated = gate.outputs["schema"]
    drift_gate = DriftGate(
        examples,
        schema=gated,
        profile=gate.outputs["profile"],
        serving_dir=serving,
        on_drift=on_drift,
        report_dir=files.join(root, "DriftGate"),
    )
    transform = ImageTransform(examples, gated).with_id("Transform")
    origin = Origin(options=dataclasses.asdict(converting) | {"init_weights": options.init_weights})
    trainer = Trainer(
        examples=examples,
        schema=gated,
        transform_graph=transform.outputs["transform_graph"],
        run_fn="pixelgate.components.trainer.run_fn",
        custom_config={
            "options": dataclasses.asdict(options),
            "checkpoint_dir": files.join(root, "Trainer", "checkpoints"),
            "serving_dir": serving,
            "origin": {"options": origin.without_paths().options},
            "cache_key": [__version__],
        },
    )
    # As an input, each new comparison would defeat the Trainer's cache.
    trainer.add_upstream_node(drift_gate)
    model = trainer.outputs["model"]
    evaluator = DenseEvaluator(
        examples,
        model,
        gated,
        baseline=baseline,
        require=require,
        slice_by=slice_by,
        serving_dir=serving,
        drift=drift_gate.outputs["drift"],
    )
    pusher = Pusher(
        model=model,
        model_blessing=evaluator.outputs["blessing"],
        push_destination=push_destination(serving),
        custom_config={"keep": keep} if keep else None,
    )
    store = files.absolute(metadata_path or files.join(root, "metadata.sqlite"))
    connection = None if files.is_url(store) else metadata.sqlite_metadata_connection_config(store)
    return pipeline.Pipeline(
        pipeline_name=pipeline_name,
        pipeline_root=root,
        components=[
            example_gen,
            schema_gen,
            gate,
            drift_gate,
            transform,
            trainer,
            evaluator,
            pusher,
        ],
        metadata_connection_config=connection,
        enable_cache=enable_cache,
        beam_pipeline_args=list(beam_args),
    )


def push_destination(folder: str) -> Any:
    return pusher_pb2.PushDestination(
        filesystem=pusher_pb2.PushDestination.Filesystem(base_directory=folder)
    )
