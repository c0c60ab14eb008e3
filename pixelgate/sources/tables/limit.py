"""Holds a table to --max-table-mb."""

from __future__ import annotations

from pixelgate.core.errors import DataError
from pixelgate.sources.options import ConvertOptions


def require_small(name: str, size: int, options: ConvertOptions) -> None:
    if size > options.max_table_mb << 20:
        raise DataError(
            f"{name} takes {size / 2**20:,.1f} MB, and a table may take {options.max_table_mb:,}; "
            "raise --max-table-mb if there is memory for it."
        )
