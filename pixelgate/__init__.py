"""Typed, checked image TFRecords for TensorFlow and TFX."""

from pixelgate.core.errors import DataError, Finding, PixelgateError, UsageError

__version__ = "0.1.0"

__all__ = ["DataError", "Finding", "PixelgateError", "UsageError", "__version__"]
