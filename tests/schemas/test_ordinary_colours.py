"""Colour images are not taken for frames, and one record's doubt does not hide its type."""

import numpy as np
import pytest

from pixelgate.schemas import ImageSchema, check_records
from tests.support import picture, write_records


def test_equally_bright_channels_are_still_colours(tmp_path):
    """Standardising each image by channel takes its colour cast away."""
    images = [picture(seed, 40, 48).astype(np.float32) for seed in range(8)]
    records = [{"image": ((each - each.mean(axis=(0, 1))) / 64).tobytes()} for each in images]
    schema = ImageSchema(key="image", dtype="float32", shape=(40, 48, 3))
    result = check_records(write_records(tmp_path / "records", records), schema)
    assert (result.findings, result.warnings) == ([], [])


@pytest.mark.parametrize("is_noise", [False, True])
def test_raw_floats_under_encoded_storage_are_named(tmp_path, is_noise):
    pixels = np.random.default_rng(0).random((48, 48, 3)) if is_noise else picture(0, 48, 48) / 255
    path = write_records(tmp_path / "records", [{"image": pixels.astype(np.float32).tobytes()}])
    (finding,) = check_records(path, ImageSchema(key="image", storage="encoded")).findings
    assert "float32" in finding.message
    assert ("may be" in finding.message) == is_noise
