"""Plants known faults in a folder of photos, for benchmarks.audit."""

from __future__ import annotations

import dataclasses
import io
import random
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageEnhance, ImageOps

FLIPPED, COPIES, FOREIGN = 30, 20, 10
Alteration = Callable[[Image.Image], Image.Image]


def cropped(left: float, top: float, right: float, bottom: float) -> Alteration:
    """Each is the share that is cut off that side."""

    def crop(image: Image.Image) -> Image.Image:
        width, height = image.size
        return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))

    return crop


def recompressed(image: Image.Image, quality: int) -> Image.Image:
    image.save(content := io.BytesIO(), "jpeg", quality=quality)
    return Image.open(content)


ALTERATIONS: Sequence[Alteration] = (
    lambda image: image.reduce(2),
    lambda image: recompressed(image, 20),
    lambda image: ImageEnhance.Color(ImageEnhance.Brightness(image).enhance(1.25)).enhance(0.5),
    ImageOps.mirror,
    cropped(0.05, 0.05, 0.05, 0.05),
    lambda image: image.resize((224, 224)),
    lambda image: image.convert("L").convert("RGB"),
    cropped(0.12, 0, 0, 0.08),
    lambda image: Image.merge("RGB", image.split()[::-1]),
    lambda image: recompressed(ImageOps.mirror(cropped(0, 0.06, 0.08, 0)(image)).reduce(2), 50),
)


@dataclasses.dataclass(frozen=True)
class Planted:
    """Files by their paths within the folder."""

    flipped: set[str]
    copies: dict[str, str]  # The original of each.
    foreign: set[str]
    others: set[str]


def chart(chance: random.Random) -> Image.Image:
    pen = ImageDraw.Draw(image := Image.new("RGB", (320, 240), "white"))
    colour = tuple(chance.randrange(200) for _ in range(3))
    for left in range(40, 300, 32):
        pen.rectangle((left, chance.randrange(20, 190), left + 22, 210), colour)
        pen.text((left, 216), str(chance.randrange(100)), "black")
    pen.line([(30, 10), (30, 210), (310, 210)], "black", 2)
    return image


def plant(
    photos: Path,
    strangers: Sequence[Path],
    out: Path,
    seed: int,
    alterations: Sequence[Alteration] = ALTERATIONS,
) -> Planted:
    """The foreign pictures are two charts, and photos from each folder of `strangers` in turn."""
    chance = random.Random(seed)
    names = sorted(path.relative_to(photos).as_posix() for path in photos.glob("*/*.jpg"))
    classes = sorted({name.split("/")[0] for name in names})
    chance.shuffle(names)
    for name in classes:
        (out / name).mkdir(parents=True)
    planted = Planted(set(), {}, set(), set(names[FLIPPED + COPIES :]))
    for name in names[:FLIPPED]:
        own, base = name.split("/")
        moved = f"{chance.choice([each for each in classes if each != own])}/{base}"
        shutil.copyfile(photos / name, out / moved)
        planted.flipped.add(moved)
    for name in names[FLIPPED:]:
        shutil.copyfile(photos / name, out / name)
    for number, name in enumerate(names[FLIPPED : FLIPPED + COPIES]):
        copy = f"{name.split('/')[0]}/copy{number}.jpg"
        alter = alterations[number % len(alterations)]
        alter(Image.open(photos / name)).save(out / copy, quality=90)
        planted.copies[copy] = name
    for number in range(FOREIGN):
        choices = sorted(strangers[number % len(strangers)].glob("*.jpg"))
        image = chart(chance) if number < 2 else Image.open(chance.choice(choices))
        image.thumbnail((320, 320))
        image.save(out / (name := f"{chance.choice(classes)}/foreign{number}.jpg"), quality=90)
        planted.foreign.add(name)
    return planted
