"""Turns CIFAR batches, image folders and other people's records into typed TFRecords."""

from pixelgate.sources.conversion import convert
from pixelgate.sources.options import ConvertOptions

__all__ = ["ConvertOptions", "convert"]
