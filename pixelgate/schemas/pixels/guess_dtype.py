"""Tells the element type of raw bytes from the values that each reading would give."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

_SAMPLE_BYTES = 1 << 20
_SMALL_SAMPLE_BYTES = 1 << 16  # Enough for the signs that only count bytes.

# Which values pixels can have.
_LARGEST_INTEGER = 2**16
_INTEGER_SHARE = 0.999  # Of the values other than zero, which leaves room for "no data" markers.
_FINITE_SHARE = 0.8
_BRIGHT_QUANTILE = 0.995  # Stands for the brightest value, and passes over hot pixels.
_DIMMEST_BRIGHT, _BRIGHTEST = 0.02, 1e5  # A dark picture in [0, 1], and a little over 65535.
_PIXEL_SPREAD, _SPREAD_SHARE = 1000, 0.85  # So many values lie within this factor of the brightest.
_DULL_RANGE = 32  # Bytes that span less are a dull uint8 picture sooner than floats.
_NEAR_ZERO = (-(2**12), 2**13)  # Holds CT scans, and other int16 pixels around zero.

# Whether a wide float is several narrow ones.
_FEW_VALUES = 16  # The low bytes of a mask's floats have no more than this.
_LANE_SPREAD = 8  # Neighbouring pixels reach the same brightness to within this factor.

# One byte a value, or two. The contrasts are those of `_contrast`, on which uint8 scores about 1.
_LEAST_BYTES = 32
_FEW_LEVELS = 12  # With no more, equal pairs of bytes may be a flat drawing.
_LEAST_CHANGES = 200  # With no more, a contrast may be chance.
_SOME_CONTRAST, _LIKELY_CONTRAST, _CLEAR_CONTRAST = 1.3, 1.6, 2
_RELATED = 0.3  # The correlation of neighbouring bytes, which uint8 pixels exceed.

# Signed, or not. The odds are of small steps across zero against those across the middle.
_SMALL_STEP = 48  # Between neighbouring bytes of a photo.
_SIGNED_ODDS, _DRAWING_ODDS = 2, 10
MIDDLE = slice(124, 132)  # Mid-grey if unsigned, and otherwise the two extremes.
_BACKGROUND_ODDS = 30  # What it takes to overrule a background.
_ALL_BUT_WHITE = 250  # The ink of scanned digits lies above this.
_BACKGROUND_SHARE = 0.3  # Of all bytes. A plain alpha channel is a quarter.


def plausible_dtypes(payloads: Sequence[bytes]) -> list[str]:
    """The types that these bytes could be, likeliest first. One entry means that it is clear."""
    return likely_dtypes(sample_of(payloads), possible_widths(payloads))


def sample_of(payloads: Sequence[bytes]) -> np.ndarray:
    share = _SAMPLE_BYTES // len(payloads) // 8 * 8
    return np.frombuffer(b"".join(_middle(payload, share) for payload in payloads), np.uint8)


def possible_widths(payloads: Sequence[bytes]) -> list[int]:
    """The bytes a value, beyond one, that every length allows."""
    return [size for size in (8, 4, 2) if all(len(each) % size == 0 for each in payloads)]


def likely_dtypes(octets: np.ndarray, widths: Sequence[int]) -> list[str]:
    """The same for a sample of bytes, from records whose lengths all divide by `widths`."""
    if not widths or not octets.size:
        return ["uint8"]
    if not octets.any():
        return ["uint8", *(f"float{8 * width}" for width in (4, 8) if width in widths)]
    for dtype in map(np.dtype, ("int64", "int32", "float64", "float32")):
        if dtype.itemsize not in widths or not is_believable(octets.view(dtype)):
            continue
        if dtype.kind == "i":
            return [dtype.name]
        # Such uint8 pictures can spell believable floats, but real floats use all sorts of bytes.
        if np.ptp(octets) < _DULL_RANGE or _is_flat_grey(octets, dtype.itemsize):
            return ["uint8", dtype.name]
        return [_narrowest_float(octets, dtype.name)]
    return _one_or_two_bytes(octets)


def _middle(payload: bytes, size: int) -> bytes:
    """A run of whole elements, away from the border, which is often blank."""
    start = max(0, len(payload) - size) // 16 * 8
    return payload[start : start + min(size, len(payload) // 8 * 8)]


def is_believable(values: np.ndarray) -> bool:
    """Whether pixels could have these values."""
    if values.dtype.kind == "i":
        is_small = (values > -_LARGEST_INTEGER) & (values < _LARGEST_INTEGER)
        return bool(np.mean(is_small[values != 0]) > _INTEGER_SHARE)
    with np.errstate(invalid="ignore"):
        sizes = np.abs(values[values != 0].astype(np.float64))
    finite = sizes[np.isfinite(sizes)]
    if finite.size <= _FINITE_SHARE * sizes.size:
        return False
    # Bytes of another type spread over many orders of magnitude; pixels over two or three.
    bright = np.quantile(finite, _BRIGHT_QUANTILE)
    is_compact = np.mean(finite > bright / _PIXEL_SPREAD) > _SPREAD_SHARE
    return bool(_DIMMEST_BRIGHT < bright < _BRIGHTEST and is_compact)


def _is_flat_grey(octets: np.ndarray, width: int) -> bool:
    """Whether most values are one byte repeated, as on a drawing's plain background."""
    values = octets[:_SMALL_SAMPLE_BYTES].reshape(-1, width)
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
        is_varied = len(np.unique(lowest)) > _FEW_VALUES
        holds_pixels = is_varied or np.isin(lowest, lanes[:, 1]).mean() > 0.5
        if holds_pixels and lowest.max() / _LANE_SPREAD < highest.max():
            return f"float{8 * narrow}"
    return dtype


def _one_or_two_bytes(octets: np.ndarray) -> list[str]:
    if octets.size < _LEAST_BYTES:
        return ["uint8"]
    low_bytes, high_bytes = octets[::2], octets[1::2]
    if np.array_equal(low_bytes, high_bytes):  # uint8 times 257.
        return ["uint16"] if len(np.unique(octets)) > _FEW_LEVELS else ["uint8", "uint16"]
    if differ_in_sign_only(octets):  # The same, less 32768.
        return ["int16", "uint16"]
    wide = _two_byte_dtypes(octets)
    if wide[0] == "int16" and _is_near_zero(octets):
        # High bytes that stay near zero, beside low ones that do not, cannot both be pixels.
        far_from_zero = (low_bytes >= 64) & (low_bytes < 192)
        if np.count_nonzero(far_from_zero) > _FEW_VALUES:
            return wide
    return _rank_against_uint8(wide, octets)


def differ_in_sign_only(octets: np.ndarray) -> bool:
    return np.array_equal(octets[::2], octets[1::2] ^ 0x80)


def _two_byte_dtypes(octets: np.ndarray) -> list[str]:
    if is_believable(halves := octets.view("float16")):
        # Small negative integers spell all sorts of NaN, of which a program writes only one.
        if len(np.unique(octets.view("int16")[np.isnan(halves)])) > 2:
            return ["int16", "float16"]
        return ["float16", "int16"] if (halves < 0).all() else ["float16"]
    is_signed = _is_near_zero(octets) or looks_signed(octets[1::2])
    return ["int16", "uint16"] if is_signed else ["uint16"]


def _is_near_zero(octets: np.ndarray) -> bool:
    words = octets.view("int16")
    low, high = words.min(), words.max()
    is_varied = high > 0 or len(np.unique(words)) > _FEW_VALUES  # A mask of 65535 spells -1.
    return bool(
        _NEAR_ZERO[0] < low < 0 and high < _NEAR_ZERO[1] and is_varied and octets[::2].any()
    )


def _rank_against_uint8(wide: list[str], octets: np.ndarray) -> list[str]:
    """The types in order of likelihood. In a wider type than uint8, one byte is far rougher."""
    is_float = wide == ["float16"]  # Being believable as such is evidence already.
    contrast = _contrast(octets, lag=4)
    is_busy = np.count_nonzero(octets[4:] != octets[:-4]) > _LEAST_CHANGES
    if is_busy and contrast > (_SOME_CONTRAST if is_float else _CLEAR_CONTRAST):
        return wide
    if contrast > _LIKELY_CONTRAST:
        return [*wide, "uint8"]
    if contrast > _SOME_CONTRAST:
        return ["uint8", *wide]
    if _may_be_16_bit_colour(octets):
        return [*wide, "uint8"]
    return ["uint8", *wide] if is_float else ["uint8"]


def _may_be_16_bit_colour(octets: np.ndarray) -> bool:
    """Whether bytes repeat their role 6 or 8 on, as 16-bit colour does, and not 4 on."""
    first, second = octets[::4].astype(float), octets[1::4].astype(float)
    if np.cov(first, second)[0, 1] >= _RELATED * first.std() * second.std():
        return False
    return max(_contrast(octets, lag=6), _contrast(octets, lag=8)) > _CLEAR_CONTRAST


def looks_signed(octets: np.ndarray) -> bool:
    """Whether bytes pass smoothly from -1 to 0, as signed ones do, and not from 127 to 128."""
    octets = octets[:_SMALL_SAMPLE_BYTES]
    return any(_crosses_zero(octets, lag) for lag in _pixel_lags(octets))


def looks_unsigned(octets: np.ndarray) -> bool:
    """Whether bytes show the opposite. Those that stay on one side show neither."""
    share = np.bincount(octets, minlength=256) / octets.size
    if share[0] + share[255] > _BACKGROUND_SHARE:
        return bool(share[1:128].any() or np.count_nonzero(share) <= _FEW_VALUES)
    # A ground beside the middle may be the black of signed bytes, from which ink rises as steeply.
    is_drawing = share[MIDDLE].max() > _BACKGROUND_SHARE
    for lag in _pixel_lags(octets):
        low, high, wraps, passes = _steps(octets, lag)
        if is_drawing:
            passes &= (low < MIDDLE.start) & (high >= MIDDLE.stop)
        odds = _DRAWING_ODDS if is_drawing else _SIGNED_ODDS
        if np.count_nonzero(passes) > odds * (np.count_nonzero(wraps) + 1):
            return True
    return False


def _pixel_lags(octets: np.ndarray) -> set[int]:
    steps = {
        lag: np.abs((octets[lag:] - octets[:-lag]).view(np.int8).astype(np.int16)).sum()
        for lag in (1, 2, 3, 4)
    }
    # Grey stored as colour is calmest within a pixel, so a lag that leaves the pixel is tried too.
    return {min(steps, key=steps.__getitem__), min((3, 4), key=steps.__getitem__)}


def _steps(octets: np.ndarray, lag: int) -> tuple[np.ndarray, ...]:
    """The two ends of each step, and the small steps over zero and over the middle."""
    low, high = np.minimum(octets[lag:], octets[:-lag]), np.maximum(octets[lag:], octets[:-lag])
    # Black beside white is a small step the wrong way round, so each type's extremes are left out.
    wraps = (high - low > 256 - _SMALL_STEP) & (low > 0) & (high < 255)
    return low, high, wraps, (high - low < _SMALL_STEP) & (low < 127) & (high > 128)


def _crosses_zero(octets: np.ndarray, lag: int) -> bool:
    low, high, wraps, passes = _steps(octets, lag)
    over_zero, over_middle = np.count_nonzero(wraps), np.count_nonzero(passes)
    share = np.bincount(octets, minlength=256) / octets.size
    # A drawing's edges are as steep as either jump, but its background is black or white.
    if share[127] + share[128] > _BACKGROUND_SHARE:
        is_mask = min(share[127], share[128]) > 0 and np.count_nonzero(share) == 2
        off_white = np.count_nonzero(passes & (low < _ALL_BUT_WHITE - 128))
        return bool(is_mask or over_zero * _BACKGROUND_ODDS > off_white)
    if share[0] + share[255] > _BACKGROUND_SHARE:
        off_white = np.count_nonzero(wraps & (high < _ALL_BUT_WHITE))
        return off_white > _BACKGROUND_ODDS * (over_middle + 1)
    return over_zero > _SIGNED_ODDS * (over_middle + 1)


def _contrast(octets: np.ndarray, lag: int) -> float:
    """How much more one of two neighbouring bytes changes over `lag` bytes than the other."""
    changes = np.abs(octets[lag:].astype(np.int16) - octets[:-lag])
    calm, rough = sorted(float(changes[lane::4].mean()) + 0.01 for lane in (0, 1))
    return rough / calm
