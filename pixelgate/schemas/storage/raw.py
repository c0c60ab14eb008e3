"""An image as the bytes of its array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.pixels.guess_dtype import plausible_dtypes
from pixelgate.schemas.pixels.ranges import fits
from pixelgate.schemas.pixels.shapes import as_stored, shape_text
from pixelgate.schemas.records.breach import Breach, Explanation, breach
from pixelgate.schemas.records.graph import Graph, Tensor, tf
from pixelgate.schemas.storage import advice
from pixelgate.schemas.storage.base import NOT_THIS_STORAGE, ImageToCheck, Wording
from pixelgate.schemas.storage.flat import Flat
from pixelgate.schemas.storage.form import ImageForm

# Bytes read as the wrong type give values far from any that a picture has.
_SMALLEST_REAL_PIXEL = 1e-30
_LARGEST_USUAL_PIXEL = 2**20
_FAR_BEYOND_ANY_PIXEL = 1e15


class Raw(Flat):
    wording = Wording(
        "raw bytes", "tf.io.decode_raw(x, dtype) and tf.reshape", "a BytesList of array.tobytes()"
    )
    is_bare = True
    unit = "bytes"

    def __init__(self, form: ImageForm) -> None:
        super().__init__(form)
        self.units_per_value = _itemsize(form.dtype)
        self._any_value_fits = form.dtype == "uint8" and fits(0, 255, form.value_range or (0, 255))

    def encode(self, pixels: np.ndarray) -> bytes:
        return as_stored(pixels, self.form.layout).tobytes()

    def values(self, content: bytes) -> np.ndarray:
        return np.frombuffer(content, self.form.dtype, len(content) // self.units_per_value)

    def strips(self, contents: Sequence[bytes], starts: Sequence[int], length: int) -> np.ndarray:
        itemsize = self.units_per_value
        spans = [slice(at * itemsize, (at + length) * itemsize) for at in starts]
        joined = b"".join([each[span] for each in contents for span in spans])
        return self.values(joined).reshape(len(contents), len(starts), length)

    def decode_values(self, content: Any, values: Tensor, passed: Any, graph: Graph) -> Tensor:
        lengths = tf.strings.length(content)
        has_length = lengths == values * self.units_per_value
        content = self._guard_length(content, lengths, has_length & passed, graph)
        return tf.io.decode_raw(content, self.form.dtype)

    def _guard_floats(self, flat: Tensor, graph: Graph) -> Tensor:
        # Integers read as floats are denormal, and TensorFlow would flush them to zero.
        form = self.form
        bits = tf.bitcast(flat, f"int{8 * self.units_per_value}")
        is_denormal = (tf.reduce_max(bits) > 0) & (tf.reduce_max(tf.abs(flat)) == 0)
        fault = breach(
            Code.DTYPE_MISMATCH,
            f"{form.key!r} seems to hold integers, not {form.dtype}.",
            f"call .astype(np.{form.dtype}) before .tobytes().",
        )
        return graph.guard(~is_denormal, super()._guard_floats(flat, graph), fault)

    def print_values(self, content: str, dtype: str) -> str:
        return f"tf.io.decode_raw({content}, tf.{dtype})"

    def has_sound_pixels(self, content: bytes) -> bool:
        if self._any_value_fits:
            return not encoded.sniff_format(content)
        return not self._pixel_breach(
            ImageToCheck(content, self.form.shape, lambda: None, in_full=False)
        )

    def _pixel_breach(self, case: ImageToCheck) -> Breach | None:
        if _is_sound_image(case.content):
            return NOT_THIS_STORAGE
        if self._any_value_fits:
            return None
        values = self.values(case.content)
        low, high = float(values.min()), float(values.max())
        found = advice.value_breach(self.form, values, low, high)
        is_finite = math.isfinite(low) and math.isfinite(high)
        extent = (
            max(-low, high) if is_finite else np.abs(values[np.isfinite(values)]).max(initial=0)
        )
        # By their bits, since on TensorFlow's threads the processor takes denormals for zero.
        is_tiny = extent < _SMALLEST_REAL_PIXEL and values.view(f"i{values.itemsize}").max() > 0
        is_suspect = found or is_tiny or extent > _LARGEST_USUAL_PIXEL
        if is_suspect and (actual := _dtype_by_values(values, extent)):
            return Breach(Code.DTYPE_MISMATCH, lambda: self._explain_values(case, values, actual))
        return found

    def _explain_values(self, case: ImageToCheck, values: np.ndarray, actual: str) -> Explanation:
        message = (
            f"{self.form.key!r} has the right length for {self.form.dtype}, but read so its values "
            f"lie in {_span(values)}. It is {actual}, with values in {_span(values.view(actual))}."
        )
        if _itemsize(actual) != values.itemsize and (guess := case.guess()) and guess.certain:
            message += f" Its shape is {shape_text(guess.form.shape)}."
            return message, self.fix_for(guess.form)
        return message, self._dtype_fix(actual)

    def _length_breach(self, case: ImageToCheck, shape: tuple[int, int, int]) -> Breach:
        actual = _dtype_by_length(case.content, math.prod(shape)) if min(shape) > 0 else None
        if actual is None:
            return super()._length_breach(case, shape)

        def explain() -> Explanation:
            default = ", NumPy's default" if actual in ("float64", "int64") else ""
            return (
                f"{self._lengths_differ(case.content, shape)} That is exactly {actual}{default}, "
                f"and read so its values lie in {_span(np.frombuffer(case.content, actual))}.",
                self._dtype_fix(actual),
            )

        return Breach(Code.DTYPE_MISMATCH, explain)

    def _dtype_fix(self, actual: str) -> str:
        reader = self.print_values("x", actual)
        return f"{reader}, or call .astype(np.{self.form.dtype}) before .tobytes()."


def _is_sound_image(content: bytes) -> bool:
    """Whether it decodes as an image file. Raw pixels can begin with a JPEG's signature."""
    if not encoded.sniff_format(content):
        return False
    try:
        encoded.verify(content)
    except encoded.DamagedImageError:
        return False
    return True


def _dtype_by_length(content: bytes, values: int) -> str | None:
    """The type that `content` is, if it holds exactly `values` believable values of one."""
    itemsize, rest = divmod(len(content), values)
    if rest:
        return None
    return next((each for each in plausible_dtypes([content]) if _itemsize(each) == itemsize), None)


def _dtype_by_values(values: np.ndarray, extent: float) -> str | None:
    """The other type that these values' bytes really are, if that is clear."""
    likeliest, *others = plausible_dtypes([values.tobytes()])
    if extent > _FAR_BEYOND_ANY_PIXEL and likeliest != values.dtype.name:
        return likeliest
    is_other_kind = np.dtype(likeliest).kind != values.dtype.kind
    has_same_size = _itemsize(likeliest) == values.itemsize
    return likeliest if not others and is_other_kind and has_same_size else None


def _itemsize(dtype: str) -> int:
    return np.dtype(dtype).itemsize


def _span(values: np.ndarray) -> str:
    finite = values[np.isfinite(values)]
    return f"[{finite.min():.3g}, {finite.max():.3g}]" if finite.size else "no finite range"
