"""Records what a model was trained on, for its card and for later tests of drift."""

from __future__ import annotations

import dataclasses
import datetime
import hashlib
import posixpath
from collections.abc import Sequence

from pixelgate import __version__
from pixelgate.core import files
from pixelgate.drift.profile import Profile
from pixelgate.training.networks import user_files
from pixelgate.training.options import TrainOptions
from pixelgate.training.saved.origin import Origin


def with_settings(origin: Origin, options: TrainOptions) -> Origin:
    described = ascii([options, user_files.fingerprint(options)])
    return dataclasses.replace(origin, settings=hashlib.sha256(described.encode()).hexdigest()[:16])


def completed(
    origin: Origin, options: TrainOptions, shards: Sequence[str], profile: Profile
) -> Origin:
    return dataclasses.replace(
        origin,
        date=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        pixelgate=__version__,
        datasets=list(dict.fromkeys(map(_dataset_of, shards))),
        images=len(profile),
        data=profile.digest,
        started_from=options.init_weights and files.absolute(options.init_weights),
    )


def _dataset_of(shard: str) -> str:
    folder = posixpath.dirname(files.absolute(shard))
    parent, name = posixpath.split(folder)
    return parent if name.startswith("Split-") else folder
