"""Says what records hold: decodes a sample, and reads the shapes and labels of all."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Sequence

from pixelgate.core import files, progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.identification import conventions
from pixelgate.schemas.identification.identify import find_images
from pixelgate.schemas.identification.readings import Identification
from pixelgate.schemas.inference.census import Census, FeatureSummary
from pixelgate.schemas.inference.sampling import Sample, draw_sample
from pixelgate.schemas.pixels.shapes import fill_shape, shape_text
from pixelgate.schemas.reading import snippet
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.schema import ImageSchema


@dataclasses.dataclass(frozen=True)
class Inspection:
    """All that was learned of some records."""

    compressions: dict[str, str]  # By file.
    sample: Sample
    features: dict[str, FeatureSummary]
    images: Sequence[Identification]  # The main one first; its best reading has the labels.
    class_counts: dict[str, int]
    shape_counts: dict[tuple[int, ...], int]
    findings: Sequence[Finding]

    @property
    def schema(self) -> ImageSchema:
        if not self.images:
            raise DataError(
                f"None of the features {listed(sorted(self.features), 12)} holds an image; "
                "check that these are the records you meant."
            )
        return self.images[0].best

    def parse_function(self) -> str:
        return snippet.parse_function(self.schema, next(iter(self.compressions.values())))

    def dependable_schema(self) -> ImageSchema:
        """The schema, unless it is a guess that nobody has looked at."""
        if self.sample.damage:
            raise DataError("The records cannot all be read.", self.sample.damage)
        schema = self.schema
        if not self.images[0].certain and not self.images[0].stated:
            raise DataError("The records need a schema.", [uncertainty(self.images[0])])
        return schema


def infer_schema(records: files.Paths) -> ImageSchema:
    """Infers the schema of the records in some files, folders or globs.

    Warns where the evidence cannot decide between readings. Raises DataError if a file is damaged
    or no feature holds an image.
    """
    inspection = inspect_records(records)
    if inspection.sample.damage:
        raise DataError("The records cannot all be read.", inspection.sample.damage)
    schema = inspection.schema
    if not inspection.images[0].certain:
        warnings.warn(str(uncertainty(inspection.images[0])), stacklevel=2)
    return schema


def with_classes(schema: ImageSchema, paths: Sequence[str]) -> ImageSchema:
    """Where a schema names a label but lists no classes, lists those that the records have."""
    if schema.classes or not (schema.label_key or schema.class_name_key):
        return schema
    census = Census(schema)
    for path in paths:
        census.read(path)
    return census.with_classes(schema)[0]


def reader_schema(assumed: ImageSchema, paths: Sequence[str]) -> ImageSchema:
    """A reader that leaves a size open takes it from the record's shape features."""
    if assumed.shape_is_known:
        return assumed
    first = draw_sample(paths[:1]).features[0]
    keys = conventions.shape_keys(first, assumed.key)
    if any(keys):
        return dataclasses.replace(assumed, shape_keys=keys)
    return dataclasses.replace(
        assumed, shape_list_key=conventions.shape_list_key(first, assumed.key)
    )


def uncertainty(image: Identification) -> Finding:
    readings = " or ".join(reading.describe() for reading in image.readings[:3])
    return Finding(
        Code.UNCERTAIN_READING,
        f"The evidence does not settle what {image.best.key!r} is. It may be {readings}."
        + (f" {image.doubt}" if image.doubt else ""),
        "compare them with `pixelgate inspect --html`, save one with --write-schema, correct it "
        "if need be, and pass it as --schema.",
    )


def inspect_records(records: files.Paths) -> Inspection:
    inventory = Inventory(records)
    paths = inventory.paths
    sample = draw_sample(paths)
    images = find_images(sample.features)
    label_key, class_name_key = conventions.label_keys(sample.features)
    draft = None
    if images:
        draft = dataclasses.replace(
            images[0].best, label_key=label_key, class_name_key=class_name_key
        )
    census = Census(draft)
    with progress.bar("Surveying", sample.total, "records"):
        for path in paths:
            census.read(path)

    shards = inventory.review()
    findings = [*sample.damage, *census.findings(sample.total), *shards.findings, *shards.warnings]
    class_counts: dict[str, int] = {}
    if draft:
        schema, class_counts = census.complete(draft, sample.total)
        findings += _ignored_shape_features(schema, sample, paths[0], findings)
        images[0] = dataclasses.replace(images[0], readings=[schema, *images[0].readings[1:]])
    return Inspection(
        compressions={path: kind for path in paths if (kind := tfrecord.compression_of(path))},
        sample=sample,
        features=dict(sorted(census.features().items())),
        images=images,
        class_counts=class_counts,
        shape_counts=dict(census.shapes),
        findings=findings,
    )


def _ignored_shape_features(
    schema: ImageSchema, sample: Sample, path: str, known: Sequence[Finding]
) -> list[Finding]:
    """Reports shape features that the bytes contradict, which the schema leaves out."""
    usual = conventions.shape_keys(sample.features[0], schema.key)
    if any(each.code == Code.DECLARED_SHAPE_MISMATCH for each in known) or not all(usual[:2]):
        return []
    if (
        usual == schema.shape_keys
        or schema.image.stored.is_self_describing
        or schema.shape_list_key
    ):
        return []
    said = dataclasses.replace(schema, shape_keys=usual).image.shape_features.read(
        sample.features[0]
    )
    real = fill_shape(schema.shape, schema.image.shape_features.read(sample.features[0]))
    if all(one in (None, other) for one, other in zip(said, real, strict=True)):
        return []
    return [
        Finding(
            Code.DECLARED_SHAPE_MISMATCH,
            f"The shape features say {shape_text(said)}, but {schema.key!r} is {shape_text(real)}.",
            "read with the schema's shape, or write the features from the array as it is stored.",
            count=sample.total,
            file=path,
            index=0,
        )
    ]
