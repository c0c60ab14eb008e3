"""Recognises several frames in one feature, which would pass for one image."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pixelgate.schemas.pixels.roughness import finite

SAMPLE_IMAGES = 8
_LINES = 96  # The rows, and the columns, that are compared in all those images together.
_PATCH = 64  # The side of the square in which channels are compared.
_MIN_SIDE = 8  # Of a frame.
_SEAM = 2  # The step across a seam, over the steps on either side of it.
_FAINT_SEAM, _MANY_SEAMS = 1.2, 12  # So many in step are no accident, even if faint.
_BLANK = 0.02  # Of the mean step. Smaller steps are rounding, and make no seam.
_CALM_BORDER = 0.12  # The step from one frame's blank border to the next, over the mean step.
_RECURS = 0.7  # The difference one frame on, over that half a frame on. In one picture, above 1.
_UNRELATED = 0.2  # The correlation of two channels' detail. Red, green and blue score over 0.5.
_MOVED = 1.1  # How much better a channel matches another once it is shifted.
_CAST = 0.35  # The share of two channels' difference that is a difference in brightness.
_FINER = 1.5  # The grain of two channels' difference, over the image's own. Colours score about 1.
_FIX = "write one frame a record, or state the shape in a schema to read them as one image."


def tiled_frames_doubt(images: Sequence[np.ndarray]) -> str | None:
    """Looks for frames that lie one below the other, side by side, or alternate within rows."""
    images = images[:SAMPLE_IMAGES]
    height, width = images[0].shape[:2]
    columns = _lines([image[..., 0].T for image in images])
    rows = _lines([image[..., 0] for image in images])
    down, across = _steps(columns), _steps(rows)
    for side in _divisors(height):
        if side >= _MIN_SIDE and _repeats(columns, side, down, across):
            return f"The pixels look like {height // side} frames, one below the other; {_FIX}"
    if any(_repeats(rows, side, across, down) for side in _divisors(width)):
        return f"The pixels look like several frames, as channels or side by side; {_FIX}"
    return None


def channel_frames_doubt(images: Sequence[np.ndarray]) -> str | None:
    """Looks for three or four channels that are grey frames, and not colours."""
    verdicts = [
        _are_frames(image)
        for image in images[:SAMPLE_IMAGES]
        if image.shape[2] in (3, 4) and min(image.shape[:2]) >= _MIN_SIDE
    ]
    if sum(verdicts) <= len(verdicts) / 2:
        return None
    return f"The channels look like grey frames, not like colours; {_FIX}"


def _lines(planes: Sequence[np.ndarray]) -> np.ndarray:
    """Evenly spaced rows of each plane."""
    spacing = max(1, len(planes) * len(planes[0]) // _LINES)
    return finite(np.concatenate([plane[spacing // 2 :: spacing] for plane in planes]))


def _steps(lines: np.ndarray) -> np.ndarray:
    """The mean difference from each position to the next."""
    return np.abs(np.diff(lines, axis=1)).mean(axis=0)


def _divisors(length: int) -> list[int]:
    return [side for side in range(2, length // 2 + 1) if length % side == 0]


def _repeats(lines: np.ndarray, side: int, steps: np.ndarray, crosswise: np.ndarray) -> bool:
    """Whether `lines` start afresh after every `side` values."""
    least = _FAINT_SEAM if len(steps) >= _MANY_SEAMS * side else _SEAM
    seams = _seam_strength(steps, side)
    # Enlarging or compressing a picture gives it seams too, but in both directions.
    if seams > least and seams > least * _seam_strength(crosswise, side):
        return True
    if _has_blank_borders(steps, side):
        return True
    whole, half = (np.abs(lines[:, lag:] - lines[:, :-lag]).mean() for lag in (side, side // 2))
    return bool(whole < _RECURS * half)


def _seam_strength(steps: np.ndarray, side: int) -> float:
    """By how much most steps at multiples of `side` exceed the steps next to them."""
    seams = np.arange(side - 1, len(steps) - 1, side)
    if not seams.size:
        return 1
    slack = _BLANK * steps.mean() + np.finfo(np.float32).tiny
    ratios = (steps[seams] + slack) / (np.maximum(steps[seams - 1], steps[seams + 1]) + slack)
    if side == 2:  # Of two frames that move, either step can be the larger.
        ratios = max(ratios, 1 / ratios, key=np.median)
    return float(np.sort(ratios)[len(ratios) // 4])


def _has_blank_borders(steps: np.ndarray, side: int) -> bool:
    """Frames such as handwritten digits meet without a seam."""
    if side < _MIN_SIDE:
        return False
    borders = steps[side - 1 :: side]
    busiest = np.append(steps, 0).reshape(-1, side).max(axis=1)  # Of each frame.
    is_each_drawn_on = busiest.min() > steps.mean()
    return bool(is_each_drawn_on and borders.mean() < _CALM_BORDER * steps.mean())


def _are_frames(image: np.ndarray) -> bool:
    top, left = (max(0, side - _PATCH) // 2 for side in image.shape[:2])
    middle = finite(image[top : top + _PATCH, left : left + _PATCH].transpose(2, 0, 1))
    detail = np.ascontiguousarray(np.diff(np.diff(middle, axis=1), axis=2))
    if not detail.any(axis=(1, 2)).all():  # A plain alpha or an empty channel is no frame.
        return False
    if max(_correlation(detail[0], detail[1]), _correlation(detail[1], detail[2])) < _UNRELATED:
        return True
    spacing = max(1, min(image.shape[:2]) // _PATCH)
    whole = finite(image[::spacing, ::spacing])
    return (_lacks_cast(whole) and _differs_in_detail(whole)) or _has_moved(detail[0], detail[1])


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    energy = float(np.linalg.norm(first)) * float(np.linalg.norm(second))
    return abs(float(np.vdot(first, second))) / energy if energy else 0


def _lacks_cast(image: np.ndarray) -> bool:
    """Colours differ in brightness, where frames of one scene differ only in detail."""
    planes = image.transpose(2, 0, 1).reshape(image.shape[2], -1)
    differences = np.diff(np.ascontiguousarray(planes), axis=0)
    return bool(np.abs(differences.sum(axis=1)).sum() < _CAST * np.abs(differences).sum())


def _differs_in_detail(image: np.ndarray) -> bool:
    """Frames differ by noise, at edges or in a few places, and colours over broad areas."""
    differences = np.diff(image, axis=2)
    is_mostly_equal = np.count_nonzero(differences) < differences.size / 2
    return bool(is_mostly_equal or _grain(differences) > _FINER * _grain(image))


def _grain(planes: np.ndarray) -> float:
    """The step from one pixel to the next, over the spread of all."""
    steps = np.abs(np.diff(planes, axis=0)).mean() + np.abs(np.diff(planes, axis=1)).mean()
    spread = np.abs(planes - planes.mean(axis=(0, 1))).mean()
    return float(steps / spread) if spread else 0


def _has_moved(first: np.ndarray, second: np.ndarray) -> bool:
    matches = np.fft.irfft2(np.fft.rfft2(first) * np.fft.rfft2(second).conj(), first.shape)
    return bool(matches.max() > _MOVED * abs(matches[0, 0]))
