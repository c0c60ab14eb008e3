"""What every storage form knows."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.schemas.pixels.shapes import Shape, agrees, shape_text
from pixelgate.schemas.records.breach import Breach, breach
from pixelgate.schemas.records.graph import Graph, Tensor, tf
from pixelgate.schemas.storage import advice
from pixelgate.schemas.storage.form import DTYPES, FormGuess, ImageForm

Content = Any  # A feature's bytes, out of any base64, or its array of numbers.

# A storage can tell that bytes are not its own. Its field then works out what they are.
NOT_THIS_STORAGE = breach(Code.STORAGE_MISMATCH, "", "")


class Wording(NamedTuple):
    """How findings speak of a storage."""

    holds: str
    read_with: str
    write_with: str


class ImageToCheck(NamedTuple):
    """One record's image, as it comes before the gate."""

    content: Content
    declared: Shape  # By the record's shape features.
    guess: Callable[[], FormGuess | None]  # Slow, and so only for explaining a breach.
    in_full: bool  # Whether compressed pixels are to be decoded, or trusted past their header.


class DeclaredShape(NamedTuple):
    """An image's shape in a graph, from the schema and the record's shape features."""

    sizes: list[Any]
    is_consistent: Tensor | bool


class Storage(abc.ABC):
    """Encodes, checks and decodes the bytes of images of one form."""

    kind: ClassVar[str] = "bytes_list"
    dtypes: ClassVar[tuple[str, ...]] = DTYPES
    wording: ClassVar[Wording]
    # The content gives its own type and shape, where a flat run of values does not.
    is_self_describing: ClassVar[bool] = False
    # Checking means decoding, which frees the GIL, and the pixels cannot be misread.
    is_compressed: ClassVar[bool] = False
    # The content is the array's own memory, whose type only the schema knows.
    is_bare: ClassVar[bool] = False

    def __init__(self, form: ImageForm) -> None:
        self.form = form

    @staticmethod
    def recognises(content: bytes) -> bool:
        """Whether the bytes have this storage's signature, if it has one."""
        return False

    @staticmethod
    def own_dtype(content: bytes) -> str | None:
        """The type that content with this storage's signature gives itself, if it does."""
        return None

    @classmethod
    def name_content(cls, content: Content) -> str:
        return cls.wording.holds

    @abc.abstractmethod
    def encode(self, pixels: np.ndarray) -> Content:
        """Stores an HWC array."""

    @abc.abstractmethod
    def breach(self, case: ImageToCheck) -> Breach | None:
        """The first thing that is wrong with the image."""

    def has_sound_pixels(self, content: Content) -> bool:
        """A quick test of content whose length and shape are right. False asks for `breach`."""
        return False

    def own_shape(self, content: Content) -> tuple[int, int, int] | None:
        """The shape that self-describing content gives, found without decoding it."""
        return None

    def values(self, content: Content) -> np.ndarray:
        """The values in their stored order, which needs no shape. Raises ValueError."""
        return self.read(content, (None, None, None))

    @abc.abstractmethod
    def read(self, content: Content, shape: Shape) -> np.ndarray:
        """Decodes to HWC with NumPy, given all that is declared of the shape. Raises ValueError."""

    @abc.abstractmethod
    def decode(self, content: Tensor, declared: DeclaredShape | None, graph: Graph) -> Tensor:
        """Decodes to HWC in TensorFlow. Self-describing content gets no `declared` shape."""

    def decode_size(self, content: Tensor, graph: Graph, whole: Callable[[], Tensor]) -> Tensor:
        """The height and width of self-describing content. `whole` decodes the image."""
        return tf.shape(whole())[:2]

    def decode_window(
        self, content: Tensor, box: Tensor, shrink: Tensor, graph: Graph,
        whole: Callable[[], Tensor],
    ) -> Tensor:  # fmt: skip
        """The part at `box` (top, left, height, width), at up to `shrink` times less resolution."""
        return cut(whole(), box)

    @abc.abstractmethod
    def print_decoding(self, content: str, shape: str | None) -> list[str]:
        """Lines of plain TensorFlow that set `image`. `shape` is the stored one, where known."""

    def _shape_breach(self, actual: Shape, declared: Shape, source: str) -> Breach | None:
        """Holds an image's real shape against the schema's and against the record's own."""
        if not agrees(self.form.shape, actual):
            return advice.wrong_shape(self.form, actual, source)
        if agrees(declared, actual):
            return None
        return breach(
            Code.DECLARED_SHAPE_MISMATCH,
            f"{source} {shape_text(actual)}, but the record's shape features say "
            f"{shape_text(declared)} (height × width × channels).",
            "take the shape from the decoded image, or write the features from the "
            "image as stored.",
        )

    def _guard_shape(self, image: Tensor, graph: Graph) -> Tensor:
        shape = tf.shape(image)
        fixed = [shape[axis] == size for axis, size in enumerate(self.form.shape) if size]
        return graph.guard(tf.reduce_all([True, *fixed]), image, advice.other_shape(self.form))


def cut(image: Tensor, box: Tensor) -> Tensor:
    top, left, height, width = tf.unstack(box, 4)
    return image[top : top + height, left : left + width]
