"""Makes the benchmark's sources from real CIFAR-10, photos, CamVid and BCCD."""

from __future__ import annotations

import functools
import itertools
import os
import random
import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from benchmarks import sources, work

SCALE = 10
TINY_FILES, REMOTE_FILES = 200_000, 1000
PHONE_PHOTOS, UNEVEN_PHONE_PHOTOS = 20, 5


def makers(
    cifar: Path, data: Path, made: Callable[[str], Path]
) -> dict[str, Callable[[Path], None]]:
    """By the source's name. `made` gives another source, and makes it if it must."""
    flowers = data / "flowers"
    return {
        "cifar": functools.partial(_repeated_cifar, cifar, 1),
        "cifar_x10": functools.partial(_repeated_cifar, cifar, SCALE),
        "photos": functools.partial(_enlarged_photos, flowers),
        "photos_x10": lambda out: _repeated_photos(made("photos"), out),
        "small_photos": lambda out: _shrunk_photos(made("photos"), out),
        "tiny": functools.partial(_tiny_files, cifar, TINY_FILES),
        "tiny.tar.gz": lambda out: _archive(made("tiny"), out),
        "remote": functools.partial(_tiny_files, cifar, REMOTE_FILES),
        "phone": functools.partial(_phone_photos, flowers, (4032, 3024), PHONE_PHOTOS),
        "uneven_phone": functools.partial(
            _phone_photos, flowers, (4000, 3000), UNEVEN_PHONE_PHOTOS
        ),
        "masks": functools.partial(_repeated_camvid, data / "camvid"),
        "boxes": functools.partial(_repeated_bccd, data / "bccd"),
    }


def _save(image: Image.Image, path: Path, **options: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def _enlarged(original: Path, size: tuple[int, int], noise: np.ndarray) -> Image.Image:
    """With sensor noise in place of the detail that it lacks."""
    pixels = np.asarray(Image.open(original).convert("RGB").resize(size))
    return Image.fromarray((pixels + noise[: size[1], : size[0]]).clip(0, 255).astype(np.uint8))


def _noise(side: int) -> np.ndarray:
    return np.random.default_rng(0).normal(0, 4, (side, side, 1)).astype(np.int16)


def _enlarged_photos(flowers: Path, out: Path) -> None:
    """JPEGs of about 100 KB, of 4:3 and of many sizes."""
    originals, chance, noise = sorted(flowers.glob("*/*.jpg")), random.Random(0), _noise(900)
    for number in range(work.PHOTOS.images):
        original, width = originals[number % len(originals)], chance.randint(700, 900)
        image = _enlarged(original, (width, width * 3 // 4), noise)
        _save(image, out / original.parent.name / f"{number}.jpg", quality=89)


def _shrunk_photos(photos: Path, out: Path) -> None:
    for path in photos.glob("*/*.jpg"):
        image = Image.open(path)
        image.draft("RGB", work.SMALL_SIZE[::-1])
        _save(
            ImageOps.fit(image, work.SMALL_SIZE[::-1]), out / path.relative_to(photos), quality=95
        )


def _phone_photos(flowers: Path, size: tuple[int, int], count: int, out: Path) -> None:
    exif, noise = Image.Exif(), _noise(max(size))
    exif[ExifTags.Base.Orientation] = 6  # The phone was held upright.
    for original in random.Random(0).sample(sorted(flowers.glob("*/*.jpg")), count):
        image = _enlarged(original, size, noise)
        _save(image, out / original.relative_to(flowers), quality=92, exif=exif)


def _tiny_files(cifar: Path, count: int, out: Path) -> None:
    """CIFAR's images as JPEGs of about 1 KB. Each round over them has another quality."""
    pairs = list(sources.cifar(str(cifar)))
    for number, (pixels, label) in zip(range(count), itertools.cycle(pairs)):
        quality = 90 - number // len(pairs)
        _save(Image.fromarray(pixels), out / f"class{label}/{number}.jpg", quality=quality)


def _archive(folder: Path, out: Path) -> None:
    with tarfile.open(out, "w:gz", compresslevel=6, format=tarfile.GNU_FORMAT) as archive:
        archive.add(folder, folder.name)


def _repeated_cifar(cifar: Path, times: int, out: Path) -> None:
    out.mkdir()
    (out / "batches.meta").symlink_to(cifar / "batches.meta")
    for number in range(5 * times):
        (out / f"data_batch_{number + 1}").symlink_to(cifar / f"data_batch_{number % 5 + 1}")
    for number in range(times):
        (out / ("test_batch" + f"_{number + 1}" * bool(number))).symlink_to(cifar / "test_batch")


def _repeated_photos(photos: Path, out: Path) -> None:
    for folder in photos.iterdir():
        for copy in range(SCALE):
            shutil.copytree(folder, out / folder.name / str(copy), copy_function=os.link)


def _repeated(folder: Path, out: Path) -> None:
    out.mkdir(parents=True)
    for path, copy in itertools.product(folder.iterdir(), range(SCALE)):
        content = path.read_bytes()
        if path.suffix == ".xml":
            content = content.replace(path.stem.encode(), f"{copy}-{path.stem}".encode())
        (out / f"{copy}-{path.name}").write_bytes(content)


def _repeated_camvid(camvid: Path, out: Path) -> None:
    _repeated(camvid / "train", out / "images")
    _repeated(camvid / "trainannot", out / "masks")


def _repeated_bccd(bccd: Path, out: Path) -> None:
    _repeated(bccd / "JPEGImages", out / "images")
    _repeated(bccd / "Annotations", out / "annotations")
