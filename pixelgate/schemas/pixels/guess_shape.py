"""Tells the shape and layout of flat pixel values from the likeness of their neighbours.

Three questions are asked in turn: how long a row is, whether channels alternate within a row, and
whether the rows form several planes. The answer is certain only if each has a clear winner.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixelgate.schemas.pixels.roughness import finite

_SAMPLE_VALUES = 1 << 20
_SAMPLE_ROWS = 256
_MIN_SIDE = 5

# The length of a row. Likeness is the correlation of `_residuals` one row apart.
_PREDICTOR_ORDER = 5  # Reaches the same channel of the previous pixel, with up to four channels.
_LONG_IMAGE, _FIT_EVERY = 50_000, 7  # Values. 7 is prime to any channel count.
_LARGEST_RESIDUAL = 3  # In standard deviations.
_LEAST_RESIDUAL = 1e-3  # A ramp leaves only rounding errors.
_LEAST_LIKENESS = 0.08
_CHANCE_LIKENESS = 7  # In standard errors, so that noise does not reach it at any stride.
_OVER_RUNNER_UP = 1.25  # The best stride's likeness over that of any that is not its multiple.
_OVER_MULTIPLES = 1.05
_TALLEST = 32  # Rows, over values in a row. Beyond this the stride is likelier a texture's.

# Whether channels alternate. Grey scores at most about 1 on this evidence.
_ABSENT, _CLEAR = 1.12, 1.25
_LEAST_DETAIL = 150  # Corners and texture; flat drawings line up in too many ways.
_ROUNDING_DETAIL = 1e-4  # Of the strongest detail.
_BUSY_COLUMN = 0.05  # Of the busiest column's detail.
_AGREEING_SHARE = 0.7  # Of the busy columns.
_ENOUGH_COLUMNS, _OVERWHELMING = 5, 20  # Fewer columns are clear evidence only at such a ratio.

# Whether the rows form planes, by the correlation of one plane's detail with the next one's.
_NO_REPEAT, _LIKELY_REPEAT, _CLEAR_REPEAT = 0.25, 0.35, 0.5
_SEAM = 2  # The step between two planes, over the steps between the rows next to it.


class Geometry(NamedTuple):
    shape: tuple[int, int, int]
    layout: str


def guess_geometry(images: Sequence[np.ndarray]) -> tuple[list[Geometry], bool]:
    """Ranks the readings of equally long flat images, and says whether the first is certain."""
    size = images[0].size
    sample = finite(np.stack(images[: max(1, _SAMPLE_VALUES // size)]))
    strides, stride_is_clear = _rank_strides(sample)
    if not strides:
        return _by_convention(size), False
    readings, reading_is_clear = _readings_at(sample, strides[0])
    for stride in strides[1:3]:
        readings += _readings_at(sample, stride)[0][:1]
    if not stride_is_clear:
        readings = [*readings[:1], *_by_convention(size), *readings[1:]]
    return list(dict.fromkeys(readings)), stride_is_clear and reading_is_clear


def _by_convention(size: int) -> list[Geometry]:
    """Square readings, for want of evidence."""
    sides = [(math.isqrt(size // channels), channels) for channels in (3, 1, 4)]
    squares = [Geometry((side, side, c), "HWC") for side, c in sides if side * side * c == size]
    return squares or [Geometry((1, size, 1), "HWC")]


def _rank_strides(sample: np.ndarray) -> tuple[list[int], bool]:
    """Ranks row lengths. What a pixel's left neighbours cannot predict, the one above can."""
    size = sample.shape[1]
    start = max(0, size - 2 * _SAMPLE_VALUES) // 2
    sample = sample[:, start : start + 2 * _SAMPLE_VALUES]
    divisors = {
        d for low in range(1, math.isqrt(size) + 1) if size % low == 0 for d in (low, size // low)
    }
    strides = [d for d in divisors if _PREDICTOR_ORDER < d <= sample.shape[1] // _MIN_SIDE]
    residuals = _residuals(sample) if strides else sample[:0]
    if not residuals.size:
        return [], False
    likeness = _autocorrelation(residuals, max(strides))

    strides.sort(key=lambda stride: (-likeness[stride], stride))
    best = strides[0]
    floor = max(_LEAST_LIKENESS, _CHANCE_LIKENESS / math.sqrt(residuals.size))
    if likeness[best] < floor:
        return [], False
    # Multiples of a row are alike too, only less so.
    runner_up = max((likeness[stride] for stride in strides if stride % best), default=0)
    # A lag that does not divide the length can win where a header precedes the pixels.
    any_lag = likeness[_PREDICTOR_ORDER + 1 : max(strides) + 5].max()
    # Stripes and ramps are as alike at any distance.
    any_other = max((likeness[stride] for stride in strides[1:]), default=0)
    fades = likeness[best] > _OVER_MULTIPLES * any_other
    is_clear = likeness[best] > _OVER_RUNNER_UP * runner_up and likeness[best] >= any_lag and fades
    return strides, bool(is_clear)


def _autocorrelation(rows: np.ndarray, longest_lag: int) -> np.ndarray:
    # The padding keeps a row's end from wrapping round, up to a little beyond the longest lag.
    length = 1 << (rows.shape[1] + longest_lag + 8).bit_length()
    power = sum(np.abs(np.fft.rfft(row, length)) ** 2 for row in rows)
    sums = np.fft.irfft(power, length)
    return sums / sums[0]


def _residuals(sample: np.ndarray) -> np.ndarray:
    """What is left of each value after the best linear prediction from those just before it."""
    sample = sample[sample.std(axis=1) > 0]
    if not sample.size:
        return sample
    sample = (sample - sample.mean(axis=1, keepdims=True)) / sample.std(axis=1, keepdims=True)
    windows = np.lib.stride_tricks.sliding_window_view(sample, _PREDICTOR_ORDER + 1, axis=1)
    left = []
    for image in windows:
        # One fit an image, since each has its own colour cast.
        fitted = image[:: _FIT_EVERY if len(image) > _LONG_IMAGE else 1].astype(np.float64)
        moments = fitted.T @ fitted
        weights = np.linalg.lstsq(moments[:-1, :-1], moments[:-1, -1], rcond=1e-9)[0]
        residual = image @ np.append(-weights, 1).astype(np.float32)
        # Rows wrap round with a jump, which must not outweigh the picture.
        limit = _LARGEST_RESIDUAL * residual.std()
        if limit > _LEAST_RESIDUAL:
            left.append(residual.clip(-limit, limit) / limit)
    return np.array(left)


def _readings_at(sample: np.ndarray, stride: int) -> tuple[list[Geometry], bool]:
    rows = sample.reshape(len(sample), -1, stride)
    height = rows.shape[1]
    middle = rows[:, max(0, height // 2 - _SAMPLE_ROWS // 2) :][:, :_SAMPLE_ROWS]
    # Channels share their edges, but not their brightness.
    detail = np.abs(np.diff(np.diff(middle, axis=1), axis=2))
    evidence = {
        channels: max(_colour_cast(middle, channels), _shared_edges(detail, channels))
        for channels in (3, 4, 2)
        if stride % channels == 0 and stride >= 3 * channels
    }
    channels = max(evidence, key=evidence.__getitem__, default=1)
    strength = evidence.get(channels, 0)
    interleaved = [Geometry((height, stride // channels, channels), "HWC")] if evidence else []
    planar, planes_are_clear = _planes(rows)
    is_telling = np.count_nonzero(detail > _ROUNDING_DETAIL * detail.max()) >= _LEAST_DETAIL
    is_telling &= height < _TALLEST * stride
    if strength > (_ABSENT + _CLEAR) / 2:
        return interleaved + planar[:1], is_telling and strength > _CLEAR and channels != 2
    return planar + interleaved, is_telling and planes_are_clear and strength < _ABSENT


def _colour_cast(rows: np.ndarray, channels: int) -> float:
    """How much more alike values are one pixel apart than at the distances on either side.

    Within one channel, likeness only falls with distance, and this is at most 1.
    """
    lags = (channels - 1, channels, channels + 1, 4)
    nearer, pixel, farther, four = (
        np.abs(rows[..., lag:] - rows[..., :-lag]).mean() for lag in lags
    )
    if channels == 2 and four < pixel:
        return 0
    bonus = 2 if channels == 2 else 1  # Two channels would also pass for four.
    return float(min(nearer, farther) / (pixel + 1e-12)) ** bonus


def _shared_edges(detail: np.ndarray, channels: int) -> float:
    """How much less detail lies between red, green and blue than between pixels.

    This finds colour that is all but grey, which has no cast.
    """
    if channels == 2:
        return 0

    def rhythm(profile: np.ndarray) -> float:
        pixels = profile[: profile.size // channels * channels].reshape(-1, channels)
        within, between = pixels[:, :2].max(axis=1), pixels[:, 2:].min(axis=1)
        busy = pixels.max(axis=1) > _BUSY_COLUMN * profile.max()
        # A few strong edges can fall in step by chance, so most columns must agree.
        wins = np.count_nonzero((between > within)[busy])
        if wins < _AGREEING_SHARE * busy.sum() or not wins:
            return 1
        phases = pixels.mean(axis=0)
        ratio = phases[2:].min() / (phases[:2].max() + 0.01 * phases.max())
        is_telling = wins >= _ENOUGH_COLUMNS or ratio > _OVERWHELMING
        return float(ratio if is_telling else min(ratio, _CLEAR))

    across, down = rhythm(detail.mean(axis=(0, 1))), rhythm(detail.mean(axis=(0, 2)))
    # Enlarging a picture gives it a rhythm too, but in both directions.
    return (across / down if down > _CLEAR else across) ** 0.5


def _planes(rows: np.ndarray) -> tuple[list[Geometry], bool]:
    """Tells one grey image from colour planes stacked on each other, which repeat its detail."""
    count, height, width = rows.shape
    grey = Geometry((height, width, 1), "HWC")
    repeats, seams = {}, {}
    jumps = np.abs(np.diff(rows, axis=1)).mean(axis=(0, 2)) + 1e-12
    for planes in (3, 4, 2):
        if height % planes == 0 and (side := height // planes) >= _MIN_SIDE:
            reading = Geometry((side, width, planes), "CHW")
            repeats[reading] = _repeated_detail(rows.reshape(count, planes, side, width))
            seams[reading] = 2 * jumps[side - 1] / (jumps[side - 2] + jumps[side])
    if not repeats:
        return [grey], True
    # Four planes also repeat as two.
    best = max(repeats, key=lambda reading: repeats[reading] / (2 if reading.shape[2] == 2 else 1))
    if repeats[best] > _LIKELY_REPEAT:
        return [best, grey], repeats[best] > _CLEAR_REPEAT and best.shape[2] != 2
    return [grey, best], max(repeats.values()) < _NO_REPEAT and max(seams.values()) < _SEAM


def _repeated_detail(images: np.ndarray) -> float:
    """The mean correlation of the detail in the first two planes of CHW images."""
    first_two = images[:, :2, :_SAMPLE_ROWS]
    detail = np.diff(np.diff(first_two, axis=2), axis=3).reshape(len(images), 2, -1)
    energy = np.sqrt(np.square(detail, dtype=float).sum(axis=2).prod(axis=1))
    shared = np.abs(detail.prod(axis=1, dtype=float).sum(axis=1))[energy > 0]
    return float(np.mean(shared / energy[energy > 0])) if shared.size else 0
