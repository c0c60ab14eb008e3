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
from pixelgate.components.trainer import RUN_FN, Trainer
from pixelgate.core import files
from pixelgate.core.options import options_of
from pixelgate.sources.guesses import Guesses
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.plan.memory import with_named_plan
from pixelgate.sources.plan.overriding import with_plan
from pixelgate.sources.plan.parsing import PlanFile
from pixelgate.training.evaluation.blessing import (
    require_fitting_push,
    with_min_top1,
)
from pixelgate.training.options import PushOptions, TrainOptions, as_names
from pixelgate.training.saved.origin import Origin
from pixelgate.training.tasks import require_fitting_options


def create_pipeline(
    source: Any,
    pipeline_root: files.PathLike,
    *,
    pipeline_name: str = "pixelgate",
    serving_dir: files.PathLike | None = None,
    metadata_path: files.PathLike | None = None,
    plan: files.PathLike | None = None,
    schema: Curated = None,
    convert_options: ConvertOptions | None = None,
    train_options: TrainOptions | None = None,
    min_top1: float = 0,
    require: Sequence[str] = (),
    baseline: files.PathLike | None = None,
    slice_by: Sequence[str] = (),
    modes: Sequence[str] = (),
    on_drift: str | None = None,
    keep: int | None = None,
    enable_cache: bool = True,
    beam_args: Sequence[str] = (),
    remembered: Guesses | None = None,
) -> pipeline.Pipeline:
    """The steps from a source to a pushed model. Each run goes on from those before it.

    Args:
        source: As for `convert`. It need not exist until the run.
        pipeline_root: Where the artifacts go.
        pipeline_name: The name in ML Metadata and in Kubeflow.
        serving_dir: Where blessed models are pushed. By default `serving` under the root.
        metadata_path: The SQLite store. By default `metadata.sqlite` under the root.
        plan: A plan file, which is read now. The arguments below override it.
        schema: A curated schema or its file, to enforce in place of an inferred one.
        convert_options: As for `convert`.
        train_options: As for `train`.
        min_top1: The least top-1 that is pushed.
        require: What the served mode of a pushed model must meet, such as "min_recall>=0.5".
        baseline: The path of a model that must be beaten, or "latest" to push only a model that
            is no worse at all than the live one. "none" pushes whatever the live model and the
            constant guess score.
        slice_by: Columns that are kept, and of which each value is also scored on its own.
        modes: As for DenseEvaluator.
        on_drift: "warn", the default, or "stop", when new images are unlike the live model's.
        keep: How many versions stay in `serving_dir`. By default all do.
        enable_cache: Whether a step whose inputs have not changed is skipped.
        beam_args: Beam's pipeline options, for conversion, the gate and Transform.
        remembered: As for ImageExampleGen.
    """
    root = files.absolute(pipeline_root)
    serving = files.absolute(serving_dir or files.join(root, "serving"))
    converting = convert_options or ConvertOptions()
    if plan:
        converting = converting.stating(plan=plan)
    named = PlanFile(converting.plan) if converting.plan else None
    given: dict[str, Any] = {
        "require": with_min_top1(as_names(require), min_top1),
        "baseline": baseline,
        "slice_by": slice_by,
        "modes": modes,
        "on_drift": on_drift,
        "keep": keep,
    }
    push = with_plan(PushOptions(**{x: v for x, v in given.items() if v is not None}), named)
    options = with_plan(train_options or TrainOptions(), named)
    converting = with_named_plan(converting, source).keeping(push.slice_by)
    schema = schema or converting.schema
    if converting.task:
        require_fitting_options(converting.task, options)
        require_fitting_push(converting.task, push)

    example_gen = ImageExampleGen(
        source,
        converting,
        curated=schema,
        serving_dir=serving,
        remembered=remembered,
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
        on_drift=push.on_drift,
        report_dir=files.join(root, "DriftGate"),
    )
    transform = ImageTransform(examples, gated).with_id("Transform")
    origin = Origin(options=_flags_of(converting) | {"init_weights": options.init_weights})
    trainer = Trainer(
        examples=examples,
        schema=gated,
        transform_graph=transform.outputs["transform_graph"],
        run_fn=RUN_FN,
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
        baseline=push.baseline,
        require=push.require,
        slice_by=push.slice_by,
        modes=push.modes,
        serving_dir=serving,
        drift=drift_gate.outputs["drift"],
    )
    pusher = Pusher(
        model=model,
        model_blessing=evaluator.outputs["blessing"],
        push_destination=push_destination(serving),
        custom_config={"keep": push.keep} if push.keep else None,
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


def _flags_of(options: ConvertOptions) -> dict[str, Any]:
    """What a model's card says of its conversion."""
    return {
        name: getattr(options, name)
        for name, each in options_of(ConvertOptions).items()
        if each.declared.section and each.declared.has_flag and name != "schema"
    }


def push_destination(folder: str) -> Any:
    return pusher_pb2.PushDestination(
        filesystem=pusher_pb2.PushDestination.Filesystem(base_directory=folder)
    )
