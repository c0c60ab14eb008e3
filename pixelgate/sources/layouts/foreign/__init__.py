"""Reads existing TFRecords: other people's, and our own once more."""

from pixelgate.sources.layouts.foreign.layout import Records

__all__ = ["Records"]
