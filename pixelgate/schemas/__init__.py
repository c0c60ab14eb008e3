"""The contract: describe, encode, decode, infer and check image records."""

from typing import TYPE_CHECKING

from pixelgate.core.lazy import lazy_exports
from pixelgate.schemas.gate.check import CheckResult, check_records
from pixelgate.schemas.inference.infer import infer_schema
from pixelgate.schemas.schema import ImageSchema

if TYPE_CHECKING:
    from pixelgate.schemas.reading.decoder import make_decoder

__getattr__ = lazy_exports(__name__, make_decoder="reading.decoder")
__all__ = ["CheckResult", "ImageSchema", "check_records", "infer_schema", "make_decoder"]
