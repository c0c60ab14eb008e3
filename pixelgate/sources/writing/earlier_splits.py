"""Finds the split that each image had in earlier datasets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pixelgate.core import files
from pixelgate.schemas.datasets.manifest import split_folder
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.records.keys import FILENAME_KEY, IMAGE_KEY
from pixelgate.schemas.records.protos import parse_example, scalar
from pixelgate.sources import splits
from pixelgate.sources.text import as_name
from pixelgate.sources.writing.spool import digest_of
from pixelgate.sources.writing.verified import Verified


def keys_in(split: str, datasets: Sequence[str]) -> Iterator[bytes]:
    """A digest finds an image that was renamed, and a name's hash one that was saved again."""
    for dataset in datasets:
        folder = split_folder(dataset, split)
        if known := Verified(dataset):
            yield from known.keys_in(folder)
        elif files.is_folder(folder):
            yield from _keys_in_records(folder)


def holds_out_more(eval_fraction: float, datasets: Sequence[str]) -> bool:
    """Whether the user now asks for more than the newest dataset held out."""
    return not datasets or eval_fraction > Verified(datasets[0]).eval_fraction


def _keys_in_records(folder: str) -> Iterator[bytes]:
    """For a dataset of release 1. Only an image that is stored unchanged shows its digest."""
    for shard in files.in_folder(folder):
        for features in map(parse_example, tfrecord.read_until_damage(shard, [])):
            if name := scalar(features, FILENAME_KEY, "bytes_list"):
                yield splits.rank(as_name(name))
            if payload := scalar(features, IMAGE_KEY, "bytes_list"):
                yield digest_of(payload)
