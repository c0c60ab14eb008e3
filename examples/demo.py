"""The whole pipeline on drawn images, then the gate at work: python examples/demo.py FOLDER."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

from demo_data import draw_folder

from pixelgate.cli import main


def pixelgate(*arguments: object, expect: int = 0) -> None:
    words = list(map(str, arguments))
    print(f"\n$ pixelgate {shlex.join(words)}", flush=True)
    if (code := main(words)) != expect:
        sys.exit(f"The demo expected exit code {expect}, not {code}.")


def demo(folder: Path) -> None:
    shapes = folder / "shapes"
    draw_folder(shapes)
    pixelgate("run", shapes, "--out", folder / "run", "--crop-size", 32, "--epochs", 6)

    print("\nNow the classic mistake: pixels written as float64, and a schema that says float32.")
    as_float64 = ("--dtype", "float64", "--max-size", 48)
    pixelgate("convert", shapes, folder / "float64", *as_float64)
    schema = folder / "float32.pbtxt"
    written = (folder / "float64" / "schema.pbtxt").read_text()
    schema.write_text(written.replace("dtype=float64", "dtype=float32"))
    pixelgate("run", folder / "float64", "--out", folder / "stopped", "--schema", schema, expect=1)
    print("\nThe gate stopped that run before any training.")


if __name__ == "__main__":
    demo(Path(sys.argv[1]))
