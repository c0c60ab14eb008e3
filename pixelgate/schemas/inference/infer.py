"""Says what records hold: decodes a sample, and reads the shapes and labels of all."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Collection, Sequence

from pixelgate.core import files, progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.fields import MaskField, TargetField
from pixelgate.schemas.identification import conventions
from pixelgate.schemas.identification.guess_target import (
    NO_WISH,
    GuessedTargets,
    Wish,
    find_targets,
)
from pixelgate.schemas.identification.identify import find_images
from pixelgate.schemas.identification.own_target import column_fields
from pixelgate.schemas.identification.readings import Identification
from pixelgate.schemas.identification.stored_classes import StoredClass
from pixelgate.schemas.inference.census import Census, FeatureSummary
from pixelgate.schemas.inference.class_list import class_counts
from pixelgate.schemas.inference.sampling import RecordSample, draw_sample, files_by_keys
from pixelgate.schemas.pixels.shapes import agrees, fill_shape, shape_text
from pixelgate.schemas.reading import snippet
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.schema import ImageSchema


@dataclasses.dataclass(frozen=True)
class Inspection:
    """All that was learned of some records."""

    compressions: dict[str, str]  # By file.
    sample: RecordSample
    features: dict[str, FeatureSummary]
    images: Sequence[Identification]  # The main one first; its best reading has the labels.
    class_counts: dict[str, int]
    shape_counts: dict[tuple[int, ...], int]
    findings: Sequence[Finding]
    labels: Collection[StoredClass]  # All that occur, but for negative ids.
    other_targets: Sequence[TargetField]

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
        self.sample.raise_if_damaged()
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
    inspection.sample.raise_if_damaged()
    schema = inspection.schema
    if not inspection.images[0].certain:
        warnings.warn(str(uncertainty(inspection.images[0])), stacklevel=2)
    return schema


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


def inspect_records(
    records: files.Paths,
    wish: Wish = NO_WISH,
    known: ImageSchema | None = None,
    *,
    reads_masks: bool = True,
) -> Inspection:
    """What a `known` schema says is not inferred. Without `reads_masks`, those get no classes."""
    inventory = Inventory(records)
    paths = inventory.paths
    sample = draw_sample(paths)
    images = [Identification([known], certain=True)] if known else find_images(sample.features)
    targets, schema = GuessedTargets(None), None
    if images:
        draft = known or _with_what_is_written(images[0].best, sample, inventory)
        targets, census = _survey(draft, sample, paths, wish, reads_masks)
        schema = census.complete(draft.with_target(targets.chosen), sample.total)
    else:
        census = _take_census(None, paths, sample.total)

    shards = inventory.review()
    breaches = [_with_advice_on_files(each, paths) for each in census.findings(sample.total)]
    findings = [*sample.damage, *breaches, *shards.findings, *shards.warnings]
    if schema:
        findings += _ignored_shape_features(schema, sample, paths[0], findings)
        findings += _masks_of_one_class(schema)
        main, *others = images
        images = [
            dataclasses.replace(main, readings=[schema, *main.readings[1:]]),
            *(each for each in others if each.best.key not in schema.target.feature_kinds),
        ]
    return Inspection(
        compressions={path: kind for path in paths if (kind := tfrecord.compression_of(path))},
        sample=sample,
        features=dict(sorted(census.features().items())),
        images=images,
        class_counts=class_counts(schema.target, census.labels) if schema else {},
        shape_counts=dict(census.shapes),
        findings=findings,
        labels=census.labels.keys(),
        other_targets=targets.others,
    )


def _with_advice_on_files(finding: Finding, paths: Sequence[str]) -> Finding:
    """Where whole files lack a key, no record is at fault."""
    if finding.code != Code.MISSING_KEY or len(kinds := files_by_keys(paths)) < 2:
        return finding
    return dataclasses.replace(
        finding,
        message=f"{finding.message} The files have {len(kinds)} different sets of keys.",
        fix="inspect each kind of file on its own. `pixelgate convert` reads each under its own "
        "keys, and skips a split without labels.",
    )


def _with_what_is_written(
    image: ImageSchema, sample: RecordSample, inventory: Inventory
) -> ImageSchema:
    """The draft with what only a dataset's schema knows: masks' names, and unused classes."""
    draft = dataclasses.replace(image, extra_fields=column_fields(sample.features[0]))
    with contextlib.suppress(DataError):
        written = ImageSchema.load(folder) if (folder := inventory.only_dataset) else None
        if written and written.key == draft.key:
            draft = dataclasses.replace(draft, source_range=written.source_range)
            return draft.with_target(written.target)
    return draft


def _survey(
    draft: ImageSchema, sample: RecordSample, paths: Sequence[str], wish: Wish, reads_masks: bool
) -> tuple[GuessedTargets, Census]:
    """Settles the target, and counts its classes."""

    def census_of(target: TargetField | None) -> Census:
        is_passed_over = isinstance(target, MaskField) and not reads_masks
        schema = draft.with_target(None if is_passed_over else target)
        return _take_census(schema, paths, sample.total)

    if draft.target.feature_kinds and not wish.key:
        return GuessedTargets(draft.target), census_of(draft.target)
    targets = find_targets(draft.image, sample.features, wish)
    census = census_of(targets.chosen)
    if census.surprises:  # Such as the one fraction, or the one image with two labels.
        revised = find_targets(draft.image, [*sample.features, *census.surprises], wish)
        if revised.chosen and revised.chosen != targets.chosen:
            return revised, census_of(revised.chosen)
    return targets, census


def _take_census(draft: ImageSchema | None, paths: Sequence[str], total: int) -> Census:
    census = Census(draft)
    with progress.bar("Surveying", total, "records"):
        for path in paths:
            census.read(path)
    return census


def _masks_of_one_class(schema: ImageSchema) -> list[Finding]:
    if not isinstance(schema.target, MaskField) or len(schema.classes) != 1:
        return []
    message = f"The masks in {schema.target.key!r} hold no id but 0, and 255 means 'ignore'."
    fix = "if 255 marks a class, `pixelgate convert` makes it the id 1."
    return [Finding(Code.DOUBTFUL_CLASSES, message, fix)]


def _ignored_shape_features(
    schema: ImageSchema, sample: RecordSample, path: str, known: Sequence[Finding]
) -> list[Finding]:
    """Reports shape features that the bytes contradict, which the schema leaves out."""
    image, first = schema.image, sample.features[0]
    usual = conventions.shape_keys(first, image.key)
    if any(each.code == Code.DECLARED_SHAPE_MISMATCH for each in known) or not all(usual[:2]):
        return []
    if usual == image.shape_keys or image.stored.is_self_describing or image.shape_list_key:
        return []
    said = dataclasses.replace(image, shape_keys=usual).shape_features.read(first)
    real = fill_shape(image.shape, image.shape_features.read(first))
    if agrees(said, real):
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
