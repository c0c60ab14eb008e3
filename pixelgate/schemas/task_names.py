"""What a dataset's targets can be. Programs compare with these strings."""

from __future__ import annotations

import enum


class TaskName(str, enum.Enum):
    """Equals, prints and serialises as its string."""

    __str__ = str.__str__
    __repr__ = str.__repr__

    CLASSIFY = "classify"  # One class an image, or no target at all.
    MULTILABEL = "multilabel"
    REGRESS = "regress"
    SEGMENT = "segment"
    DETECT = "detect"
