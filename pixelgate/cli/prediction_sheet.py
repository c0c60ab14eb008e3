"""The CSV file that `predict` writes, row by row."""

from __future__ import annotations

import csv
import io
import tempfile
from collections.abc import Iterable, Iterator, Mapping

from pixelgate.core.atomic import FileKind, OutputFile
from pixelgate.sources.corrections.cells import BYTE_ORDER_MARK, as_cell, label_text
from pixelgate.training.tasks.base import Asked, Prediction, Task

_KIND = FileKind("table that `predict` wrote")


class PredictionSheet:
    def __init__(self, path: str, task: Task, asked: Asked) -> None:
        self._file, self._task = OutputFile(path, _KIND), task
        self._columns = task.prediction_columns(asked)

    def write(
        self, predictions: Iterable[Prediction], rejected: Iterable[Mapping[str, str]]
    ) -> int:
        """Gives the number of predictions. The files that could not be read come after them."""
        count = 0

        def chunks() -> Iterator[bytes]:
            nonlocal count
            is_ascii = True
            # Only the last row settles whether a mark must come before the first.
            with tempfile.TemporaryFile() as spool:
                for row in self._rows(predictions, rejected):
                    line = _line(row)
                    spool.write(line.encode())
                    is_ascii &= line.isascii()
                    count += row[-1] is None
                yield b"" if is_ascii else BYTE_ORDER_MARK.encode()
                spool.seek(0)
                yield from spool

        self._file.write(chunks())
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
