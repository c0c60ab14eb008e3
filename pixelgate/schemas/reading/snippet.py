"""Writes the plain TensorFlow code that reads records of a schema."""

from __future__ import annotations

from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.records.tfrecord import reader_call
from pixelgate.schemas.schema import ImageSchema


def parse_function(schema: ImageSchema, compression: str = "none") -> str:
    """Source code that defines `parse(record)` and `load(files)`."""
    listing = Listing()
    columns = schema.meta_fields
    others = [field for field in schema.extra_fields if field not in columns.values()]
    fields = (schema.image, schema.target, *others)
    values = [field.print_decoding(listing) for field in fields if field.feature_kinds]
    if columns:
        items = [f"    {name!a}: {each.print_decoding(listing)}," for name, each in columns.items()]
        listing.lines += ["meta = {", *items, "}"]
        values.append("meta")
    return (
        f"import tensorflow as tf\n\n{listing.function(', '.join(values))}\n"
        f"def load(files):\n    return {reader_call('files', compression)}.map(parse)\n"
    )
