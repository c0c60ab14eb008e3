"""The contract: describe, encode, decode, infer and check image records."""

from typing import TYPE_CHECKING

from pixelgate.core.lazy import lazy_exports
from pixelgate.schemas.gate.check import check_records
from pixelgate.schemas.gate.result import CheckResult
from pixelgate.schemas.inference.infer import infer_schema
from pixelgate.schemas.reading.random_access import open_dataset
from pixelgate.schemas.schema import ImageSchema

if TYPE_CHECKING:
    from pixelgate.schemas.gate.transform import CheckRecords
    from pixelgate.schemas.reading.decoder import make_decoder

__getattr__ = lazy_exports(__name__, CheckRecords="gate.transform", make_decoder="reading.decoder")
__all__ = [
    "CheckRecords",
    "CheckResult",
    "ImageSchema",
    "check_records",
    "infer_schema",
    "make_decoder",
    "open_dataset",
]
