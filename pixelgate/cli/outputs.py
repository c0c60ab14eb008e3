"""The single files that commands write: pages and schemas."""

from __future__ import annotations

from pixelgate.core import files
from pixelgate.core.errors import require


def write_output(path: str, content: str) -> None:
    """Replaces an earlier page or schema, but never a file of another kind that a slip named."""
    is_ours = (
        not files.is_file(path)
        or not files.info(path).size
        or b"pixelgate" in files.read(path, 1 << 22)
    )
    require(
        is_ours and not files.is_folder(path),
        f"{path} exists, and pixelgate did not write it; name another file.",
    )
    files.write(path, content)
