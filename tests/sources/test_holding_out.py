"""The rules by which every source's examples get their final splits."""

import io
import itertools

import numpy as np
import pytest
from PIL import Image

from pixelgate.core.beam import Workers
from pixelgate.sources import ConvertOptions, convert
from pixelgate.sources.database import open_database
from pixelgate.sources.example import Example
from pixelgate.sources.job import Job
from pixelgate.sources.pictures.kinds import FileContent
from pixelgate.sources.precedent import Precedent
from pixelgate.sources.splits import TRAIN_ONLY
from pixelgate.sources.writing import shards, summary, verifying
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.outline import Outline
from tests.support import by_name, encode, make_folder, picture


def photo(seed):
    return encode(picture(seed, 48, 64), "jpeg", quality=90)


def saved_again(content, image_format="jpeg", quality=60):
    return encode(Image.open(io.BytesIO(content)), image_format, quality=quality)


def example(name, content, split="train", group=None):
    return Example(name, FileContent(content), split, name[0], group)


def photos(count, split="train", first=0, group_size=None):
    return [
        example(f"{'ab'[n % 2]}{n}", photo(n), split, group_size and str(n // group_size))
        for n in range(first, first + count)
    ]


@pytest.fixture
def write(tmp_path):
    """Gives each name's split. Its `manifest` and `out` are the last ones."""
    numbers = itertools.count()

    def write(examples, onto_last=False, kind="parquet"):
        precedent = Precedent(write.manifest.classes, [write.out]) if onto_last else Precedent()
        write.out = str(tmp_path / f"out{next(numbers)}")
        job = Job(write.out, ConvertOptions(), None, Workers(write.out), precedent=precedent)
        catalog = Catalog(open_database())
        catalog.add(verifying.verify(examples, f"{write.out}.spool", job.options))
        origins = {split: f"the {split} rows" for split in ("train", "eval", "test")}
        outline = Outline(source_kind=kind, layout="rows", origins=origins)
        written = shards.write_catalog(catalog, job, outline)
        summary.save_schema_and_shard_list(write.out, written)
        write.manifest = summary.describe(written)
        write.codes = {each.code for each in write.manifest.warnings}
        return {name: record["split"] for name, record in by_name(write.out).items()}

    return write


def test_train_only_images_are_never_held_out_and_move_no_other(write):
    own = [*photos(30), example("c1", photo(99))]
    predicted = [*photos(30, TRAIN_ONLY, 30), example("c2", photo(98), TRAIN_ONLY)]
    predicted += [example(f"d{n}", photo(n), TRAIN_ONLY) for n in (70, 71, 72)]
    assert write(own + predicted) == write(own) | {each.name: "train" for each in predicted}
    assert set(write(predicted).values()) == {"train"}


@pytest.mark.parametrize("has_own_eval", [False, True])
@pytest.mark.parametrize("link", ["same file", "same pixels", "saved again", "same group"])
def test_a_train_only_image_leaks_no_eval_image(write, link, has_own_eval):
    own = photos(40, group_size=2) + photos(4 * has_own_eval, "test", 40, group_size=2)
    before = write(own)

    def linked(number, original):
        content = {
            "same file": photo(number),
            "same pixels": saved_again(photo(number), "png"),
            "saved again": saved_again(photo(number)),
            "same group": photo(100 + number),
        }[link]
        group = original.group if link == "same group" else None
        return example(f"{original.name}+", content, TRAIN_ONLY, group)

    kept = {f"{name}+": split for name, split in before.items() if split == "train"}
    assert write(own + list(itertools.starmap(linked, enumerate(own)))) == before | kept
    assert write.manifest.skipped == len(own) - len(kept) > 0


def test_a_source_with_nothing_to_train_on_is_split_afresh(write):
    afresh = write(photos(30))
    assert (write(photos(30, "test")), write.codes) == (afresh, set())
    assert write(photos(20, "test") + photos(10, "eval", 20)) == afresh
    assert write.codes == {"guessed-split"}
    assert write(photos(30, "test"), kind="images") == afresh


def test_images_in_a_test_folder_are_all_kept_for_scoring(write):
    examples = [Example(f"test/{x.name}", x.picture, "test", x.target) for x in photos(6)]
    assert set(write(examples, kind="images").values()) == {"eval"}


def test_eval_is_drawn_once_the_sources_own_is_gone(write):
    write(photos(30) + photos(4, "eval", 30))
    assert write(photos(30), onto_last=True) == write(photos(30))


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_adding_images_changes_no_old_images_class_or_split(tmp_path, seed, has_groups):
    chance, seeds = np.random.default_rng(seed), itertools.count(1000 * seed)
    options = ConvertOptions(group_pattern=r"/(\d+)_" if has_groups else "")
    originals, before = [], {}
    for week in range(7):
        for _ in range(chance.integers(1, 8) if week else 16):
            # Later classes sort first, and many have a single image for a while.
            label, number = "zyxwvutsrqponm"[chance.integers(2 + 2 * week)], next(seeds)
            content, group = photo(number), chance.integers(8 + 3 * week)
            if week and chance.random() < 0.3:
                content = saved_again(photo(chance.choice(originals)), quality=50 + number % 40)
            else:
                originals.append(number)
            make_folder(tmp_path / "in", {f"{label}/{group}_{number}.jpg": content})
        assert "eval" in convert(tmp_path / "in", tmp_path / "out", options).splits
        records = by_name(tmp_path / "out").items()
        now = {name: (each["split"], each["image/class/label"]) for name, each in records}
        assert before.items() <= now.items()
        before = now


def test_a_new_image_that_would_leak_in_either_split_is_left_out(write):
    own = photos(40, group_size=2)
    before = write(own)
    trained, held = (next(x for x in own if before[x.name] == each) for each in ("train", "eval"))
    link = example("a new", saved_again(held.picture.content), group=trained.group)
    assert write([*own, link], onto_last=True) == before
    assert (write.manifest.skipped, write.codes) == (1, {"duplicate-across-splits"})
