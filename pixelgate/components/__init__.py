"""TFX components. Each is a thin door to a plain function."""

from pixelgate.core.extras import require_tfx

require_tfx()

from pixelgate.components.auditor import ImageAuditor  # noqa: E402
from pixelgate.components.drift_gate import DriftGate  # noqa: E402
from pixelgate.components.evaluator import DenseEvaluator  # noqa: E402
from pixelgate.components.example_gen import ImageExampleGen  # noqa: E402
from pixelgate.components.gate import SchemaGate  # noqa: E402
from pixelgate.components.notebook import register_visualizations  # noqa: E402
from pixelgate.components.schema_gen import ImageSchemaGen  # noqa: E402
from pixelgate.components.transform import ImageTransform  # noqa: E402

register_visualizations()

__all__ = [
    "DenseEvaluator",
    "DriftGate",
    "ImageAuditor",
    "ImageExampleGen",
    "ImageSchemaGen",
    "ImageTransform",
    "SchemaGate",
]
