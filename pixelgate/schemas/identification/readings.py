"""Candidate readings of an image feature, and how a sample of records looks under each."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema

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
    # A type of the other sign that fits as well and gives the same values, so that either will do.
    equal_dtype: str | None = None

    @property
    def best(self) -> ImageSchema:
        return self.readings[0]

    @property
    def is_settled(self) -> bool:
        """What people are told is certain: the values, and the name of their type too."""
        return self.certain and not self.equal_dtype

    @property
    def remark(self) -> str | None:
        if self.equal_dtype:
            return f"The bytes fit {self.equal_dtype} as well, which gives the same values."
        return self.doubt

    @property
    def is_guess(self) -> bool:
        """Whether nothing shows that this is an image at all. Embeddings get readings too."""
        return not (self.certain or self.stated or self.doubt)


def flat_values(schema: ImageSchema, features: Features) -> np.ndarray:
    """A record's values in their stored order, which needs no shape."""
    return schema.image.stored.values(schema.image.content(features)).ravel()


def without_strays(contents: Sequence[Any]) -> Sequence[Any]:
    """Leaves out the few of another length, where most are of one."""
    length, count = collections.Counter(map(len, contents)).most_common(1)[0]
    if count <= _TYPICAL_SHARE * len(contents):
        return contents
    return [each for each in contents if len(each) == length]
