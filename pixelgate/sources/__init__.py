"""Turns CIFAR batches, image folders and other people's records into typed TFRecords."""

from typing import TYPE_CHECKING

from pixelgate.core.lazy import lazy_exports
from pixelgate.sources.options import ConvertOptions

if TYPE_CHECKING:
    from pixelgate.sources.beam.transform import WriteDataset
    from pixelgate.sources.conversion import convert

__getattr__ = lazy_exports(__name__, WriteDataset="beam.transform", convert="conversion")
__all__ = ["ConvertOptions", "WriteDataset", "convert"]
