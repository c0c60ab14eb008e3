"""Names why a payload is not what the schema says, with a fix for the reader and the writer."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.schemas.identification.identify import identify
from pixelgate.schemas.pixels.guess_dtype import plausible_dtypes
from pixelgate.schemas.records.breach import Explanation
from pixelgate.schemas.records.protos import Feature, Features
from pixelgate.schemas.schema import ImageSchema, Shape, shape_text, stored_row

_FAR_BEYOND_ANY_PIXEL = 1e15
_HOLDS = {
    "raw": "raw bytes",
    "encoded": "an encoded image",
    "tensor": "a serialized tensor",
    "float_list": "a float list",
    "int64_list": "an int64 list",
    "base64": "base64 text",
}
_READ_WITH = {
    "raw": "tf.io.decode_raw(x, dtype) and tf.reshape",
    "encoded": "tf.io.decode_image(x, expand_animations=False)",
    "tensor": "tf.io.parse_tensor(x, dtype)",
    "float_list": "tf.io.FixedLenFeature([height * width * channels], tf.float32), no decode_raw",
    "int64_list": "tf.io.FixedLenFeature([height * width * channels], tf.int64), no decode_raw",
    "base64": "tf.io.decode_base64(x) first",
}
_WRITE_WITH = {
    "raw": "a BytesList of array.tobytes()",
    "encoded": "a BytesList of the JPEG or PNG file's bytes",
    "tensor": "a BytesList of tf.io.serialize_tensor(array).numpy()",
    "float_list": "a FloatList of array.ravel()",
    "int64_list": "an Int64List of array.ravel()",
    "base64": "a BytesList of base64.urlsafe_b64encode(...)",
}


def wrong_storage(
    schema: ImageSchema, features: Features, actual: str, image_format: str | None = None
) -> Explanation:
    expected = "base64" if schema.base64 and actual != "base64" else schema.storage
    holds = f"a {image_format.upper()} file" if image_format else _HOLDS[actual]
    found = identify(schema.key, [features])
    read_with, detail = _READ_WITH[actual], ""
    if found and found.certain:
        detail = f" This record decodes to {found.best.dtype} {shape_text(found.best.shape)}."
        read_with = read_with.replace("dtype", f"tf.{found.best.dtype}")
    tag = "base64=true" if actual == "base64" else f"storage={actual}"
    return (
        f"{schema.key!r} holds {holds}, not {_HOLDS[expected]}.{detail}",
        f"read it with {read_with} (in a schema: pixelgate.{tag}), "
        f"or write {_WRITE_WITH[expected]}.",
    )


def dtype_by_length(content: bytes, values: int) -> str | None:
    """The type that `content` is, if it holds exactly `values` believable values of one."""
    if len(content) % values:
        return None
    width = len(content) // values
    return next((each for each in plausible_dtypes([content]) if _width(each) == width), None)


def wrong_dtype_length(
    schema: ImageSchema, content: bytes, shape: Shape, actual: str
) -> Explanation:
    needed = math.prod(size or 1 for size in shape) * _width(schema.dtype)
    default = ", NumPy's default" if actual in ("float64", "int64") else ""
    return (
        f"{schema.key!r} has {len(content):,} bytes; {schema.dtype} × {shape_text(shape)} needs "
        f"{needed:,}. That is exactly {actual}{default}, and read so its values lie in "
        f"{_span(np.frombuffer(content, actual))}.",
        dtype_fix(schema, actual),
    )


def wrong_dtype_values(schema: ImageSchema, values: np.ndarray, actual: str) -> Explanation:
    message = (
        f"{schema.key!r} has the right length for {schema.dtype}, but read so its values lie in "
        f"{_span(values)}. It is {actual}, with values in {_span(values.view(actual))}."
    )
    if _width(actual) != values.itemsize:
        found = identify("", [{"": Feature("bytes_list", (values.tobytes(),))}])
        if found and found.certain:
            return f"{message} Its shape is {shape_text(found.best.shape)}.", reading_fix(
                schema, found.best
            )
    return message, dtype_fix(schema, actual)


def dtype_by_values(values: np.ndarray, extent: float) -> str | None:
    """The other type that these values' bytes really are, if that is clear."""
    actual = plausible_dtypes([values.tobytes()])
    if extent > _FAR_BEYOND_ANY_PIXEL and actual[0] != values.dtype.name:
        return actual[0]
    is_other = len(actual) == 1 and np.dtype(actual[0]).kind != values.dtype.kind
    return actual[0] if is_other and _width(actual[0]) == values.itemsize else None


def dtype_fix(schema: ImageSchema, actual: str) -> str:
    if schema.storage == "tensor":
        return f"tf.io.parse_tensor(x, tf.{actual}), or cast to {schema.dtype} before serializing."
    return (
        f"tf.io.decode_raw(x, tf.{actual}), or call .astype(np.{schema.dtype}) before .tobytes()."
    )


def wrong_length(schema: ImageSchema, features: Features, length: int, shape: Shape) -> Explanation:
    is_raw = schema.storage == "raw"
    needed = math.prod(size or 1 for size in shape) * (_width(schema.dtype) if is_raw else 1)
    message = (
        f"{schema.key!r} has {length:,} {'bytes' if is_raw else 'values'}; "
        f"{schema.dtype} × {shape_text(shape)} needs {needed:,}."
    )
    found = identify(schema.key, [features])
    if not found or not (found.certain or found.stated):
        return message, (
            "run `pixelgate inspect --html` to find the shape to read, or resize each image to "
            f"{shape_text(shape)} before writing it."
        )
    evidence = "By its shape features" if found.stated else "By its pixels"
    return f"{message} {evidence} it is {found.best.describe()}.", reading_fix(schema, found.best)


def wrong_shape(schema: ImageSchema, actual: Sequence[int | None], source: str) -> Explanation:
    only_channels = all(want in (None, have) for want, have in zip(schema.shape[:2], actual))  # noqa: B905
    convert = f"convert to {schema.shape[2]} channels" if only_channels else "resize"
    return (
        f"{source} {shape_text(actual)}, not {shape_text(schema.shape)}.",
        f"read it as {shape_text(actual)} (in a schema: pixelgate.shape={shape_text(actual, ',')}, "
        f"with ? for a size that varies), or {convert} before writing.",
    )


def wrong_reading(schema: ImageSchema, actual: ImageSchema) -> tuple[str, str, str] | None:
    """The code, message and fix where the pixels say otherwise although the length fits."""
    if actual.dtype != schema.dtype:
        code = Code.DTYPE_MISMATCH
    elif actual.layout != schema.layout and schema.channels == actual.channels > 1:
        code = Code.LAYOUT_MISMATCH
    elif stored_row(actual) != stored_row(schema):
        code = Code.SHAPE_MISMATCH
    else:
        return None
    message = (
        f"{schema.key!r} has the right length for {schema.describe()}, but read so it is "
        f"scrambled. Its values and their neighbours show {actual.describe()}."
    )
    return code, message, reading_fix(schema, actual)


def reading_fix(schema: ImageSchema, actual: ImageSchema) -> str:
    height, width, channels = ("-1" if size is None else size for size in actual.shape)
    flat = f"tf.io.decode_raw(x, tf.{actual.dtype})" if actual.storage == "raw" else "x"
    reader = f"tf.reshape({flat}, [{height}, {width}, {channels}])"
    if actual.layout == "CHW":
        reader = f"tf.transpose(tf.reshape({flat}, [{channels}, {height}, {width}]), [1, 2, 0])"
    steps = []
    if actual.shape != schema.shape and all(schema.shape):
        steps.append(f"resize to {shape_text(schema.shape)}")
    if actual.layout != schema.layout:
        steps.append(f"call .transpose{(1, 2, 0) if schema.layout == 'HWC' else (2, 0, 1)}")
    if actual.dtype != schema.dtype:
        steps.append(f"call .astype(np.{schema.dtype})")
    return f"{reader}, or {' and '.join(steps) or 'correct the shape features'} before writing."


def wrong_range(schema: ImageSchema, low: float, high: float) -> Explanation:
    bottom, top = schema.value_range or (0, 1)
    message = (
        f"{schema.key!r} has values in [{low:g}, {high:g}]; the nominal range is "
        f"[{bottom:g}, {top:g}]."
    )
    if top <= 1 < high <= 255 and low >= 0:
        return message, (
            "divide by 255 when reading (in a schema: pixelgate.range=0,255), or before writing."
        )
    if high <= 1 < top:
        return message, (
            f"do not divide by {top:g} again (in a schema: pixelgate.range=0,1), or write the "
            "values unscaled."
        )
    return (
        message,
        "state the real range in the schema's pixelgate.range, or rescale before writing.",
    )


def _width(dtype: str) -> int:
    return np.dtype(dtype).itemsize


def _span(values: np.ndarray) -> str:
    finite = values[np.isfinite(values)]
    return f"[{finite.min():.3g}, {finite.max():.3g}]" if finite.size else "no finite range"
