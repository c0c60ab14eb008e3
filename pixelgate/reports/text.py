"""Results as terminal text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from pixelgate.core.errors import counted, listed
from pixelgate.core.escaping import one_line
from pixelgate.core.escaping import printable as printable
from pixelgate.reports import scores
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.fields import TargetField
from pixelgate.schemas.fields.stored_numbers import INTEGERS
from pixelgate.schemas.identification.readings import Identification
from pixelgate.schemas.inference.infer import Inspection
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.task_names import TaskName

_TARGET_NOUNS = {
    TaskName.CLASSIFY: "Label",
    TaskName.MULTILABEL: "Labels",
    TaskName.REGRESS: "Number",
    TaskName.SEGMENT: "Mask",
    TaskName.DETECT: "Boxes",
}


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def conversion(manifest: Manifest) -> str:
    reused = (
        f" {counted(manifest.reused, 'was', 'were')} not decoded again." if manifest.reused else ""
    )
    return (
        f"{manifest.found:,} found: {sum(manifest.splits.values()):,} written, "
        f"{len(manifest.rejected):,} rejected, {manifest.skipped:,} skipped.{reused}\n"
        f"{_contents(manifest)}"
    )


def changes(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) + "."


def preview_text(
    layout: str, manifest: Manifest, counts: Sequence[Sequence[str]], unused_files: Sequence[str]
) -> str:
    return (
        f"Layout: {one_line(layout)}\n{_contents(manifest)}\n\n{table(counts)}\n\n"
        f"Unused files: {listed(unused_files, 10) or 'none'}\n"
        "No image was decoded, so a real run may reject some, and will hold out others."
    )


def _contents(manifest: Manifest) -> str:
    rows = [
        (split, counted(count, "image"), f"from {manifest.split_origins[split]}")
        for split, count in manifest.splits.items()
    ]
    lines = [table(rows)]
    if manifest.classes or manifest.task != TaskName.CLASSIFY:
        lines.append(f"Task: {manifest.task}")
    else:
        lines.append("No labels.")
    if manifest.classes:
        lines.append(f"{counted(len(manifest.classes), 'class')}: {listed(manifest.classes, 10)}")
    if manifest.kept_columns:
        lines.append(f"Kept columns: {listed(manifest.kept_columns, 10)}")
    return "\n".join(lines)


def metrics(
    task: str,
    by_mode: scores.Scores,
    images: str,
    slices: Mapping[str, scores.Scores] | None = None,
) -> str:
    """The tables of scores as text. `images` says what was scored."""
    of_slices = [scores.by_slice(task, each, column) for column, each in (slices or {}).items()]
    return "\n\n".join(map(table, [scores.by_mode(task, by_mode, images), *of_slices]))


def inspection_headline(found: Inspection) -> str:
    compressions = " and ".join(sorted(set(found.compressions.values())))
    files = counted(len(found.compressions), "file")
    return (
        f"{counted(found.sample.total, 'record')} in {files} (compression: {compressions}). "
        f"Decoded a sample of {len(found.sample.features):,}; read the shapes and labels of all."
    )


def inspection(found: Inspection) -> str:
    rows = [("feature", "kind", "values", "records")]
    rows += [
        (repr(key), each.kind, each.values, f"{each.records:,}")
        for key, each in found.features.items()
    ]
    parts = [inspection_headline(found), table(rows), *map(_image, found.images)]
    if not found.images:
        parts.append("No feature holds an image.")
    elif lines := list(_targets(found.schema, found.other_targets)):
        parts.append("\n".join(lines))
    parts += map(str, found.findings)
    if found.images:
        parts.append("To read them:\n\n" + textwrap.indent(found.parse_function().rstrip(), "    "))
    return "\n\n".join(parts)


def _targets(schema: ImageSchema, others: Sequence[TargetField]) -> Iterator[str]:
    if schema.has_target:
        classes = f"{counted(len(schema.classes), 'class')}, {listed(schema.classes, 10)}"
        heading = f"{_TARGET_NOUNS[schema.task]} {schema.target.main_key!r}"
        yield f"{heading}: {classes}" if schema.classes else heading
        form = schema.label_form if schema.has_labels else None
        if schema.label_is_one_hot or form not in (None, INTEGERS):
            yield f"  stored as {'one-hot ' * schema.label_is_one_hot}{form}"
        yield f"Task: {schema.task}"
    for each in others:
        yield f"Another possible target: {each.main_key!r} ({each.task})"
    if schema.meta_fields:
        yield f"Kept columns: {listed(schema.meta_fields, 10)}"


def _image(image: Identification) -> str:
    best = image.best
    verdict = "certain" if image.is_settled else "NOT certain"
    lines = [f"Image {best.key!r}: {best.describe()} ({verdict})"]
    if best.value_range:
        lines.append(
            "  nominal range [{:g}, {:g}], which the input functions map to [0, 1]".format(
                *best.value_range
            )
        )
    else:
        lines.append(
            "  its values fit no usual range, so the input functions leave them as they are"
        )
    if not image.certain:
        lines += [f"  or {reading.describe()}" for reading in image.readings[1:]]
        lines.append("  The evidence cannot decide; --html shows each reading as a picture.")
    if image.remark:
        lines.append(f"  {image.remark}")
    return "\n".join(lines)
