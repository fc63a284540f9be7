"""An evenly spaced index, which pandas stores in an Arrow schema's metadata and not as a column."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.binding import loosely

if TYPE_CHECKING:
    import pyarrow as pa


def metadata_index(schema: pa.Schema) -> dict[str, range]:
    """The index under its name. Empty if it has no name, or if a stored column has that name."""
    stored = set(map(loosely, schema.names))
    try:
        return {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in (schema.pandas_metadata or {}).get("index_columns", ())
            if isinstance(index, dict) and index["name"] is not None
            if loosely(str(index["name"])) not in stored
        }
    except (ValueError, KeyError, TypeError, AttributeError):  # not pandas' own metadata, so not an index
        return {}


def check_index_fits(name: str, index: range, rows: int, holder: str) -> None:
    """Filtering, joining or partitioning a table leaves the old index in its metadata."""
    if len(index) != rows:
        raise InputError(
            f"{holder} has {rows:,} rows, but pandas' metadata describes an index {name!r} of "
            f"{len(index):,}; make the index a column with reset_index(), and store the table again"
        )
