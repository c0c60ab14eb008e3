"""Typed, checked image TFRecords for TensorFlow and TFX."""

from pixelgate.core.errors import DataError, Finding, PixelgateError, UsageError
from pixelgate.core.lazy import lazy_exports

__version__ = "0.1.0"

# On Kubeflow, TFX imports an artifact's class by its type's name, which may have only one dot.
__getattr__ = lazy_exports(
    __name__, ImageDrift="components.artifacts", ImageProfile="components.artifacts"
)

__all__ = ["DataError", "Finding", "PixelgateError", "UsageError", "__version__"]
