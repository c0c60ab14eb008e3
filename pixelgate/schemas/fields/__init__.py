"""The typed parts of a record. A new kind is a class here, and a line below."""

from pixelgate.schemas.fields.base import Field
from pixelgate.schemas.fields.boxes import BoxesField, FlatBoxesField
from pixelgate.schemas.fields.image import ImageField
from pixelgate.schemas.fields.label import LabelField
from pixelgate.schemas.fields.label_list import LabelListField
from pixelgate.schemas.fields.mask import MaskField
from pixelgate.schemas.fields.multi_hot import MultiHotField
from pixelgate.schemas.fields.opaque import OpaqueField
from pixelgate.schemas.fields.single import NumberField, TextField
from pixelgate.schemas.fields.target import TargetField as TargetField
from pixelgate.schemas.fields.value import ValueField

FIELD_KINDS: tuple[type[Field], ...] = (
    ImageField,
    LabelField,
    LabelListField,
    MultiHotField,
    ValueField,
    MaskField,
    BoxesField,
    FlatBoxesField,
    NumberField,
    TextField,
    OpaqueField,
)
