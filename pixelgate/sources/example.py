"""The one value that travels through a conversion, whatever the source."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

_Form = TypeVar("_Form", covariant=True)
_Next = TypeVar("_Next")


@dataclasses.dataclass(slots=True)  # Not frozen, which would slow the making of each.
class Example(Generic[_Form]):
    """One image, and what the source says of it.

    Only the form of `picture` changes on the way: a source gives a `Picture`, which is `Stored`
    once it is verified, and is a `Payload` when its record is made.
    """

    name: str
    picture: _Form
    split: str | None = None
    target: str | None = None  # A class, by name.

    def with_picture(self, picture: _Next) -> Example[_Next]:
        return Example(self.name, picture, self.split, self.target)


# Yields some of a source's examples. It is pickled, and called on a worker.
Part = Callable[[], Iterable[Example[_Form]]]
