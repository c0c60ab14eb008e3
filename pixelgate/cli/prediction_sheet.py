"""The CSV file that `predict` writes, row by row."""

from __future__ import annotations

import contextlib
import csv
import io
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping

from pixelgate.cli.outputs import naming_bad_place, require_plain
from pixelgate.core import files
from pixelgate.core.errors import require
from pixelgate.sources.corrections.cells import BYTE_ORDER_MARK, as_cell, label_text
from pixelgate.training.tasks.base import Asked, Prediction, Task

_OWN_HEADER = re.compile(rb"path,[^\r\n]+,error\r\n")
_HEADER_BYTES = 1 << 20


class PredictionSheet:
    """It replaces no file but another that `predict` wrote, and that only when it is whole."""

    def __init__(self, path: str, task: Task, asked: Asked) -> None:
        require_plain(path)
        head = files.read(path, _HEADER_BYTES) if files.is_file(path) else b""
        require(
            not head or bool(_OWN_HEADER.match(head.removeprefix(BYTE_ORDER_MARK.encode()))),
            f"{path} exists, and is not a file that `predict` wrote, so it is left as it is; name "
            "another file, or delete it.",
        )
        self._path, self._task = path, task
        self._columns = task.prediction_columns(asked)

    def write(
        self, predictions: Iterable[Prediction], rejected: Iterable[Mapping[str, str]]
    ) -> int:
        """Gives the number of predictions. The files that could not be read come after them."""
        count, is_ascii = 0, True
        with contextlib.ExitStack() as stack:
            with naming_bad_place(self._path):
                file = stack.enter_context(files.create(self._path))
            # Only the last row settles whether a mark must come before the first.
            spool = stack.enter_context(tempfile.TemporaryFile())
            for row in self._rows(predictions, rejected):
                line = _line(row)
                spool.write(line.encode())
                is_ascii &= line.isascii()
                count += row[-1] is None
            file.write(b"" if is_ascii else BYTE_ORDER_MARK.encode())
            spool.seek(0)
            shutil.copyfileobj(spool, file)
        return count

    def _rows(
        self, predictions: Iterable[Prediction], rejected: Iterable[Mapping[str, str]]
    ) -> Iterator[list[object]]:
        yield ["path", *self._columns, "error"]
        for prediction in predictions:
            yield [prediction["path"], *self._task.prediction_row(prediction), None]
        for file in rejected:
            yield [file["path"], *[None] * len(self._columns), file["reason"]]


def _line(row: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, row))
    return line.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.7g}"  # All that float32 holds.
    if isinstance(value, list):
        return as_cell(label_text(tuple(value)))
    return as_cell(value) if isinstance(value, str) else value
