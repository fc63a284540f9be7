"""Tells a Parquet file without loading Arrow."""

from __future__ import annotations

import os
import re
from pathlib import Path

MAGIC = b"PAR1"  # at both ends of the file
HIDDEN = re.compile(r"(^|/)[._]")
_NAME = re.compile(r"\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd|zst|lz4|brotli|br))?$", re.IGNORECASE)


def is_parquet_name(name: str) -> bool:
    return _NAME.search(name) is not None


def is_parquet_file(path: Path) -> bool:
    if is_parquet_name(path.name):
        return True
    if not path.is_file():  # what is read from a pipe is gone
        return False
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            return False
        file.seek(-len(MAGIC), os.SEEK_END)
        return file.read() == MAGIC
