"""The typed parts of a record. A new kind is a file here, and a line below."""

from pixelgate.schemas.fields.base import Field
from pixelgate.schemas.fields.image import ImageField
from pixelgate.schemas.fields.label import LabelField
from pixelgate.schemas.fields.number import NumberField
from pixelgate.schemas.fields.opaque import OpaqueField
from pixelgate.schemas.fields.text import TextField

FIELD_KINDS: tuple[type[Field], ...] = (
    ImageField,
    LabelField,
    NumberField,
    TextField,
    OpaqueField,
)
