"""Finds what is drawn on the images in records: masks and boxes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pixelgate.schemas.fields import BoxesField, FlatBoxesField, ImageField, MaskField
from pixelgate.schemas.fields.boxes import EDGES
from pixelgate.schemas.formats import encoded, png
from pixelgate.schemas.identification import conventions
from pixelgate.schemas.identification.conventions import CLASS_NAME_NAMES, LABEL_NAMES, best_first
from pixelgate.schemas.identification.guess_storage import guess_storage
from pixelgate.schemas.identification.readings import flat_values
from pixelgate.schemas.records import keys
from pixelgate.schemas.records.protos import Features, scalar, values_of

# A flat list does not state the order of its edges, so only those under TFDS's names are read.
_FLAT_BOXES = "^(b?objects|faces)/bbox$"
_EDGE_NAMES = ("y_?min", "x_?min", "y_?max", "x_?max")
_LARGEST_ID = 15_000  # The bytes of 1.0, read as an integer, give more in every width.


def find_mask_fields(
    image: ImageField, free: Sequence[str], samples: Sequence[Features], asked: str | None
) -> Iterator[MaskField]:
    """What is named as a mask, and has its image's size. DeepLab's own comes first.

    A schema describes only those that `holds_ids`. Conversion can read the others too.
    """
    if keys.MASK_KEY in free:
        yield MaskField(format_key=keys.MASK_FORMAT_KEY if keys.MASK_FORMAT_KEY in free else None)
    for key in free:
        is_named = conventions.MASK_NAME.search(key) and not conventions.OF_A_BOX.search(key)
        if key == asked or is_named:
            fits = [_covers(image, key, each) for each in samples if key in each]
            if sum(fits) > len(fits) / 2:
                yield MaskField(key=key, format_key=None)


def _covers(image: ImageField, key: str, features: Features) -> bool:
    if header := _header(features, key):
        return tuple(header.shape[:2]) == image.size(features)
    return pixel_map(image, key, features) is not None


def _header(features: Features, key: str) -> encoded.Header | None:
    return encoded.find_header(scalar(features, key, "bytes_list") or b"")


def holds_ids(mask: MaskField, samples: Sequence[Features]) -> bool:
    """Whether it is DeepLab's, or is a PNG of grey values or of a palette's indices."""
    headers = ((each, _header(each, mask.key)) for each in samples)
    pngs = [each[mask.key].values[0] for each, head in headers if head and head.format == "png"]
    colour_types = {png.pixel_format(each)[1] for each in pngs}
    return mask.key == keys.MASK_KEY or (bool(pngs) and colour_types <= {png.GREY, png.PALETTE})


def pixel_map(image: ImageField, key: str, features: Features) -> np.ndarray | None:
    """A feature that is no image file as [height, width], if it has a number for each pixel."""
    size, form = image.size(features), guess_storage(key, [features])
    if not (size and form) or form.image.stored.is_compressed:
        return None
    area, content = size[0] * size[1], form.image.content(features)
    if content is None:
        return None
    values = flat_values(form, features)
    if form.image.stored.is_bare and values.size in (2 * area, 4 * area, 8 * area):
        width = values.size // area
        values = values.view(f"<i{width}")
        if np.abs(values).max() >= _LARGEST_ID:
            values = values.view(f"<f{width}")
    return values.reshape(size) if values.size == area else None


def find_boxes(
    free: Sequence[str], samples: Sequence[Features], asked: str | None
) -> list[BoxesField]:
    def first(kind: str, names: Sequence[str], candidates: Sequence[str]) -> str | None:
        fitting = (
            key for key in candidates if any(len(values_of(each, key, kind)) for each in samples)
        )
        return next(iter(best_first(fitting, names)), None)

    by_length = sorted(free, key=len)
    edges = [first("float_list", [rf"(^|[\W_]){edge}s?$"], by_length) for edge in _EDGE_NAMES]
    kind = BoxesField if all(edges) else FlatBoxesField
    edge_keys = tuple(
        filter(None, edges if all(edges) else [first("float_list", [_FLAT_BOXES], free)])
    )
    if not edge_keys:
        return []
    counts = [
        len(values_of(each, edge_keys[0], "float_list")) * len(edge_keys) // EDGES
        for each in samples
    ]
    # Those with a value for each box. The image's own label has one too, where there is one box.
    lists = [key for key in free if key not in edge_keys and _runs_beside(key, counts, samples)]
    own = [key for key in lists if conventions.OF_A_BOX.search(key)]
    if asked in lists:
        own, id_names, text_names = [asked], [""], [""]
    else:
        id_names = [f"^{keys.BOX_LABEL_KEY}$", *LABEL_NAMES]
        text_names = list(CLASS_NAME_NAMES)
    id_key, name_key = first("int64_list", id_names, own), first("bytes_list", text_names, own)
    if not (id_key or name_key):
        id_key = first("int64_list", id_names, lists)
        name_key = first("bytes_list", text_names, lists)
    if (
        name_key
        and kind.first_id
        and any(0 in values_of(each, id_key, "int64_list") for each in samples)
    ):
        id_key = None  # A schema numbers the classes of boxes from 1, so the names must serve.
    boxes = kind(
        edge_keys=edge_keys,
        id_key=id_key,
        name_key=name_key,
        crowd_key=first("int64_list", ["is_?crowd$"], lists),
        difficult_key=first("int64_list", ["difficult$"], lists),
    )
    return [boxes]


def _runs_beside(key: str, counts: Sequence[int], samples: Sequence[Features]) -> bool:
    lengths = (len(each[key].values) if key in each else 0 for each in samples)
    fits = [length == count for length, count in zip(lengths, counts, strict=True) if count]
    return sum(fits) > len(fits) / 2
