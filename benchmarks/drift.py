"""How often drift is found, and how often it is claimed falsely: python -m benchmarks.drift SOURCE.

SOURCE is CIFAR or a folder of photos. Each image is damaged in every way and measured once, through
real conversions. A trial then only draws rows from those profiles.
"""

from __future__ import annotations

import argparse
import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from pixelgate.drift.comparison import compare
from pixelgate.drift.profile import Profile
from pixelgate.drift.profiling import profile_dataset
from pixelgate.schemas import ImageSchema, open_dataset
from pixelgate.sources import ConvertOptions, convert

NEW_IMAGES, MOST_IMAGES, USUAL_QUALITY = 200, 10_000, 90


@dataclasses.dataclass(frozen=True)
class Damage:
    code: str  # The finding that must name it.
    apply: Callable[[Image.Image], Image.Image] = lambda image: image
    quality: int | None = None
    is_tried_on_a_quarter: bool = True


DAMAGES = {
    "darker by 30%": Damage("brightness-drift", lambda x: x.point(lambda v: round(0.7 * v))),
    "blur of 1.5 pixels": Damage(
        "sharpness-drift", lambda x: x.filter(ImageFilter.GaussianBlur(1.5))
    ),
    "BGR": Damage("swapped-channels", lambda x: Image.merge("RGB", x.split()[::-1])),
    "grey": Damage("channel-drift", lambda x: x.convert("L").convert("RGB")),
    "half size": Damage("size-drift", lambda x: x.reduce(2), is_tried_on_a_quarter=False),
    "JPEG quality 30": Damage("compression-drift", quality=30, is_tried_on_a_quarter=False),
}


def profile_of(dataset: Path, split: str, damage: Damage, work: Path) -> Profile:
    """With its rows in the order of their names, and so alike for every damage.

    Photos all become JPEGs of one quality, so that being saved again gives no damage away. Raw
    images stay raw, so that only their pixels can.
    """
    data = open_dataset(dataset, split)
    is_raw = data.schema.storage == "raw"
    with tempfile.TemporaryDirectory(dir=work) as folder:
        for number in range(min(len(data), MOST_IMAGES)):
            example = data[number]
            path = Path(folder, "in", data.classes[example["target"]], str(number))
            path.parent.mkdir(parents=True, exist_ok=True)
            kind = "png" if is_raw and not damage.quality else "jpeg"
            image = damage.apply(Image.fromarray(example["image"]))
            image.save(path, kind, quality=damage.quality or USUAL_QUALITY)
        out = Path(folder, "out")
        convert(Path(folder, "in"), out, ConvertOptions(storage="raw" if is_raw else "auto"))
        profile = profile_dataset(out, ImageSchema.load(out))
    order = np.argsort(profile.images["name"])
    ids = np.unique(profile.sole_classes(), return_inverse=True)[1][order]
    shown = np.stack([np.arange(len(order)), ids], axis=1)
    images, measures = profile.images[order], profile.measures[order]
    return Profile(images, sorted(profile.classes), shown, profile.measured, measures)


def rows(profile: Profile, chosen: np.ndarray) -> Profile:
    return profile.where(np.isin(np.arange(len(profile)), chosen))


def codes(old: Profile, *added: Profile) -> set[str]:
    return {each.code for each in compare(old, Profile.merged([old, *added])).findings}


def false_alarms(clean: Profile, trials: int) -> float:
    orders = (np.random.default_rng(seed).permutation(len(clean)) for seed in range(trials))
    halves = ([rows(clean, half) for half in np.array_split(order, 2)] for order in orders)
    return float(np.mean([bool(compare(*pair).findings) for pair in halves]))


def found(clean: Profile, damaged: Profile, code: str, affected: int, trials: int) -> float:
    hits = []
    for seed in range(trials):
        order = np.random.default_rng(seed).permutation(len(clean))
        bad, good, old = np.split(order, [affected, NEW_IMAGES])
        hits.append(code in codes(rows(clean, old), rows(damaged, bad), rows(clean, good)))
    return float(np.mean(hits))


def tripled_class_found(clean: Profile, trials: int) -> float:
    """One class is three times as likely among the new images as each of the others."""
    hits = []
    for seed in range(trials):
        chance = np.random.default_rng(seed)
        ids, order = clean.shown[:, 1], chance.permutation(len(clean))
        spare, old = np.array_split(order, 2)
        weights = np.where(np.arange(len(clean.classes)) == seed % len(clean.classes), 3, 1)
        counts = chance.multinomial(NEW_IMAGES, weights / weights.sum())
        new = [spare[ids[spare] == each][:count] for each, count in enumerate(counts)]
        hits.append(
            "class-share-drift" in codes(rows(clean, old), rows(clean, np.concatenate(new)))
        )
    return float(np.mean(hits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--split", default="train", help="of a source that has its own")
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    trials = arguments.trials
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        convert(arguments.source, work / "data", ConvertOptions(eval_fraction=0))
        clean = profile_of(work / "data", arguments.split, Damage(""), work)
        print(f"false alarms, in halves of {len(clean):,}: {false_alarms(clean, trials):.1%}")
        print(f"a class that triples: {tripled_class_found(clean, trials):.1%}", flush=True)
        for title, damage in DAMAGES.items():
            damaged = profile_of(work / "data", arguments.split, damage, work)
            for affected in (NEW_IMAGES, NEW_IMAGES // 4)[: 1 + damage.is_tried_on_a_quarter]:
                rate = found(clean, damaged, damage.code, affected, trials)
                print(f"{title}, in {affected} of {NEW_IMAGES}: {rate:.1%}", flush=True)


if __name__ == "__main__":
    main()
