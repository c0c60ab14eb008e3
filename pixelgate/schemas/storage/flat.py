"""A flat run of values whose shape is stated elsewhere: lists, and the base of raw bytes."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.schemas.pixels.shapes import Shape, agrees, as_hwc, as_stored, fill_shape, shape_text
from pixelgate.schemas.records.breach import Breach, Explanation, breach
from pixelgate.schemas.records.graph import FOUND, Graph, Tensor, tf
from pixelgate.schemas.storage import advice
from pixelgate.schemas.storage.base import Content, DeclaredShape, ImageToCheck, Storage, Wording
from pixelgate.schemas.storage.form import ImageForm

_READ_WITH = "tf.io.FixedLenFeature([height * width * channels], tf.{}), no decode_raw"


class Flat(Storage):
    unit: ClassVar[str] = "values"  # What the length of the content counts.
    units_per_value = 1

    @abc.abstractmethod
    def values(self, content: Content) -> np.ndarray:
        """The content as a vector."""

    @abc.abstractmethod
    def decode_values(self, content: Any, values: Tensor, passed: Any, graph: Graph) -> Tensor:
        """The content's values in TensorFlow, guarded: there must be `values` in each record."""

    def strips(self, contents: Sequence[Content], starts: Sequence[int], length: int) -> np.ndarray:
        """Runs of values, as an array of contents × starts × length."""
        return np.array([[each[at : at + length] for at in starts] for each in contents])

    def print_values(self, content: str, dtype: str) -> str:
        return content

    def breach(self, case: ImageToCheck) -> Breach | None:
        form = self.form
        shape: Any = fill_shape(form.shape, case.declared)
        if not all(shape):
            return breach(
                Code.SHAPE_UNKNOWN,
                f"Neither the schema nor the record gives the whole shape of {form.key!r}.",
                "write height, width and channels into each record, or state a fixed shape.",
            )
        if len(case.content) != math.prod(shape) * self.units_per_value or min(shape) < 0:
            return self._length_breach(case, shape)
        if not agrees(case.declared, shape):
            return advice.wrong_shape(
                form, case.declared, f"By its shape features, {form.key!r} is"
            )
        return self._pixel_breach(case)

    def _pixel_breach(self, case: ImageToCheck) -> Breach | None:
        values = self.values(case.content)
        return advice.value_breach(self.form, values, float(values.min()), float(values.max()))

    def _length_breach(self, case: ImageToCheck, shape: tuple[int, int, int]) -> Breach:
        def explain() -> Explanation:
            message, guess = self._lengths_differ(case.content, shape), case.guess()
            if not guess or not (guess.certain or guess.stated):
                return message, (
                    "run `pixelgate inspect --html` to find the shape to read, or resize each "
                    f"image to {shape_text(shape)} before writing it."
                )
            evidence = "By its shape features" if guess.stated else "By its pixels"
            return f"{message} {evidence} it is {guess.form.describe()}.", self.fix_for(guess.form)

        return Breach(Code.SHAPE_MISMATCH, explain, len(case.content) / self.units_per_value)

    def _lengths_differ(self, content: Content, shape: tuple[int, int, int]) -> str:
        return (
            f"{self.form.key!r} has {len(content):,} {self.unit}; {self.form.dtype} × "
            f"{shape_text(shape)} needs {math.prod(shape) * self.units_per_value:,}."
        )

    def fix_for(self, actual: ImageForm) -> str:
        """How to read values that are really `actual`, or to write them as the schema says."""
        form, flat = self.form, self.print_values("x", actual.dtype)
        height, width, channels = (size or -1 for size in actual.shape)
        reader = f"tf.reshape({flat}, [{height}, {width}, {channels}])"
        if actual.layout == "CHW":
            reader = f"tf.transpose(tf.reshape({flat}, [{channels}, {height}, {width}]), [1, 2, 0])"
        steps = []
        if actual.shape != form.shape and all(form.shape):
            steps.append(f"resize to {shape_text(form.shape)}")
        if actual.layout != form.layout:
            steps.append(f"call .transpose{(1, 2, 0) if form.layout == 'HWC' else (2, 0, 1)}")
        if actual.dtype != form.dtype:
            steps.append(f"call .astype(np.{form.dtype})")
        return f"{reader}, or {' and '.join(steps) or 'correct the shape features'} before writing."

    def read(self, content: Content, shape: Shape) -> np.ndarray:
        if not all(shape):
            raise ValueError(f"The shape of {self.form.key!r} is unknown.")
        if len(content) % self.units_per_value:
            raise ValueError(
                f"{self.form.key!r} is not a whole number of {self.form.dtype} values."
            )
        return as_hwc(self.values(content), shape, self.form.layout)

    def decode(self, content: Tensor, declared: DeclaredShape | None, graph: Graph) -> Tensor:
        assert declared is not None
        height, width, channels = declared.sizes
        flat = self.decode_values(content, height * width * channels, declared.is_consistent, graph)
        if self.form.dtype.startswith("float"):
            flat = self._guard_floats(flat, graph)
        return reshape_to_hwc(flat, declared.sizes, self.form.layout, graph.is_batch)

    def _guard_floats(self, flat: Tensor, graph: Graph) -> Tensor:
        is_finite = tf.reduce_all(tf.math.is_finite(flat))
        return graph.guard(is_finite, flat, advice.not_finite(self.form))

    def _guard_length(self, content: Any, lengths: Tensor, passed: Any, graph: Graph) -> Any:
        form = self.form
        shape = shape_text(form.shape) if all(form.shape) else "its shape features"
        fault = breach(
            Code.SHAPE_MISMATCH,
            f"{form.key!r} has {FOUND} {self.unit}, and that or the record's stated shape does not "
            f"fit {form.dtype} × {shape}.",
            "write every image with the schema's type, shape and storage.",
        )
        return graph.guard(passed, content, fault, found=lengths)

    def print_decoding(self, content: str, shape: str | None) -> list[str]:
        flat = self.print_values(content, self.form.dtype)
        if shape is None:
            return [f"image = {flat}  # Flat: the records do not give their shapes."]
        return [f"image = tf.reshape({flat}, {shape})", *print_transposition(self.form)]


def reshape_to_hwc(flat: Tensor, sizes: list[Any], layout: str, is_batch: bool = False) -> Tensor:
    height, width, channels = sizes
    batch = [-1] if is_batch else []
    if layout == "HWC":
        return tf.reshape(flat, [*batch, height, width, channels])
    planes = tf.reshape(flat, [*batch, channels, height, width])
    return tf.transpose(planes, [0, 2, 3, 1] if is_batch else [1, 2, 0])


def hwc_sizes(stored: Tensor, layout: str) -> list[Any]:
    """Height, width and channels, from the shape of a stored array. Two sizes mean grey."""
    if layout == "CHW":
        channels, height, width = tf.unstack(tf.concat([[1], stored], 0)[-3:], 3)
        return [height, width, channels]
    is_grey = tf.size(stored) == 2
    return tf.unstack(tf.cond(is_grey, lambda: tf.concat([stored, [1]], 0), lambda: stored[-3:]), 3)


def print_transposition(form: ImageForm) -> list[str]:
    return ["image = tf.transpose(image, [1, 2, 0])"] if form.layout == "CHW" else []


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
