"""Where `export` writes: a model's file, and a description beside it. It imports no TensorFlow."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Mapping
from typing import Any

from pixelgate.core import files
from pixelgate.core.atomic import FileKind, OutputFile, no_ending
from pixelgate.core.errors import require
from pixelgate.training.options import EXPORT_FORMATS
from pixelgate.training.saved.model_files import file_digest

_DIGEST_KEY = "sha256"
_DESCRIPTION = FileKind(
    "description that `export` wrote",
    lambda checksum: f',\n "checksum": "{checksum}"\n}}\n'.encode(),
)


def format_named_by(path: str) -> str | None:
    """The format whose suffix the path has, if any."""
    suffix = posixpath.splitext(path)[1].lower().removeprefix(".")
    return suffix if suffix in EXPORT_FORMATS else None


class Destination:
    def __init__(self, out: str, suffix: str, model: str) -> None:
        """`out` is the file if it ends as one of the formats does, and otherwise its folder."""
        named = format_named_by(out)
        is_file = named and not files.is_folder(out)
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
        self._guarded()

    def fill(self, local_file: str, description: Mapping[str, Any]) -> None:
        fields = {**description, _DIGEST_KEY: file_digest(local_file)}
        model_file, description_file = self._guarded()
        files.remove(self.path)  # A stop half way must not leave a model with another's classes.
        description_file.write([json.dumps(fields, indent=1).removesuffix("\n}").encode()])
        with open(local_file, "rb") as content:
            model_file.write(content)

    def _guarded(self) -> tuple[OutputFile, OutputFile]:
        """The two output files. The description holds the model's checksum, and then its own."""

        def is_described(path: str) -> bool:
            said = files.read(self.description) if files.is_file(self.description) else b""
            return file_digest(path).encode() in said

        model_kind = FileKind("model that `export` wrote", no_ending, is_known=is_described)
        return OutputFile(self.path, model_kind), OutputFile(self.description, _DESCRIPTION)
