"""An image as a list of numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from pixelgate.schemas.pixels.shapes import as_stored
from pixelgate.schemas.records.graph import Graph, Tensor, tf
from pixelgate.schemas.storage.base import Wording
from pixelgate.schemas.storage.flat import Flat

_READ_WITH = "tf.io.FixedLenFeature([height * width * channels], tf.{}), no decode_raw"


class _List(Flat):
    def encode(self, pixels: np.ndarray) -> np.ndarray:
        return as_stored(pixels, self.form.layout).ravel()

    def values(self, content: np.ndarray) -> np.ndarray:
        return content

    def decode_values(self, content: Any, values: Tensor, passed: Any, graph: Graph) -> Tensor:
        if isinstance(content, tf.RaggedTensor):
            lengths, content = tf.cast(content.row_lengths(), tf.int32), content.values
        else:
            lengths = tf.shape(content)[-1]
        return self._guard_length(content, lengths, (lengths == values) & passed, graph)


class FloatList(_List):
    kind = "float_list"
    dtypes = ("float32",)
    wording = Wording("a float list", _READ_WITH.format("float32"), "a FloatList of array.ravel()")


class Int64List(_List):
    kind = "int64_list"
    dtypes = ("int64",)
    wording = Wording("an int64 list", _READ_WITH.format("int64"), "an Int64List of array.ravel()")
