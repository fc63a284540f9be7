"""Finds the Parquet files of a table, and reads what their footers say."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.binding import warn_caller
from gpuqueue.streams.parquet.names import HIDDEN, MAGIC, is_parquet_name
from gpuqueue.streams.parquet.walk import files_under
from gpuqueue.streams.stores.location import REQUESTS_AT_ONCE, SUCCESS_MARKER, Location
from gpuqueue.streams.stores.stamp import FileStamp, LocalStamp, RemoteStamp

_NUMBERED = re.compile(r"(part-|[0-9]{6})[^.]*")  # Hive writes 000000_0, with no suffix
_BACKUP = re.compile(r"(~|\.(bak|backup|old|orig))$", re.IGNORECASE)
_UNFINISHED = re.compile(r"\.(tmp|temp|part|partial|inprogress|crdownload)$", re.IGNORECASE)
_OUTPUT_PART = re.compile(r"part-[0-9]{15}\.parquet")


@dataclass(frozen=True)
class Part:
    """One Parquet file of a table."""

    location: Location
    stamp: FileStamp
    schema: pa.Schema
    group_rows: tuple[int, ...]
    subpath: str  # from the table's folder; empty if the table is this one file

    @property
    def rows(self) -> int:
        return sum(self.group_rows)


@contextmanager
def reading(location: Location) -> Iterator[None]:
    """Turns the errors of Arrow and of any file system into InputError."""
    try:
        yield
    except (MemoryError, InputError):
        raise
    except UnicodeEncodeError:
        raise InputError(f"the path {str(location)!r} is not UTF-8, as Arrow needs; rename it") from None
    except Exception as error:
        remedy = "check that the file is whole" + (", the address and the credentials" * location.is_remote)
        raise InputError(f"cannot read {location} as Parquet ({location.reason(error)}); {remedy}") from None


def find_parts(table: Location) -> list[Part]:
    """The file itself, or the Parquet files under the folder in natural order: part.2 before part.10."""
    with reading(table):
        info = table.info()
        if info.type == fs.FileType.NotFound:
            remedy = "; a pattern is not expanded, so name the folder" * ("*" in table.path)
            raise InputError(f"cannot read {table}: No such file or directory{remedy}")
        if info.is_file:
            return [_read_footer(table, info, "")]
        found = table.contents(recursive=True) if table.is_remote else {}
        in_store = (name for name in found if found[name].is_file and not HIDDEN.search(name))
        files = sorted(
            sorted(in_store if table.is_remote else files_under(Path(table.path))), key=_natural_key
        )

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        each: Any = threads.map if table.is_remote else map
        names = list(itertools.compress(files, each(_is_part, [table / name for name in files])))
        names = list(_without_copies(table, names))
        parts = list(each(lambda name: _read_footer(table / name, found.get(name), name), names))
    if not parts:
        raise InputError(
            f"the folder {table} holds no Parquet files; name a file, or a folder of .parquet parts"
        )
    for part in parts if table.is_remote else ():
        marker = part.subpath.removesuffix(part.location.name) + SUCCESS_MARKER
        if marker not in found and _is_from_an_output(part):
            raise InputError(
                f"{part.location.parent} is a job's output with no {SUCCESS_MARKER} marker, so parts may be "
                "missing; run that job again, or add an empty marker if you copied the whole folder there"
            )
    return parts


def _is_part(file: Location) -> bool:
    """Whether it is or was Parquet. Arrow's own test would skip a damaged part along with a README."""
    if is_parquet_name(file.name):
        return True
    # Arrow cannot open a file whose name is not UTF-8, even to find that it is no part.
    with reading(file), file.open() if file.is_remote else open(file.path, "rb") as opened:
        start = opened.read(len(MAGIC))
        if len(start) < len(MAGIC):
            return _NUMBERED.fullmatch(file.name) is not None
        opened.seek(-len(MAGIC), os.SEEK_END)
        return MAGIC in (start, opened.read())


def _without_copies(table: Location, names: list[str]) -> Iterator[str]:
    """Leaves out a backup, and a file such as a.parquet.1 whose name only adds to that of another part."""
    originals = set(filter(is_parquet_name, names))
    for name in names:
        if name in originals:
            yield name
        elif _BACKUP.search(name) or not originals.isdisjoint(itertools.accumulate(name)):
            warn_caller(f"{table / name} is skipped as a copy; if it is a part, end its name in .parquet")
        elif _UNFINISHED.search(name):
            raise InputError(
                f"{table / name} is named as an unfinished part, so rows may be missing; "
                "move it out of the folder, or end its name in .parquet"
            )
        else:
            yield name


def _read_footer(file: Location, info: fs.FileInfo | None, subpath: str) -> Part:
    with reading(file):
        stamp = RemoteStamp(file, info) if file.is_remote else LocalStamp.of(file.path)
        fragment = ds.ParquetFileFormat().make_fragment(file.path, file.filesystem)
        footer = fragment.metadata
        group_rows = tuple(footer.row_group(group).num_rows for group in range(footer.num_row_groups))
        return Part(file, stamp, fragment.physical_schema, group_rows, subpath)


def _is_from_an_output(part: Part) -> bool:
    return bool(_OUTPUT_PART.fullmatch(part.location.name)) and b"gpuqueue.format" in (
        part.schema.metadata or {}
    )


def _natural_key(path: str) -> list[Any]:
    return [int(word) if at % 2 else word for at, word in enumerate(re.split(r"([0-9]+)", path))]
