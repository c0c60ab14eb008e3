"""The ways in which a feature can hold an image. A new one is a class here, and a line below."""

from pixelgate.schemas.storage.base import Storage
from pixelgate.schemas.storage.encoded import Encoded
from pixelgate.schemas.storage.flat import FloatList, Int64List
from pixelgate.schemas.storage.raw import Raw
from pixelgate.schemas.storage.tensor import SerializedTensor

STORAGES: dict[str, type[Storage]] = {
    "raw": Raw,
    "encoded": Encoded,
    "tensor": SerializedTensor,
    "float_list": FloatList,
    "int64_list": Int64List,
}


def recognised_storage(content: bytes) -> str | None:
    """The storage whose signature the bytes have, if any."""
    return next((name for name, storage in STORAGES.items() if storage.recognises(content)), None)
