"""Draws a small, learnable image folder of mixed sizes: python examples/demo_data.py FOLDER."""

from __future__ import annotations

import colorsys
import math
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

SHAPES = ("cross", "ring", "star", "triangle")


def draw_folder(folder: Path, per_class: int = 150) -> None:
    for shape in SHAPES:
        (folder / shape).mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            path = folder / shape / f"{number:03}.{'png' if number % 4 == 0 else 'jpg'}"
            if not path.exists():  # Rewriting would defeat the pipeline's cache.
                draw(shape, random.Random(f"{shape}{number}")).save(path)


def draw(shape: str, chance: random.Random) -> Image.Image:
    """One shape among specks, in colours that say nothing about the class."""

    def colour(brightness: float) -> tuple[int, ...]:
        shade = colorsys.hsv_to_rgb(chance.random(), chance.uniform(0.3, 0.8), brightness)
        return tuple(round(255 * part) for part in shade)

    width, height = chance.randrange(96, 200, 8), chance.randrange(96, 160, 8)
    image = Image.new("RGB", (width, height), colour(chance.uniform(0.15, 0.45)))
    pen = ImageDraw.Draw(image)
    for _ in range(25):
        spot = chance.uniform(0, width), chance.uniform(0, height)
        pen.circle(spot, chance.uniform(1, 4), colour(chance.uniform(0.3, 0.8)))

    radius = min(width, height) * chance.uniform(0.22, 0.36)
    x, y = chance.uniform(0.35, 0.65) * width, chance.uniform(0.35, 0.65) * height
    turn, ink = chance.uniform(0, math.tau), colour(chance.uniform(0.8, 1))

    def corners(*radii: float) -> list[tuple[float, float]]:
        angles = (turn + math.tau * step / len(radii) for step in range(len(radii)))
        return [
            (x + r * math.cos(a), y + r * math.sin(a)) for r, a in zip(radii, angles, strict=True)
        ]

    if shape == "ring":
        pen.circle((x, y), radius, outline=ink, width=round(radius / 3))
    elif shape == "cross":
        ends = corners(*[radius] * 4)
        pen.line(ends[::2], ink, round(radius / 3))
        pen.line(ends[1::2], ink, round(radius / 3))
    else:
        pen.polygon(corners(*[radius, radius * 0.45] * 5 if shape == "star" else [radius] * 3), ink)
    return image


if __name__ == "__main__":
    draw_folder(Path(sys.argv[1]))
