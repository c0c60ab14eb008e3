"""The benchmark's inputs, made once from real CIFAR-10 and real photos."""

from __future__ import annotations

import dataclasses
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

JPEGS = 3000
SCALE = 10


@dataclasses.dataclass(frozen=True)
class Data:
    cifar: Path
    flowers: Path
    work: Path

    def __truediv__(self, name: str) -> str:
        return str(self.work / name)

    def prepare(self) -> None:
        steps = {
            "jpegs": lambda out: _enlarged_photos(self.flowers, out),
            "cifar": lambda out: _repeated_cifar(self.cifar, out, 1),
            "cifar_x10": lambda out: _repeated_cifar(self.cifar, out, SCALE),
            "jpegs_x10": lambda out: _repeated_photos(self.work / "jpegs", out),
        }
        for name, make in steps.items():
            if not (self.work / name).exists():
                shutil.rmtree(unfinished := self.work / "unfinished", ignore_errors=True)
                make(unfinished)
                unfinished.rename(self.work / name)
        commands = {
            **{f"{name}_records": ["convert", self / name] for name in steps},
            "jpegs_256_records": ["convert", "--max-size=256", self / "jpegs"],
            "jpegs_256_raw_records": ["convert", "--max-size=256", "--storage=raw", self / "jpegs"],
            "flowers_records": ["convert", str(self.flowers)],
            "model": [
                "train",
                "--epochs=1",
                "--crop-size=32",
                "--short-side=32",
                self / "flowers_records",
            ],
        }
        for name, command in commands.items():
            if not (self.work / name).exists():
                subprocess.run(
                    [sys.executable, "-m", "pixelgate", *command, self / name],
                    check=True,
                    capture_output=True,
                )


def _enlarged_photos(flowers: Path, out: Path) -> None:
    """JPEGs of about 100 KB: enlarged, with sensor noise in place of the detail that they lack."""
    originals, chance = sorted(flowers.glob("*/*.jpg")), random.Random(0)
    noise = np.random.default_rng(0).normal(0, 4, (1000, 1000, 1)).astype(np.int16)
    for number in range(JPEGS):
        original = originals[number % len(originals)]
        image = Image.open(original).convert("RGB")
        factor = chance.uniform(700, 900) / max(image.size)
        pixels = np.asarray(image.resize([round(side * factor) for side in image.size]))
        noisy = (pixels + noise[: pixels.shape[0], : pixels.shape[1]]).clip(0, 255).astype(np.uint8)
        (out / original.parent.name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noisy).save(out / original.parent.name / f"{number}.jpg", quality=89)


def _repeated_cifar(cifar: Path, out: Path, times: int) -> None:
    out.mkdir(parents=True)
    (out / "batches.meta").symlink_to(cifar / "batches.meta")
    for number in range(5 * times):
        (out / f"data_batch_{number + 1}").symlink_to(cifar / f"data_batch_{number % 5 + 1}")
    for number in range(times):
        (out / ("test_batch" + f"_{number + 1}" * bool(number))).symlink_to(cifar / "test_batch")


def _repeated_photos(photos: Path, out: Path) -> None:
    for folder in photos.iterdir():
        for copy in range(SCALE):
            shutil.copytree(folder, out / folder.name / str(copy), copy_function=os.link)
