import csv
from unittest import mock

import numpy as np
from PIL import Image

from pixelgate.sources import convert
from pixelgate.sources.writing import leakage
from tests.support import encode, picture

COLOURS = ("red", "green", "blue")


def photo(seed, height=96, width=128):
    return Image.fromarray(picture(seed, height, width))


def patch(seed, *channels):
    """A small photo with a square of each of the COLOURS in `channels`."""
    chance, pixels = np.random.default_rng(seed), picture(seed) // 2
    for channel, corner in zip(channels, chance.permutation(4), strict=False):
        top, left = 16 * np.array(divmod(corner, 2)) + chance.integers(6, size=2)
        pixels[top : top + 10, left : left + 10, channel] += 127
    return encode(pixels)


def convert_with_repeats(*arguments):
    """Keeps identical images in two splits, as the datasets of earlier releases have them."""
    with mock.patch.object(leakage, "without_repeats", lambda catalog, outline: outline):
        convert(*arguments)


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def codes(result):
    return [each["code"] for each in result["warnings"]]


def files_of(entries):
    return {each["file"] for each in entries if each["flagged"]}


def pairs_of(result):
    return {frozenset(each["files"]) for each in result["near_duplicates"] if each["flagged"]}
