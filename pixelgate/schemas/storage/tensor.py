"""An image as the output of `tf.io.serialize_tensor`."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from pixelgate.core.codes import Code
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.pixels.shapes import Shape, as_hwc, as_hwc_shape, as_stored, stored_order
from pixelgate.schemas.records.breach import Breach, breach
from pixelgate.schemas.records.graph import Graph, Tensor, tf
from pixelgate.schemas.storage import advice
from pixelgate.schemas.storage.base import (
    NOT_THIS_STORAGE,
    DeclaredShape,
    ImageToCheck,
    Storage,
    Wording,
)
from pixelgate.schemas.storage.flat import FloatList, hwc_sizes, print_transposition, reshape_to_hwc

# TensorBoard's copy of the message, which loads without TensorFlow.
tensor_pb2 = lazy_module("tensorboard.compat.proto.tensor_pb2")

_DTYPE_NUMBERS = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int64": 9, "uint16": 17,
    "float16": 19,
}  # fmt: skip
_DTYPES_BY_NUMBER = {number: dtype for dtype, number in _DTYPE_NUMBERS.items()}
# Types that no schema describes, by their number, with the nearest that one does.
_OTHER_DTYPES = {
    6: ("int8", "int16"), 10: ("bool", "uint8"), 14: ("bfloat16", "float32"),
    22: ("uint32", "int64"), 23: ("uint64", "float64"),
}  # fmt: skip
_DTYPE_TAG, _SHAPE_TAG = b"\x08", b"\x12"  # A tensor begins with these fields, of one byte each.


def _parse_message(content: bytes) -> Any:
    if content[0:1] != _DTYPE_TAG or content[2:3] != _SHAPE_TAG:
        return None
    try:
        return tensor_pb2.TensorProto.FromString(content)
    except DecodeError:
        return None


def parse_tensor(content: bytes) -> np.ndarray | None:
    """Gives None for any bytes but a tensor of a type that a schema can have."""
    tensor = _parse_message(content)
    if tensor is None or tensor.dtype not in _DTYPES_BY_NUMBER:
        return None
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    try:
        array = np.frombuffer(tensor.tensor_content, _DTYPES_BY_NUMBER[tensor.dtype]).reshape(shape)
    except ValueError:
        return None
    return array if array.size else None


def is_of_other_dtype(content: bytes) -> bool:
    """Whether this is a tensor of a type that no schema describes."""
    tensor = _parse_message(content)
    return tensor is not None and tensor.dtype in _OTHER_DTYPES and bool(tensor.tensor_content)


def other_dtype_doubt(content: bytes) -> str | None:
    """Names the type of such a tensor, unless it is a vector and so hardly an image."""
    tensor = _parse_message(content)
    if len(tensor.tensor_shape.dim) < 2:
        return None
    name, nearest = _OTHER_DTYPES[tensor.dtype]
    return (
        f"The bytes are a serialized tensor of {name}, which no schema describes; "
        f"call tf.cast(x, tf.{nearest}) before tf.io.serialize_tensor."
    )


class SerializedTensor(Storage):
    wording = Wording(
        "a serialized tensor",
        "tf.io.parse_tensor(x, dtype)",
        "a BytesList of tf.io.serialize_tensor(array).numpy()",
    )
    is_self_describing = True

    @staticmethod
    def recognises(content: bytes) -> bool:
        return parse_tensor(content) is not None

    @staticmethod
    def own_dtype(content: bytes) -> str | None:
        tensor = parse_tensor(content)
        return None if tensor is None else tensor.dtype.name

    def encode(self, pixels: np.ndarray) -> bytes:
        stored = as_stored(pixels, self.form.layout)
        return tensor_pb2.TensorProto(
            dtype=_DTYPE_NUMBERS[stored.dtype.name],
            tensor_shape={"dim": [{"size": size} for size in stored.shape]},
            tensor_content=stored.tobytes(),
        ).SerializeToString()

    def breach(self, case: ImageToCheck) -> Breach | None:
        form, tensor = self.form, parse_tensor(case.content)
        if tensor is None:
            return NOT_THIS_STORAGE
        if (actual := tensor.dtype.name) != form.dtype:
            return breach(
                Code.DTYPE_MISMATCH,
                f"The tensor in {form.key!r} is {actual}, not {form.dtype}.",
                f"tf.io.parse_tensor(x, tf.{actual}), or cast to {form.dtype} before serializing.",
            )
        shape = as_hwc_shape(tensor.shape, form.layout)
        if shape is None:  # A flattened image is as good as a list.
            return FloatList(form).breach(case._replace(content=tensor.ravel()))
        source = f"Read as {form.layout}, the tensor in {form.key!r} is"
        return self._shape_breach(shape, case.declared, source) or advice.value_breach(
            form, tensor, float(tensor.min()), float(tensor.max())
        )

    def own_shape(self, content: bytes) -> tuple[int, int, int] | None:
        tensor = parse_tensor(content)
        return None if tensor is None else as_hwc_shape(tensor.shape, self.form.layout)

    def values(self, content: bytes) -> np.ndarray:
        tensor = parse_tensor(content)
        if tensor is None:
            raise ValueError(f"{self.form.key!r} is not a serialized tensor.")
        return tensor

    def read(self, content: bytes, shape: Shape) -> np.ndarray:
        tensor = self.values(content)
        shape = as_hwc_shape(tensor.shape, self.form.layout) or shape
        if not all(shape):
            raise ValueError(f"The shape of {self.form.key!r} is unknown.")
        return as_hwc(tensor, shape, self.form.layout)

    def decode(self, content: Tensor, declared: DeclaredShape | None, graph: Graph) -> Tensor:
        form = self.form
        start = _DTYPE_TAG + bytes([_DTYPE_NUMBERS[form.dtype]])
        holds = f"{self.wording.holds} of {form.dtype}"
        fault = advice.other_content(form.key, holds, self.wording.write_with)
        content = graph.guard(tf.strings.substr(content, 0, len(start)) == start, content, fault)
        tensor = tf.io.parse_tensor(content, form.dtype)
        stored = tf.shape(tensor)
        if all(form.shape):
            has_size = tf.size(tensor) == tf.reduce_prod(form.shape)
            tensor = graph.guard(has_size, tensor, advice.other_shape(form))
            stored = tf.cond(
                tf.rank(tensor) == 1,
                lambda: tf.constant(stored_order(form.shape, form.layout)),
                lambda: tf.shape(tensor),
            )
        image = reshape_to_hwc(tensor, hwc_sizes(stored, form.layout), form.layout)
        return self._guard_shape(image, graph)

    def print_decoding(self, content: str, shape: str | None) -> list[str]:
        form = self.form
        tensor = f"tf.io.parse_tensor({content}, tf.{form.dtype})"
        image = f"tf.reshape({tensor}, {shape})" if all(form.shape) else tensor
        return [f"image = {image}", *print_transposition(form)]
