"""Tells the element type of raw bytes from the values that each reading would give."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pixelgate.schemas.schema import ValueRange

NOMINAL_RANGES: tuple[ValueRange, ...] = ((0, 1), (-0.5, 0.5), (-1, 1), (0, 255), (0, 65535))
_ROUNDING = 1e-3  # Of a range's width: what float16 and resampling may overshoot by.
_SAMPLE_BYTES = 1 << 20


def fits(low: float, high: float, value_range: ValueRange) -> bool:
    slack = _ROUNDING * min(value_range[1] - value_range[0], 255)
    return low >= value_range[0] - slack and high <= value_range[1] + slack


def narrowest_range(low: float, high: float) -> ValueRange | None:
    return next((nominal for nominal in NOMINAL_RANGES if fits(low, high, nominal)), None)


def plausible_dtypes(payloads: Sequence[bytes]) -> list[str]:
    """The types that these bytes could be, likeliest first. One entry means that it is clear."""
    share = _SAMPLE_BYTES // len(payloads) // 8 * 8
    octets = np.frombuffer(b"".join(_middle(payload, share) for payload in payloads), np.uint8)
    widths = [size for size in (8, 4, 2) if all(len(each) % size == 0 for each in payloads)]
    if not widths or not octets.size:
        return ["uint8"]
    if not octets.any():
        return ["uint8", "float32", "float64"][: 1 + (4 in widths) + (8 in widths)]
    # Dull uint8 pictures can spell believable floats, but real floats use a wide range of bytes.
    is_dull = int(octets.max()) - int(octets.min()) < 32
    for dtype in ("int64", "int32", "float64", "float32"):
        if np.dtype(dtype).itemsize in widths and _believable(octets.view(dtype)):
            return ["uint8", dtype] if is_dull and dtype.startswith("float") else [dtype]
    return _one_or_two_bytes(octets)


def _middle(payload: bytes, size: int) -> bytes:
    """A run of whole elements, away from the border, which is often blank."""
    start = max(0, len(payload) - size) // 16 * 8
    return payload[start : start + min(size, len(payload) // 8 * 8)]


def _believable(values: np.ndarray) -> bool:
    if values.dtype.kind == "i":
        return bool(np.mean((values > -(2**16)) & (values < 2**16)) > 0.999)
    with np.errstate(invalid="ignore"):
        sizes = np.abs(values[values != 0].astype(np.float64))
    finite = sizes[np.isfinite(sizes)]
    if finite.size <= 0.8 * sizes.size:
        return False
    # Bytes of another type spread over many orders of magnitude; pixels over two or three.
    top = np.quantile(finite, 0.995)
    return bool(0.02 < top < 1e5 and np.mean(finite > top / 1000) > 0.85)


def _one_or_two_bytes(octets: np.ndarray) -> list[str]:
    wide = "float16" if _believable(octets.view("float16")) else "uint16"
    words = octets.view("int16")
    if wide == "uint16" and words.min() < 0 and np.abs(words.astype(int)).max() < 2**13:
        wide = "int16"
    if np.array_equal(octets[::2], octets[1::2]):
        return ["uint16"] if octets.min() < octets.max() else ["uint8", "uint16"]
    # In uint8, neighbouring bytes play the same part. In a wider type, one is far rougher.
    first, second = _lane_roughness(octets, 0), _lane_roughness(octets, 1)
    contrast = (max(first, second) + 0.01) / (min(first, second) + 0.01)
    if contrast > 2 or (wide == "float16" and contrast > 1.3):
        return [wide]
    return ["uint8"] if contrast < 1.3 and wide != "float16" else ["uint8", wide]


def _lane_roughness(octets: np.ndarray, lane: int) -> float:
    """How much every fourth byte differs from its like in the next pixel, wherever that is."""
    if octets.size < 16:
        return 0
    starts = np.arange(lane, octets.size - 8, 4)
    here = octets[starts].astype(np.int16)
    return min(float(np.abs(octets[starts + lag] - here).mean()) for lag in (2, 4, 6, 8))
