"""Draws a small, learnable image folder of mixed sizes: python examples/demo_data.py FOLDER."""

from __future__ import annotations

import argparse
import colorsys
import math
import random
from pathlib import Path

from PIL import Image, ImageDraw

SHAPES = ("cross", "ring", "star", "triangle")


def draw_folder(folder: Path, per_class: int = 150, first: int = 0) -> None:
    """A folder for each class. An image's class and number decide how it looks."""
    for shape in SHAPES:
        for number in range(first, first + per_class):
            path = folder / shape / f"{number:03}.{'png' if number % 4 == 0 else 'jpg'}"
            if not path.exists():  # Rewriting would defeat the pipeline's cache.
                path.parent.mkdir(parents=True, exist_ok=True)
                draw(shape, random.Random(f"{shape}{number}")).save(path)


def draw_folder_with_masks(folder: Path, per_class: int, first: int = 0) -> None:
    """`images/`, `masks/`, and a list that names the masks' ids."""
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("background\nshape\n")
    for shape in SHAPES:
        for number in range(first, first + per_class):
            image, mask = draw_with_mask(shape, random.Random(f"{shape}{number}"))
            image.save(folder / "images" / f"{shape}-{number:03}.jpg")
            mask.save(folder / "masks" / f"{shape}-{number:03}.png")


def draw(shape: str, chance: random.Random) -> Image.Image:
    return draw_with_mask(shape, chance)[0]


def draw_with_mask(shape: str, chance: random.Random) -> tuple[Image.Image, Image.Image]:
    """One shape among specks, in colours that say nothing about the class. Its pixels have id 1."""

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

    mask = Image.new("L", image.size)
    for pen, fill in [(ImageDraw.Draw(image), ink), (ImageDraw.Draw(mask), 1)]:
        if shape == "ring":
            pen.circle((x, y), radius, outline=fill, width=round(radius / 3))
        elif shape == "cross":
            ends = corners(*[radius] * 4)
            pen.line(ends[::2], fill, round(radius / 3))
            pen.line(ends[1::2], fill, round(radius / 3))
        else:
            radii = [radius, radius * 0.45] * 5 if shape == "star" else [radius] * 3
            pen.polygon(corners(*radii), fill)
    return image, mask


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--per-class", type=int, default=150, help="images of each shape")
    parser.add_argument("--first", type=int, default=0, help="the number of the first image")
    parser.add_argument("--masks", action="store_true", help="draw a dataset for segmentation")
    given = parser.parse_args()
    drawer = draw_folder_with_masks if given.masks else draw_folder
    drawer(given.folder, given.per_class, given.first)
