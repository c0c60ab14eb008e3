"""Where `export` writes: a model's file, and a description beside it. It imports no TensorFlow."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Mapping
from typing import Any

from pixelgate.core import files
from pixelgate.core.errors import require
from pixelgate.training.options import EXPORT_FORMATS
from pixelgate.training.saved.model_files import copy_file, digests

_DIGEST_KEY = "sha256"


class Destination:
    """It replaces only a file that `export` wrote, and that nobody has changed since."""

    def __init__(self, out: str, suffix: str, model: str) -> None:
        """`out` is the file if it ends as one of the formats does, and otherwise its folder."""
        named = posixpath.splitext(out)[1].lower().removeprefix(".")
        is_file = named in EXPORT_FORMATS and not files.is_folder(out)
        require(
            not is_file or named == suffix,
            f"{out} is not the name of a .{suffix} file; change the name, or --format.",
        )
        require(is_file or not files.is_file(out), f"{out} is a file; name a folder.")
        require(
            not files.contains(model, files.absolute(out)),
            f"{out} lies inside the model, which must stay as it is; name a place elsewhere.",
        )
        self.path = out if is_file else files.join(out, f"model.{suffix}")
        self.description = f"{self.path}.json"
        self._require_replaceable()

    def fill(self, local_file: str, description: Mapping[str, Any]) -> None:
        fields = {**description, _DIGEST_KEY: digests(local_file)[""]}
        self._require_replaceable()
        files.remove(self.path)  # A stop half way must not leave a model with another's classes.
        files.write(self.description, json.dumps(fields, indent=1) + "\n")
        copy_file(local_file, self.path)

    def _require_replaceable(self) -> None:
        said = files.read(self.description) if files.is_file(self.description) else None
        is_sound = not files.is_folder(self.path) and not files.is_folder(self.description)
        if files.is_file(self.path):
            is_sound &= digests(self.path)[""].encode() in (said or b"")
        elif said is not None:
            is_sound &= f'"{_DIGEST_KEY}"'.encode() in said and b'"pixelgate"' in said
        require(
            is_sound,
            f"{self.path} or its .json exists, and is not as `export` wrote it, so it is left as "
            "it is; name another place.",
        )
