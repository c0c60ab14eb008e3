"""Compiles the pipeline to a Kubeflow Pipelines v2 spec, for Vertex AI and open-source Kubeflow.

TFX's own compiler does the work. What it cannot express is then added to its output, and
`kubeflow_task` undoes each addition before TFX's executor sees it.
"""

from __future__ import annotations

import dataclasses
import json
import os
import tempfile
from typing import Any

import yaml

from pixelgate.core import files
from pixelgate.core.atomic import FileKind, OutputFile
from pixelgate.core.errors import require
from pixelgate.core.extras import require_module
from pixelgate.pipeline.staging import STAGED_SCHEMES, require_workers_in_the_pod

_ENTRY_POINT = ["python", "-m", "pixelgate.pipeline.kubeflow_task"]
_RUN_NAME = "{{$.pipeline_job_name}}"  # The cluster fills it in.
_SPEC = FileKind(
    "spec that pixelgate compiled", lambda checksum: f"# pixelgate checksum {checksum}\n".encode()
)
NEEDS_GPU = "--pixelgate_needs_gpu"
UI_OUTPUTS = {"report": "system.HTML", "metrics": "system.Metrics"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainerResources:
    """Limits for the Trainer's container."""

    cpus: float | None = None
    memory_gb: float | None = None
    gpus: int = 0
    gpu_type: str = "nvidia.com/gpu"  # On Vertex AI, a name such as NVIDIA_TESLA_T4.

    def __post_init__(self) -> None:
        require(
            all(limit is None or limit > 0 for limit in (self.cpus, self.memory_gb))
            and self.gpus >= 0,
            "--cpus and --memory-gb must be above 0, and --gpus 0 or more.",
        )

    def to_spec(self) -> dict[str, Any]:
        accelerator = self.gpus and {"type": self.gpu_type, "count": str(self.gpus)}
        limits = {"cpuLimit": self.cpus, "memoryLimit": self.memory_gb, "accelerator": accelerator}
        return {name: limit for name, limit in limits.items() if limit}


def compile_pipeline(
    pipeline: Any,
    out: files.PathLike,
    *,
    image: str,
    volume: tuple[str, str] | None = None,
    resources: TrainerResources | None = None,
) -> str:
    """Writes the YAML spec of a pipeline from `create_pipeline`, and gives its path.

    The source, the epochs and the push destination become run-time parameters, whose defaults are
    what the pipeline was created with. Raises UsageError for a remote Beam runner, if the root
    or the volume shows that the spec is for open-source Kubeflow.

    Args:
        pipeline: From `create_pipeline`.
        out: The file to write. It replaces only an unedited spec that this function wrote.
        image: A container image with pixelgate[tfx] in it.
        volume: A PersistentVolumeClaim's name and its mount path, for a source or a push
            destination that is no bucket. Vertex AI has no such volumes.
        resources: The Trainer's CPUs, memory and GPUs.
    """
    output = OutputFile(os.fspath(out), _SPEC)
    _require_reachable_artifacts(pipeline, has_volume=bool(volume))
    spec = _stock_spec(pipeline, image)
    spec["defaultPipelineRoot"] = pipeline.pipeline_info.pipeline_root
    tasks = spec["root"]["dag"]["tasks"]

    def constant(task: str, name: str) -> Any:
        return tasks[task]["inputs"]["parameters"][name]["runtimeValue"]["constant"]

    epochs = json.loads(constant("Trainer", "custom_config"))["options"]["epochs"] or 0
    destination = json.loads(constant("Pusher", "push_destination"))["filesystem"]["base_directory"]
    _expose(spec, "ImageExampleGen", "source", "STRING", constant("ImageExampleGen", "source"))
    _expose(spec, "Trainer", "epochs", "NUMBER_INTEGER", epochs)
    _expose(spec, "Pusher", "push_destination", "STRING", destination)
    # These find the live model there, since open-source Kubeflow has no resolvers.
    for task in ("ImageExampleGen", "DriftGate", "Trainer", "DenseEvaluator"):
        _feed(spec, task, "serving_dir", "STRING", {"componentInputParameter": "push_destination"})
    _feed(spec, "Trainer", "run_name", "STRING", {"runtimeValue": {"constant": _RUN_NAME}})

    # No driver runs on Kubeflow to notice that the source has changed.
    tasks["ImageExampleGen"]["cachingOptions"] = {"enableCache": False}
    spec["components"]["DenseEvaluator"]["outputDefinitions"]["artifacts"].update(
        {
            name: {"artifactType": {"schemaTitle": title, "schemaVersion": "0.0.1"}}
            for name, title in UI_OUTPUTS.items()
        }
    )
    executors = spec["deploymentSpec"]["executors"]
    trainer = executors[spec["components"]["Trainer"]["executorLabel"]]["container"]
    if limits := (resources or TrainerResources()).to_spec():
        trainer["resources"] = limits
    if "accelerator" in limits:
        trainer["args"].append(NEEDS_GPU)
    documents = [spec]
    if volume:
        mount = {"pvcMount": [{"constant": volume[0], "mountPath": volume[1]}]}
        mounts = {label: json.loads(json.dumps(mount)) for label in executors}
        documents.append({"platforms": {"kubernetes": {"deploymentSpec": {"executors": mounts}}}})
    output.write([yaml.safe_dump_all(documents).encode()])
    return output.path


def _require_reachable_artifacts(pipeline: Any, has_volume: bool) -> None:
    """A gs:// root alone may be for either platform, so there `kubeflow_task` decides."""
    root = str(pipeline.pipeline_info.pipeline_root)
    scheme = root.partition("://")[0]
    if scheme not in STAGED_SCHEMES or (scheme == "gs" and not has_volume):
        return
    evidence = "a volume means" if scheme == "gs" else f"the pipeline root {root} means"
    for component in pipeline.components:
        beam_args = getattr(getattr(component, "executor_spec", None), "beam_pipeline_args", ())
        require_workers_in_the_pod([each for each in beam_args if isinstance(each, str)], evidence)


def _stock_spec(pipeline: Any, image: str) -> dict[str, Any]:
    require_module("kfp", "Compiling for Kubeflow", "TFX offers it on Python 3.10 and 3.11 only.")
    from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as stock

    config = stock.KubeflowV2DagRunnerConfig(
        default_image=image, default_commands=_ENTRY_POINT, use_pipeline_spec_2_1=True
    )
    with tempfile.TemporaryDirectory() as unused:
        job = stock.KubeflowV2DagRunner(config, unused).run(pipeline, write_out=False)
    return job["pipelineSpec"]


def _expose(spec: dict[str, Any], task: str, name: str, kind: str, default: Any) -> None:
    """Feeds a task's parameter from a pipeline parameter of the same name."""
    inputs = spec["root"].setdefault("inputDefinitions", {}).setdefault("parameters", {})
    inputs[name] = {"parameterType": kind, "defaultValue": default, "isOptional": True}
    _feed(spec, task, name, kind, {"componentInputParameter": name})


def _feed(spec: dict[str, Any], task: str, name: str, kind: str, value: dict[str, Any]) -> None:
    spec["components"][task]["inputDefinitions"]["parameters"][name] = {"parameterType": kind}
    spec["root"]["dag"]["tasks"][task]["inputs"]["parameters"][name] = value
