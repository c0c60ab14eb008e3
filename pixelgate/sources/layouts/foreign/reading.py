"""Makes the examples of one record file."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping

from pixelgate.schemas.inference.sampling import features_in
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import Features, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources.example import Example, Target
from pixelgate.sources.job import Job
from pixelgate.sources.layouts.folders.file_names import label_in
from pixelgate.sources.layouts.foreign.columns import Columns, text_of, value_of
from pixelgate.sources.layouts.foreign.naming import Naming
from pixelgate.sources.layouts.foreign.series import Series
from pixelgate.sources.layouts.foreign.targets import TargetReader, UnequalListsError, are_in_pixels
from pixelgate.sources.pictures.kinds import FileContent, Picture, RawPixels, Unusable, WholeRecord
from pixelgate.sources.text import as_name


def keeps_whole_records(job: Job) -> bool:
    return job.keep_records and job.curated is not None


@dataclasses.dataclass(frozen=True)
class RecordReader:
    schema: ImageSchema
    targets: TargetReader | None
    columns: Columns
    label_pattern: re.Pattern[str] | None
    split_by_value: Mapping[str, str]
    leaves_pixels: bool

    @classmethod
    def of(
        cls,
        series: Series,
        columns: Columns,
        naming: Naming,
        split_by_value: Mapping[str, str],
        job: Job,
    ) -> RecordReader:
        schema, keeps_whole = series.schema, keeps_whole_records(job)
        targets = TargetReader(schema, naming.names, are_in_pixels(schema.target, series.sample))
        return cls(
            schema,
            # Of a whole record only a class is needed, to share each out among the splits.
            None if keeps_whole and schema.target_field else targets,
            columns,
            re.compile(job.options.label_pattern) if job.options.label_pattern else None,
            split_by_value,
            leaves_pixels=keeps_whole or job.dry_run,
        )

    def examples(self, path: str, shown: str, split: str) -> Iterator[Example[Picture]]:
        columns = self.columns
        for index, (record, features) in enumerate(features_in(path)):
            filename = scalar(features, FILENAME_KEY, "bytes_list")
            place = f"{shown}#{index}"
            example = Example(
                as_name(filename) if filename else place, self._picture(record, features), split
            )
            try:
                example.target = self._target(features, shown, place)
            except UnequalListsError as error:
                example.picture = Unusable(str(error))
            if columns.split:
                example.split = self.split_by_value.get(
                    text_of(features, columns.split) or "", split
                )
            if columns.group:
                example.group = text_of(features, columns.group)
            if columns.kept:
                example.kept = {name: value_of(features, key) for name, key in columns.kept.items()}
            yield example

    def _target(self, features: Features, file: str, place: str) -> Target | None:
        if self.label_pattern:
            key = self.columns.file_name
            return label_in(self.label_pattern, (text_of(features, key) or "") if key else file)
        return self.targets.read(features, place) if self.targets else None

    def _picture(self, record: bytes, features: Features) -> Picture:
        image = self.schema.image
        content = image.content(features)
        if self.leaves_pixels:
            decode = functools.partial(image.readable, [features])
            return WholeRecord(record, record if content is None else content, decode)
        if image.stored.is_compressed:
            return FileContent(content)
        return RawPixels(image.read_as_stored(features), self.schema.value_range, content)
