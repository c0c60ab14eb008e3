"""The contract: describe, encode, decode, infer and check image records."""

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
