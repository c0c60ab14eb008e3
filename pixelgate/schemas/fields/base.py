"""What every kind of field knows."""

from __future__ import annotations

import abc
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from pixelgate.schemas.fields.entries import Entries
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.records.breach import Breach
from pixelgate.schemas.records.graph import PARSED_DTYPES, Graph, tf
from pixelgate.schemas.records.keys import FIRST_FORMAT_VERSION
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.storage.form import FormGuess


class CheckContext(NamedTuple):
    """What the gate lends to a field's checks."""

    guess: Callable[[str, Sequence[Features]], FormGuess | None]  # What the image under a key is.
    in_full: bool  # Whether compressed pixels are to be decoded, or trusted past their header.
    image_size: Callable[[Features], tuple[int, int] | None]  # None where the image is unsound.


class Field(abc.ABC):
    """One value of an example, such as its image or class, and the features that store it.

    Each method sees the whole record, so that a mask can be held against its image's size.
    """

    roles: ClassVar[tuple[str, ...]] = ()  # The `pixelgate.role` tags that mark its features.

    @property
    @abc.abstractmethod
    def feature_kinds(self) -> dict[str, str]:
        """The features that store it, each with its kind of list."""

    @property
    def required_keys(self) -> Collection[str]:
        """The features that every record must have."""
        return self.feature_kinds.keys()

    @property
    def expected_keys(self) -> Collection[str]:
        """The features that a record may lack, but that it would be strange for all to lack."""
        return ()

    @property
    def format_version(self) -> int:
        """The oldest that can hold it."""
        return FIRST_FORMAT_VERSION

    @property
    def free_keys(self) -> Collection[str]:
        """The features whose bytes no check looks into, which the gate may then pass over."""
        return ()

    @abc.abstractmethod
    def declare(self, entries: Entries) -> None:
        """Adds its entries to a `schema.pbtxt`."""

    @classmethod
    @abc.abstractmethod
    def declared_in(cls, entries: Entries) -> Sequence[Field]:
        """The fields of this kind in a `schema.pbtxt`. Raises UsageError."""

    @abc.abstractmethod
    def encode(self, value: Any) -> Features:
        """The inverse of `read`."""

    @abc.abstractmethod
    def breaches(self, features: Features, context: CheckContext) -> Iterator[Breach]:
        """What is wrong with its features. The gate itself reports missing `required_keys`."""

    @abc.abstractmethod
    def read(self, features: Features) -> Any:
        """Decodes a sound record with NumPy."""

    def parse_spec(self) -> dict[str, Any]:
        """The spec for `tf.io.parse_example`. A missing feature gets a value that fails guards.

        Features are parsed as lists, unless a field has a value that can stand for "missing".
        """
        kinds = self.feature_kinds
        return {key: tf.io.RaggedFeature(PARSED_DTYPES[kind]) for key, kind in kinds.items()}

    @abc.abstractmethod
    def decode(self, graph: Graph) -> Any:
        """Decodes in TensorFlow, to the value that `read` gives."""

    @abc.abstractmethod
    def print_decoding(self, listing: Listing) -> str:
        """Adds its lines to a parse function, and gives the expression of its value."""
