"""How a picture is turned and shrunk on its way into a record, for annotations to follow."""

from __future__ import annotations

from typing import NamedTuple

from pixelgate.schemas.pixels.turns import NO_TURN, Size, Turn
from pixelgate.sources.options import UPRIGHT


class Frame(NamedTuple):
    stored: Size  # Of the pixels in the source.
    turn: Turn  # What sets them upright.
    final: Size  # In the record: upright, and perhaps shrunk.

    def seen(self, view: str) -> Frame:
        """The frame of somebody who drew on the stored or on the upright picture."""
        if view == UPRIGHT:
            return Frame(self.turn.of_size(self.stored), NO_TURN, self.final)
        return self
