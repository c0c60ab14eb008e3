"""Tells the element type of raw bytes from the values that each reading would give."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pixelgate.schemas.schema import ValueRange

NOMINAL_RANGES: tuple[ValueRange, ...] = ((0, 1), (-0.5, 0.5), (-1, 1), (0, 255), (0, 65535))
_ROUNDING = 1e-3  # Of a range's width: what float16 and resampling may overshoot by.
_SAMPLE_BYTES = 1 << 20
_SIGN_SAMPLE_BYTES = 1 << 16
_SIGNED_ODDS, _BACKGROUND_ODDS = 2, 30
_BACKGROUND_SHARE = 0.3
_SMALL_STEP = 48  # Between neighbouring bytes of a photo.


def fits(low: float, high: float, value_range: ValueRange) -> bool:
    slack = _ROUNDING * min(value_range[1] - value_range[0], 255)
    return low >= value_range[0] - slack and high <= value_range[1] + slack


def narrowest_range(low: float, high: float) -> ValueRange | None:
    return next((nominal for nominal in NOMINAL_RANGES if fits(low, high, nominal)), None)


def plausible_dtypes(payloads: Sequence[bytes]) -> list[str]:
    """The types that these bytes could be, likeliest first. One entry means that it is clear."""
    share = _SAMPLE_BYTES // len(payloads) // 8 * 8
    octets = np.frombuffer(b"".join(_middle(payload, share) for payload in payloads), np.uint8)
    return likely_dtypes(octets, possible_widths(payloads))


def possible_widths(payloads: Sequence[bytes]) -> list[int]:
    """The bytes a value, beyond one, that every length allows."""
    return [size for size in (8, 4, 2) if all(len(each) % size == 0 for each in payloads)]


def likely_dtypes(octets: np.ndarray, widths: Sequence[int]) -> list[str]:
    """The same for a sample of bytes, from records whose lengths all divide by `widths`."""
    if not widths or not octets.size:
        return ["uint8"]
    if not octets.any():
        return ["uint8", "float32", "float64"][: 1 + (4 in widths) + (8 in widths)]
    # Dull uint8 pictures can spell believable floats, but real floats use a wide range of bytes.
    is_dull = int(octets.max()) - int(octets.min()) < 32
    for dtype in ("int64", "int32", "float64", "float32"):
        if np.dtype(dtype).itemsize in widths and is_believable(octets.view(dtype)):
            if dtype.startswith("int"):
                return [dtype]
            is_dull = is_dull or _is_flat_grey(octets, np.dtype(dtype).itemsize)
            return ["uint8", dtype] if is_dull else [_narrowest_float(octets, dtype)]
    return _one_or_two_bytes(octets)


def _middle(payload: bytes, size: int) -> bytes:
    """A run of whole elements, away from the border, which is often blank."""
    start = max(0, len(payload) - size) // 16 * 8
    return payload[start : start + min(size, len(payload) // 8 * 8)]


def is_believable(values: np.ndarray) -> bool:
    if values.dtype.kind == "i":
        return bool(np.mean(((values > -(2**16)) & (values < 2**16))[values != 0]) > 0.999)
    with np.errstate(invalid="ignore"):
        sizes = np.abs(values[values != 0].astype(np.float64))
    finite = sizes[np.isfinite(sizes)]
    if finite.size <= 0.8 * sizes.size:
        return False
    # Bytes of another type spread over many orders of magnitude; pixels over two or three.
    top = np.quantile(finite, 0.995)
    return bool(0.02 < top < 1e5 and np.mean(finite > top / 1000) > 0.85)


def _is_flat_grey(octets: np.ndarray, width: int) -> bool:
    """Whether most values are one byte repeated, as on a drawing's plain background."""
    values = octets[:_SIGN_SAMPLE_BYTES].reshape(-1, width)
    is_set = values[:, -1] != 0
    return bool(2 * np.sum(is_set & (values == values[:, :1]).all(axis=1)) > is_set.sum())


def _narrowest_float(octets: np.ndarray, dtype: str) -> str:
    """Floats side by side can pass for a wider one, but a real one's low bytes are no number."""
    width = np.dtype(dtype).itemsize
    for narrow in [size for size in (2, 4) if size < width]:
        lanes = octets.view(f"<f{narrow}").reshape(-1, width // narrow)
        if not np.isfinite(lanes).all() or not all(map(is_believable, lanes.T)):
            continue
        lowest, highest = np.abs(lanes[:, 0]), np.abs(lanes[:, -1])
        is_varied = len(np.unique(lowest)) > 16 or np.isin(lowest, lanes[:, 1]).mean() > 0.5
        if is_varied and lowest.max() / 8 < highest.max():
            return f"float{8 * narrow}"
    return dtype


def _one_or_two_bytes(octets: np.ndarray) -> list[str]:
    if octets.size < 32:
        return ["uint8"]
    if np.array_equal(
        octets[::2], octets[1::2]
    ):  # uint8 times 257, unless there is little to go on.
        return ["uint16"] if len(np.unique(octets)) > 12 else ["uint8", "uint16"]
    if np.array_equal(octets[::2], octets[1::2] ^ 0x80):  # The same, less 32768.
        return ["int16", "uint16"]
    wide = ["float16" if is_believable(octets.view("float16")) else "uint16"]
    words = octets.view("int16")
    is_near_zero = -(2**12) < words.min() < 0 < words.max() < 2**13 and octets[::2].any()
    if wide == ["uint16"] and (is_near_zero or looks_signed(octets[1::2])):
        wide = ["int16", "uint16"]
        # High bytes that stay near zero, beside low ones that do not, cannot both be pixels.
        if is_near_zero and np.count_nonzero(octets[::2] - np.uint8(64) < 128) > 16:
            return wide

    # In uint8, neighbouring bytes play the same part. In a wider type, one is far rougher.
    contrast = _contrast(octets, lag=4)
    is_busy = np.count_nonzero(octets[4:] != octets[:-4]) > 200
    if is_busy and contrast > (1.3 if wide == ["float16"] else 2):
        return wide
    if contrast > 1.3:
        return [*wide, "uint8"] if contrast > 1.6 else ["uint8", *wide]
    # Four bytes on lies another channel of 16-bit colour, which may be as unlike as noise.
    first, second = octets[::4].astype(float), octets[1::4].astype(float)
    are_unrelated = np.cov(first, second)[0, 1] < 0.3 * first.std() * second.std()
    if are_unrelated and max(_contrast(octets, lag=6), _contrast(octets, lag=8)) > 2:
        return [*wide, "uint8"]
    return ["uint8", *wide] if wide == ["float16"] else ["uint8"]


def looks_signed(octets: np.ndarray) -> bool:
    """Whether bytes pass smoothly from -1 to 0, as signed ones do, and not from 127 to 128."""
    octets = octets[:_SIGN_SAMPLE_BYTES]
    steps = {
        lag: np.abs((octets[lag:] - octets[:-lag]).view(np.int8).astype(np.int16)).sum()
        for lag in (1, 2, 3, 4)
    }
    # Grey stored as colour is calmest within a pixel, so a lag that leaves the pixel is tried too.
    lags = {min(steps, key=steps.__getitem__), min((3, 4), key=steps.__getitem__)}
    return any(_crosses_zero(octets, lag) for lag in lags)


def _crosses_zero(octets: np.ndarray, lag: int) -> bool:
    low, high = np.minimum(octets[lag:], octets[:-lag]), np.maximum(octets[lag:], octets[:-lag])
    # Black beside white is a small step the wrong way round, so each type's extremes are left out.
    over_zero = np.count_nonzero((high - low > 256 - _SMALL_STEP) & (low > 0) & (high < 255))
    over_middle = np.count_nonzero((high - low < _SMALL_STEP) & (low < 127) & (high > 128))
    share = np.bincount(octets, minlength=256) / octets.size
    # A drawing's edges are as steep as either jump, but its background is black or white.
    if share[127] + share[128] > _BACKGROUND_SHARE:
        is_mask = min(share[127], share[128]) > 0 and np.count_nonzero(share) == 2
        return bool(is_mask or over_zero * _BACKGROUND_ODDS > over_middle)
    odds = _BACKGROUND_ODDS if share[0] + share[255] > _BACKGROUND_SHARE else _SIGNED_ODDS
    return over_zero > odds * (over_middle + 1)


def _contrast(octets: np.ndarray, lag: int) -> float:
    """How much more one of two neighbouring bytes changes over `lag` bytes than the other."""
    changes = np.abs(octets[lag:].astype(np.int16) - octets[:-lag])
    calm, rough = sorted(float(changes[lane::4].mean()) + 0.01 for lane in (0, 1))
    return rough / calm
