"""The `pixelgate` command."""

from pixelgate.cli.entry import main

__all__ = ["main"]
