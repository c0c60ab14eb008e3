"""Tells what each column of a table of boxes holds."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.tables.header import find_column, require_column
from pixelgate.sources.tables.rows import Table

_CENTRE = "(c|cent(er|re)|mid)"
# For each role, patterns for its heading in letters and digits alone. An earlier one wins.
_HEADINGS = {
    "file": (
        "(image|img)(file)?(name|path)|(f|file)(name|path)|path",
        "file|image|img|frame",
        "(image|img)id",
    ),
    "left": ("(b?box)?(xmin|minx|x1|left)", "b?boxx"),
    "top": ("(b?box)?(ymin|miny|y1|top)", "b?boxy"),
    "middle x": (f"(b?box)?(x{_CENTRE}|{_CENTRE}x)",),
    "middle y": (f"(b?box)?(y{_CENTRE}|{_CENTRE}y)",),
    "right": ("(b?box)?(xmax|maxx|x2|right)",),
    "bottom": ("(b?box)?(ymax|maxy|y2|bottom)",),
    "box": ("b?box|boundingbox",),
    "across": ("b?boxw(idth)?", "w", "width"),
    "down": ("b?boxh(eight)?", "h", "height"),
    "class": ("(class|label|category)name", "class|label|category", "(class|label|category)id"),
    "width": ("(image|img)width", "width"),
    "height": ("(image|img)height", "height"),
    "crowd": ("iscrowd|isgroupof",),
    "difficult": ("difficult",),
    "split": ("split|subset|set",),
}
_SIZE = ("down", "across")
# The roles that give a box, in the order in which they are tried.
CORNERS = ("top", "left", "bottom", "right")
FROM_CORNER = ("top", "left", *_SIZE)
FROM_CENTRE = ("middle y", "middle x", *_SIZE)
BARE = ("y", "x", *_SIZE)  # These may be either.
POINTS = tuple(f"{axis}{number}" for number in "1234" for axis in "xy")  # Of a turned box.
PACKED = ("box",)  # Four numbers in one cell.
ONLY_CLASS = "object"
_SAMPLE_ROWS = 200
Form = tuple[str, ...]


def by_headings(header: Sequence[str]) -> dict[str, int]:
    plain = [re.sub(r"[\W_]", "", heading.lower()) for heading in header]
    if "x0" in plain:  # Then x1 is the second corner's.
        plain = [re.sub(r"(?<=^[xy])\d$", lambda n: str(int(n[0]) + 1), each) for each in plain]
    columns = {each: plain.index(each) for each in POINTS} if set(POINTS) <= set(plain) else {}
    for role, patterns in _HEADINGS.items():
        for pattern in patterns:
            for column, heading in enumerate(plain):
                if re.fullmatch(pattern, heading):
                    columns.setdefault(role, column)
    # Unless a size follows them, x and y are a point's, and the size is the image's.
    for at in range(len(plain) - 3):
        following = set(plain[at + 2 : at + 4])
        if plain[at : at + 2] == ["x", "y"] and following in ({"w", "h"}, {"width", "height"}):
            columns |= {"x": at, "y": at + 1}
    return columns


def form_of(columns: Mapping[str, int]) -> Form:
    """Is empty for a table with no boxes."""
    forms = (POINTS, CORNERS, FROM_CORNER, FROM_CENTRE, BARE, PACKED)
    return next((form for form in forms if columns.keys() >= set(form)), ())


def settle(
    table: Table, origin: str, options: ConvertOptions, is_image: Callable[[str], bool]
) -> dict[str, int]:
    """By flags and cells too. The layout reads the splits and groups that flags name."""
    columns = by_headings(table.header)
    if not form_of(columns):
        raise DataError(f"The header of {origin} cannot be read; save it as a plain CSV table.")
    if wanted := options.label_column:
        columns["class"] = require_column(table.header, wanted, "--label-column", origin)
    free = [at for at, name in enumerate(table.header) if name and at not in columns.values()]
    if "file" not in columns:
        columns["file"] = _column_of_images(table, free, origin, is_image)
    named_so = find_column(table.header, "name")
    if named_so is not None and named_so != columns["file"]:
        columns.setdefault("class", named_so)
    if options.split_column:
        columns.pop("split", None)
    elif "split" not in columns:
        for column in free:
            named = set(map(splits.named_by, set(table.column(column))))
            if len(named) > 1 and None not in named:
                return columns | {"split": column}
    return columns


def _column_of_images(
    table: Table, free: Sequence[int], origin: str, is_image: Callable[[str], bool]
) -> int:
    """Where images are numbered, other numbers look like their names."""
    rows = table.rows[:: len(table.rows) // _SAMPLE_ROWS + 1]
    likely = [at for at in free if 2 * sum(is_image(row.cell(at)) for row in rows) > len(rows)]
    found = [at for at in likely if is_named_as_image(rows[0].cell(at))] or likely
    if len(found) != 1:
        raise DataError(
            f"{origin} does not make clear which column names the images; head it `filename`."
        )
    return found[0]


def doubts(
    table: Table, columns: Mapping[str, int], origin: str, options: ConvertOptions
) -> Iterator[Finding]:
    flagged = filter(None, (options.split_column, options.group_column, *options.keep_column))
    taken = {*columns.values(), *(find_column(table.header, each) for each in flagged)}
    others = [
        heading
        for at, heading in enumerate(table.header)
        if heading and at not in taken and _is_news(table, at, columns.get("class"))
    ]
    if "class" not in columns:
        message = f"It has no column of classes, so every box is called {ONLY_CLASS!r}."
        yield Finding(Code.NO_CLASS_NAMES, message, "head such a column `class`.", file=origin)
    if others:
        fix = (
            "take the boxes' classes from one with --task detect --label-column, or name one that "
            "has a value for each image with --split-column, --group-column or --keep-column."
        )
        message = f"These columns were not used: {listed(others, 20)}."
        yield Finding(Code.UNUSED_COLUMNS, message, fix, len(others), origin)
    stated = set(table.column(columns["split"])) if "split" in columns else set()
    if unknown := sorted(cell for cell in stated if not splits.named_by(cell)):
        heading = table.heading(columns["split"])
        message = f"The column {heading!r} of {origin} holds {listed(unknown)}, which name no split"
        if len(unknown) < len(stated) or heading.lower() == "split":
            raise DataError(f"{message}; write train, val or test, or rename the column.")
        yield Finding(Code.UNUSED_TABLE, f"{message}.", "write train, val or test.")


def _is_news(table: Table, column: int, classes: int | None) -> bool:
    """Beside a column of classes, neither a constant nor the classes' ids are."""
    values = {row.cell(column) for row in table.rows}
    if classes is None or len(values) < 2:
        return classes is None
    pairs = {(row.cell(classes), row.cell(column)) for row in table.rows}
    return not len(pairs) == len(values) == len({name for name, _ in pairs})
