"""The keys of pixelgate's own records: mostly those of TF-Slim, DeepLab and Object Detection."""

# Of records, schemas and a dataset's manifest. Each is written in the oldest that can hold it.
FIRST_FORMAT_VERSION = 1  # At most one class an image, and no kept columns.
SECOND_FORMAT_VERSION = 2
NEWEST_FORMAT_VERSION = SECOND_FORMAT_VERSION  # Of those that are read.

IMAGE_KEY = "image/encoded"
FORMAT_KEY = "image/format"
DTYPE_KEY = "image/dtype"
SHAPE_KEYS = ("image/height", "image/width", "image/channels")
RANGE_KEY = "image/value_range"
LABEL_KEY = "image/class/label"
CLASS_NAME_KEY = "image/class/text"
TARGET_KEY = "image/target"
MASK_KEY = "image/segmentation/class/encoded"
MASK_FORMAT_KEY = "image/segmentation/class/format"
BOX_EDGE_KEYS = tuple(f"image/object/bbox/{edge}" for edge in ("ymin", "xmin", "ymax", "xmax"))
BOX_LABEL_KEY = "image/object/class/label"
BOX_CLASS_NAME_KEY = "image/object/class/text"
BOX_CROWD_KEY = "image/object/is_crowd"
BOX_DIFFICULT_KEY = "image/object/difficult"
FILENAME_KEY = "image/filename"
META_PREFIX = "image/meta/"
VERSION_KEY = "pixelgate/format_version"


def newer_format(what: str, version: object) -> str:
    return (
        f"{what} has format version {version}, which is newer than this pixelgate reads; "
        "upgrade pixelgate."
    )
