"""Sets a JPEG upright by moving its blocks, which loses nothing and keeps its size."""

from __future__ import annotations

import contextlib

from pixelgate.schemas.pixels.turns import TURN_BY_ORIENTATION, Turn

# libjpeg-turbo's operations, for the orientations from 2 to 8.
_NAMES = ("HFLIP", "ROT180", "VFLIP", "TRANSPOSE", "ROT90", "TRANSVERSE", "ROT270")
_OPERATIONS = dict(zip(TURN_BY_ORIENTATION.values(), _NAMES, strict=True))


def turned_losslessly(content: bytes, turn: Turn) -> bytes | None:
    """Without its metadata. None where a part of a block would have to move, or be cut off."""
    # Some platforms have no build of the library.
    with contextlib.suppress(ImportError, RuntimeError):
        import turbojpeg

        operation = getattr(turbojpeg.OP, _OPERATIONS[turn])
        return turbojpeg.transform(content, operation, perfect=True, copynone=True)
    return None
