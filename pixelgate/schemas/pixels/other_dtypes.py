"""Recognises pixels of types that no schema describes, which would pass for one that it does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pixelgate.schemas.pixels.guess_dtype import (
    MIDDLE,
    differ_in_sign_only,
    is_believable,
    likely_dtypes,
    looks_signed,
    looks_unsigned,
    possible_widths,
    sample_of,
)

_RUNS, _RUN_BYTES = 96, 384  # The sample: short runs from all over the records.
_LEAST_BYTES = 64
_FEW_VALUES = 16  # A mask has so few that any of them can spell a number of another type.
_PIXEL_LAGS = (1, 2, 3, 4)  # The next pixel is as many values on as there are channels.
_PICTURE_LIKE = 0.85  # The mean step, over that of shuffled values. Noise and embeddings score 1.
_FAR_ROUGHER = 2  # Of a number's low part against its high part. Channels are about equal.
_ROUGH_BYTE = 10  # The mean step between neighbours. Random bytes score 64.
_UNRELATED = 0.3  # The correlation of two bytes' steps. Colours score over 0.6.
_LEAST_INK = 0.01  # Of a drawing's pixels.
_OTHER_SIGN = {"uint8": "int8", "uint16": "int16", "int32": "uint32"}
_ALL_BUT_ZERO, _RARELY = 3e-5, 0.005  # A bfloat16 pixel is rarely so small, unless it is zero.


def raw_doubt(payloads: Sequence[bytes], assumed: str, *, width_is_known: bool) -> str | None:
    """Names the type whose signs these bytes show, where `assumed` is the likeliest of a schema's.

    Records that state their whole shape leave room only for types as wide as `assumed`.
    """
    widths = possible_widths(payloads)
    if width_is_known:
        widths = [size for size in widths if size == np.dtype(assumed).itemsize]
    octets = _sample(payloads)
    if octets.size < _LEAST_BYTES or not octets.any():
        return None
    if widths and (dtype := _big_endian(octets, widths, assumed)):
        values = octets.view(dtype.newbyteorder(">"))
        name, fix = f"big-endian {dtype.name}", f"call .astype('{dtype.str}')"
    elif 2 in widths and assumed.startswith("float") and _is_bfloat16(octets):
        values = _as_bfloat16(octets)
        name, fix = "bfloat16", "call .astype(np.float32)"
    elif (
        4 in widths and assumed in ("uint8", "uint16", "int16") and (order := _uint32_order(octets))
    ):
        values = octets.view(f"{order}u4")
        name = "big-endian uint32" if order == ">" else "uint32"
        fix = "scale the values to [0, 1] and call .astype(np.float32)"
    elif assumed == "uint8" and (looks_signed(octets) or _may_be_int8(sample_of(payloads))):
        values = octets.view(np.int8)
        name, fix = "int8", "call (x.astype(np.int16) + 128).astype(np.uint8)"
    else:
        return None
    if not _is_picture_like(values):
        return None
    return f"The bytes look like {name}, which no schema describes; {fix} before .tobytes()."


def open_sign(payloads: Sequence[bytes], assumed: str) -> tuple[str, bool] | None:
    """The type of the other sign, if it fits as well, and whether it gives equal values."""
    other = _OTHER_SIGN.get(assumed)
    size = np.dtype(assumed).itemsize
    high_bytes = sample_of(payloads)[size - 1 :: size]
    if other is None or high_bytes.size < _LEAST_BYTES:
        return None
    if high_bytes.max() < 128:
        return other, True
    return (other, False) if assumed[0] == "u" and not looks_unsigned(high_bytes) else None


def _may_be_int8(octets: np.ndarray) -> bool:
    """Whether all pixels are negative, or a drawing's ink and ground meet from 127 to 128."""
    share = np.bincount(octets, minlength=256) / octets.size
    if np.count_nonzero(share) <= _FEW_VALUES or looks_unsigned(octets):
        return False
    ink, ground = sorted(share[MIDDLE].reshape(2, -1).sum(axis=1))
    is_negative = not share[1:128].any() and share.argmax() not in (0, 255)
    return bool(is_negative or (ground > 0.5 and ink > _LEAST_INK))


def _sample(payloads: Sequence[bytes]) -> np.ndarray:
    """Runs of bytes that each start on a whole value of any width."""
    chosen = payloads[:_RUNS]
    runs = []
    for payload in chosen:
        length = min(_RUN_BYTES, len(payload) // 8 * 8)
        count = min(_RUNS // len(chosen), len(payload) // _RUN_BYTES) or 1
        starts = [(len(payload) - length) * (2 * n + 1) // (2 * count) for n in range(count)]
        runs += [payload[start // 8 * 8 :][:length] for start in starts]
    return np.frombuffer(b"".join(runs), np.uint8)


def _big_endian(octets: np.ndarray, widths: Sequence[int], assumed: str) -> np.dtype | None:
    # Read backwards, big-endian values of any width are little-endian ones.
    backwards = octets[::-1].copy()
    likely = likely_dtypes(backwards, widths)
    if assumed != "uint8":  # Backwards, a plain alpha channel comes first and hides the width.
        likely.sort(key=lambda name: name == "uint8")
    dtype, usual = np.dtype(likely[0]), np.dtype(assumed)
    if dtype.itemsize not in widths:
        return None
    is_varied = len(np.unique(backwards.view(f"u{dtype.itemsize}"))) > _FEW_VALUES
    if usual.kind == "f":
        # Believable floats stand, unless they are small integers whose one byte spells an exponent.
        return dtype if is_varied and dtype.kind != "f" and _is_one_byte(octets, dtype) else None
    if dtype.kind == "f":  # The few integers of a mask can spell a float.
        return dtype if is_varied or usual.itemsize < 4 else None
    if dtype.itemsize > 2:
        return dtype
    if usual.itemsize > 2:
        return None
    if usual.itemsize == 2 and differ_in_sign_only(octets):
        return None if looks_signed(octets[1::2]) else np.dtype("int16")
    # Only the first two of every four bytes, since the fourth may be a calm alpha channel.
    first, second = (_change(octets[lane::4]) for lane in (0, 1))
    is_wider = 4 in widths and _uint32_order(octets) == ">"
    return dtype if second > _FAR_ROUGHER * first and not is_wider else None


def _is_one_byte(octets: np.ndarray, dtype: np.dtype) -> bool:
    """Whether only the last byte of each value is ever set."""
    return not octets.reshape(-1, dtype.itemsize)[:, :-1].any()


def _as_bfloat16(octets: np.ndarray) -> np.ndarray:
    return (octets.view("<u2").astype("<u4") << 16).view("<f4")


def _is_bfloat16(octets: np.ndarray) -> bool:
    """Whether both halves of four bytes are bfloat16, as the upper half of any float32 is."""
    values = _as_bfloat16(octets)
    # Any float16 under a half would be all but zero as a bfloat16.
    if np.mean((values != 0) & (np.abs(values) < _ALL_BUT_ZERO)) > _RARELY:
        return False
    return is_believable(values[::2]) and is_believable(values[1::2])


def _uint32_order(octets: np.ndarray) -> str | None:
    """The byte order, as "<" or ">", in which each four bytes are one integer."""
    quads = octets.reshape(-1, 4)
    if (quads[:, :3] == quads[:, :1]).all() and len(np.unique(quads[:, 0])) > _FEW_VALUES:
        # uint8 stretched to 24 or 32 bits repeats its byte. Grey RGBA has an alpha of its own.
        return "<" if (quads[:, 3] == quads[:, 0]).all() or not quads[:, 3].any() else None
    for order, lanes in (("<", quads), (">", quads[:, ::-1])):
        is_shifted = not lanes[:, :2].any() and len(np.unique(lanes[:, 2:])) > _FEW_VALUES
        # Every other value, since the second half of a 16-bit RGBA pixel holds a calm alpha.
        if is_shifted or _has_rough_low_bytes(lanes[::2]):
            return order
    return None


def _has_rough_low_bytes(quads: np.ndarray) -> bool:
    """Whether the low bytes are rough and unrelated. Red, green and blue change together."""
    if _change(quads[:, 1]) < max(_ROUGH_BYTE, _FAR_ROUGHER * _change(quads[:, 3])):
        return False
    steps = np.diff(quads[:, :3], axis=0).view(np.int8).astype(float)
    together = np.abs((steps[:, 1:] * steps[:, :-1]).sum(axis=0))
    sizes = np.linalg.norm(steps, axis=0)
    return bool((together < _UNRELATED * sizes[1:] * sizes[:-1]).any())


def _change(lane: np.ndarray) -> float:
    """The mean step of a byte from one pixel to the next, the short way round from 255 to 0."""
    steps = ((lane[lag:] - lane[:-lag]).view(np.int8).astype(np.int16) for lag in _PIXEL_LAGS)
    return min(float(np.abs(each).mean()) for each in steps)


def _is_picture_like(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        numbers = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    neighbours = min(np.abs(numbers[lag:] - numbers[:-lag]).mean() for lag in _PIXEL_LAGS)
    shuffled = np.abs(numbers - np.random.default_rng(0).permutation(numbers)).mean()
    return bool(neighbours < _PICTURE_LIKE * shuffled)
