"""The folder in which `predict` saves masks."""

from __future__ import annotations

import collections
import io
import os
import posixpath
from collections.abc import Sequence

from PIL import Image, PngImagePlugin

from pixelgate.core import files
from pixelgate.core.errors import require
from pixelgate.sources.pictures.image_files import is_image

_SIGN = "Software", "pixelgate predict"
_HEAD_BYTES = 128  # The sign comes straight after a PNG's header.


class MaskFolder:
    """Mirrors the tree of the images. It replaces no file but a mask that `predict` wrote."""

    def __init__(
        self, folder: str, given: Sequence[str], found: Sequence[tuple[str, bool]]
    ) -> None:
        """`found` are the files that the `given` paths stand for, as `files.expand` yields them."""
        sources = [files.absolute(each) for each in given if files.is_folder(each)]
        require(not files.is_file(folder), f"--masks {folder} is a file; name a folder.")
        require(
            not any(files.contains(each, files.absolute(folder)) for each in sources),
            f"--masks {folder} lies among the images, where the masks would be taken for more of "
            "them; name a folder elsewhere.",
        )
        images = [path for path, named in found if named or is_image(path, files.info(path).size)]
        names = _mask_names(images, sources) if images else {}
        self._places = {path: files.join(folder, name) for path, name in names.items()}
        for place in self._places.values():
            require(
                _is_replaceable(place),
                f"{place} exists, and is not a mask that `predict` wrote, so it is left as it is; "
                "name another --masks.",
            )

    def save(self, image_path: str, png: bytes) -> str:
        """Gives the path of the file."""
        signed, notes = io.BytesIO(), PngImagePlugin.PngInfo()
        notes.add_text(*_SIGN)
        Image.open(io.BytesIO(png)).save(signed, "png", pnginfo=notes)
        files.write(self._places[image_path], signed.getvalue())
        return self._places[image_path]


def _mask_names(images: Sequence[str], sources: Sequence[str]) -> dict[str, str]:
    """`a/b.jpg` gets `a/b.png`, or `a/b.jpg.png` if a `b` of another format lies beside it."""
    absolute = {path: files.absolute(path) for path in images}
    root = posixpath.commonpath([*sources, *map(posixpath.dirname, absolute.values())])
    names = {path: posixpath.relpath(each, root) for path, each in absolute.items()}
    stems = {name: posixpath.splitext(name)[0] for name in names.values()}
    uses = collections.Counter(each.lower() for each in [*stems, *stems.values()])
    return {
        path: f"{stems[name] if uses[stems[name].lower()] == 1 else name}.png"
        for path, name in names.items()
    }


def _is_replaceable(path: str) -> bool:
    if os.path.islink(path) or files.is_folder(path):
        return False
    return not files.is_file(path) or "\0".join(_SIGN).encode() in files.read(path, _HEAD_BYTES)
