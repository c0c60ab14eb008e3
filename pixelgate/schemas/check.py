"""The gate: tests every record of a dataset against a schema."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pixelgate.core import files, progress
from pixelgate.core.beam import Workers
from pixelgate.core.errors import DataError, Finding, merge_findings
from pixelgate.core.threads import in_groups, map_in_threads
from pixelgate.schemas import misreading, payload, tfrecord
from pixelgate.schemas.protos import Features
from pixelgate.schemas.record_check import Breach, RecordChecker
from pixelgate.schemas.schema import ImageSchema

_GROUP_RECORDS, _GROUP_BYTES = 256, 1 << 21
_SAMPLE_RECORDS = 24


@dataclasses.dataclass(frozen=True)
class CheckResult:
    """How many records were read, and what is wrong with them."""

    records: int
    findings: Sequence[Finding]

    @property
    def ok(self) -> bool:
        return not self.findings

    def to_json(self) -> dict[str, Any]:
        return {"records": self.records, "findings": [each.to_json() for each in self.findings]}

    def relative_to(self, folder: str) -> CheckResult:
        """With file names as they read from inside a dataset's folder."""
        findings = [
            dataclasses.replace(
                each, file=each.file and each.file.removeprefix(files.join(folder, ""))
            )
            for each in self.findings
        ]
        return CheckResult(self.records, findings)

    def raise_if_breached(self) -> None:
        if self.findings:
            message = "The records break the schema."
            raise DataError(message, self.findings, {"records": self.records})


def check_records(records: files.Paths, schema: ImageSchema) -> CheckResult:
    """Tests every record in the files, folders or globs, and collects all that is wrong."""
    return check_files(tfrecord.find_record_files(records), schema)


def check_files(
    paths: Sequence[str], schema: ImageSchema, workers: Workers | None = None
) -> CheckResult:
    """Checks file by file: on Beam if `workers` is given, and otherwise in this process."""
    check = functools.partial(_check_file, schema)
    with progress.bar("Checking", None, "records"):
        results = list(workers.map("CheckRecords", check, paths) if workers else map(check, paths))
    total = sum(result.records for result in results)
    return CheckResult(total, merge_findings((f for each in results for f in each.findings), total))


def check_compression(paths: Iterable[str], assumed: str) -> list[Finding]:
    """Tests the `compression_type` that a reader passes to TensorFlow."""
    return merge_findings(
        Finding(
            "compression-mismatch",
            f"The file's compression is {actual}, but the reader assumes {assumed}.",
            f"{reader_call('files', actual)}, or write with the compression that the "
            "reader assumes.",
            file=path,
            index=0,
        )
        for path in paths
        if (actual := tfrecord.compression_of(path)) and actual != assumed
    )


def reader_call(paths: str, compression: str) -> str:
    option = "" if compression == "none" else f', compression_type="{compression.upper()}"'
    return f"tf.data.TFRecordDataset({paths}{option})"


class Tally:
    """Counts one file's breaches by code, and explains the first of each."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._first: dict[str, Finding] = {}
        self._counts: dict[str, int] = {}

    def add(self, breach: Breach, index: int, count: int = 1) -> None:
        if breach.code not in self._first:
            self._first[breach.code] = Finding(breach.code, *breach.explain(), 0, self._path, index)
        self._counts[breach.code] = self._counts.get(breach.code, 0) + count

    def findings(self, total: int) -> list[Finding]:
        return [
            dataclasses.replace(first, count=self._counts[code], total=total)
            for code, first in self._first.items()
        ]


def read_until_damage(path: str, damage: list[Finding]) -> Iterator[bytes]:
    """Yields a file's good records, and adds to `damage` what stopped the reading."""
    try:
        yield from tfrecord.read_records(path)
    except DataError as error:
        damage += error.findings


def _check_file(schema: ImageSchema, path: str) -> CheckResult:
    tally, damage = Tally(path), list[Finding]()
    lengths: set[int] = set()
    whole_file: Breach | None = None
    first_sound, sound_count, count = None, 0, 0
    for group in _examined_groups(schema, read_until_damage(path, damage)):
        sound = {}
        for index, (features, breaches) in enumerate(group, count):
            if not breaches:
                sound[index] = features
            for breach in breaches:
                tally.add(breach, index)
                if breach.code == "shape-mismatch" and len(lengths) < 2:
                    lengths.add(len(payload.stored_content(schema, features)))
        if sound and first_sound is None:
            first_sound = min(sound)
            whole_file = misreading.misreading(schema, list(sound.values())[:_SAMPLE_RECORDS])
        if sound and not whole_file and misreading.can_hide_planar_strays(schema):
            indexes = list(sound)
            for position, breach in misreading.planar_strays(schema, list(sound.values())):
                tally.add(breach, indexes[position])
        count += len(group)
        sound_count += len(sound)
        progress.advance(len(group))
    if whole_file:
        tally.add(whole_file, first_sound or 0, sound_count)
    findings = tally.findings(count)
    if len(lengths) > 1 and schema.storage != "encoded":
        findings = [_with_varying_sizes(each) for each in findings]
    return CheckResult(count, findings + damage)


def _examined_groups(
    schema: ImageSchema, records: Iterator[bytes]
) -> Iterator[list[tuple[Features, list[Breach]]]]:
    checker = RecordChecker(schema)
    groups = in_groups(records, len, _GROUP_RECORDS, _GROUP_BYTES)
    # Only decoding releases the GIL; for other storages, threads would just contend for it.
    spread: Any = map_in_threads if schema.storage == "encoded" else map
    return spread(lambda group: list(map(checker.examine, group)), groups)


def _with_varying_sizes(finding: Finding) -> Finding:
    if finding.code != "shape-mismatch":
        return finding
    return dataclasses.replace(
        finding,
        message=f"{finding.message} The records' sizes vary, so no fixed reshape fits them all.",
        fix="reshape with each record's own height and width features (in a schema: "
        "pixelgate.shape=?,?,C), or resize to one shape before writing.",
    )
