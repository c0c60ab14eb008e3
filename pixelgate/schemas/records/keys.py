"""The keys of pixelgate's own records: those of Inception and TF-Slim, and a few more."""

FORMAT_VERSION = 1  # Of records, schemas and a dataset's manifest.

IMAGE_KEY = "image/encoded"
FORMAT_KEY = "image/format"
DTYPE_KEY = "image/dtype"
SHAPE_KEYS = ("image/height", "image/width", "image/channels")
RANGE_KEY = "image/value_range"
LABEL_KEY = "image/class/label"
CLASS_NAME_KEY = "image/class/text"
FILENAME_KEY = "image/filename"
META_PREFIX = "image/meta/"
VERSION_KEY = "pixelgate/format_version"


def newer_format(what: str, version: object) -> str:
    return (
        f"{what} has format version {version}, which is newer than this pixelgate reads; "
        "upgrade pixelgate."
    )
