"""Candidate readings of an image feature, and how a sample of records looks under each."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelgate.schemas import payload
from pixelgate.schemas.pixels.guess_shape import NOISE_ROUGHNESS, roughness
from pixelgate.schemas.records.protos import Features, parse_tensor
from pixelgate.schemas.schema import ImageSchema

CLEARLY_SMOOTHER = 0.9  # One reading's roughness over another's.
_ROUGHNESS_RECORDS = 32
_TYPICAL_SHARE = 0.8  # Where more records than this have one length, the others are strays.


@dataclasses.dataclass(frozen=True)
class Identification:
    """The readings of one image feature, best first."""

    readings: Sequence[ImageSchema]
    certain: bool
    stated: bool = False  # The records themselves give the shape, and their lengths bear it out.
    # What the bytes seem to be that no reading describes, with the fix. One that has a doubt is
    # neither certain nor stated.
    doubt: str | None = None

    @property
    def best(self) -> ImageSchema:
        return self.readings[0]

    @property
    def is_guess(self) -> bool:
        """Whether nothing shows that this is an image at all. Embeddings get readings too."""
        return not (self.certain or self.stated or self.doubt)


def readable_images(schema: ImageSchema, samples: Sequence[Features]) -> list[np.ndarray]:
    """The images of the records that fit `schema`."""
    images = []
    for features in samples:
        with contextlib.suppress(ValueError):
            images.append(payload.read_pixels(schema, features))
    return images


def flat_values(schema: ImageSchema, features: Features) -> np.ndarray:
    """A record's values in their stored order, which needs no shape."""
    content = payload.stored_content(schema, features)
    if schema.storage == "raw":
        return np.frombuffer(content, schema.dtype, len(content) // np.dtype(schema.dtype).itemsize)
    return np.ravel(parse_tensor(content) if schema.storage == "tensor" else content)  # type: ignore[arg-type]


def without_strays(contents: Sequence[Any]) -> Sequence[Any]:
    """Leaves out the few of another length, where most are of one."""
    length, count = collections.Counter(map(len, contents)).most_common(1)[0]
    if count <= _TYPICAL_SHARE * len(contents):
        return contents
    return [each for each in contents if len(each) == length]


def mean_roughness(schema: ImageSchema, samples: Sequence[Features]) -> float:
    """A reading that gives no picture to measure counts as noise."""
    scores = [roughness(image) for image in readable_images(schema, samples[:_ROUGHNESS_RECORDS])]
    scores = [score for score in scores if not math.isnan(score)]
    return float(np.mean(scores)) if scores else NOISE_ROUGHNESS


def is_smoother(reading: ImageSchema, other: ImageSchema, samples: Sequence[Features]) -> bool:
    """Whether the pictures are clearly smoother under `reading`."""
    return mean_roughness(reading, samples) < CLEARLY_SMOOTHER * mean_roughness(other, samples)
