"""The gate: tests every record of a dataset against a schema."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from pixelgate.core import files, progress
from pixelgate.core.beam import Workers
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, merge_findings
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.gate.report import Gather, Report, report_on_file
from pixelgate.schemas.gate.result import CheckResult
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.records.tfrecord import reader_call
from pixelgate.schemas.schema import ImageSchema


def check_records(records: files.Paths, schema: ImageSchema) -> CheckResult:
    """Tests every record in the files, folders or globs, and collects all that is wrong."""
    return check_files(records, schema)


def check_files(
    records: files.Paths, schema: ImageSchema, workers: Workers | None = None
) -> CheckResult:
    """Checks file by file: on Beam if `workers` is given, and otherwise in this process."""
    return check_and_gather(records, schema, workers, None)[0]


def check_and_gather(
    records: files.Paths, schema: ImageSchema, workers: Workers | None, gather: Gather | None
) -> tuple[CheckResult, list[Any]]:
    """The check's result, and what `gather` made of each group of sound records, in order."""
    inventory = Inventory(records)
    check = functools.partial(report_on_file, schema, gather=gather)
    with progress.bar("Checking", None, "records"):
        if workers:
            reports = workers.map("CheckRecords", check, map(files.absolute, inventory.paths))
        else:
            reports = map(check, inventory.paths)
        report = Report.merged(reports)
    return report.conclude(schema, inventory), report.gathered


def check_compression(paths: Iterable[str], assumed: str) -> list[Finding]:
    """Tests the `compression_type` that a reader passes to TensorFlow."""
    return merge_findings(
        Finding(
            Code.COMPRESSION_MISMATCH,
            f"The file's compression is {actual}, but the reader assumes {assumed}.",
            f"{reader_call('files', actual)}, or write with the compression that the "
            "reader assumes.",
            file=path,
            index=0,
        )
        for path in paths
        if (actual := tfrecord.compression_of(path)) and actual != assumed
    )


def warn_of_compression(paths: Iterable[str]) -> list[Finding]:
    """Warns of compressed files, for a reader that has not said what it passes to TensorFlow."""
    return merge_findings(
        Finding(
            Code.COMPRESSED,
            f"The file's compression is {actual}, which TensorFlow's reader must be told.",
            f"read it with {reader_call('files', actual)}.",
            file=path,
        )
        for path in paths
        if (actual := tfrecord.compression_of(path)) and actual != "none"
    )
