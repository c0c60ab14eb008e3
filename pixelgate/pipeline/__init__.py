"""The whole pipeline, and its local and Kubeflow runners."""

from typing import TYPE_CHECKING

from pixelgate.core.extras import require_tfx
from pixelgate.core.lazy import lazy_exports

if TYPE_CHECKING:
    from pixelgate.pipeline.definition import create_pipeline
    from pixelgate.pipeline.kubeflow import TrainerResources, compile_pipeline

require_tfx()

__getattr__ = lazy_exports(
    __name__, TrainerResources="kubeflow", compile_pipeline="kubeflow", create_pipeline="definition"
)
__all__ = ["TrainerResources", "compile_pipeline", "create_pipeline"]
