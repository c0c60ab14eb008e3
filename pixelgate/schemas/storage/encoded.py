"""An image as a file's bytes: JPEG, PNG, GIF or BMP."""

from __future__ import annotations

import io
from collections.abc import Callable

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.formats.samples import Samples, deep_samples
from pixelgate.schemas.pixels.ranges import nominal_range, rescale
from pixelgate.schemas.pixels.shapes import Shape
from pixelgate.schemas.records.breach import Breach, breach
from pixelgate.schemas.records.graph import Graph, Tensor
from pixelgate.schemas.storage import advice
from pixelgate.schemas.storage.base import (
    NOT_THIS_STORAGE,
    DeclaredShape,
    ImageToCheck,
    Storage,
    Wording,
    cut,
)

encoded_ops = lazy_module("pixelgate.schemas.formats.encoded_ops")  # It imports TensorFlow.

WRITE_AGAIN = "write the record again from a sound file; `pixelgate convert` verifies each."
_PILLOW_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


class Encoded(Storage):
    dtypes = ("uint8", "uint16")
    wording = Wording(
        "an encoded image",
        "tf.io.decode_image(x, expand_animations=False)",
        "a BytesList of the JPEG or PNG file's bytes",
    )
    is_self_describing = True
    is_compressed = True

    @staticmethod
    def recognises(content: bytes) -> bool:
        return encoded.sniff_format(content) is not None

    @classmethod
    def name_content(cls, content: bytes) -> str:
        return f"a {str(encoded.sniff_format(content)).upper()} file"

    def encode(self, pixels: np.ndarray) -> bytes:
        buffer = io.BytesIO()
        encoded.pillow_image(pixels).save(buffer, "png")
        return buffer.getvalue()

    def breach(self, case: ImageToCheck) -> Breach | None:
        key = self.form.key
        if case.content and not self.recognises(case.content):
            return NOT_THIS_STORAGE
        try:
            header = (encoded.verify if case.in_full else encoded.read_header)(case.content)
        except encoded.DamagedImageError as error:
            return damaged(key, error)
        if header.tensorflow_cannot_read:
            return breach(
                Code.UNSUPPORTED_FORMAT,
                f"{key!r} holds {header.tensorflow_cannot_read}, which TensorFlow cannot read.",
                "write baseline JPEG or PNG; `pixelgate convert` re-encodes other formats.",
            )
        source = f"The {header.format.upper()} in {key!r} is"
        return self._shape_breach(header.shape, case.declared, source)

    def own_shape(self, content: bytes) -> tuple[int, int, int] | None:
        header = encoded.find_header(content)
        return header.shape if header else None

    def read(self, content: bytes, shape: Shape) -> np.ndarray:
        height, width, channels = encoded.read_header(content).shape
        encoded.require_within(height, width, encoded.MAX_PIXELS)
        with encoded.opened(content) as image:
            samples = deep_samples(image)
            if samples is None:
                pixels = np.asarray(image.convert(_PILLOW_MODES[channels]))
                samples = Samples(pixels.reshape(height, width, channels), nominal_range("uint8"))
        if samples.value_range is None:
            raise ValueError(f"The image has {samples.pixels.dtype} values of no stated range.")
        pixels = samples.black_first(samples.value_range)
        return rescale(pixels, samples.value_range, self.form.dtype)

    def decode(self, content: Tensor, declared: DeclaredShape | None, graph: Graph) -> Tensor:
        form = self.form
        image = encoded_ops.decode_image(self._guarded(content, graph), form.channels, form.dtype)
        return self._guard_shape(image, graph)

    def decode_size(self, content: Tensor, graph: Graph, whole: Callable[[], Tensor]) -> Tensor:
        by_decoding = super().decode_size
        return encoded_ops.read_size(
            self._guarded(content, graph), lambda: by_decoding(content, graph, whole)
        )

    def decode_window(
        self, content: Tensor, box: Tensor, shrink: Tensor, graph: Graph,
        whole: Callable[[], Tensor],
    ) -> Tensor:  # fmt: skip
        if self.form.dtype != "uint8":
            return cut(whole(), box)
        return encoded_ops.decode_window(
            self._guarded(content, graph),
            self.form.channels,
            box,
            shrink,
            lambda: cut(whole(), box),
        )

    def _guarded(self, content: Tensor, graph: Graph) -> Tensor:
        fault = advice.other_content(self.form.key, self.wording.holds, self.wording.write_with)
        return graph.guard(encoded_ops.is_image(content), content, fault)

    def print_decoding(self, content: str, shape: str | None) -> list[str]:
        form = self.form
        channels = 0 if form.channels == 2 else form.channels  # It takes 0 for "as stored".
        arguments = f"{content}, {channels}, tf.{form.dtype}, expand_animations=False"
        return [
            f"image = tf.io.decode_image({arguments})",
            f"image = tf.ensure_shape(image, {[*form.shape[:2], form.channels]})",
        ]


def damaged(key: str, error: encoded.DamagedImageError) -> Breach:
    return breach(Code.DAMAGED_IMAGE, f"The image in {key!r} {error}.", WRITE_AGAIN)
