"""The gate: tests every record of a dataset against a schema."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pixelgate.core import files, progress
from pixelgate.core.beam import Workers
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, merge_findings
from pixelgate.core.threads import in_groups, map_in_threads
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.datasets.shard_list import ShardContent
from pixelgate.schemas.gate import misreading
from pixelgate.schemas.gate.constraints import constraints_of
from pixelgate.schemas.gate.record_check import RecordChecker
from pixelgate.schemas.gate.tally import Tally
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.records.breach import Breach
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema

_GROUP_RECORDS, _GROUP_BYTES = 256, 1 << 21
_SAMPLE_RECORDS = 24


@dataclasses.dataclass(frozen=True)
class CheckResult:
    """How many records were read, what is wrong with them, and what is worth knowing besides."""

    records: int
    findings: Sequence[Finding]
    warnings: Sequence[Finding] = ()

    @property
    def ok(self) -> bool:
        return not self.findings

    def to_json(self) -> dict[str, Any]:
        return {
            "records": self.records,
            "findings": [each.to_json() for each in self.findings],
            "warnings": [each.to_json() for each in self.warnings],
        }

    def raise_if_breached(self) -> None:
        if self.findings:
            message = "The records break the schema."
            raise DataError(message, self.findings, {"records": self.records})


def check_records(records: files.Paths, schema: ImageSchema) -> CheckResult:
    """Tests every record in the files, folders or globs, and collects all that is wrong."""
    return check_files(records, schema)


def check_files(
    records: files.Paths, schema: ImageSchema, workers: Workers | None = None
) -> CheckResult:
    """Checks file by file: on Beam if `workers` is given, and otherwise in this process."""
    inventory = Inventory(records)
    check = functools.partial(_check_file, schema)
    with progress.bar("Checking", None, "records"):
        if workers:
            reports = list(workers.map("CheckRecords", check, map(files.absolute, inventory.paths)))
        else:
            reports = list(map(check, inventory.paths))
    total = sum(report.content.records for report in reports)
    tally, present = Tally(), collections.Counter[str]()
    for report in reports:
        tally.merge(report.tally)
        present.update(report.present)
    # A shard with findings of its own has plainly changed, which need not be said again.
    shards = inventory.review({each.path: each.content for each in reports if each.is_sound})
    constraints = constraints_of(schema)
    findings = [
        *tally.findings(schema, total),
        *merge_findings(finding for report in reports for finding in report.damage),
        *constraints.presence_findings(present, total),
        *shards.findings,
    ]
    return CheckResult(total, findings, [*shards.warnings, *constraints.warnings()])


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
    """For a reader that has not said what it passes to TensorFlow."""
    return merge_findings(
        Finding(
            Code.COMPRESSED,
            f"The file's compression is {actual}, which TensorFlow's reader must be told.",
            f"read it with {reader_call('files', actual)}.",
            file=path,
        )
        for path in paths
        if (actual := tfrecord.compression_of(path)) not in (None, "none")
    )


def reader_call(paths: str, compression: str | None) -> str:
    option = f', compression_type="{compression.upper()}"' if compression else ""
    return f"tf.data.TFRecordDataset({paths}{'' if compression == 'none' else option})"


def read_until_damage(path: str, damage: list[Finding]) -> Iterator[bytes]:
    """Yields a file's good records, and adds to `damage` what stopped the reading."""
    try:
        yield from tfrecord.read_records(path)
    except DataError as error:
        damage += error.findings


@dataclasses.dataclass
class _FileReport:
    path: str
    content: ShardContent = dataclasses.field(default_factory=ShardContent)
    tally: Tally = dataclasses.field(default_factory=Tally)
    damage: list[Finding] = dataclasses.field(default_factory=list)
    present: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    @property
    def is_sound(self) -> bool:
        return not self.tally and not self.damage


def _check_file(schema: ImageSchema, path: str) -> _FileReport:
    report = _FileReport(path)
    counted_keys = constraints_of(schema).counted_keys
    whole_file: Breach | None = None
    first_sound, sound_count = None, 0
    for records, examined in _examined_groups(schema, read_until_damage(path, report.damage)):
        sound = {}
        for index, (features, breaches) in enumerate(examined, report.content.records):
            if breaches:
                report.tally.add(breaches, path, index)
            else:
                sound[index] = features
        for key in counted_keys:
            report.present[key] += sum(
                key in features and features[key].kind != "empty" for features, _ in examined
            )
        if sound and first_sound is None:
            first_sound = min(sound)
            whole_file = misreading.misreading(schema, list(sound.values())[:_SAMPLE_RECORDS])
        if sound and not whole_file and misreading.can_hide_planar_strays(schema):
            indexes = list(sound)
            for position, breach in misreading.planar_strays(schema, list(sound.values())):
                report.tally.add([breach], path, indexes[position])
        report.content = report.content.plus(records)
        sound_count += len(sound)
        progress.advance(len(records))
    if whole_file:
        report.tally.add([whole_file], path, first_sound or 0, sound_count)
    return report


def _examined_groups(
    schema: ImageSchema, records: Iterator[bytes]
) -> Iterator[tuple[list[bytes], list[tuple[Features, list[Breach]]]]]:
    checker = RecordChecker(schema)
    groups = in_groups(records, len, _GROUP_RECORDS, _GROUP_BYTES)
    # Only decoding releases the GIL; for other storages, threads would just contend for it.
    spread: Any = map_in_threads if schema.storage == "encoded" else map
    return spread(lambda group: (group, list(map(checker.examine, group))), groups)
