"""Typed, checked image TFRecords for TensorFlow and TFX."""

from pixelgate.core.errors import DataError, Finding, PixelgateError, UsageError
from pixelgate.core.lazy import lazy_exports

__version__ = "0.2.0"

# On Kubeflow, TFX imports an artifact's class by its type's name, which may have only one dot.
_ARTIFACT_TYPES = ("ImageAudit", "ImageDrift", "ImageProfile")
__getattr__ = lazy_exports(__name__, **dict.fromkeys(_ARTIFACT_TYPES, "components.artifacts"))

__all__ = ["DataError", "Finding", "PixelgateError", "UsageError", "__version__"]
