"""The contract: describe, encode, decode, infer and check image records.

Each part imports only those listed above it.

- `task_names`: the five kinds of target.
- `pixels/`: shapes, value ranges, and what a plain array reveals of its type and shape.
- `formats/`: JPEG, PNG and other files: their headers, their damage, and decoding them.
- `records/`: TFRecord files, Examples and pixelgate's keys.
- `storage/`: a class for each way of storing an image's bytes.
- `fields/`: a class for each kind of field.
- `pbtxt`, `schema`, `writer`: fields as a file, `ImageSchema`, and the bytes of pixelgate's own
  records.
- `datasets/`: a converted dataset's manifest and shards, and which of its files are as written.
- `identification/`: what an image feature is, judged from a few records.
- `gate/`: tests records. It reaches `identification` only through `second_opinion`.
- `reading/`: the decoder and its `guards`, the printed parse function, and `open_dataset`.
- `inference/`: a whole schema, from a sample of the records and a census of all.

Identification is separate from inference because the gate needs the first, and the second needs the
gate.
"""

from typing import TYPE_CHECKING

from pixelgate.core.lazy import lazy_exports

if TYPE_CHECKING:
    from pixelgate.schemas.gate.check import check_records
    from pixelgate.schemas.gate.result import CheckResult
    from pixelgate.schemas.gate.transform import CheckRecords
    from pixelgate.schemas.inference.infer import infer_schema
    from pixelgate.schemas.reading.decoder import make_decoder
    from pixelgate.schemas.reading.random_access import open_dataset
    from pixelgate.schemas.schema import ImageSchema

__getattr__ = lazy_exports(
    __name__,
    CheckRecords="gate.transform",
    CheckResult="gate.result",
    ImageSchema="schema",
    check_records="gate.check",
    infer_schema="inference.infer",
    make_decoder="reading.decoder",
    open_dataset="reading.random_access",
)
__all__ = [
    "CheckRecords",
    "CheckResult",
    "ImageSchema",
    "check_records",
    "infer_schema",
    "make_decoder",
    "open_dataset",
]
