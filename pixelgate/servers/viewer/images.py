"""The images that the viewer shows: a dataset's records, and then its source's unlabelled files."""

from __future__ import annotations

import collections
import hashlib
import io
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixelgate.audit import findings
from pixelgate.core import files, progress
from pixelgate.core.errors import DataError
from pixelgate.reports import pages, tiles
from pixelgate.reports.tiles import Tile
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.datasets.manifest import dataset_manifest, dataset_schema, split_folder
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.pixels.ranges import nominal_range
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import Features, parse_example, scalar
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.corrections import unlabelled
from pixelgate.sources.corrections.editing import ImageReference
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import prepared_image, read_file
from pixelgate.sources.text import as_name

UNLABELLED_SPLIT = "unlabelled"  # In place of a split.
FULL_SIDE = 8192  # Browsers draw no more.
_MASK_SIDE = 2048  # Over a file that the browser decodes by itself.
_NO_COLUMNS: Mapping[str, str] = {}  # One for all entries.


class ViewedImage(NamedTuple):
    name: str
    split: str
    classes: tuple[str, ...]
    columns: Mapping[str, str]
    shard: str | None  # None for a file of the source.
    start: int = 0
    end: int = 0
    digest: bytes = b""  # Of its record.


class ViewedImages:
    """An image is known by its place in `entries`, which for a record is its row in an audit."""

    def __init__(self, dataset: str, source: str | None) -> None:
        self.dataset, self.schema = dataset, dataset_schema(dataset)
        manifest = dataset_manifest(dataset)
        self.manifest, self.unlabelled = manifest, unlabelled.load(dataset)
        source = source or self.unlabelled.source
        self.source = source if source and files.is_folder(source) else None
        with progress.bar("Listing", sum(manifest.splits.values()), "images"):
            self.entries = list(self._records())
        names = self.unlabelled.names if self.source else ()
        self.entries += [ViewedImage(name, UNLABELLED_SPLIT, (), {}, None) for name in names]
        counts = collections.Counter(each.name for each in self.entries)
        self._shared = {name for name, count in counts.items() if count > 1}
        self._shared.update(each["file"] for each in manifest.corrections if "split" in each)
        places = collections.Counter(self.place(x) for x in self.entries if x.name in self._shared)
        self._ambiguous = {place for place, count in places.items() if count > 1}
        self.stored_identity = findings.identity(dataset)
        self.identity = f"{self.stored_identity}-{short_digest(ascii(names).encode()).hex()}"

    @property
    def takes_new_classes(self) -> bool:
        is_bare = not self.schema.has_target and self.manifest.source_kind == "images"
        return is_bare or self.unlabelled.takes_new_classes

    @property
    def is_drawn_on(self) -> bool:
        return self.schema.task in (TaskName.SEGMENT, TaskName.DETECT)

    def _records(self) -> Iterator[ViewedImage]:
        schema, same = self.schema, dict[tuple[str, ...], tuple[str, ...]]()
        for split in (name for name, count in self.manifest.splits.items() if count):
            inventory = Inventory(split_folder(self.dataset, split))
            inventory.review().raise_if_incomplete()
            for shard in inventory.paths:
                end = 0
                for record in tfrecord.read_records(shard):
                    features, start = parse_example(record), end
                    end += len(record) + tfrecord.FRAME_BYTES
                    name = as_name(scalar(features, FILENAME_KEY, "bytes_list") or b"")
                    classes = tuple(schema.target.classes_in(features))
                    columns = tiles.column_texts(schema, features) or _NO_COLUMNS
                    classes = same.setdefault(classes, classes)
                    yield ViewedImage(
                        name, split, classes, columns, shard, start, end, short_digest(record)
                    )
                    progress.advance()

    def place(self, entry: ViewedImage) -> ImageReference:
        return ImageReference(entry.name, entry.split if entry.name in self._shared else None)

    def can_be_named(self, entry: ViewedImage) -> bool:
        return bool(entry.name) and self.place(entry) not in self._ambiguous

    def tile(self, number: int, side: int) -> Tile:
        """An image that cannot be read gets a grey tile that says why."""
        entry = self.entries[number]
        try:
            tile = self._of_record(entry, side) if entry.shard else self._of_file(entry, side)
        except (DataError, OSError, ValueError) as error:
            tile = Tile.of(np.full((1, 1, 3), 0.5), fault=f"It cannot be shown: {error}")
        tile.name, (height, width) = tiles.as_text(entry.name), tile.size
        tile.facts = [f"{entry.split} · {width}×{height}", *tile.facts]
        return tile

    def content(self, entry: ViewedImage) -> bytes:
        """The bytes of an unlabelled file. Raises ValueError."""
        path = files.join(self.source or "", entry.name)
        return read_file(path, files.info(path).size, ConvertOptions())

    def _features(self, entry: ViewedImage) -> Features:
        record = tfrecord.read_record_at(entry.shard or "", entry.start, entry.end, 0)
        if short_digest(record) != entry.digest:
            raise DataError("the dataset has changed; reload the page.")
        return parse_example(record)

    def _of_record(self, entry: ViewedImage, side: int) -> Tile:
        schema, features = self.schema, self._features(entry)
        is_plain = schema.value_range == nominal_range("uint8") and schema.channels in (1, 3)
        is_file = side == FULL_SIDE and is_plain and schema.image.stored.is_compressed
        stored = _as_it_is(schema.image.content(features)) if is_file else None
        tile = tiles.of_record(schema, features, _MASK_SIDE if stored else side)
        tile.picture = stored or tile.picture
        return tile

    def _of_file(self, entry: ViewedImage, side: int) -> Tile:
        content = self.content(entry)
        options = ConvertOptions(value_range=self.schema.source_range, max_size=side)
        shown, _ = prepared_image(content, options, 3)
        assert isinstance(shown, bytes)
        width, height = Image.open(io.BytesIO(shown)).size
        zoom = max(encoded.read_header(content).shape[:2]) / max(height, width)
        return Tile(_as_it_is(shown) or "", (round(height * zoom), round(width * zoom)))


def short_digest(record: bytes) -> bytes:
    return hashlib.sha256(record).digest()[:8]


def _as_it_is(content: object) -> str | None:
    if isinstance(content, bytes) and (kind := encoded.sniff_format(content)):
        return pages.file_uri(content, kind)
    return None
