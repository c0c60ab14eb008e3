"""Drafts the plan of Parquet files that hold images. Workers read a few row groups each."""

from __future__ import annotations

import collections
import dataclasses
import functools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.draft import words
from pixelgate.sources.draft.data_files import DataLayout
from pixelgate.sources.draft.layout import CHOICES_LISTED, Contents, NoSourceError
from pixelgate.sources.guesses import Draft, prefer
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import archives, hub, objects
from pixelgate.sources.read.data_files import CellKind, ColumnType
from pixelgate.sources.read.parquet import ParquetFile, ParquetRows, is_parquet, parquet_parts
from pixelgate.sources.read.paths import PathRules
from pixelgate.sources.read.reading import Reading
from pixelgate.sources.tables.header import find_column, headed

_IMAGE_HEADINGS = ("image", "img", "pixelvalues", "jpg", "png", "photo", "picture")
_README_DEPTH = 3  # As far above the files as in CONFIGURATION/SPLIT/0000.parquet.
_SHARD = re.compile(r"(?P<prefix>.*)-\d+-of-(?P<count>\d+)(-\w+)?\.\w+")
_PARTITION = re.compile(r"=[^/]*(?=/)")  # As in label=cat/part-0.parquet.


@dataclasses.dataclass(frozen=True)
class Parquet(DataLayout):
    kind = "parquet"
    description = "Parquet files"

    @classmethod
    def recognise(cls, contents: Contents) -> Parquet | None:
        """This layout, if some Parquet holds images. Any other is a table for an image folder."""
        paths = list(filter(is_parquet, contents.all_files)) if contents.may_have_previews else []
        try:
            found = _with_images(paths)
        except DataError:
            if contents.images:
                return None
            raise
        if not contents.are_previews_of(sum(file.count for file, _ in found)):
            return None
        return cls(contents.folder, contents, [file.path for file, _ in found])

    @property
    def inputs(self) -> Sequence[str]:
        return [*super().inputs, *filter(None, [self._readme])]

    @functools.cached_property
    def _readme(self) -> str | None:
        """The nearest at or above the files, since a user may name one configuration's folder."""
        folder = self.data_files[0]
        for _ in range(_README_DEPTH):
            folder = posixpath.dirname(folder)
            is_reachable = not files.is_url(self.path) or files.contains(self.path, folder)
            if is_reachable and files.is_file(readme := files.join(folder, hub.README)):
                return readme
        return None

    def read(self, job: Job) -> Reading:
        found = {
            self.contents.name_of(each[0].path): each for each in _with_images(self.data_files)
        }
        card = hub.read_card(self._readme) if self._readme else {}
        stated = {
            name: hub.split_in_card(card, self._from_readme(x)) for name, (x, _) in found.items()
        }
        split_of, warnings = _assign_splits(stated, self.contents, job.options)
        first, _ = found[
            min(split_of, key=lambda name: splits.IN_ORDER.index(split_of[name] or "train"))
        ]
        folders = self._from_readme(first).split("/")[:-1]
        class_names = first.class_names or hub.names_in_card(card, folders)
        sheets = [
            _sheet(name, split, *found[name], class_names, job.options)
            for name, split in split_of.items()
        ]
        sheets.sort(key=lambda sheet: splits.IN_ORDER.index(sheet.split or "train"))
        _require_same_classes(sheets)
        reader, outline, unused_files = self.interpret(sheets, draft := Draft(job.options), job)
        parts = parquet_parts(sheets, reader, job.dry_run)
        return Reading(parts, outline.warned(*warnings)).drafted_by(draft, unused_files)

    def _from_readme(self, file: ParquetFile) -> str:
        return file.path.removeprefix((self._readme or "").removesuffix(hub.README))


def _with_images(paths: Sequence[str]) -> list[tuple[ParquetFile, Mapping[str, CellKind]]]:
    """Each with the kinds of its columns, for which one file of a schema is looked into."""
    found, by_schema = [], {}
    for file in map(ParquetFile.at, paths):
        schema = file.schema.remove_metadata().to_string()
        if schema not in by_schema:
            kinds = file.kinds()
            if CellKind.MASK not in kinds.values():
                continue
            by_schema[schema] = kinds
        found.append((file, by_schema[schema]))
    return [each for each in found if each[0].count]


def _sheet(
    name: str, split: str | None, file: ParquetFile, kinds: Mapping[str, CellKind],
    usual_names: hub.ClassNamesByPath, options: ConvertOptions,
) -> ParquetRows:  # fmt: skip
    archives.Budget(file.path, options).spend(sum(group.nbytes for group in file.row_groups))
    image = _image_column(name, kinds, options)
    names = file.class_names or usual_names
    columns = {}
    for column, kind in kinds.items():
        fields = [(field,) for field in objects.CLASS_FIELDS] if kind is CellKind.BOXES else [()]
        own_names = next(filter(None, (names.get((column, *field)) for field in fields)), [])
        columns[column] = ColumnType(CellKind.IMAGE if column == image else kind, own_names)
    return ParquetRows(name, split, columns, file, image)


def _image_column(file: str, kinds: Mapping[str, CellKind], options: ConvertOptions) -> str:
    pictures = [name for name, kind in kinds.items() if kind is CellKind.MASK]
    if options.image_column:
        if (stated := find_column(pictures, options.image_column)) is None:
            raise DataError(
                f"--image-column {options.image_column!r} is no column of images in {file}, which "
                f"has {listed(pictures)}."
            )
        return pictures[stated]
    pictures = prefer(pictures, lambda name: name != options.label_column)
    pictures = prefer(pictures, lambda name: not words.mentions_target(name))
    usual = headed(pictures, _IMAGE_HEADINGS)
    if usual is None and len(pictures) > 1:
        raise NoSourceError(
            f"{file} has several columns of images ({listed(pictures)}); name the one to "
            "convert with --image-column."
        )
    return pictures[usual or 0]


def _require_same_classes(sheets: Sequence[ParquetRows]) -> None:
    """Refuses splits that number their classes differently, as those uploaded apart may."""
    for name in {x for sheet in sheets for x, own in sheet.columns.items() if own.class_names}:
        first, *others = (sheet for sheet in sheets if name in sheet.columns)
        for other in others:
            if other.columns[name] != first.columns[name]:
                raise DataError(
                    f"The column {name!r} differs in its type or its class names between "
                    f"{first.name} and {other.name}; give both the same, or convert them apart."
                )


def _assign_splits(
    stated: Mapping[str, str | None], contents: Contents, options: ConvertOptions
) -> tuple[dict[str, str | None], list[Finding]]:
    """Each file's split. One `stated` in the README outranks the file's name.

    Beside training files, those of no split are left out.
    """
    rules = PathRules.of(options)
    mentioned = {
        name: rules.split(name)[0] or own or splits.mentioned_in(_without_hash(name))
        for name, own in stated.items()
    }
    has_train = "train" in mentioned.values()
    split_of = {name: split for name, split in mentioned.items() if split or not has_train}
    families: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
    for name, split in split_of.items():
        families[split or "train"].setdefault(_family(name), []).append(name)
    for candidates in families.values():
        if len(candidates) > 1:
            raise NoSourceError(
                f"The source {contents.shown} holds several configurations or sets of Parquet "
                f"files ({listed(candidates, CHOICES_LISTED)}); name the folder of one, or "
                "leave the others out with --exclude."
            )
    members = [own for candidates in families.values() for own in candidates.values()]
    missing = [each for own in members for each in _missing(own)]
    # Files that were picked or excluded are missing by the user's wish.
    if missing and not (contents.is_picked or options.exclude):
        raise DataError(
            f"The source {contents.shown} lacks some of its files. To go without them, name the "
            "others with a quoted pattern, such as 'DIR/*.parquet'.",
            missing,
        )
    return split_of, [*_left_out([name for name in stated if name not in split_of]), *missing]


def _without_hash(name: str) -> str:
    return f"{shard['prefix']}.parquet" if (shard := _SHARD.fullmatch(name)) else name


def _family(name: str) -> str:
    """A pattern for the files that continue one another."""
    if shard := _SHARD.fullmatch(name):
        return f"{shard['prefix']}-*-of-{shard['count']}*"
    folder, slash, base = _PARTITION.sub("=*", name).rpartition("/")
    return folder + slash + (re.sub(r"\d.*", "*", base) if splits.mentioned_in(base) else "*")


def _missing(names: Sequence[str]) -> Iterator[Finding]:
    shard = _SHARD.fullmatch(names[0])
    if shard and (lacking := int(shard["count"]) - len(names)) > 0:
        yield Finding(
            Code.MISSING_FILES,
            f"{lacking:,} of the files {_family(names[0])} were not read.",
            "to convert them all, fetch any that are missing, and name their folder.",
            lacking,
        )


def _left_out(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        yield Finding(
            Code.UNUSED_FILES,
            f"These files are named for no split, and were left out: {listed(names)}.",
            "give each its split with --split-pattern, or convert them apart.",
            len(names),
        )
