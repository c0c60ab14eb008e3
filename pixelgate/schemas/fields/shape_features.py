"""The features in which a record states its image's shape."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from pixelgate.schemas.fields.entries import Entries
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.pixels.shapes import Shape, as_hwc_shape, stored_order
from pixelgate.schemas.records.breach import Breach, single_value_breach, wrong_kind
from pixelgate.schemas.records.graph import Graph, tf
from pixelgate.schemas.records.protos import Feature, Features, scalar
from pixelgate.schemas.storage.base import DeclaredShape
from pixelgate.schemas.storage.flat import hwc_sizes
from pixelgate.schemas.storage.form import ImageForm

ShapeKeys = tuple[str | None, str | None, str | None]

AXIS_ROLES, LIST_ROLE = ("height", "width", "channels"), "shape"
_KIND = "int64_list"


@dataclasses.dataclass(frozen=True)
class ShapeFeatures:
    """A part of the image's field: a feature for each size, or one list in the stored order."""

    form: ImageForm
    axis_keys: ShapeKeys
    list_key: str | None

    @functools.cached_property
    def feature_kinds(self) -> dict[str, str]:
        return {key: _KIND for key in (*self.axis_keys, self.list_key) if key}

    @property
    def complete_the_shape(self) -> bool:
        """Whether they give every size that the schema leaves open."""
        sizes = zip(self.form.shape, self.axis_keys, strict=True)
        return self.list_key is not None or all(size or key for size, key in sizes)

    @property
    def uses_list(self) -> bool:
        return self.list_key is not None and not all(self.form.shape)

    def declare(self, entries: Entries) -> None:
        # One feature may give both sides of a square image, and has the role of the last.
        for key, role in dict(zip(self.axis_keys, AXIS_ROLES, strict=True)).items():
            if key:
                entries.add(key, _KIND, is_single=True, role=role)
        if self.list_key:
            entries.add(self.list_key, _KIND, is_single=False, role=LIST_ROLE)

    def encode(self, shape: tuple[int, ...]) -> Features:
        sizes = zip(self.axis_keys, shape, strict=True)
        features = {key: Feature(_KIND, (size,)) for key, size in sizes if key}
        if self.list_key:
            features[self.list_key] = Feature(_KIND, stored_order(shape, self.form.layout))
        return features

    def breaches(self, features: Features) -> Iterator[Breach]:
        for key in filter(None, self.axis_keys):
            if found := single_value_breach(features, key, _KIND):
                yield found
        if self.list_key in features and features[self.list_key].kind not in (_KIND, "empty"):
            yield wrong_kind(self.list_key, features[self.list_key].kind, _KIND)

    def read(self, features: Features) -> Shape:
        """What any record says, with None for what it does not."""
        sizes = features.get(self.list_key) if self.list_key else None
        if sizes and sizes.kind == _KIND:
            return as_hwc_shape(sizes.values, self.form.layout) or (None, None, None)
        height, width, channels = self.axis_keys
        return (
            scalar(features, height, _KIND),
            scalar(features, width, _KIND),
            scalar(features, channels, _KIND),
        )

    def parse_spec(self) -> dict[str, Any]:
        spec = {key: tf.io.FixedLenFeature([], tf.int64, -1) for key in self.axis_keys if key}
        return {**spec, self.list_key: tf.io.RaggedFeature(tf.int64)} if self.list_key else spec

    def decode(self, graph: Graph) -> DeclaredShape:
        pairs = list(zip(self.form.shape, self.axis_keys, strict=True))
        is_consistent = True
        for size, key in pairs:
            if size and key:
                is_consistent &= graph.features[key] == size
        if self.uses_list:
            stored = tf.cast(graph.features[str(self.list_key)], tf.int32)
            return DeclaredShape(hwc_sizes(stored, self.form.layout), is_consistent)
        sizes = [size or tf.cast(graph.features[str(key)], tf.int32) for size, key in pairs]
        return DeclaredShape(sizes, is_consistent)

    def print_decoding(self, listing: Listing) -> str | None:
        """The expression of the stored shape, where that is known."""
        if self.uses_list:
            return listing.feature(str(self.list_key), _KIND, length=None)
        if not self.complete_the_shape:
            return None
        sizes = [
            str(size) if size else listing.feature(str(key), _KIND)
            for size, key in zip(self.form.shape, self.axis_keys, strict=True)
        ]
        return f"[{', '.join(stored_order(sizes, self.form.layout))}]"
