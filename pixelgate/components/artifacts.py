"""The artifact types that TFX lacks. ML Metadata records their names."""

from __future__ import annotations

from tfx import types


class ImageProfile(types.Artifact):
    """Holds `profile.npz`: hashes and a few measures of each image."""

    TYPE_NAME = "pixelgate.ImageProfile"


class ImageDrift(types.Artifact):
    """Holds `drift.json`, and `drift.html` if there was anything to compare with."""

    TYPE_NAME = "pixelgate.ImageDrift"


class ImageAudit(types.Artifact):
    """Holds `audit.json`, `audit.html` and `corrections.csv`."""

    TYPE_NAME = "pixelgate.ImageAudit"
